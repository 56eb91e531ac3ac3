"""Turning time that has passed into rows of history. Nothing here starts a run."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice, takewhile

from msgspec.structs import replace

from loopctl.errors import UsageError
from loopctl.spec.cron import fire_times, last_fire, zone
from loopctl.spec.units import format_duration
from loopctl.store.schedules import Schedule, Schedules, Slot

MAX_LISTED_SLOTS = 100  # more slots than this at once become one row
LEEWAY_SECONDS = 5  # no scheduler is exact, so even `late: 0s` allows this much
MAX_UNREPORTED_RESET_SECONDS = 3600  # by which a clock may go back, if that cost no slot
NO_SCHEDULER = "no scheduler was running, or the machine slept"


def local(schedule: Schedule, moment: float) -> datetime:
    try:
        return datetime.fromtimestamp(moment, zone(schedule.timezone))
    except UsageError:  # the history must stay readable after a zone is gone
        return datetime.fromtimestamp(moment, UTC)


def in_words(schedule: Schedule, moment: float) -> str:
    return f"{local(schedule, moment):%Y-%m-%d %H:%M %Z}"


def times_after(schedule: Schedule, moment: float) -> Iterator[datetime]:
    return fire_times(schedule.cron, zone(schedule.timezone), datetime.fromtimestamp(moment, UTC))


def next_after(schedule: Schedule, moment: float) -> float:
    return next(times_after(schedule, moment)).timestamp()


def is_late(schedule: Schedule, slot: Slot, now: float) -> bool:
    return schedule.late != "any" and now - slot.slot > max(schedule.late, LEEWAY_SECONDS)


def missed(slot: Slot, why: str, now: float, report: str = "missed") -> Slot:
    return replace(slot, outcome="missed", why=why, report=report, report_at=now)


def skipped_by_pause(slot: Slot) -> Slot:
    return replace(slot, outcome="skipped", why="the schedule was paused")


def expired(slot: Slot, now: float) -> Slot:
    why = f"{format_duration(now - slot.slot)} late: {slot.why or NO_SCHEDULER}"
    return missed(slot, why, now)


def account(table: Schedules, schedule: Schedule, now: float) -> list[Slot]:
    """Record every slot up to `now`. The latest is left waiting, unless the schedule is paused."""
    try:
        with table.store.transaction():
            rows = _rewind(table, schedule, now) if schedule.is_ahead_of(now) else []
            return rows + (_record_passed(table, schedule, now) if schedule.due <= now else [])
    except UsageError as error:
        return _pause_broken(table, schedule, str(error), now)


def _rewind(table: Schedules, schedule: Schedule, now: float) -> list[Slot]:
    """After the clock was set back, make the slots due again that were recorded with no run."""
    name, due = schedule.name, next_after(schedule, max(now, schedule.since))
    current = _latest(schedule, now)
    for row in table.history(name, 1, upto=current):
        if row.why == NO_SCHEDULER and (row.until or row.slot) >= current:
            due = current  # it was given up by the wrong clock
    if not table.advance(schedule, due, now):
        return []
    schedule.due = due
    had_lost_slots = table.forget_from(name, due)
    for row in table.history(name, 1, upto=due - 1):
        if row.until and row.until >= due:
            table.end_stretch(row, _latest(schedule, due - 1))
            had_lost_slots = True
    if not had_lost_slots and schedule.accounted - now <= MAX_UNREPORTED_RESET_SECONDS:
        return []
    before, after = (in_words(schedule, moment) for moment in (schedule.accounted, now))
    why = f"the clock went back from {before} to {after}; slots go on, and none runs twice"
    # Slots are on whole minutes, so this row takes the place of none.
    reset = Slot(name, due - 1, "clock_reset", why, report="error", report_at=now)
    table.record([reset])
    return [reset]


def _record_passed(table: Schedules, schedule: Schedule, now: float) -> list[Slot]:
    rows, first = [], schedule.due
    if not table.advance(schedule, next_after(schedule, now), now):
        return []
    # Some may have run already, before the clock was set back.
    for started in table.started_between(schedule.name, first, now):
        rows += _rows_between(schedule, first, started - 1)
        first = next_after(schedule, started)
    rows += _rows_between(schedule, first, now)
    if schedule.paused:
        rows = [skipped_by_pause(row) for row in rows]
    else:
        rows = [missed(row, NO_SCHEDULER, now) for row in rows]
        if first <= now:
            rows[-1] = Slot(schedule.name, rows[-1].slot, "waiting")
    old = table.waiting_slot(schedule.name)
    if old and table.settle(old := _overtaken(schedule, old, now)):
        rows.insert(0, old)
    table.record(rows)
    return rows


def _rows_between(schedule: Schedule, first: float, end: float) -> list[Slot]:
    """A row for each slot from `first` to `end`, in a time that does not grow with their number."""
    if first > end:
        return []
    later = (fire.timestamp() for fire in times_after(schedule, first))
    stamps = takewhile(lambda stamp: stamp <= end, later)
    times = [first, *islice(stamps, MAX_LISTED_SLOTS)]
    if len(times) <= MAX_LISTED_SLOTS:
        return [Slot(schedule.name, stamp, "missed") for stamp in times]
    last = _latest(schedule, end)
    stretch = Slot(schedule.name, first, "missed", until=_latest(schedule, last - 1))
    return [stretch, Slot(schedule.name, last, "missed")]


def _latest(schedule: Schedule, moment: float) -> float:
    """The last slot that is not later than `moment`."""
    fire = last_fire(schedule.cron, zone(schedule.timezone), datetime.fromtimestamp(moment, UTC))
    return fire.timestamp() if fire else 0.0


def _overtaken(schedule: Schedule, slot: Slot, now: float) -> Slot:
    """A waiting slot, given up because a later one has come.

    Only the latest slot waits, so that a long run is followed by one more and not by many.
    """
    if schedule.overlap == "wait" and slot.why and not is_late(schedule, slot, schedule.due):
        return replace(slot, outcome="skipped")
    return missed(slot, slot.why or NO_SCHEDULER, now)


def _pause_broken(table: Schedules, schedule: Schedule, cause: str, now: float) -> list[Slot]:
    """Pause a schedule whose times can no longer be worked out, as when its zone is gone."""
    row = missed(Slot(schedule.name, schedule.due, "missed"), f"paused: {cause}", now, "error")
    with table.store.transaction():
        table.set_paused(schedule.name, True)
        table.record([row])
    return [row]
