"""Puts locked files back after a command, where the kernel could not lock them.

While a command runs, what they held lies in a record in loopctl's state. Commands that start
meanwhile, in any run, take their originals from it, and it outlasts a crash.
"""

import fcntl
import math
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from loopctl import aside
from loopctl.errors import Halt
from loopctl.process.sandbox import saved
from loopctl.process.sandbox.policy import Policy, inside
from loopctl.process.sandbox.saved import SavedFile, as_path
from loopctl.scope import TICK, repeating
from loopctl.text import summarize_names

RECORDS = "locked-files"  # a folder in loopctl's state


class LockedFiles(msgspec.Struct):
    """How things stood before a command. Paths are bytes, since a name need not be text."""

    directory: bytes
    files: dict[bytes, SavedFile | None]
    folders: list[bytes]  # those above the files, which the command could rename
    git_folders: dict[bytes, tuple[int, int]]  # the inode and mode of those named .git


class PutBack(NamedTuple):
    put_back: list[str]
    left_alone: list[str]  # changed after a crash, so perhaps by the user

    def notices(self, state: Path) -> Iterator[str]:
        if self.put_back:
            yield (
                "Put back, as confined commands may not change it: "
                f"{summarize_names(self.put_back)}. What was there is in {state / aside.FOLDER}."
            )
        if self.left_alone:
            yield (
                "Changed since a run crashed, by you or by its last command, and left alone: "
                f"{summarize_names(self.left_alone)}. Look at it, as it is later run unconfined."
            )


class Restorer:
    def __init__(self, policy: Policy, state: Path, locks: Callable[[str], bool]) -> None:
        self._directory = policy.directory
        self._files = sorted(policy.restorable)
        folders = {folder for path in policy.restorable for folder in policy.movable_parents(path)}
        self._folders = [*map(os.fsencode, sorted(folders))]
        self._state = state
        self._locks = locks

    @contextmanager
    def watching(self, notice: Callable[[str], None]) -> Iterator[None]:
        """Run a command in this block. `notice` is told of what was put back."""
        if not self._files:
            yield
            return
        with ExitStack() as stack:
            with _exclusively(self._state) as records:
                before = self._remember(records, notice)
                record = records / os.urandom(8).hex()
                with suppress(OSError):  # a full disk must not keep the command from running
                    file = stack.enter_context(record.open("xb", buffering=0))
                    fcntl.flock(file, fcntl.LOCK_EX)
                    file.write(msgspec.msgpack.encode(before))
            try:
                with repeating(lambda: _heartbeat(record), TICK):
                    yield
            finally:
                with _exclusively(self._state):
                    restored = _restore(before, self._state)
                    record.unlink(missing_ok=True)
                for text in restored.notices(self._state):
                    notice(text)

    def _remember(self, records: Path, notice: Callable[[str], None]) -> LockedFiles:
        # No lock can be put on a link, or on a file that does not exist.
        unlocked = (x for x in self._files if not self._locks(x) or not _is_lockable(x))
        paths, all_paths = [*map(os.fsencode, unlocked)], set(map(os.fsencode, self._files))
        files: dict[bytes, SavedFile | None] = {}
        git_folders: dict[bytes, tuple[int, int]] = {}
        for record, other in _read_records(records):
            if all_paths.isdisjoint(other.files):
                continue
            if _is_in_use(record):  # what is on disk may already be that command's doing
                files |= {path: other.files[path] for path in paths if path in other.files}
                git_folders |= other.git_folders
            else:
                for text in _recover(record, other, self._state).notices(self._state):
                    notice(text)
        for folder in self._folders:
            if folder.endswith(b"/.git") and folder not in git_folders and os.path.isdir(folder):
                status = os.lstat(folder)
                git_folders[folder] = (status.st_ino, status.st_mode)
        files |= {path: saved.save(path) for path in paths if path not in files}
        return LockedFiles(os.fsencode(self._directory), files, self._folders, git_folders)


