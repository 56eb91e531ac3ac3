"""Turning time that has passed into rows of history. Nothing here starts a run."""

from datetime import UTC, datetime
from itertools import islice, takewhile

from msgspec.structs import replace

from loopctl.errors import UsageError
from loopctl.spec.cron import fire_times, last_fire, zone
from loopctl.spec.units import format_duration
from loopctl.store.schedules import Schedule, Schedules, Slot

MAX_LISTED_SLOTS = 100  # more slots than this at once become one row
LEEWAY_SECONDS = 5  # no scheduler is on the dot, so even `late: 0s` allows this much
UNSEEN = "no scheduler was running, or the machine slept"


def local(schedule: Schedule, moment: float) -> datetime:
    try:
        return datetime.fromtimestamp(moment, zone(schedule.timezone))
    except UsageError:  # the history must stay readable after a zone is gone
        return datetime.fromtimestamp(moment, UTC)


def upcoming(schedule: Schedule, after: float, number: int = 3) -> list[datetime]:
    times = fire_times(schedule.cron, zone(schedule.timezone), datetime.fromtimestamp(after, UTC))
    return list(islice(times, number))


def is_late(schedule: Schedule, slot: Slot, now: float) -> bool:
    return schedule.late != "any" and now - slot.slot > max(schedule.late, LEEWAY_SECONDS)


def missed(slot: Slot, why: str, now: float, report: str = "missed") -> Slot:
    return replace(slot, outcome="missed", why=why, report=report, report_at=now)


def expired(slot: Slot, now: float) -> Slot:
    why = f"{format_duration(now - slot.slot)} late: {slot.why or UNSEEN}"
    return missed(slot, why, now)


def account(table: Schedules, schedule: Schedule, now: float) -> list[Slot]:
    """Record every slot up to `now`. The latest is left waiting, unless the schedule is paused."""
    if schedule.due > now:
        return []
    try:
        rows, due = _passed(schedule, now), upcoming(schedule, now, 1)[0].timestamp()
    except UsageError as error:
        return _break_off(table, schedule, str(error), now)
    if schedule.paused:
        rows = [replace(row, outcome="skipped", why="the schedule was paused") for row in rows]
    else:
        rows[-1] = replace(rows[-1], outcome="waiting", why="")
        rows[:-1] = [missed(row, UNSEEN, now) for row in rows[:-1]]
    with table.store.transaction():
        if not table.advance(schedule, due):
            return []
        for old in table.history(schedule.name, 1):
            if old.outcome == "waiting" and table.settle(old := _overtaken(schedule, old, now)):
                rows.insert(0, old)
        table.record(rows)
    return rows


def _passed(schedule: Schedule, now: float) -> list[Slot]:
    """A row for each slot from `due` to `now`, in a time that does not grow with their number."""
    where = zone(schedule.timezone)
    later = fire_times(schedule.cron, where, datetime.fromtimestamp(schedule.due, UTC))
    stamps = takewhile(lambda stamp: stamp <= now, (fire.timestamp() for fire in later))
    times = [schedule.due, *islice(stamps, MAX_LISTED_SLOTS)]
    if len(times) <= MAX_LISTED_SLOTS:
        return [Slot(schedule.name, stamp, "missed") for stamp in times]

    def latest(moment: float) -> float:
        fire = last_fire(schedule.cron, where, datetime.fromtimestamp(moment, UTC))
        assert fire
        return fire.timestamp()

    last = latest(now)
    stretch = Slot(schedule.name, schedule.due, "missed", until=latest(last - 1))
    return [stretch, Slot(schedule.name, last, "missed")]


def _overtaken(schedule: Schedule, slot: Slot, now: float) -> Slot:
    """Only the latest slot waits, so that a long run is followed by one more, not by a flood."""
    if schedule.overlap == "wait" and slot.why and not is_late(schedule, slot, schedule.due):
        return replace(slot, outcome="skipped")
    return missed(slot, slot.why or UNSEEN, now)


def _break_off(table: Schedules, schedule: Schedule, cause: str, now: float) -> list[Slot]:
    """For a schedule whose times can no longer be told, as when its zone is gone."""
    row = missed(Slot(schedule.name, schedule.due, "missed"), f"paused: {cause}", now, "error")
    with table.store.transaction():
        table.set_paused(schedule.name, True)
        table.record([row])
    return [row]
