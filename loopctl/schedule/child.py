"""What the scheduler's own processes do: drive or submit one run, or send reports."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.process import children
from loopctl.run import control, drive, lifecycle, notify, plan
from loopctl.run.lifecycle import Need, need_of
from loopctl.run.workspaces import DirectoryInUse
from loopctl.schedule import dispatch, manage, slots, triggers
from loopctl.spec.model import Notify
from loopctl.store import Store
from loopctl.store.items import Items
from loopctl.store.schedules import Item, Schedule, Schedules, Slot
from loopctl.text import count, summarize_names

REPORT_LEASE_SECONDS = 300  # after which a report whose sender died is sent again


class _AlreadyHandled(Exception):
    """Another process got to the run first."""


def drive_run(store: Store, run: str) -> None:
    """Start, resume or wake a run. Several processes may try at once, and one does it."""
    is_ours = False

    def still_needed(state: State) -> Sequence[e.Event]:
        nonlocal is_ours
        if need_of(state) is not Need.DRIVER:
            raise _AlreadyHandled
        is_ours = True
        if lifecycle.crashes_in_a_row(store.events(run)) >= lifecycle.MAX_CRASHES:
            raise UsageError(lifecycle.crashed_too_often().message)
        return ()

    try:
        drive.resume(store, run, lambda *_: None, still_needed)
    except _AlreadyHandled:
        return
    except UsageError as error:
        if not is_ours or isinstance(error, DirectoryInUse):
            return
        give_up(store, run, error)
        notify.run_stopped(store, State.load(store, run))
    Schedules(store).run_reported(run)


def give_up(store: Store, run: str, error: UsageError) -> None:
    """End a run that cannot be driven, as an error that `resume` can take up."""
    with suppress(UsageError), store.hold(run):  # if it is held, someone can drive it after all
        state = lifecycle.load_undriven(store, run)
        if need_of(state) is Need.DRIVER:
            children.end_run(run)
            context = "The scheduler could not go on with this run."
            control.stop(store, state, drive.could_not_start(error, context))


def submit(store: Store, name: str) -> None:
    """Hand a schedule's waiting slot, or its next item, to the workers."""
    table = Schedules(store)
    if not (schedule := table.get(name)):
        return
    if item := Items(table, name).next():
        triggers.start(table, schedule, item, 0, time.time())
    elif not schedule.for_each and (slot := table.waiting_slot(name)):
        dispatch.start(table, schedule, slot, 0, time.time())


def send_reports(store: Store) -> None:
    """Send one message for each schedule and kind of trouble, however many slots it covers."""
    table = Schedules(store)
    batches: dict[tuple[object, ...], tuple[Schedule, list[Slot]]] = {}
    now = time.time()
    with store.transaction():
        for schedule, slot in table.to_report(now):
            if table.postpone_report(slot, now + REPORT_LEASE_SECONDS):
                key = (schedule.name, slot.TABLE, slot.outcome, slot.run or slot.report)
                batches.setdefault(key, (schedule, []))[1].append(slot)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda batch: _report(table, *batch), batches.values()))


def _report(table: Schedules, schedule: Schedule, batch: list[Slot]) -> None:
    error = None
    if run := batch[0].run:
        # A run reports for itself. This is for one that was killed just before it could.
        state = State.load(table.store, run)
        if time.time() - state.updated < REPORT_LEASE_SECONDS:
            return
        if state.length and not any(sent.at >= state.updated for sent in state.notified):
            notify.run_stopped(table.store, state)
    else:
        error = _report_missed(table.store, schedule, sorted(batch, key=lambda slot: slot.slot))
    with table.store.transaction():
        for slot in batch:
            table.postpone_report(slot, None, error)


def _report_missed(store: Store, schedule: Schedule, batch: list[Slot]) -> str | None:
    known, last = schedule.known, batch[-1]
    if not schedule.repo:
        with suppress(Exception):  # an invalid spec is reported to whom the last valid one named
            known = manage.spec_facts(plan.plan(store, manage.request(schedule)))
    if not known.notify:
        return None
    recipients = msgspec.convert(known.notify, Notify)
    status = next((word for word in (last.report, "missed") if word in recipients.on), None)
    if not status:
        return None
    message = f"The schedule {schedule.name} {_trouble(schedule, batch)}: {last.why}"
    notification = notify.Notification(
        status, known.loop or schedule.name, message, schedule=schedule.name
    )
    return notify.send(recipients, notification, schedule.directory, known.path, schedule.inputs)


def _trouble(schedule: Schedule, batch: list[Slot]) -> str:
    first, last = batch[0], batch[-1]
    if ids := [row.id for row in batch if isinstance(row, Item)]:
        return f"has no run for {count(len(ids), 'item')} ({summarize_names(ids)})"
    if last.outcome == "clock_reset":
        return "was ahead of the clock"
    begin, end = (slots.in_words(schedule, at) for at in (first.slot, last.until or last.slot))
    number = "every slot" if any(slot.until for slot in batch) else count(len(batch), "slot")
    return (
        f"missed its slot of {begin}" if begin == end else f"missed {number} from {begin} to {end}"
    )