def recover(state: Path, *directories: Path, dry_run: bool = False) -> PutBack:
    """Put back what commands changed in or around these directories before their run crashed."""
    found = PutBack([], [])
    if not (state / RECORDS).exists():
        return found
    with _exclusively(state) as records:
        for record, before in _read_records(records):
            its = os.fsdecode(before.directory)
            ours = map(os.path.realpath, directories)
            if any(inside(its, x) or inside(x, its) for x in ours) and not _is_in_use(record):
                if dry_run:
                    restored = _sort_changes(before, _watched_until(record))
                else:
                    restored = _recover(record, before, state)
                found.put_back.extend(restored.put_back)
                found.left_alone.extend(restored.left_alone)
    return found


@contextmanager
def _exclusively(state: Path) -> Iterator[Path]:
    """Keep all other threads and processes from the records, and give their folder."""
    try:
        (records := state / RECORDS).mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(records, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield records
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child that is just starting may share it
            os.close(descriptor)
    except OSError as error:
        message = f"cannot keep git's hooks or another locked file as it was: {error}"
        raise Halt("error", "sandbox", message) from error


def _read_records(records: Path) -> Iterator[tuple[Path, LockedFiles]]:
    for record in list(records.iterdir()):
        try:
            yield record, msgspec.msgpack.decode(record.read_bytes(), type=LockedFiles)
        except msgspec.DecodeError:  # a crash or a full disk cut it short
            record.unlink()


def _is_in_use(record: Path) -> bool:
    with record.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _heartbeat(record: Path) -> None:
    """Touch the record, so that after a crash its time tells until when its command was watched."""
    with suppress(OSError):
        os.utime(record)


def _is_lockable(path: str) -> bool:
    return os.path.exists(path) and not os.path.islink(path)


def _watched_until(record: Path) -> float:
    return record.stat().st_mtime + 2 * TICK


def _recover(record: Path, before: LockedFiles, state: Path) -> PutBack:
    restored = _restore(before, state, _watched_until(record))
    record.unlink()
    return restored


def _restore(before: LockedFiles, state: Path, until: float = math.inf) -> PutBack:
    """Put back what has changed, except what did so after the time `until`."""
    kept = state / aside.FOLDER
    for folder in before.folders:
        # Writing through a link would reach outside the sandbox.
        if os.path.islink(folder) and os.lstat(folder).st_ctime < until:
            aside.take_away(as_path(folder), kept)
        if folder in before.git_folders:
            _move_back(as_path(folder), *before.git_folders[folder], kept, until)
    restored = _sort_changes(before, until)
    for name in map(os.fsencode, restored.put_back):
        aside.take_away(as_path(name), kept)
        if as_path(name).parent.is_dir():
            saved.write(name, before.files[name])
    return restored


def _sort_changes(before: LockedFiles, until: float) -> PutBack:
    """The files that differ from `before`: those to put back, and those that changed too late."""
    found = PutBack([], [])
    for name, original in before.files.items():
        if not saved.matches(name, original):
            path = as_path(name)
            is_late = until != math.inf and (
                _changed_at(path) > until or path.parent.resolve() != path.parent
            )
            (found.left_alone if is_late else found.put_back).append(os.fsdecode(name))
    return found


def _move_back(folder: Path, inode: int, mode: int, kept: Path, until: float) -> None:
    """Give a .git folder that was renamed its name and its mode again."""
    is_in_place = os.path.lexists(folder) and folder.lstat().st_ino == inode
    moved = (path for path in folder.parent.glob("*") if path.lstat().st_ino == inode)
    original = folder if is_in_place else next(moved, None)
    if original is None or original.lstat().st_ctime > until:
        return
    if not is_in_place:
        aside.take_away(folder, kept)
        original.rename(folder)
    if folder.lstat().st_mode != mode:
        folder.chmod(stat.S_IMODE(mode))


def _changed_at(path: Path) -> float:
    """When a path, or anything in it, last changed. For one that is gone, when its folder did."""
    if not os.path.lexists(path):
        return next(filter(os.path.lexists, path.parents)).lstat().st_ctime
    inner = path.rglob("*") if path.is_dir() and not path.is_symlink() else ()
    return max(each.lstat().st_ctime for each in (path, *inner))
