"""A copy of the work directory, in which a team member or a task works beside others."""

from dataclasses import replace
from pathlib import Path

from loopctl.workspace.base import Workspace
from loopctl.workspace.copying import borrowing, copies
from loopctl.workspace.copying.moves import Move
from loopctl.workspace.snapshots import Snapshots


class SideCopy:
    """`folder` holds the copy's files, and what loopctl keeps about them."""

    def __init__(self, original: Workspace, folder: Path) -> None:
        self._original, self._folder = original, folder
        self.directory = folder / "work" / (original.directory.name or "root")
        self.move = Move(original.directory, self.directory)
        self.stamp = folder / "stamp"  # as old as the copy, and missing until that is whole

    def make(self, may_borrow: bool, check: copies.StopCheck) -> None:
        """Copy the original, which must not change meanwhile."""
        for left_by_a_crash in (self.directory, self._folder / "index"):
            copies.remove(left_by_a_crash)
        borrowing.make_copy(self._original, self.directory, self._folder, may_borrow, check)
        self.stamp.touch()

    def snapshots(self) -> Snapshots:
        assert self._original.snapshots
        return self._original.snapshots.for_copy(self.directory, self._folder / "index")

    def open(self, snapshots: Snapshots) -> Workspace:
        """The copy as a workspace, with what it borrows mounted."""
        borrowed = borrowing.mount_borrowed(self.move, self._folder)
        return replace(self._original.moved(self.move, snapshots), borrowed=borrowed)
