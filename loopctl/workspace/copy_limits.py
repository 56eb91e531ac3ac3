"""Which files are too large for an inventory to keep a copy of them."""

import os
import shutil
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from loopctl.workspace import siblings
from loopctl.workspace.git import summarize_paths, user_git_fields
from loopctl.workspace.manifest import KnownPath, folder_of, read_manifest
from loopctl.workspace.paths import parents
from loopctl.workspace.scan import Scan, changed_at

MAX_KEPT_FILE_BYTES = 2 * 10**9
MAX_KEPT_BYTES = 10 * 10**9
MAX_RUN_FILE_BYTES = 1 << 20  # for a version that the run itself wrote
_LARGE_SCAN_PATHS = 20_000


def beyond_limits(home: Path, directory: Path, is_starting: bool) -> list[str]:
    """The files of which a run would keep no copy. This changes nothing.

    A run that `is_starting` is about to look at every file, and to say what it cannot keep. So
    among very many files, those of quiet folders are not looked at twice.
    """
    tracked = set(user_git_fields(directory, "ls-files", "-z", check=False))
    kept = read_manifest(folder := folder_of(home, directory)).paths
    quiet = set()
    if is_starting and len(kept) > _LARGE_SCAN_PATHS:
        quiet = _quiet_folders(directory, kept, since_ns=changed_at(folder, "manifest"))
    scan = Scan(directory, home, tracked, modes=False).add_all(but_for=quiet)
    for path in siblings.around(directory).uncommitted:
        scan.add(path)
    sizes = {p: stamp.size for p, stamp in scan.stamps.items() if stamp.size > MAX_RUN_FILE_BYTES}
    if not sizes:
        return []
    used = 0
    for path in list(sizes):
        known = kept.get(os.fsencode(path))
        if known and known.stamp == scan.stamps[path] and not known.lacks_copy:
            used += sizes.pop(path)
    return sorted(over_limits(sizes, used, home))


def _quiet_folders(directory: Path, kept: Mapping[bytes, KnownPath], since_ns: int) -> set[str]:
    """Those that held only small files at any depth, and have got no new entry since."""
    folders = {os.fsdecode(path) for path, known in kept.items() if stat.S_ISDIR(known.stamp.mode)}
    busy = [os.fsdecode(path) for path, x in kept.items() if x.stamp.size > MAX_RUN_FILE_BYTES]
    for folder in folders:
        with suppress(OSError):
            if os.lstat(f"{directory}/{folder}").st_ctime_ns >= since_ns:
                busy.append(folder)
    return folders.difference(busy, *map(parents, busy))


def describe_unkept(paths: Collection[str]) -> str:
    each, total = MAX_KEPT_FILE_BYTES // 10**9, MAX_KEPT_BYTES // 10**9
    return (
        f"`undo` cannot bring back {summarize_paths(paths)}: copies are kept of readable files "
        f"up to {each} GB each, {total} GB in all and half of the free disk space."
    )


def over_limits(sizes: Mapping[str, int], used: int, folder: Path) -> set[str]:
    """The files that do not fit the limits, when the smallest are kept first."""
    room = min(MAX_KEPT_BYTES - used, (shutil.disk_usage(folder).free - used) // 2)
    over = set()
    for path in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[path]
        if sizes[path] > MAX_KEPT_FILE_BYTES or (room < 0 and sizes[path] > MAX_RUN_FILE_BYTES):
            over.add(path)
    return over
