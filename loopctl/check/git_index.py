"""Keeping a check such as `git diff --exit-code` from faulting the files that loopctl swaps in."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from loopctl.check.files.findings import CommandTrace
from loopctl.workspace.git import joined, user_git

# Tests may run git in repositories of their own, which must keep their index.
_STAND_IN = """\
#!/bin/sh
case "$1 $2" in
diff*|'--no-pager diff'*)
  [ "$({git} rev-parse --show-toplevel 2>/dev/null)" != {top} ] || export GIT_INDEX_FILE={index} ;;
esac
exec {git} "$@"
"""


def compares_with_git(trace: CommandTrace) -> bool:
    return any(re.search(r"\bgit\b.*\b(?:diff|status|ls-files)\b", text) for text in trace.texts)


def as_if_staged(
    folder: Path, directory: Path, paths: Collection[str], environ: Mapping[str, str]
) -> dict[str, str]:
    """The variables under which `git diff` takes these files for staged. The real index stays."""
    search = environ.get("PATH", os.defpath)
    found = user_git(directory, "rev-parse", "--show-toplevel", "--git-path", "index", check=False)
    top, _, real = found.partition("\n")
    if not ((git := shutil.which("git", path=search)) and (directory / real).is_file()):
        return {}
    (folder := folder / "git").mkdir()
    index = str(shutil.copy2(directory / real, folder / "index"))
    inside = [path for path in paths if not os.path.isabs(path)]
    staging = ("update-index", "--info-only", "--add", "--remove", "--replace", "-z", "--stdin")
    user_git(directory, *staging, stdin=joined(inside), check=False, GIT_INDEX_FILE=index)
    values = {"git": git, "top": top, "index": index}
    script = _STAND_IN.format(**{name: shlex.quote(value) for name, value in values.items()})
    (folder / "git").write_bytes(os.fsencode(script))
    (folder / "git").chmod(0o755)
    return {"PATH": f"{folder}:{search}"}
