"""Reading a file that may be missing, and finding the git checkout around a directory."""

import os
from pathlib import Path


def content_of(path: str | Path) -> bytes:
    """A file's bytes, or none if it cannot be read."""
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else b""
    except OSError:
        return b""


def checkout_around(directory: Path) -> Path | None:
    """The top of the git checkout that a directory lies in."""
    return next((x for x in (directory, *directory.parents) if os.path.exists(x / ".git")), None)


def project_top(directory: Path) -> Path:
    """That top, or the directory itself if it lies in no checkout."""
    return checkout_around(directory) or directory


def up_to_the_repository(directory: Path) -> list[Path]:
    """A directory and those above it, up to its checkout's top if it has one."""
    folders = [directory, *directory.parents]
    return folders[: folders.index(project_top(directory)) + 1]
