"""Paths in a work directory, where any folder may have been replaced by a link."""

import os
import stat
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from loopctl.errors import UsageError

CLOCK_LAG_SECONDS = 0.05  # by which a file's times may trail the clock


def require_directory(path: Path) -> None:
    if not path.is_dir():
        raise UsageError(f"{path} is not a directory.")


def locate(directory: Path, path: str) -> tuple[Path, str]:
    """A root and a path below it, for a path that may be absolute or lead out of the directory."""
    full = Path(os.path.normpath(directory / path))
    if full.is_relative_to(directory):
        return directory, str(full.relative_to(directory))
    real = Path(os.path.realpath(full.parent), full.name)
    return Path(real.anchor), str(real.relative_to(real.anchor))


def is_direct(path: Path) -> bool:
    """Whether no link lies on the way to a path, or at it."""
    return os.path.realpath(path) == os.path.normpath(path)


def overlap(one: Path, other: Path) -> bool:
    """Whether two folders are the same, or one lies inside the other."""
    return one.is_relative_to(other) or other.is_relative_to(one)


def parents(path: str) -> list[str]:
    """The folders that hold a relative path, the outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def outermost(paths: Collection[str]) -> list[str]:
    """The paths that lie in none of the others."""
    folders = set(paths)
    return [path for path in paths if folders.isdisjoint(parents(path))]


def occupant(root: Path, path: str) -> str | None:
    """What writing `path` would replace: itself, or a file or link in place of a parent folder."""
    for name in (*parents(path), path):
        try:
            mode = os.lstat(root / name).st_mode
        except (FileNotFoundError, PermissionError):
            return None
        if not stat.S_ISDIR(mode):
            return name
    return path


def entries_of(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries. Empty if it is gone, or may not be read."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


@contextmanager
def opened_folder(folder: str) -> Iterator[int]:
    """A folder's descriptor. Looking names up in it saves the kernel the walk along their paths."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def write_whole(file: Path, content: bytes) -> None:
    """Write one of loopctl's own files, so that a crash leaves all of it or nothing."""
    draft = file.with_name(f"{file.name}.draft")
    draft.write_bytes(content)
    draft.replace(file)


def case_folded(path: str) -> str:
    """One spelling for all names that a case-insensitive file system takes for the same."""
    return unicodedata.normalize("NFC", path).casefold()


class ExactNames:
    """Looks paths up by the names that folders list, which may differ in case from the path's."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[str, set[str]] = {}

    def exists(self, path: str) -> bool:
        return all(name in self._list(folder) for folder, name in _steps(path))

    def actual(self, path: str) -> str:
        """How the folders spell a path."""
        names = (
            min(self._list(folder), key=lambda x: (x != name, case_folded(x) != case_folded(name)))
            for folder, name in _steps(path)
        )
        return "/".join(names)

    def _list(self, folder: str) -> set[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = {"..", *os.listdir(self._root / folder)}
            except OSError:
                self._listings[folder] = {".."}
        return self._listings[folder]


def _steps(path: str) -> Iterator[tuple[str, str]]:
    """Each part of a path, as the folder that holds it and its name."""
    return zip(["", *parents(path)], path.split("/"), strict=True)


def size_of(path: Path) -> int:
    """The bytes in a file or folder. A file with several names counts its share under each."""
    inside = (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)
    total = 0
    for file in inside if path.is_dir() else [str(path)]:
        with suppress(OSError):
            status = os.lstat(file)
            total += status.st_size // max(1, status.st_nlink)
    return total
