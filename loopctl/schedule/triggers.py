"""Giving each item that a poll finds one run. An item and its run are stored in one transaction."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from loopctl.engine.state import FINAL
from loopctl.errors import UsageError
from loopctl.schedule import dispatch, manage, slots
from loopctl.schedule.dispatch import ActiveRuns
from loopctl.schedule.poll import Poll
from loopctl.spec.units import quoted
from loopctl.store.items import Items
from loopctl.store.schedules import Item, Schedule, Schedules, Slot
from loopctl.text import count

DAY_SECONDS = 86400
MIN_SHARE_OF_DAILY_BUDGET = 0.1  # a run that got less would only stop half way


def record_poll(table: Schedules, poll: Poll, slot: Slot, now: float) -> Slot | None:
    """Store the new items, and return what became of the slot. None if another settled it."""
    name = poll.schedule.name
    try:
        found = poll.items()
    except UsageError as error:
        failed = slots.missed(slot, str(error), now, "error")
        return failed if table.settle(failed) else None
    items = Items(table, name)
    new = items.unseen(list(found))
    polled = replace(slot, outcome="polled", why=f"{len(new):,} new of {count(len(found), 'item')}")
    with table.store.transaction():
        if not table.lock(name):
            return None  # it was removed meanwhile
        # They count even if a later slot has overtaken this one, or a slow command would find none.
        items.add(_rows(Item(name, slot.slot, "waiting"), new), found)
        items.retry_missed(found)
        return polled if table.settle(polled) else None


class Found(NamedTuple):
    """What a command lists as its schedule is added."""

    listed: int = 0
    new: Sequence[str] = ()
    skipped: bool = False
    error: str | None = None


def add(
    table: Schedules, schedule: Schedule, now: float, overwrite: bool, skip_existing: bool
) -> Found:
    """Store a schedule, and try its command. Only `skip_existing` marks anything as seen."""
    error = None
    try:
        found = Poll(schedule).items()
    except UsageError as failure:
        if skip_existing:  # or the first poll that works would run them all
            raise
        found, error = {}, str(failure)
    items = Items(table, schedule.name)
    new = items.unseen(list(found))
    with table.store.transaction():
        manage.add(table, schedule, now, overwrite)
        if skip_existing:
            why = "it was there when the schedule was added"
            items.add(_rows(Item(schedule.name, now, "skipped", why), new), found)
    return Found(len(found), new, skip_existing, error)


def _rows(template: Item, ids: Sequence[str]) -> list[Item]:
    return [replace(template, id=id, position=position) for position, id in enumerate(ids)]


def obstacle(
    table: Schedules, schedule: Schedule, active: ActiveRuns, max_runs: int, now: float
) -> str | None:
    """Why the schedule's next item cannot start now, if it cannot."""
    going = active.of_schedule(schedule.name)
    if len(going) >= schedule.at_once:
        return f"at_once allows {count(schedule.at_once, 'run')} at a time"
    if occupant := active.occupant(schedule):
        return f"run {occupant.id} is using the directory"
    if not schedule.repo and active.load >= max_runs:
        return f"--max-runs allows {count(max_runs, 'run')} at a time"
    if schedule.daily_usd is not None:
        left = _usd_left(table, schedule, active, now)
        # Runs under way will free most of what they reserve, so wait and do not start with less.
        least = schedule.daily_usd * (1 if going else MIN_SHARE_OF_DAILY_BUDGET)
        if left < min(schedule.known.usd, least):
            return f"${max(left, 0):,.2f} is left of the daily budget of ${schedule.daily_usd:,.2f}"
    return None


def _usd_left(table: Schedules, schedule: Schedule, active: ActiveRuns, now: float) -> float:
    """What is left of the daily budget. A run under way counts with all that it may spend."""
    assert schedule.daily_usd is not None
    spent = table.spent_by_run(schedule.name, now - DAY_SECONDS, now + DAY_SECONDS)
    for row in active.of_schedule(schedule.name):
        spent[row.id] = max(row.usd, active.created(row.id).limits.usd)
    return schedule.daily_usd - sum(spent.values())


def start(
    table: Schedules, schedule: Schedule, item: Item, max_runs: int, now: float
) -> Item | None:
    """Make a waiting item's run, and return what became of the item. None if it is not ours."""
    try:
        fields = Items(table, schedule.name).fields(item)
        created = dispatch.plan_run(table, schedule, manage.request(schedule, fields))
    except Exception as error:  # one bad item must not stop the others
        return dispatch.fail(table, schedule, item, error, now)
    created.item, created.at = item.id, now  # the daily budget goes by the scheduler's clock
    with table.store.transaction():
        # Look again, now that this machine's schedulers and this schedule's must wait their turn.
        table.check_in("start", now)
        table.lock(schedule.name)
        active = ActiveRuns(table)
        if obstacle(table, schedule, active, max_runs, now):
            return None
        if schedule.daily_usd is not None:
            usd = min(created.limits.usd, _usd_left(table, schedule, active, now))
            created.limits = replace(created.limits, usd=usd)
        return dispatch.store_with_run(table, schedule, item, created, now)


def rerun(table: Schedules, name: str, id: str, now: float) -> Item:
    """Make an item wait for one more run. Its earlier ones stay in the history."""
    items = Items(table, name)
    with table.store.transaction():
        table.lock(name)
        if not (last := items.latest(id)):
            raise UsageError(f"{name} has seen no item {quoted(id)}: see loopctl schedule history.")
        if last.outcome == "waiting":
            raise UsageError(f"The item {id} is waiting for its run already.")
        if last.outcome == "missed":
            items.retry_missed({})
            return replace(last, outcome="waiting")
        for row in table.store.runs(id=last.run) if last.run else ():
            if row.status not in (*FINAL, "error", "stopped"):
                raise UsageError(f"Its run {row.id} is {row.status}. Let that end, or cancel it.")
        again = Item(name, now, "waiting", id=id, attempt=last.attempt + 1)
        items.add([again], {id: items.fields(last)})
    return again
