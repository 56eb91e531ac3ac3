"""Submitted runs, which only workers drive: putting them in the queue, and following them."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from loopctl import events as e
from loopctl.engine.journal import append_to_idle_run
from loopctl.engine.state import FINAL, State
from loopctl.errors import UsageError
from loopctl.run import lifecycle
from loopctl.run.lifecycle import Need, need_of
from loopctl.run.supervise import Watcher
from loopctl.store import DATABASE_URL, Store

if TYPE_CHECKING:
    from loopctl.store.fleet import Fleet

POLL_SECONDS = 0.25


def fleet_of(store: Store) -> "Fleet":
    if not store.is_shared:
        raise UsageError(f"Workers need a shared store. Set ${DATABASE_URL} to a PostgreSQL URL.")
    from loopctl.store.fleet import Fleet
    from loopctl.store.postgres import PostgresStore

    assert isinstance(store, PostgresStore)
    return Fleet(store)


def submit(store: Store, state: State) -> None:
    """Queue a run that has just been stored, in the same transaction."""
    fleet, created = fleet_of(store), state.created
    assert created.repo
    if source := created.forked_from:  # the steps that it keeps rest on that run's files
        fleet.store.copy_snapshots(source, state.run)
        append_to_idle_run(store, state, *State.load(store, source).snapshots)
    fleet.add(state.run, created.repo.queue)


def follow(store: Store, state: State, watcher: Watcher) -> State:
    """Show a run through the queue and every takeover, until it ends or waits."""
    fleet = fleet_of(store)
    while True:
        is_due = fleet.is_due(state.run)
        watcher(state, state.refresh(store))
        is_on_its_way = is_due or state.status in ("queued", "running", "crashed")
        if state.status in FINAL or not is_on_its_way:
            return state
        time.sleep(POLL_SECONDS)


def resume(
    store: Store, run: str, watcher: Watcher, changes: Callable[[State], Sequence[e.Event]]
) -> State:
    """Queue a run again, unless it is on its way already, and follow it."""
    fleet = fleet_of(store)

    def queue() -> State:
        store.lock_run(run)
        state = State(run, store.events(run))
        first = changes(state)
        if state.status == "running" and store.is_held(run):
            if first:
                raise UsageError(f"Run {run} is live on a worker. Pause it first.")
        elif state.status in FINAL and not first:
            pass
        elif state.request == "cancel" and not state.may_undo:
            # With nothing to undo, it needs no worker.
            append_to_idle_run(store, state, _without_downtime(state, e.RunStopped("cancelled")))
            fleet.revoke(run)
        elif first or state.status != "queued" or not fleet.is_due(run):
            append_to_idle_run(
                store, state, *first, _without_downtime(state, e.RunStopped("queued"))
            )
            fleet.count_deaths(run, 0, 0)
            fleet.dispatch(run, urgent=True)
        return state

    return follow(store, store.atomically(queue), watcher)


def _without_downtime(state: State, stopped: e.RunStopped) -> e.RunStopped:
    """The stop, dated at the last event of a run whose process died."""
    if state.status in ("running", "crashed"):
        stopped.at = state.updated  # the time since its process died was not work
    return stopped


def settle(fleet: "Fleet", run: str, job: int, death: str | None) -> State | None:
    """Requeue, schedule or drop a run whose job has ended. `death` is the cause, if it crashed.

    Any worker may call this at any time: only the first call for a job does anything.
    """
    store = fleet.store

    def decide() -> State | None:
        if not store.is_submitted(run):
            return None
        store.lock_run(run)
        submission = fleet.submission(run)
        if submission is None or submission.job != job:
            return None
        state = lifecycle.load_undriven(store, run)
        # A woken run that dies before it can record its start still looks as if it waited.
        died_waking = death is not None and state.status == "waiting"
        if need_of(state) is not Need.DRIVER and not died_waking:
            if wake_at := state.summary().wake_at:
                fleet.dispatch(run, at=wake_at, urgent=True)
            else:
                fleet.revoke(run)
            return state
        progress = sum(step.status == "done" for step in state.steps.values())
        deaths = submission.deaths if progress == submission.progress else 0
        deaths += bool(death and submission.begun)
        fleet.count_deaths(run, deaths, progress)
        if deaths >= lifecycle.MAX_CRASHES:
            stopped = lifecycle.crashed_too_often(death or "")
        elif state.status == "crashed" and state.request == "pause":
            stopped = e.RunStopped("paused")
        else:
            stopped = e.RunStopped("queued", None, death or "")
        if stopped.status != state.status:
            append_to_idle_run(store, state, _without_downtime(state, stopped))
        if state.status == "queued":
            fleet.dispatch(run, urgent=True)
        else:
            fleet.revoke(run)
        return state

    return store.atomically(decide)
