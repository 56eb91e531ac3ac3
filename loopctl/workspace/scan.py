"""Listing a directory's files and folders, without what an install or a build makes again."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from loopctl import toolchains
from loopctl.toolchains.record import PYTHON_ENVIRONMENT_MARKS
from loopctl.workspace.ignore import generated, never_recorded
from loopctl.workspace.paths import is_direct, opened_folder, parents

# A folder that holds one of these was made by a tool.
_REBUILT_MARKERS = frozenset({*PYTHON_ENVIRONMENT_MARKS, "CACHEDIR.TAG", "CMakeCache.txt"})


def _read_umask() -> int:
    """The process's umask, which can be read only by setting it."""
    os.umask(umask := os.umask(0o022))
    return umask


UMASK = _read_umask()


def default_mode(is_executable: bool) -> int:
    """The mode that a newly written file gets."""
    return stat.S_IFREG | (0o777 if is_executable else 0o666) & ~UMASK


class Stamp(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The metadata by which a change to a path is noticed.

    It is only a mode if content is not tracked.
    """

    mode: int
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0

    @property
    def has_content(self) -> bool:
        return self.ctime_ns != 0


@cache
def _rebuilt() -> tuple[set[str], dict[str, set[str]]]:
    """The names that tools make anywhere, and those that count only beside certain manifests."""
    beside: dict[str, set[str]] = {}
    for tool in toolchains.known():
        for name in tool.rebuilds:
            beside.setdefault(name, set()).update(tool.manifests)
    return {"site-packages", *(pattern.rstrip("/") for pattern in generated())}, beside


@cache
def _never_recorded(directory: Path, home: Path) -> set[str]:
    return {os.path.relpath(path, directory) for path in never_recorded(home)}


class Scan:
    """Stamps for all that a snapshot of `recorded` lacks: other files, folders, unusual modes."""

    def __init__(
        self, directory: Path, home: Path, recorded: Collection[str] = (), modes: bool = True
    ) -> None:
        """Without `modes` it skips the recorded files, which is several times faster."""
        self.stamps: dict[str, Stamp] = {}
        self.repositories: list[str] = []  # the folders that hold a .git folder
        self.special: list[str] = []  # pipes, sockets and devices, of which no copy can be kept
        self._rebuilt: set[str] = set()  # the folders that were passed over as a tool's
        self.count = 0  # of the paths looked at
        self._directory = directory
        self._recorded = recorded
        self._wants_modes = modes
        self._skipped_paths = _never_recorded(directory, home)
        self._skipped_names, self._manifests = _rebuilt()
        self._plain_modes = {default_mode(False), default_mode(True)}

    def add_all(self, but_for: Collection[str] = ()) -> "Scan":
        self._skipped_paths = self._skipped_paths.union(but_for)
        self._walk("", enters_repositories=True)
        return self

    def add(self, path: str) -> None:
        """Look at one path, and at what it holds unless that is another repository."""
        with suppress(OSError):
            status = os.lstat(self._directory / path)
            if self._is_skipped(path):
                return
            if stat.S_ISDIR(status.st_mode):
                self._walk(f"{path}/", enters_repositories=False)
            else:
                self._add_file(path, status)

    def add_earlier(self, files: Iterable[str]) -> None:
        """Look at those of these files whose folder has since come to look like a tool's."""
        for path in files if self._rebuilt else ():
            if path not in self.stamps and not self._rebuilt.isdisjoint(parents(path)):
                file = self._directory / path
                if os.path.lexists(file) and is_direct(file.parent):
                    self.add_with_folders(path)

    def add_with_folders(self, path: str) -> None:
        """Look at one file, and at the folders that hold it without what else they hold."""
        folders = parents(path)
        if ".git" in path.split("/") or any(map(self._is_skipped, (*folders, path))):
            return
        for folder in folders:
            self._add_mode(folder)
        with suppress(OSError):
            self._add_file(path, os.lstat(self._directory / path))

    def _walk(self, start: str, enters_repositories: bool) -> None:
        pending = [start]
        while pending:
            prefix = pending.pop()
            try:
                with opened_folder(f"{self._directory}/{prefix}") as folder, suppress(OSError):
                    pending += self._add_folder(prefix, folder, enters_repositories)
            except OSError:  # it went away, or may not be read
                if prefix:
                    self._add_mode(prefix[:-1])

    def _add_folder(self, prefix: str, folder: int, enters_repositories: bool) -> list[str]:
        """Look at a folder and its files, and return the folders in it."""
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
        if prefix:
            if ".git" in entries and not enters_repositories:
                return []
            if any(marker in entries for marker in _REBUILT_MARKERS):
                self._rebuilt.add(prefix[:-1])
                return []
            self.stamps[prefix[:-1]] = Stamp(os.fstat(folder).st_mode)
        self.count += len(entries)
        inner = []
        for name, entry in entries.items():
            path = prefix + name
            try:
                if path in self._recorded and entry.is_file(follow_symlinks=False):
                    mode = entry.stat().st_mode if self._wants_modes else None
                    if mode and mode not in self._plain_modes:
                        self.stamps[path] = Stamp(mode)
                elif name in self._skipped_names or path in self._skipped_paths:
                    continue
                elif not entry.is_dir(follow_symlinks=False):
                    self._add_file(path, entry.stat(follow_symlinks=False))
                elif name == ".git":
                    self.repositories.append(prefix)
                elif any(manifest in entries for manifest in self._manifests.get(name, ())):
                    self._rebuilt.add(path)
                else:
                    inner.append(f"{path}/")
            except OSError:  # it went away
                continue
        return inner

    def _add_mode(self, folder: str) -> None:
        with suppress(OSError):
            self.stamps[folder] = Stamp(os.lstat(self._directory / folder).st_mode)

    def _is_skipped(self, path: str) -> bool:
        return os.path.basename(path) in self._skipped_names or path in self._skipped_paths

    def _add_file(self, path: str, status: os.stat_result) -> None:
        mode = status.st_mode
        if path in self._recorded:
            if stat.S_ISREG(mode) and mode not in self._plain_modes:
                self.stamps[path] = Stamp(mode)
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            self.stamps[path] = Stamp(mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        elif not stat.S_ISDIR(mode):
            self.special.append(path)


def changed_at(directory: Path, path: str) -> int:
    """When a path last changed, in nanoseconds. For one that is gone, when its folder did.

    Unlike its other times, a file's ctime cannot be set.
    """
    file = Path(os.path.normpath(directory / path))
    return next(p for p in (file, *file.parents) if os.path.lexists(p)).lstat().st_ctime_ns
