"""Puts git's hooks and config back after a command, where the kernel could not lock them."""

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


class Copy(NamedTuple):
    mode: int
    content: "bytes | str | dict[str, Copy | None]"  # of a file, a link or a folder


class Guard:
    def __init__(self, policy: Policy, aside: Path, locks: Callable[[str], bool]) -> None:
        self._files = [Path(path) for path in policy.git_files]
        folders = {folder for path in policy.git_files for folder in policy.movable_parents(path)}
        self._folders = [Path(folder) for folder in sorted(folders)]
        self._aside = aside
        self._locks = locks
        self._mutex = threading.Lock()
        self._running = 0
        self._copies: dict[Path, Copy | None] = {}
        self._git_folders: dict[Path, os.stat_result] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self._alone():
            # While another command runs, what is on disk may already be its doing.
            if not self._running:
                self._remember()
            self._running += 1
        try:
            yield
        finally:
            with self._alone():
                self._running -= 1
                self._restore()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            with self._mutex:
                yield
        except OSError as error:
            message = f"cannot keep git's hooks and config as they were; inspect them: {error}"
            raise Halt("error", "sandbox", message) from error

    def _remember(self) -> None:
        # No lock can be put on a link, or on a file that does not exist.
        self._copies = {
            path: _copy(path)
            for path in self._files
            if not self._locks(str(path)) or os.path.islink(path) or not os.path.exists(path)
        }
        self._git_folders = {
            path: path.lstat() for path in self._folders if path.name == ".git" and path.is_dir()
        }

    def _restore(self) -> None:
        for folder in self._folders:
            if os.path.islink(folder):  # writing through it would reach outside the sandbox
                self._set_aside(folder)
            if folder in self._git_folders:
                self._move_back(folder, self._git_folders[folder])
        for path, copy in self._copies.items():
            if not _matches(path, copy):
                self._set_aside(path)
                if path.parent.is_dir():
                    _write(path, copy)

    def _move_back(self, folder: Path, before: os.stat_result) -> None:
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
        # The rename disarms it even when the move fails, as on a full disk.
        disarmed = Path(tempfile.mkdtemp(prefix="set-aside-", dir=path.parent))
        if path.is_dir() and not path.is_symlink():
            path.chmod(0o700)  # a folder changes parent only if it is writable
        path.rename(disarmed / path.name)
        self._aside.mkdir(parents=True, exist_ok=True)
        shutil.move(disarmed, self._aside)


def _copy(path: Path) -> Copy | None:
    if not os.path.lexists(path):
        return None
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return Copy(mode, os.readlink(path))
    if stat.S_ISDIR(mode):
        return Copy(mode, {name: _copy(path / name) for name in os.listdir(path)})
    return Copy(mode, path.read_bytes()) if stat.S_ISREG(mode) else None


def _matches(path: Path, copy: Copy | None) -> bool:
    """Reads no more than the copy holds, whatever a command has left there."""
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return copy is None
    if copy is None or found.st_mode != copy.mode:
        return False
    if isinstance(copy.content, str):
        return os.readlink(path) == copy.content
    if isinstance(copy.content, bytes):
        return found.st_size == len(copy.content) and path.read_bytes() == copy.content
    return set(os.listdir(path)) == set(copy.content) and all(
        _matches(path / name, inner) for name, inner in copy.content.items()
    )


def _write(path: Path, copy: Copy | None) -> None:
    """Only ever creates, so that a link planted by a parallel command is not written through."""
    if copy is None:
        return
    if isinstance(copy.content, str):
        path.symlink_to(copy.content)
    elif isinstance(copy.content, bytes):
        with path.open("xb") as file:
            file.write(copy.content)
            os.fchmod(file.fileno(), stat.S_IMODE(copy.mode))
    else:
        path.mkdir()
        for name, inner in copy.content.items():
            _write(path / name, inner)
        path.chmod(stat.S_IMODE(copy.mode))
