"""Deciding what a waiting slot does. A slot and its run are stored in one transaction."""

from pathlib import Path

from msgspec.structs import replace

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.runs import drive, plan
from loopctl.scheduler import manage, slots
from loopctl.shell.secrets import mask, unmask
from loopctl.store import Store, Summary
from loopctl.store.schedules import Schedule, Schedules, Slot
from loopctl.text import clip, count


class Traffic:
    """The runs that are going at one moment."""

    def __init__(self, table: Schedules) -> None:
        store = self._store = table.store
        rows = store.runs(statuses=["queued", "running"])
        self._held = {row.id for row in rows if store.is_held(row.id)}
        # A scheduled run that crashed is about to be resumed; a manual one is not.
        self._going = [row for row in rows if row.schedule or row.id in self._held]
        self.scheduled = [row for row in self._going if row.schedule and is_ours(table, row)]
        self._takes: dict[str, bool] = {}

    def is_held(self, run: str) -> bool:
        return run in self._held

    def obstacle(self, schedule: Schedule) -> str | None:
        """Why the schedule's overlap rule applies now, if it does."""
        loop = schedule.known.loop
        # A run that waits with a deadline goes on by itself. Any other stop could last for ever.
        asleep = self._store.runs(statuses=["waiting"], loop=loop or None)
        for row in (*self._going, *(row for row in asleep if row.wake_at)):
            is_same_job = (row.loop, row.directory) == (loop, schedule.directory)
            if row.schedule == schedule.name or (is_same_job and not row.schedule):
                return f"run {row.id} was still {'waiting' if row.wake_at else 'going'}"
        if schedule.known.takes_directory and (users := self.users(schedule.directory)):
            return f"run {users[0]} was using the directory"
        return None

    def users(self, directory: str) -> list[str]:
        """The runs that keep others out of a directory."""
        here = Path(directory)
        return [
            row.id
            for row in self._going
            if here.is_relative_to(row.directory) or Path(row.directory).is_relative_to(here)
            if self.takes_directory(row.id)
        ]

    def takes_directory(self, run: str) -> bool:
        if run not in self._takes:
            self._takes[run] = any(
                isinstance(first, e.RunCreated) and first.definition.spec["workspace"] == "here"
                for first in self._store.events(run, upto=1)
            )
        return self._takes[run]


def is_ours(table: Schedules, run: Summary) -> bool:
    """Whether this machine's scheduler, and not a worker or another machine, looks after a run."""
    if not table.store.is_shared:
        return True
    if run.schedule:
        schedule = table.get(run.schedule)
        return bool(schedule and schedule.machine == table.machine)
    hosts = [x.host for x in table.store.events(run.id) if isinstance(x, e.RunStarted)]
    return hosts[-1:] == [table.machine] and Path(run.directory).is_dir()


def decide(
    table: Schedules, schedule: Schedule, slot: Slot, traffic: Traffic, most: int, now: float
) -> Slot | None:
    """Start, skip or give up a waiting slot, or say why it waits. None if nothing changed."""
    if slots.is_late(schedule, slot, now):
        decided = slots.expired(slot, now)
    elif held_back := _held_back(schedule, slot, traffic, most):
        decided = held_back
    else:
        try:
            created = None if schedule.repo else _plan(table, schedule)
        except Exception as error:  # one bad spec must not stop the other schedules
            decided = _failed(slot, error, now)
        else:
            try:
                return _start(table, schedule, slot, created, most, now)
            except UsageError as error:
                decided = _failed(slot, error, now)
    return decided if decided != slot and table.settle(decided) else None


def _failed(slot: Slot, error: Exception, now: float) -> Slot:
    cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    return slots.missed(slot, f"could not start: {clip(mask(cause), 2000)}", now, "error")


def _held_back(schedule: Schedule, slot: Slot, traffic: Traffic, most: int) -> Slot | None:
    if obstacle := traffic.obstacle(schedule):
        if schedule.overlap == "skip":
            return replace(slot, outcome="skipped", why=obstacle)
        # The first cause stands, or every run that ended would rewrite all who wait.
        return replace(slot, why=slot.why or obstacle)
    if not schedule.repo and len(traffic.scheduled) >= most:
        return replace(
            slot, why=slot.why or f"--max-runs allowed only {count(most, 'run')} at once"
        )
    return None


def _plan(table: Schedules, schedule: Schedule) -> e.RunCreated:
    """Freeze the spec as it is now. A scheduled request runs none of a graph's code."""
    created = plan.plan(table.store, manage.request(schedule))
    if (known := manage.known(created.definition)) != schedule.known:
        schedule.known = known
        table.learn(schedule.name, known)
    return created


def _start(
    table: Schedules,
    schedule: Schedule,
    slot: Slot,
    created: e.RunCreated | None,
    most: int,
    now: float,
) -> Slot | None:
    with table.store.transaction():
        # Look again, now that this machine's other schedulers must wait their turn.
        table.check_in("start", now)
        if held_back := _held_back(schedule, slot, Traffic(table), most):
            return held_back if table.settle(held_back) else None
        run = drive.new_id()
        started = replace(slot, outcome="started", why="", run=run)
        if created and schedule.known.notify:
            started.report, started.report_at = "run", now
        if not table.settle(started):
            return None
        table.mark_started(schedule.name, now)
        if created:
            drive.enqueue(table.store, run, [created])
        else:
            _submit(table.store, schedule, run)
    return started


def _submit(store: Store, schedule: Schedule, run: str) -> None:
    from loopctl.workers.submit import for_schedule

    for_schedule(store, manage.with_text(schedule, unmask), run)
