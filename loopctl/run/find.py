"""Finding stored runs, and following them."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.scope import TICK
from loopctl.store import Store, Summary
from loopctl.text import one_line


def find(store: Store, name: str | None, directory: Path | None = None) -> State:
    """The run with this id or prefix, this loop's latest, or the latest in the directory."""
    return State.load(store, find_id(store, name, directory))


def find_id(store: Store, name: str | None, directory: Path | None = None) -> str:
    if name is None:
        here = (directory or Path()).resolve()
        for folder in (here, *here.parents):
            if found := store.runs(directory=str(folder), limit=1):
                return found[0].id
        raise UsageError(f"No run was made in {here}. Name one: see `loopctl runs`.")
    found = store.runs(loop=name, limit=1) or (store.runs(prefix=name, limit=2) if name else [])
    if not found:
        raise UsageError(f"No run or loop matches {one_line(name)!r}: see `loopctl runs`.")
    if len(found) > 1:
        raise UsageError(
            f"Several runs start with {name}, such as {found[0].id} and {found[1].id}."
        )
    return found[0].id


def follow(store: Store, state: State, watcher: Callable[[State, list[e.Event]], None]) -> None:
    """Show a run that another process drives, until that process lets go of it."""
    while True:
        is_held = store.is_held(state.run)
        watcher(state, state.refresh(store))
        if not is_held and state.status != "running":
            return
        time.sleep(2 * TICK)


def listing(
    store: Store,
    *,
    loop: str | None = None,
    status: str | None = None,
    at: str | None = None,
    before: float | None = None,
    limit: int | None = None,
) -> list[Summary]:
    """Runs, newest first, with those whose process is gone marked as crashed."""
    stored = [status] if status else []
    if status == "crashed":  # the store cannot tell that its process is gone
        stored = ["running"]
    if at is None and stored != ["running"]:
        rows = store.runs(loop=loop, statuses=stored, before=before, limit=limit)
        return [with_current_status(store, row) for row in rows]
    found = [*_live(store, loop, at, before)]
    if at is not None:
        stuck = store.runs(loop=loop, statuses=stored, stuck_at=at, before=before, limit=limit)
        found += [row for row in stuck if row.status != "cancelled" or status]
    found = [row for row in found if status in (None, row.status)]
    return sorted(found, key=lambda row: row.created, reverse=True)[:limit]


def may_be_asking(store: Store) -> list[Summary]:
    """The runs that may have an approval waiting, judged by their summaries alone."""
    rows = store.runs(statuses=["waiting", "running", "paused", "stopped", "error"])
    return [row for row in rows if row.stuck.strip() or row.status == "running"]


def _live(
    store: Store, loop: str | None, at: str | None, before: float | None
) -> Iterator[Summary]:
    for row in store.runs(loop=loop, statuses=["running"], before=before):
        if at is None or at in State.load(store, row.id).stuck():
            yield with_current_status(store, row)


def with_current_status(store: Store, row: Summary) -> Summary:
    if row.status == "running" and not store.is_held(row.id):
        return State.load(store, row.id).summary()  # it may have ended just now
    return row
