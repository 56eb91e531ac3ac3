"""The copy of the work directory in which a task works beside others."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from loopctl.agents.team.own_copy import discard, folder_for
from loopctl.engine.context import Context
from loopctl.workspace.base import Workspace
from loopctl.workspace.copying import borrowing, copies
from loopctl.workspace.copying.moves import Move


class Borrowers:
    """Counts the tasks that use the work directory's dependencies, which must not change."""

    def __init__(self) -> None:
        self._count = 0
        self._changed = threading.Condition()

    @contextmanager
    def one_more(self) -> Iterator[None]:
        self._add(1)
        try:
            yield
        finally:
            self._add(-1)

    def wait_for_none(self) -> None:
        """Wait until no task borrows.

        The caller holds the work directory, so no new one can begin.
        """
        with self._changed:
            self._changed.wait_for(lambda: not self._count)

    def _add(self, number: int) -> None:
        with self._changed:
            self._count += number
            self._changed.notify_all()


class TaskCopy:
    def __init__(self, context: Context, borrowers: Borrowers) -> None:
        """`context` has the task's key and the work directory's workspace."""
        self._context, self._original = context, context.workspace.directory
        self._borrowers = borrowers
        self._changed_borrowed_files = False
        self._folder = folder_for(context)
        self._own_files = self._folder / "copy"
        self._directory = self._own_files / "work" / (self._original.name or "root")
        self._stamp = self._own_files / "stamp"  # written last, so it marks a copy that is whole

    @property
    def exists(self) -> bool:
        return self._stamp.exists()

    def make(self) -> None:
        """Make the copy.

        The caller holds the work directory, so that it does not change meanwhile.
        """
        context, spec = self._context, self._context.plan.spec
        copies.remove(self._folder)
        is_copied_again = len(spec.agents) > 1 and spec.team != "sequence"
        may_borrow = borrowing.is_safe_for(spec) and not is_copied_again
        borrowing.make_copy(
            context.workspace, self._directory, self._own_files, may_borrow, context.scope.check
        )
        self._stamp.touch()

    @contextmanager
    def opened(self) -> Iterator[Workspace]:
        """Yield the copy's workspace.

        The work directory need be held only while this is entered.
        """
        workspace, move = self._context.workspace, Move(self._original, self._directory)
        assert workspace.snapshots
        snapshots = workspace.snapshots.for_copy(self._directory, self._own_files / "index")
        inside = workspace.moved(move, snapshots)
        if not (borrowed := borrowing.mount_borrowed(move, self._own_files)):
            yield inside
            return
        with self._borrowers.one_more():
            yield replace(inside, borrowed=borrowed)
        self._changed_borrowed_files = borrowed.has_writes()
        borrowed.close()  # not if the run stops, as its clean-up still looks into the copy

    def carry_back(self, tree: str) -> None:
        """Move over the copy's files that its snapshot `tree` lacks, such as new dependencies."""
        if self._changed_borrowed_files:
            self._borrowers.wait_for_none()
        recorded = set(self._context.workspace.archive.files(tree))
        self._context.snapshot()
        copies.carry_back(self._directory, self._original, self._stamp, recorded)
        self._context.snapshot("run")

    def discard(self) -> None:
        self._stamp.unlink(missing_ok=True)
        discard(self._folder)
