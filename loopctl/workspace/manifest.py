"""Where a directory's inventory is stored, and its list of the paths that it knows."""

import math
import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

import msgspec

from loopctl.events import digest
from loopctl.store.locks import lock
from loopctl.workspace.ledger import PathState, stamp_id
from loopctl.workspace.paths import write_whole
from loopctl.workspace.scan import Stamp

FOLDER = "inventories"  # in loopctl's state


class KnownPath(msgspec.Struct, array_like=True, gc=False):
    stamp: Stamp
    id: str = ""
    check: Literal["", "made", "rewrote"] = ""  # what checks did to it, since anyone else

    @property
    def item(self) -> PathState:
        return PathState(self.stamp.mode, self.id)

    @property
    def lacks_copy(self) -> bool:
        return self.id == stamp_id(self.stamp.size, self.stamp.mtime_ns)


class Manifest(msgspec.Struct):
    paths: dict[bytes, KnownPath] = {}  # bytes, since a file's name need not be text
    siblings: list[bytes] = []
    head: str = ""  # the repository's commit, if the directory is a subfolder
    owner: bytes = b""  # the folder of a run that has not stopped in good order
    position: int = 0  # how many snapshots that run had

    def check_outputs(self) -> "Manifest":
        """The part that no scan could find again: which files checks wrote."""
        return Manifest({path: known for path, known in self.paths.items() if known.check})


def folder_of(home: Path, directory: Path) -> Path:
    return home / FOLDER / digest(os.fsencode(directory))


def lock_inventory(folder: Path, timeout: float = math.inf) -> AbstractContextManager[None]:
    """Held by a run that uses it, and by `prune` while it deletes it."""
    return lock(folder.parent.parent / "locks" / f"inventory-{folder.name}", timeout=timeout)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / "manifest", msgspec.msgpack.encode(manifest))


def read_manifest(folder: Path) -> Manifest:
    """Read a manifest. A missing or damaged one reads as empty, so everything is scanned again."""
    try:
        return msgspec.msgpack.decode((folder / "manifest").read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError):
        return Manifest()
