"""Says for every path whether it is hidden, readable or writable. The nearest rule wins."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from os.path import dirname, realpath
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.process.needs import ProgramNeeds
from loopctl.process.sandbox import caches_and_logins, git
from loopctl.process.sandbox.overlay import Overlay

TURN_OFF = "pass --no-sandbox (the action's `sandbox: off`), or set `sandbox: off` in the spec"


class Access(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


def parents(path: str) -> Iterator[str]:
    """The folders above an absolute path, nearest first."""
    while path != (parent := dirname(path)):
        yield parent
        path = parent


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Policy:
    """The access that a command has to each path.

    Paths are resolved once, here, so that a link made by a command cannot move a rule.
    """

    def __init__(
        self,
        directory: Path,
        *,
        state: Path,
        scratch: Path,
        write: Sequence[str],
        hide: Sequence[Path],
        lock: Sequence[Path] = (),
        overlays: Sequence[Overlay] = (),
        namespaces: Sequence[str] = (),
    ) -> None:
        self.directory = realpath(directory)
        self.scratch = realpath(scratch)
        self.overlays = overlays
        self.namespaces = namespaces  # to start from, in place of loopctl's own
        self.rules = {"/": Access.READ}
        self.locked: frozenset[str] = frozenset()
        self.restorable: frozenset[str] = frozenset()  # put back where the kernel cannot lock
        repository = git.find_repository(Path(self.directory))
        self.shared_git_folder = str(repository.shared or "")
        temporary = ["/tmp", "/var/tmp", "/dev/shm"]
        granted = self.opened = [realpath(self._granted(entry)) for entry in write]

        # Of two rules for one path the later holds.
        self._add(Access.WRITE, [os.environ.get("TMPDIR") or "/tmp"])
        self._add(Access.READ, [os.path.expanduser("~")])  # it may lie in a temporary folder
        self._add(Access.WRITE, [*temporary, *caches_and_logins.caches(), *repository.storage])
        self._add(Access.WRITE, [overlay.folder for overlay in overlays])
        logins = dict.fromkeys(map(realpath, caches_and_logins.credentials()))
        self._add(Access.HIDDEN, logins)
        self._add(Access.WRITE, [directory, scratch, *granted])
        self._add(Access.HIDDEN, [state, *hide])
        self.logins = [path for path in logins if self.rules[path] is Access.HIDDEN]
        own = [self.directory, self.scratch, *granted]
        self.sockets = [
            path
            for path in map(realpath, caches_and_logins.service_sockets())
            if self.access(path) is not Access.HIDDEN and not any(inside(path, x) for x in own)
        ]
        if self.access(self.directory) is Access.HIDDEN:
            raise UsageError(
                f"the work directory {directory} is itself hidden from confined commands. Work in "
                "another folder, point LOOPCTL_HOME elsewhere, or pass --no-sandbox."
            )

        self._lock([*repository.controls, *map(Path, caches_and_logins.user_git_config())])
        lock = [path for path in lock if realpath(path) not in granted]
        self.run_unconfined = [x for x in map(realpath, lock) if self.access(x) is Access.WRITE]
        self._lock(lock)

    def for_program(self, needs: ProgramNeeds) -> "Policy":
        """This policy, with an agent program's own places opened and its settings locked."""
        policy = copy.copy(self)
        policy.rules = dict(self.rules)
        for path in (*needs.write, *needs.settings):
            if path.endswith("/"):  # the kernel can grant or lock only what exists
                with suppress(OSError):
                    os.makedirs(path, mode=0o700, exist_ok=True)
        policy._add(Access.READ, [x for x in needs.read if not self.may_read(realpath(x))])
        policy._add(Access.WRITE, needs.write)
        settings = [path for path in needs.settings if realpath(path) not in self.opened]
        policy._lock(Path(path) for path in settings if not path.endswith("/"))
        # The program itself updates its plugins, so such a folder cannot be put back.
        policy._lock((Path(x) for x in settings if x.endswith("/")), restore=False)
        return policy

    def _lock(self, paths: Iterable[Path], restore: bool = True) -> None:
        """Make paths read-only, though they lie in a writable folder."""
        # Both ends of a link count: the link can be replaced, and its target rewritten.
        ends = {
            end
            for path in paths
            for end in (realpath(path), os.path.join(realpath(path.parent), path.name))
            if self.access(end) is Access.WRITE and not end.endswith("/..")
        }
        self.locked |= ends
        if restore:
            self.restorable |= ends
        self.rules.update((path, Access.READ) for path in ends if not os.path.islink(path))
        for path, access in self.rules.items():
            if access is Access.WRITE and any(inside(path, end) for end in ends):
                self.rules[path] = Access.READ
        self.rules = dict(sorted(self.rules.items()))  # a folder comes before what it holds

    def access(self, path: str) -> Access:
        return self.rules[self._nearest_rule(path)]

    def may_read(self, path: str) -> bool:
        # File tools run inside loopctl, where /proc/self and /dev/fd are loopctl's own.
        if self._nearest_rule(path) == "/" and (inside(path, "/proc") or inside(path, "/dev")):
            return False
        return self.access(path) is not Access.HIDDEN

    def may_write(self, path: str) -> bool:
        # Going by name too covers repositories that are nested, or newer than this policy.
        _, in_git, rest = (path.lower() + "/").partition("/.git/")
        if in_git and (not rest or set(rest.split("/")) & set(git.CONTROL_NAMES)):
            return False
        return self.access(path) is Access.WRITE

    def movable_parents(self, path: str) -> list[str]:
        """The folders above `path` that a command could rename, to get around a rule for it."""
        return [
            folder
            for folder in parents(path)
            if self.access(folder) is self.access(dirname(folder)) is Access.WRITE and folder != "/"
        ]

    def _nearest_rule(self, path: str) -> str:
        if path in self.rules:
            return path
        return next(folder for folder in parents(path) if folder in self.rules)

    def _add(self, access: Access, paths: Iterable[str | Path]) -> None:
        self.rules.update((realpath(path), access) for path in paths)

    def _granted(self, entry: str) -> str:
        """The path of a `write` entry, created if needed.

        The kernel grants only what exists.
        """
        path = os.path.join(self.directory, os.path.expanduser(entry))
        try:
            # A folder in a socket's place would keep its service from starting.
            is_folder = not (os.path.exists(path) or path.endswith((".sock", ".socket")))
            if is_folder and not inside(realpath(path), self.directory):
                os.makedirs(path, exist_ok=True)
        except (OSError, ValueError) as error:
            raise UsageError(f"sandbox.write: cannot make the folder {entry!r}: {error}") from None
        return path
