"""What one task of a run's plan changed, whether it landed or not."""

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run.history.changes import refuse_if_pruned, with_stand_ins
from loopctl.store import Store
from loopctl.workspace.archive import Archive, Change


def changes_of_task(store: Store, state: State, archive: Archive, number: int) -> dict[str, Change]:
    refuse_if_pruned(state)
    tasks = list(state.tasks.values())
    if not 1 <= number <= len(tasks):
        raise UsageError(f"Run {state.run} has no task {number}.")
    stand_ins = store.fetch_snapshots(state.run)
    trees = tasks[number - 1].progress.changes
    changes = archive.changes(*trees) if trees else {}
    return {path: with_stand_ins(change, stand_ins) for path, change in changes.items()}
