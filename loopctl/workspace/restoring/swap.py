"""Making paths hold other contents for a while, in a way that survives a crash.

What was there is moved to a folder in loopctl's state, beside a record of where it belongs.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from loopctl.store.locks import Locked, lock
from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.paths import is_direct, locate, occupant, overlap, parents, write_whole
from loopctl.workspace.restoring import bytecode
from loopctl.workspace.restoring.aside import SetAside

OCCASION = "swapped"


class SwappedPath(msgspec.Struct):
    root: bytes  # paths are bytes, since a file's name need not be text
    path: bytes
    stand_in: Blob | None
    displaced: bytes | None  # what was moved away: the path, or a file in place of its folder
    new_folders: list[bytes]


class Swap(msgspec.Struct):
    directory: bytes
    run_folder: bytes
    entries: list[SwappedPath]
    links: list[bytes] = []  # all those of the work directory, by their full paths

    def drop_bytecode(self) -> None:
        paths = (os.path.join(entry.root, entry.path) for entry in self.entries)
        bytecode.drop_stale(Path("/"), map(os.fsdecode, paths), map(os.fsdecode, self.links))


@contextmanager
def swapped(
    archive: Archive,
    directory: Path,
    aside: SetAside,
    files: Mapping[str, Blob | None],
    links: Iterable[str],
) -> Iterator[list[str]]:
    """Swap files in for the block. The list that it yields then names those changed meanwhile."""
    folder = archive.home / "swaps" / os.urandom(8).hex()
    entries = [_entry(*locate(directory, path), blob) for path, blob in sorted(files.items())]
    swap = Swap(
        os.fsencode(directory), os.fsencode(aside.run_folder), entries, [*map(os.fsencode, links)]
    )
    changed: list[str] = []
    with lock(folder / "lock"):
        write_whole(folder / "record", msgspec.json.encode(swap))
        try:
            _swap_in(archive, folder, entries)
            swap.drop_bytecode()
            yield changed
        finally:
            changed += _swap_back(archive, folder, swap)


def recover(archive: Archive, *directories: Path) -> list[str]:
    """Finish the swaps that dead processes left in, or around, these directories."""
    changed = []
    for record in (archive.home / "swaps").glob("*/record"):
        with suppress(Locked, FileNotFoundError), lock(record.with_name("lock"), timeout=0):
            swap = msgspec.json.decode(record.read_bytes(), type=Swap)
            theirs = Path(os.fsdecode(swap.directory))
            if any(overlap(theirs, directory) for directory in directories):
                changed += _swap_back(archive, record.parent, swap)
    return changed


def _entry(root: Path, path: str, stand_in: Blob | None) -> SwappedPath:
    displaced = occupant(root, path)
    if not stand_in and displaced != path:
        displaced = None
    new = [name for name in parents(path) if stand_in and occupant(root, name) in (None, displaced)]
    return SwappedPath(
        os.fsencode(root),
        os.fsencode(path),
        stand_in,
        os.fsencode(displaced) if displaced else None,
        [*map(os.fsencode, new)],
    )


def _swap_in(archive: Archive, folder: Path, entries: list[SwappedPath]) -> None:
    by_root: dict[Path, dict[str, Blob | None]] = {}
    for number, entry in enumerate(entries):
        root = Path(os.fsdecode(entry.root))
        if entry.displaced and os.path.lexists(file := root / os.fsdecode(entry.displaced)):
            _move_away(file, folder / str(number))
        by_root.setdefault(root, {})[os.fsdecode(entry.path)] = entry.stand_in
    for root, files in by_root.items():
        archive.check_out(root, {path: blob for path, blob in files.items() if blob})


def _move_away(file: Path, held: Path) -> None:
    if file.parent.stat().st_dev == held.parent.stat().st_dev:
        with suppress(OSError):  # two mounts of one file system refuse it all the same
            file.rename(held)
            return
    # The held copy gets its name only when it is whole.
    partial = held.with_suffix(".partial")
    if file.is_dir() and not file.is_symlink():
        shutil.copytree(file, partial, symlinks=True)
        partial.rename(held)
        shutil.rmtree(file)
    else:
        shutil.copy2(file, partial, follow_symlinks=False)
        partial.rename(held)
        file.unlink()


def _swap_back(archive: Archive, folder: Path, swap: Swap) -> list[str]:
    """Put the original files back. It is safe to repeat, and to call after a crash at any point."""
    aside, changed = SetAside(Path(os.fsdecode(swap.run_folder))), []
    held = {
        (entry.root, entry.displaced): folder / str(number)
        for number, entry in enumerate(swap.entries)
        if entry.displaced and os.path.lexists(folder / str(number))
    }
    for entry in swap.entries:
        root, path = Path(os.fsdecode(entry.root)), os.fsdecode(entry.path)
        is_swapped = not entry.displaced or (entry.root, entry.displaced) in held
        if is_swapped and entry.stand_in and occupant(root, path) == path:
            if Blob.of_file(root / path) == entry.stand_in:
                (root / path).unlink()
            elif not entry.displaced:
                changed.append(path)
    swap.drop_bytecode()
    for entry in swap.entries:
        for name in reversed(entry.new_folders):
            _remove_if_empty(Path(os.fsdecode(entry.root), os.fsdecode(name)))
    for (encoded_root, displaced), file in held.items():
        root, path = Path(os.fsdecode(encoded_root)), os.fsdecode(displaced)
        if occupant(root, path):
            aside.keep(file, OCCASION, path)
            changed.append(path)
        else:
            _move_back(file, root / path)
    (folder / "record").unlink()
    shutil.rmtree(folder, ignore_errors=True)
    return changed


def _remove_if_empty(folder: Path) -> None:
    if is_direct(folder):
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        with suppress(OSError):
            folder.rmdir()


def _move_back(held: Path, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(held, file)
    if file.is_file() and not file.is_symlink():
        os.utime(file)  # or a build tool would keep what it made from the stand-in
