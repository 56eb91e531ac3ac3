"""What a worktree or clone holds besides its files' contents, and so passes on to no branch."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path

import msgspec

from loopctl.files import content_of
from loopctl.workspace.copying import copies
from loopctl.workspace.git import git_folders, user_git
from loopctl.workspace.paths import is_direct, parents
from loopctl.workspace.repository import branch
from loopctl.workspace.scan import default_mode

_SETTINGS = ("config", "info/attributes", "hooks/*")


class GitState(msgspec.Struct):
    """Names are bytes, since they need not be text."""

    head: str = ""
    refs: dict[bytes, str] = {}
    settings: dict[bytes, bytes] = {}  # by their paths in the git folder

    @classmethod
    def of(cls, top: Path) -> "GitState":
        if not (folders := git_folders(top)):
            return cls()
        listed = os.fsencode(user_git(top, "show-ref", "--head", check=False))
        refs = {name: id.decode() for id, name in map(bytes.split, listed.splitlines())}
        names = (x for pattern in _SETTINGS for x in glob(pattern, root_dir=folders[1]))
        settings = {
            os.fsencode(name): content_of(folders[1] / name)
            for name in names
            if not name.endswith(".sample")
        }
        return cls(refs.pop(b"HEAD", ""), refs, settings)

    def rebuild(self, top: Path, now: "GitState", folder: Path) -> Path:
        """Make a git folder in this state for the checkout at `top`, which is in the state `now`.

        The index stays as it is now. Later commits become one, as they do on a branch.
        """
        copies.copy_repository(top, folder)
        copy = folder / ".git"
        for name in now.settings:
            (copy / os.fsdecode(name)).unlink(missing_ok=True)
        for name, content in self.settings.items():
            (file := copy / os.fsdecode(name)).parent.mkdir(exist_ok=True)
            file.write_bytes(content)
            file.chmod(0o700)
        copies.adopt_config(copy / "config")
        orders = [b"delete %b\n" % name for name in now.refs.keys() - self.refs.keys()]
        orders += [
            b"update %b %b\n" % (x, id.encode()) for x, id in self.refs.items() - now.refs.items()
        ]
        if now.head != self.head:
            with branch.index_of(folder, now.head or self.head) as index:
                head = branch.commit_index(folder, index, self.head, "The run's work", 0)
            orders.append(b"update HEAD %b\n" % head.encode())
        for order in orders:  # one by one, as a new ref may be in the way of an old one
            user_git(folder, "update-ref", "--no-deref", "--stdin", stdin=order, check=False)
        return copy


def unusual_modes(directory: Path, files: Collection[str]) -> dict[str, int]:
    """Those of the files and their folders that a checkout would give other permissions."""
    folders = {path.rpartition("/")[0] for path in files} - {""}
    found = {}
    for path in {*files, *folders, *(x for folder in folders for x in parents(folder))}:
        with suppress(OSError):
            mode = os.lstat(f"{directory}/{path}").st_mode
            own = mode & (0o1777 if stat.S_ISDIR(mode) else 0o7777)  # folders inherit setgid
            if own != _usual(mode) and not stat.S_ISLNK(mode):
                found[path] = mode
    return found


@contextmanager
def with_usual_modes(directory: Path, modes: Mapping[str, int]) -> Iterator[None]:
    """Give paths a checkout's permissions for the block. After a crash they keep those."""
    _set_modes(directory, {path: _usual(mode) for path, mode in modes.items()})
    try:
        yield
    finally:
        _set_modes(directory, modes)


def _usual(mode: int) -> int:
    return stat.S_IMODE(default_mode(stat.S_ISDIR(mode) or bool(mode & stat.S_IXUSR)))


def _set_modes(directory: Path, modes: Mapping[str, int]) -> None:
    for path, mode in modes.items():
        if is_direct(directory / path):
            with suppress(OSError):  # the check may have removed it
                os.chmod(directory / path, stat.S_IMODE(mode))
