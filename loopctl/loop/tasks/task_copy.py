"""The copy of the work directory in which a task works beside others."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from loopctl.agents.team.own_copy import discard, folder_for
from loopctl.engine.context import Context
from loopctl.workspace.base import Workspace
from loopctl.workspace.copying import borrowing, copies
from loopctl.workspace.copying.side_copy import SideCopy
from loopctl.workspace.git import summarize_paths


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
        self._copy = SideCopy(context.workspace, self._folder / "copy")

    @property
    def exists(self) -> bool:
        return self._copy.stamp.exists()

    def make(self) -> None:
        """Make the copy.

        The caller holds the work directory, so that it does not change meanwhile.
        """
        context, spec = self._context, self._context.plan.spec
        copies.remove(self._folder)
        is_copied_again = len(spec.agents) > 1 and spec.team != "sequence"
        self._copy.make(borrowing.is_safe_for(spec) and not is_copied_again, context.scope.check)

    @contextmanager
    def opened(self) -> Iterator[Workspace]:
        """Yield the copy's workspace.

        The work directory need be held only while this is entered.
        """
        inside = self._copy.open(self._copy.snapshots())
        if not (borrowed := inside.borrowed):
            yield inside
            return
        with self._borrowers.one_more():
            yield inside
        self._changed_borrowed_files = borrowed.has_writes()
        borrowed.close()  # not if the run stops, as its clean-up still looks into the copy

    def carry_back(self, tree: str) -> None:
        """Move over the copy's files that its snapshot `tree` lacks, such as new dependencies."""
        if self._changed_borrowed_files:
            self._borrowers.wait_for_none()
        recorded = set(self._context.workspace.archive.files(tree))
        self._context.snapshot()
        clashes = copies.carry_back(
            self._copy.directory, self._original, self._copy.stamp, recorded
        )
        self._context.snapshot("run")
        aside, occasion = self._context.workspace.aside, self._context.key
        for path in clashes:
            aside.keep(self._copy.directory / path, occasion, path)
        if clashes:
            self._context.notice(
                f"Changed both by a task and in the directory: {summarize_paths(clashes)}. "
                f"The task's versions were not applied, and are in {aside.folder(occasion)}."
            )

    def discard(self) -> None:
        self._copy.stamp.unlink(missing_ok=True)
        discard(self._folder)
