"""Keeping a file that is about to be replaced, since it may hold the user's own work."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from loopctl.workspace.archive import MAX_FILE_BYTES, Archive, Blob
from loopctl.workspace.git import printable_path
from loopctl.workspace.ledger import Ledger, link_or_copy

FOLDER = "set-aside"  # among a run's files
MAX_NAME_CHARS = 200


class SetAside(msgspec.Struct, frozen=True):
    """A run's folder of set-aside files, with a folder in it for each occasion."""

    run_folder: Path
    publish: Callable[[str], None] | None = None  # sends one of the run's files to a shared store

    def folder(self, occasion: str) -> Path:
        return self.run_folder / FOLDER / occasion.replace("/", "-")[-MAX_NAME_CHARS:]

    def keep(self, file: Path, occasion: str, name: str, may_publish: bool = False) -> None:
        """Copy what is at `file` to `name`. A folder, or a file too large to copy, is moved."""
        if not (file.is_symlink() or file.is_file() or file.is_dir()):
            return
        target = self._new_place(occasion, name)
        if file.is_symlink():  # as text, so that nothing is ever read or written through it
            target.write_text(f"A link to {file.readlink()}\n", errors="surrogateescape")
        elif file.is_file() and os.access(file, os.R_OK) and file.stat().st_size <= MAX_FILE_BYTES:
            shutil.copy(file, target)
        else:
            shutil.move(file, target)
            return
        if may_publish:
            self._publish(target)

    def keep_versions(
        self,
        archive: Archive,
        files: Mapping[str, Blob | None],
        occasion: str,
        may_publish: bool = False,
    ) -> None:
        """Write out versions that are in the archive or the run's ledger, which `prune` deletes."""
        copies, archived = Ledger(self.run_folder).copies, dict[str, list[str]]()
        for path, blob in files.items():
            if blob and blob.id in copies:
                link_or_copy(copies.folder / blob.id, self._new_place(occasion, path))
            elif blob:
                archived.setdefault(blob.id, []).append(path)
        for id, content in archive.read_many(archived):
            for path in archived[id]:
                (target := self._new_place(occasion, path)).write_bytes(content)
                if may_publish:
                    self._publish(target)

    def _new_place(self, occasion: str, name: str) -> Path:
        """Nothing that was set aside earlier is overwritten."""
        *folders, last = ("outside" if part == ".." else part for part in name.split("/"))
        place = self.folder(occasion)
        for folder in folders:
            while (place / folder).is_symlink() or (place / folder).is_file():
                folder += "~"
            place /= folder
        place.mkdir(parents=True, exist_ok=True)
        while os.path.lexists(place / last):
            last += "~"
        return place / last

    def _publish(self, target: Path) -> None:
        name = str(target.relative_to(self.run_folder))
        if self.publish and printable_path(name) == name:  # a database takes only text
            self.publish(name)
