"""Finding hook files, such as conftest.py, in ignored folders. Runners know no ignore rules."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from loopctl.toolchains.record import FolderHook

MAX_DEPTH = 4  # folders below an ignored one
MAX_FOLDER_BYTES = 1 << 18  # of names, so some thousands of files
SETTLED_SECONDS = 2  # within that time, a second change may leave a folder's time as it is

Listing = tuple[bool, list[str]]  # whether a folder has the hook file, and the folders in it


class HookSearch:
    """Every snapshot searches, so a folder is listed again only if it has changed."""

    def __init__(self, hook: FolderHook, directory: Path, home: Path) -> None:
        self._hook, self._directory, self._home = hook, directory, str(home)
        self._listed: dict[str, tuple[tuple[int, int], Listing]] = {}

    def find(self, ignored: Iterable[str]) -> Iterator[str]:
        """The hook files in these folders."""
        folders = [(path, 0) for path in ignored]
        while folders:
            folder, depth = folders.pop()
            name, full = os.path.basename(folder), f"{self._directory}/{folder}"
            if name.startswith(".") or name in self._hook.skipped_folders or full == self._home:
                continue
            with suppress(OSError):
                has_hook, inner = self._list(full)
                if has_hook:
                    yield f"{folder}/{self._hook.name}"
                if depth < MAX_DEPTH:
                    folders += ((f"{folder}/{name}", depth + 1) for name in inner)

    def _list(self, folder: str) -> Listing:
        status = os.stat(folder)
        version = (status.st_ino, status.st_ctime_ns)
        if folder in self._listed and self._listed[folder][0] == version:
            return self._listed[folder][1]
        is_settled = status.st_ctime < time.time() - SETTLED_SECONDS
        has_hook, inner = False, []
        if not any(os.path.exists(f"{folder}/{name}") for name in self._hook.skipped_beside):
            has_hook = os.path.lexists(f"{folder}/{self._hook.name}")
            with suppress(OSError):
                entries = os.scandir(folder) if status.st_size <= MAX_FOLDER_BYTES else ()
                inner = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        if is_settled:
            self._listed[folder] = (version, (has_hook, inner))
        return has_hook, inner
