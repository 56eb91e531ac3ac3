"""A file, link or folder held in memory, to compare with the disk and to make again."""

import os
import stat
from pathlib import Path

import msgspec


class SavedFile(msgspec.Struct, array_like=True):
    mode: int
    content: bytes = b""  # of a file, or a link's target
    entries: "dict[bytes, SavedFile | None]" = {}  # of a folder


def save(path: bytes) -> SavedFile | None:
    if not os.path.lexists(path):
        return None
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return SavedFile(mode, os.readlink(path))
    if stat.S_ISDIR(mode):
        return SavedFile(mode, entries={x: save(os.path.join(path, x)) for x in os.listdir(path)})
    return SavedFile(mode, _read(path)) if stat.S_ISREG(mode) else None


def matches(path: bytes, saved: SavedFile | None) -> bool:
    """Whether a path is as it was saved. However large it has grown, little is read."""
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return saved is None
    if saved is None or found.st_mode != saved.mode:
        return False
    if stat.S_ISLNK(saved.mode):
        return os.readlink(path) == saved.content
    if stat.S_ISREG(saved.mode):
        return found.st_size == len(saved.content) and _read(path) == saved.content
    return set(os.listdir(path)) == set(saved.entries) and all(
        matches(os.path.join(path, name), inner) for name, inner in saved.entries.items()
    )


def write(path: bytes, saved: SavedFile | None) -> None:
    """Make a saved path anew. It only creates, so that no planted link is written through."""
    if saved is None:
        return
    if stat.S_ISLNK(saved.mode):
        os.symlink(saved.content, path)
    elif stat.S_ISREG(saved.mode):
        with open(path, "xb") as file:
            file.write(saved.content)
            os.fchmod(file.fileno(), stat.S_IMODE(saved.mode))
    else:
        os.mkdir(path)
        for name, inner in saved.entries.items():
            write(os.path.join(path, name), inner)
        os.chmod(path, stat.S_IMODE(saved.mode))


def as_path(path: bytes) -> Path:
    return Path(os.fsdecode(path))


def _read(path: bytes) -> bytes:
    with open(path, "rb") as file:
        return file.read()
