"""Finding hook files, such as conftest.py, in ignored folders. Runners know no ignore rules."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopctl.toolchains.record import FolderHook
from loopctl.workspace.paths import entries_of
from loopctl.workspace.watching import FileStatus

MAX_DEPTH = 4  # folders below an ignored one
MAX_FOLDER_BYTES = 1 << 18  # of names, so some thousands of files

Listing = tuple[bool, list[str]]  # whether a folder has the hook file, and the folders in it


class HookSearch:
    """Every snapshot searches, so a folder is listed again only if it has changed."""

    def __init__(self, hook: FolderHook, directory: Path, home: Path) -> None:
        self._hook, self._directory, self._home = hook, directory, str(home)
        self._listed: dict[str, tuple[FileStatus, Listing]] = {}

    def find(self, ignored: Iterable[str]) -> Iterator[str]:
        """The hook files in these folders."""
        folders = [(path, 0) for path in ignored]
        while folders:
            folder, depth = folders.pop()
            name, full = os.path.basename(folder), f"{self._directory}/{folder}"
            if name.startswith(".") or name in self._hook.skipped_folders or full == self._home:
                continue
            has_hook, inner = self._list(full)
            if has_hook:
                yield f"{folder}/{self._hook.name}"
            if depth < MAX_DEPTH:
                folders += ((f"{folder}/{name}", depth + 1) for name in inner)

    def _list(self, folder: str) -> Listing:
        if not (status := FileStatus.of(folder)):
            return False, []
        if folder in self._listed and self._listed[folder][0] == status:
            return self._listed[folder][1]
        is_recent, has_hook, inner = status.is_recent, False, []
        if not any(os.path.exists(f"{folder}/{name}") for name in self._hook.skipped_beside):
            has_hook = os.path.lexists(f"{folder}/{self._hook.name}")
            entries = entries_of(folder) if status.size <= MAX_FOLDER_BYTES else ()
            inner = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        if not is_recent:
            self._listed[folder] = (status, (has_hook, inner))
        return has_hook, inner
