"""Keeping a file that is about to be replaced, since it may hold the user's own work."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.git import printable_paths
from loopctl.workspace.snapshots import LARGEST_FILE

FOLDER = "set-aside"  # among a run's files
MAX_NAME_CHARS = 200


@dataclass(frozen=True)
class SetAside:
    """A run's folder of set-aside files, with a folder in it for each occasion."""

    run_folder: Path
    publish: Callable[[str], None] | None = None  # sends one of the run's files to a shared store

    def folder(self, occasion: str) -> Path:
        return self.run_folder / FOLDER / occasion.replace("/", "-")[-MAX_NAME_CHARS:]

    def keep(self, file: Path, occasion: str, name: str, may_publish: bool = False) -> None:
        """Copy what is at `file` to `name`. A folder, or a file too large to copy, is moved."""
        if not (file.is_symlink() or file.is_file() or file.is_dir()):
            return
        target = self.folder(occasion) / name
        target.parent.mkdir(parents=True, exist_ok=True)
        while os.path.lexists(target):  # an earlier version is never overwritten
            target = target.with_name(target.name + "~")
        if file.is_symlink():  # as text, so that nothing is ever read or written through it
            target.write_text(f"A link to {file.readlink()}\n", errors="surrogateescape")
        elif file.is_file() and os.access(file, os.R_OK) and file.stat().st_size <= LARGEST_FILE:
            shutil.copy(file, target)
        else:
            shutil.move(file, target)
            return
        if may_publish:
            self._publish(target)

    def keep_blobs(self, archive: Archive, files: Mapping[str, Blob | None], occasion: str) -> None:
        """Write out versions that are only in the archive, where `prune` would delete them."""
        with tempfile.TemporaryDirectory(dir=archive.home) as name:
            folder = Path(name).resolve()
            archive.check_out(folder, files)
            for path in (path for path, blob in files.items() if blob):
                self.keep(folder / path, occasion, path, may_publish=True)

    def _publish(self, target: Path) -> None:
        name = str(target.relative_to(self.run_folder))
        if self.publish and printable_paths([name]) == [name]:  # a database takes only text
            self.publish(name)
