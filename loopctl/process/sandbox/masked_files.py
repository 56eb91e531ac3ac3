"""Masked copies of .env files and git's config, for an agent program, whose model sees them."""

import os
import re
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from loopctl.process.command import create
from loopctl.process.sandbox import git
from loopctl.process.sandbox.policy import Policy
from loopctl.process.secrets import (
    MASK,
    envfiles,
    follow_env_files,
    mask,
    rules,
    unmask,
    variable_of,
)
from loopctl.process.secrets.known import known

_STARS = "****"
# To git, a masked file holds what the real one does, so that no mask is ever staged.
_FILTER = """
[filter "loopctl-{blob}"]
clean = git cat-file blob {blob}
smudge = cat
required = true
"""


class MaskedCopies:
    """Copies that are made anew when a file or a secret changes. `keep` names variables to show."""

    def __init__(self, policy: Policy, keep: Collection[str]) -> None:
        self._policy, self._keep = policy, keep
        self._found = envfiles.EnvFiles().add_project(Path(policy.directory))[0]
        self._lock = threading.Lock()
        self._made_for: object = None
        self._current: dict[str, str] = {}
        self._copies: dict[tuple[Path, bytes], str] = {}

    def candidates(self) -> list[str]:
        """The .env files that the program could read."""
        files = dict.fromkeys(map(os.path.realpath, [*known().env_files.files, *self._found]))
        return [x for x in files if self._policy.may_read(x) and x not in self._policy.opened]

    def files_with_secrets(self) -> list[str]:
        texts = {file: envfiles.read(Path(file)) for file in self.candidates()}
        return [file for file, text in texts.items() if _masked(text, self._keep) != text]

    def current(self, everywhere: bool = False) -> dict[str, str]:
        """For each path, the file that a program is to see in its place."""
        follow_env_files(everywhere)
        with self._lock:
            paths = [*known().env_files.files, *self._found, *map(Path, self._current)]
            state = (known().finder, {path: envfiles.changed_at(path) for path in paths})
            if state != self._made_for:
                contents = self._contents().items()
                self._current = {str(path): self._copy(path, data) for path, data in contents}
                self._made_for = state
            return self._current

    def _contents(self) -> dict[Path, bytes]:
        contents = dict(self._masked_git_configs())
        for file in map(Path, self.files_with_secrets()):
            text = envfiles.read(file)
            if not _could_be_staged(file, self._policy):
                contents[file] = _masked(text, self._keep).encode()
                continue
            # Git takes a file of another size for a changed one, without asking any filter.
            size = file.stat().st_size
            contents[file] = _starred(text, self._keep).encode().ljust(size, b"\n")[:size]
            with suppress(OSError):  # where we cannot write to the repository, nor can the program
                for settings, addition in _git_settings_for(file, self._policy).items():
                    contents[settings] = contents.get(settings, settings.read_bytes()) + addition
        return contents

    def _masked_git_configs(self) -> Iterator[tuple[Path, bytes]]:
        """Those that hold a remote's token, which `git remote -v` would show."""
        for path in self._policy.locked:
            if os.path.basename(path) == "config" and self._policy.may_read(path):
                text = envfiles.read(Path(path))
                if logins := sorted(rules.logins_in(text), key=len, reverse=True):
                    yield (
                        Path(path),
                        re.sub("|".join(map(re.escape, logins)), _STARS, text).encode(),
                    )

    def _copy(self, path: Path, content: bytes) -> str:
        if (path, content) not in self._copies:
            copy = Path(self._policy.scratch, f"env-{os.urandom(4).hex()}")
            with create(copy) as target:
                target.write(content)
            copy.chmod(path.stat().st_mode)
            self._copies[path, content] = str(copy)
        return self._copies[path, content]


def _masked(text: str, keep: Collection[str]) -> str:
    def unless_kept(found: re.Match[str]) -> str:
        return unmask(found[0]) if variable_of(found[1]) in keep else found[0]

    if (masked := re.sub(MASK, unless_kept, mask(text))) == text:
        return text
    # In quotes, so that a shell can still source the file.
    return re.sub(rf"(?m)=({MASK})(?=\s|$)", r"='\1'", masked)


def _starred(text: str, keep: Collection[str]) -> str:
    """The same with short masks, so that it fits into the original's size."""
    return re.sub(MASK, _STARS, _masked(text, keep))


def _could_be_staged(file: Path, policy: Policy) -> bool:
    """Whether git tracks it in the program's own checkout, and not in the one that was copied."""
    if not git.output_of(file.parent, "ls-files", "--", file.name):
        return False
    directory = Path(policy.directory)
    return file.is_relative_to(directory) or _top(file.parent) == _top(directory)


def _top(folder: Path) -> str:
    return git.output_of(folder, "rev-parse", "--show-toplevel")


def _git_settings_for(file: Path, policy: Policy) -> dict[Path, bytes]:
    """What to add to a repository's own files, for git to get a tracked file's real content."""
    folder = file.parent
    common = Path(os.path.realpath(folder / git.output_of(folder, "rev-parse", "--git-common-dir")))
    name = git.output_of(folder, "rev-parse", "--show-prefix") + file.name
    # A nested repository's config is not locked, so a filter that it names must not run here.
    is_own = str(common / "config") in policy.locked
    options = [] if is_own else ["--no-filters"]
    blob = git.output_of(folder, "hash-object", "-w", *options, "--", file.name)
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
