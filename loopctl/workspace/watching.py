"""Telling from times and sizes where a directory may have changed, so that git looks only there."""

import hashlib
import os
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loopctl.events import Author

# A second change this soon after the first may not change a file's times: FAT's have a resolution
# of two seconds.
RECENT_SECONDS = 3
MAX_HASHED_BYTES = 1 << 18


class FileStatus(NamedTuple):
    mode: int
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, path: str) -> "FileStatus | None":
        try:
            found = os.lstat(path)
        except OSError:
            return None
        return cls(found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)

    @property
    def is_recent(self) -> bool:
        return self.ctime_ns > time.time_ns() - RECENT_SECONDS * 10**9


class FileWatch:
    """Notices changes to a few files by their metadata, which is quicker than starting git."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._seen: dict[str, tuple[FileStatus, bytes | None]] = {}  # with a hash if it was recent

    def changed(self, paths: Iterable[str]) -> set[str]:
        """Those that may differ from when they were last asked about. So does any new one."""
        return {path for path in paths if self._has_changed(path)}

    def _has_changed(self, path: str) -> bool:
        file, before = f"{self._directory}/{path}", self._seen.pop(path, None)
        if not (status := FileStatus.of(file)):
            return True
        is_recent = status.is_recent  # asked before the file is read, as reading takes time
        had_hash = bool(before and before[1])
        needs_hash = (is_recent or had_hash) and status.size <= MAX_HASHED_BYTES
        content = _hash_of(file, status) if needs_hash else None
        if content or not is_recent:
            self._seen[path] = status, content if is_recent else None
        return before != (status, content)


def _hash_of(file: str, status: FileStatus) -> bytes | None:
    with suppress(OSError):
        if stat.S_ISLNK(status.mode):
            return hashlib.sha1(os.fsencode(os.readlink(file))).digest()
        if stat.S_ISREG(status.mode):
            with open(file, "rb", buffering=0) as content:
                return hashlib.sha1(content.read(MAX_HASHED_BYTES)).digest()
    return None


class UnrecordedPaths(NamedTuple):
    files: list[str]
    folders: list[str]
    repositories: list[str]  # known folders with a .git of their own


class FolderWatch:
    """Finds what lies in a snapshot's folders and is not in the snapshot."""

    def __init__(self, directory: Path, ignored_names: Collection[str]) -> None:
        """`ignored_names` are left out wherever they stand. One that ends in / is a folder's."""
        self._directory = directory
        self._ignored_names = ignored_names
        self._seen: dict[str, tuple[FileStatus, list[tuple[str, bool]]]] = {}

    def unrecorded(self, folders: Collection[str], files: Collection[str]) -> UnrecordedPaths:
        found = UnrecordedPaths([], [], [])
        for folder in folders:
            for path, is_folder in self._entries(folder, files):
                if path == f"{folder}/.git":
                    found.repositories.append(folder)
                elif path != ".git" and path not in (folders if is_folder else files):
                    (found.folders if is_folder else found.files).append(path)
        return found

    def look_again_for(self, paths: Iterable[str]) -> None:
        """Have the next search read the folders of these files, which have left the snapshot."""
        for path in paths:
            self._seen.pop(path.rpartition("/")[0], None)

    def _entries(self, folder: str, files: Collection[str]) -> list[tuple[str, bool]]:
        """Each path in a folder that is not among `files`, and whether it is a folder."""
        full, prefix = f"{self._directory}/{folder}", f"{folder}/" if folder else ""
        status, before = FileStatus.of(full), self._seen.get(folder)
        if before and before[0] == status:
            return before[1]
        if not (status and stat.S_ISDIR(status.mode)):
            return []
        is_recent = status.is_recent
        try:
            with os.scandir(full) as listing:
                named = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
        except OSError:  # it went away, or may not be read
            return []
        entries = [
            (prefix + name, is_folder)
            for name, is_folder in named
            if (is_folder or prefix + name not in files)
            and name not in self._ignored_names
            and not (is_folder and f"{name}/" in self._ignored_names)
        ]
        if not is_recent:
            self._seen[folder] = status, entries
        return entries


class GitWatch:
    """Notes who was at work whenever one of a few files in a git folder changed."""

    def __init__(self) -> None:
        self._seen: dict[str, FileStatus | None] = {}
        self._authors: dict[str, set[Author]] = {}

    def add(self, paths: Iterable[str]) -> None:
        self._seen.update((path, FileStatus.of(path)) for path in paths)

    def credit(self, by: Author) -> None:
        """Credit an author with the changes since the last call."""
        for path, status in self._seen.items():
            if (now := FileStatus.of(path)) != status:
                self._seen[path] = now
                self._authors.setdefault(path, set()).add(by)

    def authors(self, paths: Iterable[str]) -> set[Author]:
        return {author for path in paths for author in self._authors.get(path, ())}
