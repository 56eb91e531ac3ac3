"""Keeping a file that is about to be replaced, since it may hold the user's own work."""

import os
import shutil
import tempfile
import time
from pathlib import Path

FOLDER = "set-aside"  # among a run's files, and in loopctl's state
MAX_COPIED_BYTES = 50 << 20


def dated_folder(parent: Path) -> Path:
    """A new folder for one occasion."""
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


def keep(file: Path, folder: Path, name: str) -> Path | None:
    """Copy what is at `file` into `folder`, and return where it went.

    A folder, or a file that is too large to copy or cannot be read, is moved.
    """
    if not (file.is_symlink() or file.is_file() or file.is_dir()):
        return None
    target = new_place(folder, name)
    if file.is_symlink():  # as text, so that nothing is ever read or written through it
        target.write_text(f"A link to {file.readlink()}\n", errors="surrogateescape")
    elif file.is_file() and os.access(file, os.R_OK) and file.stat().st_size <= MAX_COPIED_BYTES:
        shutil.copy(file, target)
    else:
        shutil.move(file, target)
    return target


def take_away(file: Path, parent: Path) -> None:
    """Keep what is at `file` in a new folder of `parent`, and leave nothing in its place."""
    if not os.path.lexists(file):
        return
    # Renamed first, so that nothing runs it even if keeping it fails, as on a full disk.
    renamed = file.rename(file.with_name(f"{FOLDER}-{os.urandom(4).hex()}"))
    if renamed.is_dir() and not renamed.is_symlink():
        renamed.chmod(0o700)  # a folder changes parent only if it is writable
    keep(renamed, dated_folder(parent), file.name)
    renamed.unlink(missing_ok=True)


def new_place(folder: Path, name: str) -> Path:
    """A free path for `name` in `folder`. Nothing that was set aside earlier is overwritten."""
    *inner, last = ("outside" if part == ".." else part for part in name.split("/"))
    for part in inner:
        while (folder / part).is_symlink() or (folder / part).is_file():
            part += "~"
        folder /= part
    folder.mkdir(parents=True, exist_ok=True)
    while os.path.lexists(folder / last):
        last += "~"
    return folder / last
