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
        """Make a git folder in this state for the checkout at `top`, which is in state `now`."""
        copies.copy_repository(top, folder)
        self._write_settings(folder, now)
        copies.adopt_config(folder / ".git/config")
        self._rewind(folder, now)
        return folder / ".git"

    @contextmanager
    def applied(self, clone: Path, now: "GitState") -> Iterator[None]:
        """Put a clone of loopctl's own in this state for the block. After a crash it stays so."""
        head = (clone / ".git/HEAD").read_bytes()
        try:
            self._write_settings(clone, now)
            self._rewind(clone, now)
            yield
        finally:
            left = GitState.of(clone)
            now._write_refs(clone, left)
            now._write_settings(clone, left)
            (clone / ".git/HEAD").write_bytes(head)

    def _rewind(self, top: Path, now: "GitState") -> None:
        """The index stays as it is now. Later commits become one, as they do on a branch."""
        self._write_refs(top, now)
        if now.head != self.head:
            with branch.index_of(top, now.head or self.head) as index:
                head = branch.commit_index(top, index, self.head, "The run's work", 0)
            user_git(top, "update-ref", "--no-deref", "HEAD", head, check=False)

    def _write_settings(self, top: Path, now: "GitState") -> None:
        for name in now.settings:
            (top / ".git" / os.fsdecode(name)).unlink(missing_ok=True)
        for name, content in self.settings.items():
            (file := top / ".git" / os.fsdecode(name)).parent.mkdir(exist_ok=True)
            file.write_bytes(content)
            file.chmod(0o700)

    def _write_refs(self, top: Path, now: "GitState") -> None:
        orders = [b"delete %b\n" % name for name in now.refs.keys() - self.refs.keys()]
        orders += [
            b"update %b %b\n" % (x, id.encode()) for x, id in self.refs.items() - now.refs.items()
        ]
        for order in orders:  # one by one, as a new ref may be in the way of an old one
            user_git(top, "update-ref", "--no-deref", "--stdin", stdin=order, check=False)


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
