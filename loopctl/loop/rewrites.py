"""What earlier checks rewrote is left off a branch, unless the pass rests on it.

A formatter or a generator that fails when it changes a file passes the next time. The branch would
fail that check without the file, so the change becomes a part of the run's work.
"""

from loopctl import events as e
from loopctl.check.git_stand_in import compares_with_git
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Files, Originals
from loopctl.workspace.archive import Blob
from loopctl.workspace.git import user_git_fields


def adopt_needed_rewrites(facts: RoundFacts, originals: Originals) -> str | None:
    """Credit the run with the checks' changes that the pass needs. If any, return the tree."""
    context, snapshots = facts.context, facts.context.workspace.snapshots
    if not (snapshots and context.workspace.delivers_branch and context.is_in_work_directory):
        return None
    earlier = originals.before_earlier_checks(facts.checked)
    needed = _staged(facts, {**dict.fromkeys(snapshots.outputs), **earlier})
    starts = (step.started for step in context.state.steps.values() if step.kind == "work")
    reports = snapshots.outputs.written_after(max(starts, default=0))  # so by the latest check
    others = {path: earlier[path] for path in earlier.keys() - needed.keys() - reports}
    if left_out := [path for path in (*needed, *others) if path in snapshots.outputs]:
        snapshots.outputs.keep(left_out)  # only what a snapshot holds can be delivered, or put back
        context.snapshot("check")
    # The exit codes alone count, since a formatter will rewrite these files again.
    if others and not all(x.passed for x in facts.check_with("unwritten", others).results):
        needed |= others
    if not needed:
        return None
    tree = snapshots.tree
    assert tree
    without = context.workspace.archive.tree_with(tree, needed)
    # Whose a change is follows from the snapshots, so two more show it undone and made by the run.
    context.record(e.Snapshot(without, "check", context.state.round))
    context.record(e.Snapshot(tree, "run", context.state.round))
    return tree


def _staged(facts: RoundFacts, files: Files) -> dict[str, Blob | None]:
    """Those that git no longer shows as changed, if the check asks git."""
    if not (files and compares_with_git(facts.files.found)):
        return {}
    listing = ("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    shown = set(user_git_fields(facts.context.workspace.directory, *listing, check=False))
    return {path: blob for path, blob in files.items() if path not in shown}
