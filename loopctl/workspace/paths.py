"""Paths in a work directory, where any folder may have been replaced by a link."""

import os
import stat
from pathlib import Path


def locate(directory: Path, path: str) -> tuple[Path, str]:
    """A root and a path below it, for a path that may be absolute or lead out of the directory."""
    full = Path(os.path.normpath(directory / path))
    if full.is_relative_to(directory):
        return directory, str(full.relative_to(directory))
    return Path(full.anchor), str((full.parent.resolve() / full.name).relative_to(full.anchor))


def parents(path: str) -> list[str]:
    """The folders that hold a relative path, the outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def occupant(root: Path, path: str) -> str | None:
    """What writing `path` would replace: itself, or a file or link in place of a parent folder."""
    for name in (*parents(path), path):
        try:
            mode = os.lstat(root / name).st_mode
        except FileNotFoundError:
            return None
        if not stat.S_ISDIR(mode):
            return name
    return path


def write_whole(file: Path, content: bytes) -> None:
    """Write one of loopctl's own files, so that a crash leaves all of it or nothing."""
    draft = file.with_name(f"{file.name}.draft")
    draft.write_bytes(content)
    draft.replace(file)
