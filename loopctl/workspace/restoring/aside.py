"""Where a run sets files aside, and which of them go to a shared store."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from loopctl import aside
from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.git import printable_path
from loopctl.workspace.ledger import Ledger, link_or_copy

MAX_NAME_CHARS = 200


class SetAside(msgspec.Struct, frozen=True):
    """A run's folder of set-aside files, with a folder in it for each occasion."""

    run_folder: Path
    publish: Callable[[str], None] | None = None  # sends one of the run's files to a shared store

    def folder(self, occasion: str) -> Path:
        return self.run_folder / aside.FOLDER / occasion.replace("/", "-")[-MAX_NAME_CHARS:]

    def keep(self, file: Path, occasion: str, name: str, may_publish: bool = False) -> None:
        """Copy what is at `file` to `name`. A folder, or a file too large to copy, is moved."""
        target = aside.keep(file, self.folder(occasion), name)
        if target and may_publish and os.path.lexists(file):  # what was moved stays on the machine
            self._publish(target)

    def keep_versions(
        self,
        archive: Archive,
        files: Mapping[str, Blob | None],
        occasion: str,
        may_publish: bool = False,
    ) -> None:
        """Write out versions that are in the archive or the run's ledger, which `prune` deletes."""
        folder = self.folder(occasion)
        copies, archived = Ledger(self.run_folder).copies, dict[str, list[str]]()
        for path, blob in files.items():
            if blob and blob.id in copies:
                link_or_copy(copies.folder / blob.id, aside.new_place(folder, path))
            elif blob:
                archived.setdefault(blob.id, []).append(path)
        for id, content in archive.read_many(archived):
            for path in archived[id]:
                (target := aside.new_place(folder, path)).write_bytes(content)
                if may_publish:
                    self._publish(target)

    def _publish(self, target: Path) -> None:
        name = str(target.relative_to(self.run_folder))
        if self.publish and printable_path(name) == name:  # a database takes only text
            self.publish(name)
