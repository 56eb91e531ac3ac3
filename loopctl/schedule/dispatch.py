"""Deciding what a waiting slot does. A slot and its run are stored in one transaction."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.process.secrets import mask
from loopctl.run import drive, plan
from loopctl.schedule import manage, service, slots
from loopctl.store import Summary
from loopctl.store.base import RUN_LOCK
from loopctl.store.schedules import Schedule, Schedules, Slot
from loopctl.text import clip, count
from loopctl.workspace.paths import overlap

Row = TypeVar("Row", bound=Slot)  # a slot or an item


class ActiveRuns:
    """The runs that are going at one moment."""

    def __init__(self, table: Schedules, driven: Iterable[str] = ()) -> None:
        """`driven` are the runs that were given a process, even if their status lags."""
        store = self._store = table.store
        rows = store.runs(statuses=["queued", "running"])
        self._held = {row.id for row in rows if store.is_held(row.id)}
        # A scheduled run that crashed is about to be resumed; a manual one is not.
        self._going = [row for row in rows if row.schedule or row.id in self._held]
        self.scheduled = [row for row in self._going if row.schedule and is_ours(table, row)]
        self.load = len({*driven, *(row.id for row in self.scheduled)})
        self._takes_directory: dict[str, bool] = {}

    def is_held(self, run: str) -> bool:
        return run in self._held

    def of_schedule(self, name: str) -> list[Summary]:
        return [row for row in self._going if row.schedule == name]

    def created(self, run: str) -> e.RunCreated:
        return State.as_created(self._store, run).created

    def obstacle(self, schedule: Schedule) -> str | None:
        """Why the schedule's overlap rule applies now, if it does."""
        loop = schedule.known.loop
        # A run that waits with a deadline goes on by itself. Any other stop could last for ever.
        asleep = self._store.runs(statuses=["waiting"], loop=loop or None)
        for row in (*self._going, *(row for row in asleep if row.wake_at)):
            is_same_job = (row.loop, row.directory) == (loop, schedule.directory)
            if row.schedule == schedule.name or (is_same_job and not row.schedule):
                return f"run {row.id} was still {'waiting' if row.wake_at else 'going'}"
        return None

    def occupant(self, schedule: Schedule) -> Summary | None:
        """Another job's run that is working in the schedule's directory."""
        rows = self.occupants(schedule.directory) if schedule.known.takes_directory else []
        return next(iter(rows), None)

    def occupants(self, directory: str) -> list[Summary]:
        """The runs that keep others out of a directory."""
        return [
            row
            for row in self._going
            if overlap(Path(directory), Path(row.directory))
            if self.takes_directory(row.id)
        ]

    def takes_directory(self, run: str) -> bool:
        if run not in self._takes_directory:
            state = State.as_created(self._store, run)
            self._takes_directory[run] = bool(state.length) and state.plan.spec.workspace == "here"
        return self._takes_directory[run]


def is_ours(table: Schedules, run: Summary) -> bool:
    """Whether this machine's scheduler, and not a worker or another machine, looks after a run."""
    if not table.store.is_shared:
        return True
    if table.store.is_submitted(run.id):
        return False
    if run.status != "queued":
        return (table.store.folder(run.id) / RUN_LOCK).exists()
    if schedule := table.get(run.schedule or ""):
        return schedule.machine == table.machine
    return Path(run.directory).is_dir()  # its schedule was removed before it could start


def hold_back(
    schedule: Schedule, slot: Slot, active: ActiveRuns, max_runs: int, now: float
) -> Slot | None:
    """What becomes of a waiting slot that cannot start now. None if it can."""
    if slots.is_late(schedule, slot, now):
        return slots.expired(slot, now)
    obstacle, may_skip = active.obstacle(schedule), schedule.overlap == "skip"
    if not obstacle and (occupant := active.occupant(schedule)):
        obstacle = f"run {occupant.id} was using the directory"
        # Two schedules with one time and place take turns, or one of them would never run.
        may_skip &= not occupant.schedule
    if obstacle:
        if may_skip:
            return replace(slot, outcome="skipped", why=obstacle)
        # The first reason stays, or every waiting row would be rewritten whenever a run ends.
        return replace(slot, why=slot.why or obstacle)
    if not schedule.repo and active.load >= max_runs:
        why = f"--max-runs allowed only {count(max_runs, 'run')} at once"
        return replace(slot, why=slot.why or why)
    return None


def start(
    table: Schedules, schedule: Schedule, slot: Slot, max_runs: int, now: float
) -> Slot | None:
    """Make a waiting slot's run, and return what became of the slot. None if it was taken."""
    try:
        created = plan_run(table, schedule, manage.request(schedule))
    except Exception as error:  # one bad spec must not stop the other schedules
        return fail(table, schedule, slot, error, now)
    with table.store.transaction():
        # Look again, now that this machine's other schedulers must wait their turn.
        table.check_in("start", now)
        if held_back := hold_back(schedule, slot, ActiveRuns(table), max_runs, now):
            return held_back if table.settle(held_back) else None
        return store_with_run(table, schedule, slot, created, now)


def plan_run(table: Schedules, schedule: Schedule, request: plan.Request) -> e.RunCreated:
    """Plan a run from the spec as it is now, without running any of a graph's code."""
    created = manage.plan_next_run(table.store, schedule, request)
    if (known := manage.spec_facts(created)) != schedule.known:
        schedule.known = known
        table.save_spec_facts(schedule.name, known)
    return created


def store_with_run(
    table: Schedules, schedule: Schedule, row: Row, created: e.RunCreated, now: float
) -> Row | None:
    """Store a slot or item and its run. Call it in a transaction. None if another scheduler won."""
    run = drive.new_id()
    started = replace(row, outcome="started", why="", run=run, report=None, report_at=None)
    if schedule.known.notify and not schedule.repo:
        started.report, started.report_at = "run", now
    table.mark_started(schedule.name, now)
    if not table.settle(started):
        return None
    drive.enqueue(table.store, run, [created])
    return started


def fail(
    table: Schedules, schedule: Schedule, row: Row, error: Exception, now: float
) -> Row | None:
    cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    if any(map(service.is_private_on_macos, (schedule.directory, schedule.loop))):
        cause += f" {service.LAUNCHD_LIMIT}"
    why = f"could not start: {clip(mask(cause), 2000)}"
    failed = replace(row, outcome="missed", why=why)
    if why != row.why:  # an item is tried at every poll, and reported once
        failed.report, failed.report_at = "error", now
    return failed if table.settle(failed) else None
