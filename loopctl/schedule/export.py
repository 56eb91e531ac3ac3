"""A copy of the store with only what schedules need, for a cache that others may read."""

from pathlib import Path

from msgspec.structs import replace

from loopctl import events as e
from loopctl.engine.state import FINAL, State
from loopctl.errors import UsageError
from loopctl.process.secrets import mask_json
from loopctl.run.history.changes import PRUNED
from loopctl.store import Store, Summary
from loopctl.store.items import Items
from loopctl.store.schedules import Schedules
from loopctl.store.sqlite import SqliteStore

# An outline needs no step, and folding those would take most of the time.
_OUTLINED = {e.RunCreated, e.RunStarted, e.Spent, e.RunStopped}


def export(store: Store, folder: Path) -> int:
    """Make `folder` a state folder, and return how many runs it lists."""
    if not isinstance(store, SqliteStore):
        raise UsageError("A shared store needs no export: every machine reads the same database.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. Name one that is, or a new one.")
    copy, rows = SqliteStore(folder), store.runs()
    copy.execute("PRAGMA secure_delete = ON")  # or what is dropped below could stay in the file
    with copy.transaction():
        store.copy_all_but_runs(copy)
        for schedule in Schedules(copy).all():
            Items(Schedules(copy), schedule.name).drop_used_fields()
        for row in sorted(rows, key=lambda row: row.id):  # the order in which journals are kept
            state = State(row.id, (x for x in store.events(row.id) if type(x) in _OUTLINED))
            if row.status not in FINAL:  # without its journal and files, it cannot go on
                row = replace(row, status="cancelled", reason=None, wake_at=None)
            bodies = [mask_json(e.encode(event)) for event in _outline(state, row)]
            copy.append(row.id, bodies, summary=replace(row, stuck=""))
    return len(rows)


def _outline(state: State, row: Summary) -> list[e.Event]:
    """A run's definition, cost and ending, and its result only if the loop remembers that."""
    created, ended = state.created, state.updated
    result = state.result if state.definition.spec["remember"] else None
    return [
        replace(created, inputs={}, remembered=None, earlier=[], format=e.FORMAT),
        e.Spent("", "", state.usage, at=ended),
        e.Notice(PRUNED, "Only its outline was exported.", at=ended),
        e.RunStopped(row.status, row.reason, result=result, at=ended),
    ]
