"""The files that define a loop's check, as they were when it began, and what differs from them."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from loopctl.check.files import Setting
from loopctl.loop.standard import Standard
from loopctl.spec.model import Spec
from loopctl.workspace.archive import Archive, Blob, Change
from loopctl.workspace.base import Workspace
from loopctl.workspace.git import printable_paths
from loopctl.workspace.snapshots import Snapshots


class Origin(msgspec.Struct):
    """How things stood when the loop began."""

    tree: str | None = None
    outside: dict[str, bytes | None] = {}  # beyond the work directory, by path; None for no file
    unrecorded: dict[str, tuple[int, int]] = {}  # protected, but too large for a snapshot
    setting: Setting | None = None  # for another run to judge by, if this one crashes
    standard: Standard = Standard()  # taken over from the run before

    def changed_outside(self) -> dict[str, bytes | None]:
        return {name: old for name, old in self.outside.items() if content_of(Path(name)) != old}


class Repair(NamedTuple):
    path: str
    blob: Blob | None  # what to put there
    merged: bytes | None = None  # in place of its content, if only a section goes back


class Originals:
    def __init__(self, archive: Archive, directory: Path, origin: Origin, tree: str) -> None:
        """`tree` is what the baseline check left. It may have formatted the tests, say."""
        assert origin.setting and origin.tree
        self.tree = tree
        self.files = files = set(archive.files(tree))
        read = cache(lambda path: archive.read(f"{tree}:{path}") if path in files else None)
        self.protection = origin.setting.applied(directory, files, read)
        self._origin = origin
        made = (p for p, change in archive.changes(origin.tree, tree).items() if not change.before)
        self._reports = {path for path in made if not self.protection.is_code(path)}

    def repairs(self, snapshots: Snapshots, tree: str) -> Iterator[Repair]:
        """What must change in a snapshot before a check may run on it."""
        changes = dict.fromkeys(snapshots.left_out, Change(None, None))
        changes |= snapshots.archive.changes(self.tree, tree)
        for path, (before, after) in changes.items():
            if not self.protection.watches(path) or path in self._reports:
                continue
            if printable_paths([path])[0] in self._origin.unrecorded:
                continue
            # Only the text of a plain file can be judged harmless.
            is_link = any(blob and blob.is_link for blob in (before, after))
            if (
                is_link
                or path in snapshots.left_out
                or (before and after and before.id == after.id)
            ):
                yield Repair(path, before)
                continue
            current = snapshots.archive.read(after.id) if after else None
            required = self.protection.repair(path, current)
            if required is None and current is not None:
                yield Repair(path, None)
            elif required != current:
                is_whole = before and required == snapshots.archive.read(before.id)
                yield Repair(path, before or after, None if is_whole else required)


def setting_of(spec: Spec, workspace: Workspace) -> Setting:
    commands = [check.run for check in spec.verify]
    loop_dir = workspace.variables.get("LOOPCTL_LOOP_DIR")
    return Setting(commands, list(spec.protect), workspace.spec_file, loop_dir)


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
