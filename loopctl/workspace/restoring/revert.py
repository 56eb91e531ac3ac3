"""Making paths hold earlier versions. Each file is replaced whole, or not at all."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec

from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.ledger import Copies, PathState, stamp_id
from loopctl.workspace.paths import ExactNames, is_direct, occupant, parents
from loopctl.workspace.restoring import bytecode


class Reversal(msgspec.Struct, array_like=True):
    """One path's part in an undo. None stands for nothing at the path."""

    encoded_path: bytes  # since a file's name need not be text
    before: PathState | None
    after: PathState | None

    @property
    def path(self) -> str:
        return os.fsdecode(self.encoded_path)


class Disk:
    """What a directory holds now. Nothing is read through a link.

    A pipe or a socket holds no content, so it counts as nothing, and gives way to what comes back.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._names = ExactNames(directory)
        self.item = cache(self._read)

    def status(self, path: str) -> os.stat_result | None:
        if occupant(self.directory, path) != path or not self._names.exists(path):
            return None
        return None if _is_special(file := self.directory / path) else os.lstat(file)

    def _read(self, path: str) -> PathState | None:
        if not (status := self.status(path)):
            return None
        if stat.S_ISDIR(status.st_mode):
            return PathState(status.st_mode)
        blob = Blob.of_file(self.directory / path)
        return PathState(status.st_mode, blob.id if blob else self.unread_id(path))

    def unread_id(self, path: str) -> str:
        status = os.lstat(self.directory / path)
        return stamp_id(status.st_size, status.st_mtime_ns)

    def obstacles(self, path: str, for_folder: bool = False) -> list[str]:
        """The other files that must go before a file, or a folder, can be put at this path."""
        found = occupant(self.directory, path)
        if found and _is_special(self.directory / found):
            return []
        if found and found != path:
            return [found]
        status = self.status(path)
        if found and not status and not os.path.isdir(self.directory / path):
            return [self._names.actual(path)]  # its name differs in case
        if for_folder or not (status and stat.S_ISDIR(status.st_mode)):
            return []
        inside = []
        for folder, folders, files in os.walk(self.directory / path):
            links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
            if os.path.basename(folder) != "__pycache__":
                inside += [f"{folder}/{name}" for name in (*files, *links)]
        return [os.path.relpath(x, self.directory) for x in inside if not _is_special(Path(x))]

    def folders_in(self, path: str) -> list[str]:
        found = (folder for folder, _, _ in os.walk(self.directory / path))
        names = (
            os.path.relpath(x, self.directory) for x in found if not x.endswith("/__pycache__")
        )
        return [name for name in names if name != path]


def apply(
    directory: Path, reversals: Sequence[Reversal], archive: Archive, copies: Copies, tree: str
) -> None:
    """Carry the reversals out. Raises OSError at the first path that fails.

    `tree` is the directory's latest snapshot.
    """
    folders = sorted(
        (each.path, each.after.mode) for each in reversals if each.after and each.after.is_folder
    )
    with _writable(directory, {x for each in reversals for x in (".", *parents(each.path))}):
        _replace_files(directory, reversals, folders, archive, copies)
        bytecode.drop_stale(directory, (each.path for each in reversals), archive.links(tree))
    for path, mode in reversed(folders):
        _set_folder_mode(directory / path, mode)


@contextmanager
def _writable(directory: Path, folders: Iterable[str]) -> Iterator[None]:
    """Let their owner write to these folders during the block."""
    modes = {}
    try:
        for folder in sorted(directory / path for path in folders):
            with suppress(OSError):  # it is not there yet, or is someone else's
                if (mode := folder.lstat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
                    _set_folder_mode(folder, mode | stat.S_IRWXU)
                    modes[folder] = mode
        yield
    finally:
        for folder, mode in reversed(modes.items()):
            _set_folder_mode(folder, mode)


def _replace_files(
    directory: Path,
    reversals: Sequence[Reversal],
    folders: Sequence[tuple[str, int]],
    archive: Archive,
    copies: Copies,
) -> None:
    for each in reversals:
        if each.after and _is_special(file := directory / each.path) and is_direct(file):
            file.unlink()
    disk = Disk(directory)
    writes = [each for each in reversals if each.after and each.after.id]
    blocked = {each.path for each in writes if disk.obstacles(each.path)}
    _make_folders(directory, folders)
    # Writing comes first, so that a full disk cannot leave a renamed file under neither name.
    _write_all(directory, [x for x in writes if x.path not in blocked], archive, copies)
    for each in sorted(reversals, key=lambda each: each.path, reverse=True):
        if each.before and not (each.after and each.after.id) and disk.status(each.path):
            if not each.before.is_folder:
                (directory / each.path).unlink()
            elif not each.after:
                _remove_empty(directory / each.path)
    _make_folders(directory, folders)
    _write_all(directory, [x for x in writes if x.path in blocked], archive, copies)


def _is_special(file: Path) -> bool:
    """Whether something is at this path that is no file, folder or link."""
    try:
        return stat.S_IFMT(file.lstat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
    except OSError:
        return False


def _make_folders(directory: Path, folders: Iterable[tuple[str, int]]) -> None:
    """Make the folders that have nothing in their way.

    They stay writable until their files are in.
    """
    for path, mode in folders:
        if occupant(directory, path) is None:
            (directory / path).mkdir(parents=True)
        _set_folder_mode(directory / path, mode | stat.S_IRWXU)


def _set_folder_mode(folder: Path, mode: int) -> None:
    if os.path.isdir(folder) and is_direct(folder):
        folder.chmod(stat.S_IMODE(mode))


def _write_all(directory: Path, writes: list[Reversal], archive: Archive, copies: Copies) -> None:
    by_id: dict[str, list[tuple[str, int]]] = {}
    for each in writes:
        assert each.after
        before, after = each.before, each.after
        if before and before.id == after.id and all(map(stat.S_ISREG, (before.mode, after.mode))):
            (directory / each.path).chmod(stat.S_IMODE(after.mode))
        else:
            by_id.setdefault(each.after.id, []).append((each.path, each.after.mode))
    for id in [id for id in by_id if id in copies]:
        _write_each(directory, by_id.pop(id), copies.folder / id)
    for id, content in archive.read_many(list(by_id)):
        _write_each(directory, by_id.pop(id), content)
    if missing := [path for places in by_id.values() for path, _ in places]:
        reason = "its earlier version is missing from the store"
        raise FileNotFoundError(errno.ENOENT, reason, missing[0])


def _write_each(directory: Path, places: Iterable[tuple[str, int]], content: bytes | Path) -> None:
    for path, mode in places:
        try:
            _write(directory, path, mode, content)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None


def _write(directory: Path, path: str, mode: int, content: bytes | Path) -> None:
    if occupant(directory, path) in parents(path):
        raise NotADirectoryError(errno.ENOTDIR, "a file or link is in place of its folder")
    target = directory / path
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".loopctl-{os.urandom(6).hex()}")
    try:
        if stat.S_ISLNK(mode):
            os.symlink(content.read_bytes() if isinstance(content, Path) else content, draft)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                if isinstance(content, Path):
                    with content.open("rb") as source:
                        shutil.copyfileobj(source, file)
                else:
                    file.write(content)
                with suppress(OSError):  # root must not take a user's file over
                    owner = (target if os.path.lexists(target) else target.parent).lstat()
                    os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
            draft.chmod(stat.S_IMODE(mode))
            if isinstance(content, Path):  # a version that was never read is known by its time
                os.utime(draft, ns=(content.stat().st_mtime_ns,) * 2)
        if target.is_dir() and not target.is_symlink():
            for folder, _, names in os.walk(target, topdown=False):
                for special in filter(_is_special, (Path(folder, name) for name in names)):
                    special.unlink()
                _remove_empty(Path(folder))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _remove_empty(folder: Path) -> None:
    with suppress(OSError):
        if os.listdir(folder) == ["__pycache__"]:
            shutil.rmtree(folder / "__pycache__")
        folder.rmdir()
