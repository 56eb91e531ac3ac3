"""Recording what a crashed run left unverified. The next run in its directory does this for it."""

import tempfile
from pathlib import Path

from loopctl import events as e
from loopctl.engine.journal import append_from_outside
from loopctl.engine.keys import parent
from loopctl.engine.state import State
from loopctl.engine.step_state import Step
from loopctl.errors import UsageError
from loopctl.loop.checks import CheckRun
from loopctl.loop.inherited import mark_run, unverified_event
from loopctl.loop.originals import Originals
from loopctl.loop.start import StartState
from loopctl.store import Store
from loopctl.text import summarize_names
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import printable_paths
from loopctl.workspace.snapshots import Snapshots


def refuse_if_tampered(store: Store, run: str, rules: Path) -> None:
    """Record what a crashed run left, or raise if the check's files are among it.

    Its agent's edits cannot be told from later ones of the user's, so the user must choose.
    """
    state = State.load(store, run)
    starts = [step for step in state.steps.values() if _starts_unfinished_loop(state, step)]
    if not (starts and Path(state.directory).is_dir()):
        return
    with tempfile.TemporaryDirectory() as folder:
        snapshots = Snapshots(Archive(store.home), Path(state.directory), Path(folder))
        snapshots.use_rules(rules.read_bytes())
        now = e.Snapshot(snapshots.take(), "unknown")
        left = [_unverified_changes(state, step, snapshots.archive, now) for step in starts]
    mark_run(store, state)
    append_from_outside(store, run, *filter(None, left))  # later changes are not that run's


def _starts_unfinished_loop(state: State, step: Step) -> bool:
    loop = parent(step.key)
    is_open = (not loop or loop in state.open) and loop not in state.unverified
    if not (step.kind == "start" and step.status == "done" and is_open):
        return False
    return state.tasks.around(loop) in (None, state.tasks.in_directory)


def _unverified_changes(
    state: State, step: Step, archive: Archive, now: e.Snapshot
) -> e.Unverified | None:
    start, directory, loop = step.value(StartState), Path(state.directory), parent(step.key)
    baseline = state.finished(f"{loop}/baseline".lstrip("/"))
    if not (start.tree and start.setting and start.setting.patterns and baseline):
        return None
    snapshots = (state.tasks.around(loop) or state).snapshots
    originals = Originals(archive, directory, start.setting, start, [*snapshots, now])
    originals.baseline = baseline.value(CheckRun)
    edits = originals.edits(now.tree)
    changed = [
        edit.path for edit in edits if edit.changes_the_check and edit.path not in start.inherited
    ]
    if changed := printable_paths(
        [*changed, *map(str, start.changed_outside(start.setting.loop_dir))]
    ):
        raise UsageError(
            f"Run {state.run} crashed in {state.directory}, and files that define its check have "
            f"changed, perhaps by its agent: {summarize_names(changed)}. "
            f"`loopctl resume {state.run}` judges them. After `loopctl cancel {state.run}` the "
            "next run does, unless you commit them first."
        )
    return unverified_event(loop, directory, start, edits, 0.0)
