"""Dropping from the archive what no run needs, while other runs go on writing to it."""

import os
import shutil
from collections.abc import Callable, Collection
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.store.locks import Locked, is_locked, lock
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import GitError

PATIENCE = 60  # seconds to wait for a moment at which no snapshot is being taken


def collect(archive: Archive, needed: Callable[[], set[str]]) -> None:
    """Keep only what the `needed` ids and the trees that live processes have pinned reach.

    The slow part, packing those, comes first. Runs wait only while the latecomers are added.
    """
    early = _present(archive, needed() | _pinned(archive))
    packs = _pack(archive, early, ())
    try:
        with archive.alone(PATIENCE):
            roots = _present(archive, needed() | _pinned(archive))
            packs |= _pack(archive, roots - early, early)
            _drop_indexes(archive, roots)
            for file in (archive.path / "objects/pack").glob("*"):
                if file.stem not in packs:
                    file.unlink()
            for folder in (archive.path / "objects").iterdir():
                if folder.name not in ("pack", "info"):
                    shutil.rmtree(folder, ignore_errors=True)
            _drop_locks(archive.home / "locks" / "directories")
    except Locked:
        raise UsageError("Snapshots are being taken without a break. Try again later.") from None


def size_of(archive: Archive, ids: set[str]) -> int:
    """The bytes on disk of all that these ids and the pinned trees reach."""
    return int(_reach(archive, _present(archive, ids | _pinned(archive)), "--disk-usage"))


def _reach(archive: Archive, roots: Collection[str], *options: str) -> bytes:
    # Of a run on another machine the archive has only what changed.
    listing = ("rev-list", "--objects", "--missing=allow-any", *options, "--stdin")
    return archive.git(*listing, stdin=_lines(roots))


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
    lines = archive.git("cat-file", "--batch-check", stdin=_lines(ids)).decode().splitlines()
    return {line.split()[0] for line in lines if line.split()[1] in ("tree", "blob")}


def _pack(archive: Archive, roots: Collection[str], packed: Collection[str]) -> set[str]:
    if not roots:
        return set()
    (archive.path / "objects/pack").mkdir(exist_ok=True)
    objects = _reach(archive, [*roots, *(f"^{id}" for id in packed)])
    options = ("-q", "--delta-base-offset", "--window-memory=64m")
    names = archive.git("pack-objects", *options, "objects/pack/pack", stdin=objects)
    return {f"pack-{name}" for name in names.decode().split()}


def _drop_indexes(archive: Archive, roots: set[str]) -> None:
    """An index is only a cache, and one that names a dropped file would make broken trees."""
    home = archive.home
    for index in (*archive.path.glob("directories/*/index"), *home.glob("runs/*/snapshots/index")):
        try:
            tree = archive.git("write-tree", GIT_INDEX_FILE=str(index)).decode().strip()
        except GitError:
            tree = ""
        if tree not in roots:
            index.unlink()


def _drop_locks(folder: Path) -> None:
    """Safe only while alone, since whoever opens one of these has the archive in use."""
    for file in folder.glob("*"):
        try:
            with lock(file, patience=0):
                os.unlink(file)
        except Locked:
            continue


def _lines(ids: Collection[str]) -> bytes:
    return "".join(f"{id}\n" for id in ids).encode()
