"""What checks left in a directory, remembered past a prune.

The next run finds such a file as if it were the user's, and its check overwrites it. Without this
record, each prune would set one more version aside.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from loopctl.events import digest
from loopctl.workspace.paths import write_whole

FOLDER = "check-outputs"  # in loopctl's state


class CheckOutputs:
    def __init__(self, home: Path, directory: str) -> None:
        self._file = home / FOLDER / digest(os.fsencode(directory))
        try:
            self._ids = msgspec.msgpack.decode(self._file.read_bytes(), type=dict[bytes, str])
        except (OSError, msgspec.DecodeError):
            self._ids = {}

    def has(self, path: str, id: str) -> bool:
        return self._ids.get(os.fsencode(path)) == id

    def remember(self, ids: dict[str, str]) -> None:
        """Note the version that a check last wrote to each of these paths."""
        if ids:
            self._ids |= {os.fsencode(path): id for path, id in ids.items()}
            with suppress(OSError):  # on a full disk, one more version is kept later
                self._file.parent.mkdir(exist_ok=True)
                write_whole(self._file, msgspec.msgpack.encode(self._ids))
