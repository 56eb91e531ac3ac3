"""The copy of the work directory in which a task works beside others."""

from loopctl.agents.team.own_copy import discard, folder_for
from loopctl.engine.context import Context
from loopctl.workspace.base import Workspace
from loopctl.workspace.copying import copies
from loopctl.workspace.copying.moves import Move


class TaskCopy:
    def __init__(self, context: Context) -> None:
        """`context` is at the task's key, in the work directory."""
        self._context, self._original = context, context.workspace.directory
        self._folder = folder_for(context)
        self._directory = self._folder / "copy/work" / (self._original.name or "root")
        self._stamp = self._folder / "copy/stamp"  # written last, so it marks a copy that is whole

    @property
    def exists(self) -> bool:
        return self._stamp.exists()

    def make(self) -> None:
        """The work directory must not change meanwhile."""
        workspace = self._context.workspace
        copies.remove(self._folder)
        own_folders = (workspace.home, workspace.scratch)
        copies.clone(self._original, self._directory, own_folders, self._context.scope.check)
        self._stamp.touch()

    def open(self) -> Workspace:
        workspace = self._context.workspace
        assert workspace.snapshots
        snapshots = workspace.snapshots.for_copy(self._directory, self._folder / "copy/index")
        return workspace.moved(Move(self._original, self._directory), snapshots)

    def carry_back(self, tree: str) -> None:
        """Move over what its snapshot `tree` lacks, such as the dependencies that it installed."""
        recorded = set(self._context.workspace.archive.files(tree))
        self._context.snapshot()
        copies.carry_back(self._directory, self._original, self._stamp, recorded)
        self._context.snapshot("run")

    def discard(self) -> None:
        self._stamp.unlink(missing_ok=True)
        discard(self._folder)
