"""Puts locked files back after a command, where the kernel could not lock them."""

import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from loopctl.errors import Halt
from loopctl.process.sandbox.policy import Policy
from loopctl.text import summarize_names


class SavedFile(NamedTuple):
    mode: int
    content: "bytes | str | dict[str, SavedFile | None]"  # of a file, a link or a folder


class Restorer:
    def __init__(self, policy: Policy, aside: Path, locks: Callable[[str], bool]) -> None:
        self._files = [Path(path) for path in sorted(policy.restorable)]
        folders = {folder for path in policy.restorable for folder in policy.movable_parents(path)}
        self._folders = [Path(folder) for folder in sorted(folders)]
        self._aside = aside
        self._locks = locks
        self._mutex = threading.Lock()
        self._running = 0
        self._saved: dict[Path, SavedFile | None] = {}
        self._git_folders: dict[Path, os.stat_result] = {}

    @contextmanager
    def watching(self, notice: Callable[[str], None]) -> Iterator[None]:
        """Run a command in this block. `notice` is told of what was put back after it."""
        with self._exclusively():
            # While another command runs, what is on disk may already be its doing.
            if not self._running:
                self._remember()
            self._running += 1
        try:
            yield
        finally:
            with self._exclusively():
                self._running -= 1
                restored = self._restore()
            if restored:
                notice(
                    f"Put back, as confined commands may not change it: {summarize_names(restored)}"
                    f". What was there is in {self._aside}."
                )

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        try:
            with self._mutex:
                yield
        except OSError as error:
            message = f"cannot keep git's hooks or another locked file as it was: {error}"
            raise Halt("error", "sandbox", message) from error

    def _remember(self) -> None:
        # No lock can be put on a link, or on a file that does not exist.
        self._saved = {
            path: _save(path)
            for path in self._files
            if not self._locks(str(path)) or os.path.islink(path) or not os.path.exists(path)
        }
        self._git_folders = {
            path: path.lstat() for path in self._folders if path.name == ".git" and path.is_dir()
        }

    def _restore(self) -> list[str]:
        for folder in self._folders:
            if os.path.islink(folder):  # writing through it would reach outside the sandbox
                self._set_aside(folder)
            if folder in self._git_folders:
                self._move_back(folder, self._git_folders[folder])
        changed = [path for path, saved in self._saved.items() if not _matches(path, saved)]
        for path in changed:
            self._set_aside(path)
            if path.parent.is_dir():
                _write(path, self._saved[path])
        return list(map(str, changed))

    def _move_back(self, folder: Path, before: os.stat_result) -> None:
        """Give a .git folder that was renamed its name and its mode again."""
        if not (os.path.lexists(folder) and os.path.samestat(folder.lstat(), before)):
            moved = (p for p in folder.parent.glob("*") if os.path.samestat(p.lstat(), before))
            if (original := next(moved, None)) is None:
                return
            self._set_aside(folder)
            original.rename(folder)
        if folder.lstat().st_mode != before.st_mode:
            folder.chmod(stat.S_IMODE(before.st_mode))

    def _set_aside(self, path: Path) -> None:
        """Keep what is replaced: the change may have been the user's own."""
        if not os.path.lexists(path):
            return
        # Renamed first, so that nothing runs it even if the move fails, as on a full disk.
        holder = Path(tempfile.mkdtemp(prefix="set-aside-", dir=path.parent))
        if path.is_dir() and not path.is_symlink():
            path.chmod(0o700)  # a folder changes parent only if it is writable
        path.rename(holder / path.name)
        self._aside.mkdir(parents=True, exist_ok=True)
        shutil.move(holder, self._aside)


def _save(path: Path) -> SavedFile | None:
    if not os.path.lexists(path):
        return None
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return SavedFile(mode, os.readlink(path))
    if stat.S_ISDIR(mode):
        return SavedFile(mode, {name: _save(path / name) for name in os.listdir(path)})
    return SavedFile(mode, path.read_bytes()) if stat.S_ISREG(mode) else None


def _matches(path: Path, saved: SavedFile | None) -> bool:
    """Whether a path is as it was saved. However large it has grown, little is read."""
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return saved is None
    if saved is None or found.st_mode != saved.mode:
        return False
    if isinstance(saved.content, str):
        return os.readlink(path) == saved.content
    if isinstance(saved.content, bytes):
        return found.st_size == len(saved.content) and path.read_bytes() == saved.content
    return set(os.listdir(path)) == set(saved.content) and all(
        _matches(path / name, inner) for name, inner in saved.content.items()
    )


def _write(path: Path, saved: SavedFile | None) -> None:
    """Make a saved path anew. It only creates, so that no planted link is written through."""
    if saved is None:
        return
    if isinstance(saved.content, str):
        path.symlink_to(saved.content)
    elif isinstance(saved.content, bytes):
        with path.open("xb") as file:
            file.write(saved.content)
            os.fchmod(file.fileno(), stat.S_IMODE(saved.mode))
    else:
        path.mkdir()
        for name, inner in saved.content.items():
            _write(path / name, inner)
        path.chmod(stat.S_IMODE(saved.mode))
