"""What a task has changed, and moving that out of a directory and into one."""

from collections.abc import Mapping

import msgspec

from loopctl.engine.authorship import take_back
from loopctl.engine.context import Context
from loopctl.loop.checker import name_taken_back
from loopctl.loop.checks import CheckRun
from loopctl.loop.originals import Originals
from loopctl.loop.start import StartState
from loopctl.workspace.archive import Change
from loopctl.workspace.copying.merge import merge

Trees = tuple[str, str]  # the changed files alone, before and after


def own_changes(loop: Context, with_reports: bool = False) -> dict[str, Change]:
    """What a task's loop has changed up to its latest snapshot, without earlier runs' work."""
    origin, baseline = (loop.state.finished(loop.at(x).key) for x in ("origin", "baseline"))
    if not (origin and baseline):
        return {}
    start = msgspec.structs.replace(origin.value(StartState), inherited={})
    assert start.setting
    workspace, tree = loop.workspace, loop.snapshots[-1].tree
    originals = Originals(
        workspace.archive, workspace.directory, start.setting, start, loop.snapshots
    )
    originals.baseline = baseline.value(CheckRun)
    return originals.changes_with_reports(tree) if with_reports else originals.changes(tree)


def as_trees(context: Context, changes: Mapping[str, Change]) -> Trees:
    """Store changes as two trees, in which form they survive `prune` and reach other workers."""
    archive = context.workspace.archive
    before = archive.tree_with(None, {path: change.before for path, change in changes.items()})
    after = archive.tree_with(None, {path: change.after for path, change in changes.items()})
    context.keep(before, after)
    return before, after


def take_out(loop: Context) -> None:
    """Put back all that the task and its checks changed. The files that go are set aside."""
    loop.snapshot()
    take_back(loop, changes := own_changes(loop))
    name_taken_back(loop, changes)
    # Recorded as a check's doing, or these files would count among the run's edits.
    take_back(loop, own_changes(loop, with_reports=True), "check")


def bring_in(loop: Context, trees: Trees) -> list[str]:
    """Merge a task's changes into the directory. Returns the paths that clash."""
    workspace = loop.workspace
    changes = workspace.archive.changes(*trees)
    loop.snapshot()
    begun = {path: change for path, change in own_changes(loop).items() if path in changes}
    take_back(loop, begun)  # if a crash cut an earlier merge off
    clashes = merge(workspace.archive, workspace.directory, loop.snapshots[-1].tree, changes)
    loop.snapshot("run")
    return list(clashes)
