"""A run's record of the changes that its snapshots do not hold, with copies of what they replaced.

It lies among the run's files and is never published, since ignored files often hold secrets.
"""

import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from loopctl.events import Author
from loopctl.workspace.archive import Blob, git_mode
from loopctl.workspace.objects import object_id

_CHUNK_BYTES = 1 << 20


class PathState(msgspec.Struct, frozen=True, array_like=True):
    """What is at a path. A folder has no id, and nor has a file whose content a snapshot holds."""

    mode: int
    id: str = ""  # git's id of the content, or `stamp_id` if it was not read

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def blob(self) -> Blob | None:
        return Blob(git_mode(self.mode), self.id) if self.id else None


class LedgerEntry(msgspec.Struct, array_like=True):
    position: int  # how many of the run's snapshots came before it
    by: Author
    round: int
    path: bytes  # since a file's name need not be text
    before: PathState | None
    after: PathState | None


def stamp_id(size: int, mtime_ns: int) -> str:
    return f"unread-{size}-{mtime_ns}"


class Copies:
    """A folder of files that are named by their content's id. A link is kept as its target."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, id: str) -> bool:
        return os.path.exists(f"{self.folder}/{id}")

    def ids(self) -> set[str]:
        return set(os.listdir(self.folder)) if self.folder.exists() else set()

    def add(self, file: Path) -> str:
        """Copy a file or link, with its time, and return its id."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=self.folder)
        try:
            with open(descriptor, "wb") as copy:
                if file.is_symlink():
                    copy.write(target := os.fsencode(os.readlink(file)))
                    id = object_id(target)
                else:
                    with file.open("rb") as source:
                        digest = hashlib.sha1(b"blob %d\0" % os.fstat(source.fileno()).st_size)
                        while chunk := source.read(_CHUNK_BYTES):
                            digest.update(chunk)
                            copy.write(chunk)
                    id = digest.hexdigest()
            os.utime(draft, ns=(file.lstat().st_mtime_ns,) * 2)
            os.replace(draft, self.folder / id)
        except BaseException:
            os.unlink(draft)
            raise
        return id

    def take_from(self, other: "Copies", id: str) -> None:
        """Hard-link another folder's copy into this one, if it has one."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileNotFoundError, FileExistsError):
            link_or_copy(other.folder / id, self.folder / id)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Hard-link a file that is never changed in place, or copy it where that fails."""
    try:
        os.link(source, target)
    except (FileNotFoundError, FileExistsError):
        raise
    except OSError:  # another file system, or one without hard links
        shutil.copy2(source, draft := f"{target}.draft")
        os.replace(draft, target)


class Ledger:
    def __init__(self, run_folder: Path) -> None:
        self.run_folder = run_folder
        self.copies = Copies(run_folder / "copies")
        self._file = run_folder / "ledger"

    @property
    def exists(self) -> bool:
        return self._file.exists()

    def append(self, entries: Iterable[LedgerEntry]) -> None:
        with self._file.open("ab") as file:
            # The break comes first, so that a line that a crash cut short spoils no other.
            file.write(b"".join(b"\n" + msgspec.json.encode(entry) for entry in entries))

    def entries(self) -> list[LedgerEntry]:
        decode, found = msgspec.json.Decoder(LedgerEntry).decode, []
        for line in self._file.read_bytes().split() if self.exists else ():
            with suppress(msgspec.DecodeError):
                found.append(decode(line))
        return found

    def replaced(self) -> list[str]:
        """The user's files that the run changed or deleted, and of which it has a copy."""
        changes: dict[bytes, list[LedgerEntry]] = {}
        for entry in self.entries():
            if entry.by == "user":
                changes.pop(entry.path, None)
            else:
                changes.setdefault(entry.path, []).append(entry)
        return [os.fsdecode(path) for path, each in changes.items() if self._is_replaced(each)]

    def _is_replaced(self, entries: list[LedgerEntry]) -> bool:
        first, last = entries[0].before, entries[-1].after
        if not (first and first.id and first.id in self.copies):
            return False
        if last is None:
            return True
        copy = (self.copies.folder / first.id).stat()
        is_back = last.id in (first.id, stamp_id(copy.st_size, copy.st_mtime_ns))
        return not is_back and any(entry.by != "check" for entry in entries)
