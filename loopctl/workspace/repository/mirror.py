"""Keeping a second copy of a git folder, which nothing that happens to the first can reach."""

import filecmp
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from loopctl.workspace.copy_limits import MAX_KEPT_FILE_BYTES, MAX_RUN_FILE_BYTES
from loopctl.workspace.copying import copies
from loopctl.workspace.ledger import link_or_copy
from loopctl.workspace.paths import entries_of, opened_folder

# Git names these by their content, and never writes to one again.
_OBJECT = r"(?:^|/)objects/(?:[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(?:pack|idx))$"
_LOOSE_FOLDER = r"/objects/[0-9a-f]{2}$"
_DRAFT = "tmp_loopctl"


def sync(
    source: Path, target: Path, only_adds: bool, trusts_times: bool = True, in_objects: bool = False
) -> None:
    """Make one git folder hold the files of another. With `only_adds`, its own files all stay."""
    target.mkdir(parents=True, exist_ok=True)
    in_objects = in_objects or source.name == "objects"
    changed_at = source.stat().st_mtime_ns
    stale = {entry.name: entry.inode() for entry in os.scandir(target)}
    for entry in list(os.scandir(source)):
        inode, copy = stale.pop(entry.name, None), os.path.join(target, entry.name)
        with suppress(FileNotFoundError, PermissionError, FileExistsError):
            if entry.is_dir(follow_symlinks=False):
                is_current = trusts_times and inode and _has_same_loose_objects(entry.path, copy)
                if not is_current:
                    sync(Path(entry), Path(copy), only_adds, trusts_times, in_objects)
            elif entry.name.endswith(".lock") or entry.name.startswith("tmp_"):
                continue
            elif in_objects and source.name != "info" and entry.is_file(follow_symlinks=False):
                if inode in (None, entry.inode()):  # a hard link, which is no copy yet
                    _keep_object(entry, copy)
            elif inode is None or not (only_adds or _is_same(entry, copy)):
                _copy_file(entry, copy)
    for name in () if only_adds else stale:
        copies.remove(target / name)
    if re.search(_LOOSE_FOLDER, str(source)) and not (only_adds and stale):
        os.utime(target, ns=(changed_at,) * 2)


def _has_same_loose_objects(folder: str, copy: str) -> bool:
    """A folder of loose objects changes only by getting or losing a name, which moves its time."""
    is_loose = re.search(_LOOSE_FOLDER, folder)
    return bool(is_loose) and os.stat(folder).st_mtime_ns == os.stat(copy).st_mtime_ns


def overwritten(folder: Path, mirror: Path, since_ns: int) -> list[str]:
    """The objects of a git folder that were written to since then, and differ from the mirror's."""
    touched = (os.path.relpath(path, folder) for path in _changed_objects(str(folder), since_ns))
    return [name for name in touched if re.search(_OBJECT, name) and differs(folder, mirror, name)]


def differs(folder: Path, mirror: Path, name: str) -> bool:
    """Whether the git folder and its mirror both have this file, with different contents."""
    with suppress(OSError):
        filecmp.clear_cache()  # it goes by size and time, which an overwritten file may keep
        return not filecmp.cmp(folder / name, mirror / name, shallow=False)
    return False


def copy_whole(source: str | Path, target: str | Path) -> None:
    """Copy a file atomically, so that a crash or a full disk leaves no partial object."""
    draft = Path(target).with_name(_DRAFT)
    draft.unlink(missing_ok=True)
    try:
        shutil.copy2(source, draft)
        draft.replace(target)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def _changed_objects(git_folder: str, since_ns: int) -> Iterator[str]:
    for folder in entries_of(f"{git_folder}/objects"):
        with suppress(OSError):
            yield from _changed_in(folder.path, since_ns)
    for parent, folders, files in os.walk(f"{git_folder}/modules"):
        if "HEAD" in files:
            folders.clear()
            yield from _changed_objects(parent, since_ns)


def _changed_in(folder: str, since_ns: int) -> Iterator[str]:
    with opened_folder(folder) as opened:
        for name in os.listdir(opened):
            try:
                if os.lstat(name, dir_fd=opened).st_ctime_ns >= since_ns:
                    yield f"{folder}/{name}"
            except OSError:  # git has packed it since
                continue


def _keep_object(entry: os.DirEntry[str], copy: str) -> None:
    """Copy an object.

    An LFS file, or one over the limits, is hard-linked, which survives deletion.
    """
    size, folder = entry.stat().st_size, os.path.dirname(copy)
    is_object = re.search(_OBJECT, entry.path)
    if is_object and size <= MAX_RUN_FILE_BYTES:
        # These come by the thousand, and `copy_whole` would take three times as long.
        with open(entry, "rb", 0) as source, open(draft := f"{folder}/{_DRAFT}", "wb") as target:
            target.write(source.read())
        os.replace(draft, copy)
    elif is_object and size <= min(MAX_KEPT_FILE_BYTES, shutil.disk_usage(folder).free // 2):
        copy_whole(entry.path, copy)
    else:
        link_or_copy(entry.path, copy)


def _is_same(entry: os.DirEntry[str], copy: str) -> bool:
    ours, theirs = entry.stat(follow_symlinks=False), os.lstat(copy)
    return (ours.st_size, ours.st_mtime_ns) == (theirs.st_size, theirs.st_mtime_ns)


def _copy_file(entry: os.DirEntry[str], copy: str) -> None:
    mode = entry.stat(follow_symlinks=False).st_mode
    if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        copies.remove(Path(copy))
        shutil.copy2(entry.path, copy, follow_symlinks=False)
