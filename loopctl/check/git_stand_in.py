"""A `git` first on a check's PATH, for which swapped files are staged."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from loopctl.check.files.findings import CommandTrace
from loopctl.workspace.git import joined, user_git

# Tests may run git in repositories of their own, which must stay as they are.
_STAND_IN = """\
#!/usr/bin/env bash
options=()
while [[ $1 == -* && $1 != --help ]]; do
  case $1 in -C|-c|--git-dir|--work-tree) options+=("$1"); shift ;; esac
  options+=("$1"); shift
done
if [[ $1 == diff* ]] &&
  [ "$({git} "${{options[@]}}" rev-parse --absolute-git-dir 2>/dev/null)" -ef {git_folder} ]
then
  export GIT_INDEX_FILE={index}
fi
exec {git} "${{options[@]}}" "$@"
"""


def compares_with_git(trace: CommandTrace) -> bool:
    return any(re.search(r"\bgit\b.*\b(?:diff|status|ls-files)\b", text) for text in trace.texts)


def as_if_staged(
    folder: Path, directory: Path, paths: Collection[str], environ: Mapping[str, str]
) -> dict[str, str]:
    """The variables under which `git diff` takes these files for staged. The real index stays."""
    real = directory / user_git(directory, "rev-parse", "--git-path", "index", check=False)
    if not real.is_file():
        return {}
    index = str(shutil.copy2(real, folder / "git-index"))
    inside = [path for path in paths if not os.path.isabs(path)]
    staging = ("update-index", "--info-only", "--add", "--remove", "--replace", "-z", "--stdin")
    user_git(directory, *staging, stdin=joined(inside), check=False, GIT_INDEX_FILE=index)
    search = environ.get("PATH", os.defpath)
    if not (git := shutil.which("git", path=search)):
        return {}
    git_folder = user_git(directory, "rev-parse", "--absolute-git-dir", check=False)
    script = _STAND_IN.format(
        git=shlex.quote(git),
        git_folder=shlex.quote(git_folder),
        index=shlex.quote(index),
    )
    (folder := folder / "git").mkdir()
    (folder / "git").write_bytes(os.fsencode(script))
    (folder / "git").chmod(0o755)
    return {"PATH": f"{folder}:{search}"}
