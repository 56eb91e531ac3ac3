"""Masked copies of .env files for an agent program, which sends what it reads to its model."""

import os
import re
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from loopctl.process.command import create
from loopctl.process.sandbox.policy import Policy
from loopctl.process.secrets import MASK, envfiles, mask, unmask, variable_of
from loopctl.process.secrets.known import known

# To git, a masked file holds what the real one does, so that no mask is ever staged.
_FILTER = """
[filter "loopctl-{blob}"]
clean = git cat-file blob {blob}
smudge = cat
required = true
"""


def files_with_secrets(policy: Policy, keep: Collection[str]) -> list[str]:
    """The .env files that hold a secret other than those of the variables in `keep`."""
    files = [*known().env_files, *envfiles.survey(Path(policy.directory))[0]]
    return [
        file
        for file in dict.fromkeys(map(os.path.realpath, files))
        if policy.may_read(file) and file not in policy.opened
        if _masked(text := envfiles.read(Path(file)), keep) != text
    ]


def replacements(policy: Policy, keep: Collection[str]) -> dict[str, str]:
    """For each path, the file that a program is to see in its place."""
    contents: dict[Path, bytes] = {}
    for file in map(Path, files_with_secrets(policy, keep)):
        text = envfiles.read(file)
        if not _could_be_staged(file, policy):
            contents[file] = _masked(text, keep).encode()
            continue
        # Git takes a file of another size for a changed one, without asking any filter.
        size = file.stat().st_size
        contents[file] = _starred(text, keep).encode().ljust(size, b"\n")[:size]
        with suppress(OSError):  # where we cannot write to the repository, nor can the program
            for settings, addition in _git_settings_for(file, policy).items():
                contents[settings] = contents.get(settings, settings.read_bytes()) + addition
    copies = {}
    for path, content in contents.items():
        copy = Path(policy.scratch, f"env-{os.urandom(4).hex()}")
        with create(copy) as target:
            target.write(content)
        copy.chmod(path.stat().st_mode)
        copies[str(path)] = str(copy)
    return copies


def _masked(text: str, keep: Collection[str]) -> str:
    def unless_kept(found: re.Match[str]) -> str:
        return unmask(found[0]) if variable_of(found[1]) in keep else found[0]

    if (masked := re.sub(MASK, unless_kept, mask(text))) == text:
        return text
    # In quotes, so that a shell can still source the file.
    return re.sub(rf"(?m)=({MASK})(?=\s|$)", r"='\1'", masked)


def _starred(text: str, keep: Collection[str]) -> str:
    """The same with short masks, so that it fits into the original's size."""
    return re.sub(MASK, "****", _masked(text, keep))


def _could_be_staged(file: Path, policy: Policy) -> bool:
    """Whether git tracks it in the program's own checkout, and not in the one that was copied."""
    if not _git(file.parent, "ls-files", "--", file.name):
        return False
    tops = (_git(x, "rev-parse", "--show-toplevel") for x in (file.parent, Path(policy.directory)))
    return file.is_relative_to(policy.directory) or len(set(tops)) == 1


def _git_settings_for(file: Path, policy: Policy) -> dict[Path, bytes]:
    """What to add to a repository's own files, for git to get a tracked file's real content."""
    folder = file.parent
    common = Path(os.path.realpath(folder / _git(folder, "rev-parse", "--git-common-dir")))
    name = _git(folder, "rev-parse", "--show-prefix") + file.name
    # A nested repository's config is not locked, so a filter that it names must not run here.
    is_own = str(common / "config") in policy.locked
    blob = _git(folder, "hash-object", "-w", *["--no-filters"] * (not is_own), "--", file.name)
    attributes, config = common / "info/attributes", common / "config"
    if not all(
        os.path.realpath(x) == str(x) and policy.may_read(str(x)) for x in (attributes, config)
    ):
        return {}  # a command may have planted a link to a hidden file
    if not attributes.exists():  # only a file that exists can be covered
        attributes.parent.mkdir(exist_ok=True)
        attributes.touch()
    pattern = re.sub(r"[\s\\*\[]", "?", name)
    return {
        attributes: os.fsencode(f"\n/{pattern} filter=loopctl-{blob} -text -diff\n"),
        config: _FILTER.format(blob=blob).encode(),
    }


def _git(folder: Path, *arguments: str) -> str:
    options = ["-c", "safe.directory=*", "-c", "core.fsmonitor=false", "--literal-pathspecs"]
    done = subprocess.run(
        ["git", *options, *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
    )
    return os.fsdecode(done.stdout).removesuffix("\n")
