"""Dropping from the archive what no run needs, while other runs go on writing to it.

It only deletes, until there is room to rewrite a pack, so it works on a disk that is nearly full.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from loopctl.errors import UsageError
from loopctl.store.locks import Locked, is_locked, lock
from loopctl.text import one_line
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import GitError, as_lines
from loopctl.workspace.paths import size_of

LOCK_TIMEOUT_SECONDS = 60  # for a moment at which no snapshot is being taken
MIN_UNUSED_SHARE = 0.1  # of a pack's bytes, for it to be worth rewriting


class Pack(NamedTuple):
    index_file: Path
    used: list[str]
    used_bytes: int
    unused_bytes: int


def collect(archive: Archive, needed: Callable[[], set[str]]) -> None:
    """Delete every object that neither the `needed` ids nor a live process's pinned trees reach.

    The slow part, walking those, comes first. Runs wait only while the latecomers are added.
    """
    early = _present(archive, needed() | _pinned(archive))
    used = _reachable(archive, early)
    try:
        with archive.exclusively(LOCK_TIMEOUT_SECONDS):
            roots = _present(archive, needed() | _pinned(archive))
            used |= _reachable(archive, roots - early)
            _drop_indexes(archive, roots)
            for file in _unused_loose(archive, used):
                file.unlink()
            for pack in sorted(_packs(archive, used), key=lambda pack: pack.used_bytes):
                _shrink(archive, pack)
            _drop_locks(archive.home / "locks" / "directories")
    except Locked:
        raise UsageError("Snapshots are being taken without a break. Try again later.") from None


def unused_bytes(archive: Archive, needed: set[str]) -> int:
    """About how much `collect` would free."""
    used = _reachable(archive, _present(archive, needed | _pinned(archive)))
    loose = sum(map(size_of, _unused_loose(archive, used)))  # a live run's drafts come and go
    return loose + sum(pack.unused_bytes for pack in _packs(archive, used))


def damaged_objects(archive: Archive) -> str | None:
    """What git says is wrong with the archive's own files, if anything."""
    try:
        with archive.in_use():
            archive.git("fsck", "--no-dangling", "--no-progress")
    except GitError as error:
        return one_line(str(error), 300)
    return None


def _reachable(archive: Archive, roots: Collection[str]) -> set[str]:
    # Of a run on another machine the archive has only what changed.
    listing = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin")
    return set(archive.git(*listing, stdin=as_lines(roots)).decode().split())


def _pinned(archive: Archive) -> set[str]:
    trees: set[str] = set()
    for file in (archive.path / "pins").glob("*"):
        try:
            pins = file.read_text().split()
        except FileNotFoundError:
            continue
        if is_locked(file):
            trees.update(pins)
        elif pins:  # its process was killed; an empty one may be about to be locked
            file.unlink(missing_ok=True)
    return trees


def _present(archive: Archive, ids: set[str]) -> set[str]:
    """Those of the ids that are trees or files in the archive."""
    lines = archive.git("cat-file", "--batch-check", stdin=as_lines(ids)).decode().splitlines()
    return {line.split()[0] for line in lines if line.split()[1] in ("tree", "blob")}


def _unused_loose(archive: Archive, used: set[str]) -> list[Path]:
    """Objects in files of their own, and what writers that were killed left behind."""
    objects = archive.path / "objects"
    loose = [file for file in objects.glob("??/*") if file.parent.name + file.name not in used]
    litter = (*objects.glob("pack/tmp_*"), *objects.glob("tmp_objdir-*/*/*"))
    return [*loose, *litter]


def _packs(archive: Archive, used: set[str]) -> Iterator[Pack]:
    for index in (archive.path / "objects/pack").glob("*.idx"):
        lines = archive.git("show-index", stdin=index.read_bytes()).decode().splitlines()
        objects = sorted((int(offset), id) for offset, id, *_ in map(str.split, lines))
        size = index.with_suffix(".pack").stat().st_size
        ends = [*(offset for offset, _ in objects[1:]), size]
        sizes = {id: end - start for (start, id), end in zip(objects, ends, strict=False)}
        kept = [id for id in sizes if id in used]
        used_bytes = sum(sizes[id] for id in kept)
        yield Pack(index, kept, used_bytes, size - used_bytes)


def _shrink(archive: Archive, pack: Pack) -> None:
    """Delete a pack, after moving what is used of it to a new one, if there is room for that."""
    if pack.used:
        has_room = shutil.disk_usage(archive.path).free > 2 * pack.used_bytes
        if not has_room or pack.unused_bytes < MIN_UNUSED_SHARE * pack.used_bytes:
            return
        options = ("-q", "--delta-base-offset", "--window-memory=64m")
        name = archive.git("pack-objects", *options, "objects/pack/pack", stdin=as_lines(pack.used))
        if pack.index_file.stem == f"pack-{name.decode().strip()}":
            return
    for file in (pack.index_file, *pack.index_file.parent.glob(f"{pack.index_file.stem}.*")):
        file.unlink(missing_ok=True)


def _drop_indexes(archive: Archive, roots: set[str]) -> None:
    """Delete the cached indexes that name dropped objects, since they would make broken trees."""
    home = archive.home
    folders = ("snapshots.git/directories/*", "runs/*/snapshots", "runs/*/copies-*/*/index")
    for index in (index for folder in folders for index in home.glob(f"{folder}/index")):
        try:
            tree = archive.git("write-tree", GIT_INDEX_FILE=str(index)).decode().strip()
        except GitError:
            tree = ""
        if tree not in roots:
            index.unlink(missing_ok=True)


def _drop_locks(folder: Path) -> None:
    """Delete lock files. The caller holds the archive exclusively, so that nobody opens one."""
    for file in folder.glob("*"):
        try:
            with lock(file, timeout=0):
                os.unlink(file)
        except Locked:
            continue
