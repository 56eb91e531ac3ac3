"""Schedules and their history, as JSON and for a terminal."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from loopctl.errors import UsageError
from loopctl.run.find import with_current_status
from loopctl.schedule import presence, slots
from loopctl.spec.units import format_duration
from loopctl.store import Store
from loopctl.store.items import Items
from loopctl.store.schedules import Item, Schedule, Schedules, Slot
from loopctl.text import count, money, one_line, summarize_names
from loopctl.views import documents, words
from loopctl.views.documents import Document
from loopctl.views.terminal import labelled, say, say_lines, table, with_label

OVERDUE_SECONDS = 90  # a tick from cron comes once a minute


def slot_document(store: Store, schedule: Schedule, slot: Slot) -> Document:
    return {
        "slot": slots.local(schedule, slot.slot).isoformat("T", "seconds"),
        "item": slot.id if isinstance(slot, Item) else None,
        "outcome": slot.outcome,
        "run": slot.run,
        "status": _status(store, slot.run) if slot.run else None,
        "why": slot.why or None,
        "until": slots.local(schedule, slot.until).isoformat() if slot.until else None,
        "notify_error": slot.report_error,
    }


def history(schedules: Schedules, name: str, limit: int | None = None) -> list[Slot]:
    """The latest slots, oldest first, each followed by the items that it found."""
    rows = [*schedules.history(name, limit), *Items(schedules, name).history(limit)]
    rows.sort(key=lambda row: row.slot)
    return rows[-limit:] if limit else rows


def _status(store: Store, run: str) -> str | None:
    """None if the run was pruned."""
    return next((with_current_status(store, row).status for row in store.runs(id=run)), None)


def document(schedules: Schedules, schedule: Schedule, now: float) -> Document:
    last = [
        slot_document(schedules.store, schedule, slot)
        for slot in schedules.history(schedule.name, 1, upto=max(now, schedule.due - 1))
    ]
    upcoming, is_ahead = [], schedule.is_ahead_of(now)
    if not schedule.paused:
        with suppress(UsageError):  # a scheduler records why, and pauses it
            after = now if is_ahead else max(now, schedule.due - 1)
            upcoming = list(islice(slots.times_after(schedule, after), 3))
    settings = ("name", "loop", "cron", "timezone", "overlap", "late", "inputs", "paused")
    return {
        **{key: getattr(schedule, key) for key in (*settings, "repo", "ref", "queue", "push")},
        "directory": schedule.directory or None,
        "machine": schedule.machine or None,
        "due_since": due_since(schedule, now),
        "clock_was": slots.local(schedule, schedule.accounted).isoformat() if is_ahead else None,
        "for_each": schedule.for_each or None,
        "at_once": schedule.at_once if schedule.for_each else None,
        "daily_usd": schedule.daily_usd,
        **_backlog(schedules, schedule, now),
        "last": last[0] if last else None,
        "next": [fire.isoformat() for fire in upcoming],
    }


def due_since(schedule: Schedule, now: float) -> str | None:
    """The first slot that has come and that no scheduler has seen, if there is one."""
    is_due = not schedule.paused and schedule.due <= now
    return slots.local(schedule, schedule.due).isoformat() if is_due else None


def _backlog(schedules: Schedules, schedule: Schedule, now: float) -> Document:
    waiting = Items(schedules, schedule.name).count_waiting() if schedule.for_each else 0
    why = None
    if waiting:
        from loopctl.schedule import dispatch, triggers  # they load all that starts a run

        why = triggers.obstacle(
            schedules, schedule, dispatch.ActiveRuns(schedules), sys.maxsize, now
        )
    return {"waiting_items": waiting, "waiting_for": why}


def backlog(schedule: Document) -> str:
    why = f": {schedule['waiting_for']}" if schedule["waiting_for"] else ""
    return f"{count(schedule['waiting_items'], 'item')} waiting{why}"


def scheduler(schedules: Schedules, now: float) -> Document:
    return {
        "running": presence.is_served(schedules.store),
        "last_tick": documents.iso(schedules.last_seen("tick").get(schedules.machine)),
        "elsewhere": presence.served_elsewhere(schedules, now),
    }


def when(iso: str) -> str:
    return f"{datetime.fromisoformat(iso):%a %Y-%m-%d %H:%M %z}"


def outcome(slot: Document) -> str:
    text = slot["outcome"] + (f" through {when(slot['until'])}" if slot["until"] else "")
    if slot["item"]:
        text = f"item {one_line(slot['item'])} {text}"
    if slot["run"]:
        text += f": run {slot['run']}, {slot['status'] or 'pruned'}"
    if slot["why"]:
        text += f": {slot['why']}"
    if slot["notify_error"]:
        text += f" (not reported: {slot['notify_error']})"
    return str(text)


def colour(slot: Document | None) -> str:
    if not slot:
        return ""
    colours = {"missed": "failed", "started": slot["status"], "polled": ""}
    return str(colours.get(slot["outcome"], "waiting"))


def show_one(schedule: Document) -> None:
    late = schedule["late"]
    labelled("Schedule", schedule["name"] + " (paused)" * schedule["paused"])
    labelled("Runs", f"{schedule['loop']} in {schedule['repo'] or schedule['directory']}")
    labelled("Cron", f"{schedule['cron']} ({schedule['timezone'] or 'local time'})")
    if schedule["for_each"]:
        daily = f", within {money(schedule['daily_usd'])} a day" if schedule["daily_usd"] else ""
        labelled("For each", schedule["for_each"])
        labelled("Pace", f"up to {count(schedule['at_once'], 'run')} at a time{daily}")
    else:
        labelled("Overlap", schedule["overlap"])
    labelled("Late", late if late == "any" else f"up to {format_duration(late)}")
    if schedule["due_since"]:
        labelled("Due now", f"the slots from {when(schedule['due_since'])} on")
    if schedule["next"]:
        labelled("Next", "\n".join(map(when, schedule["next"])))


def show_found(found: Document) -> None:
    """What a `for_each` command lists as its schedule is added."""
    if found["error"]:
        labelled("Problem", f"{found['error']}\nNo item starts until it works.", "waiting")
        return
    new = [one_line(id, 60) for id in found["new"]]
    fate = "skipped" if found["skipped"] else "to be run from the next slot on"
    names = f", {fate}: {summarize_names(new, 20)}" if new else ""
    labelled("Found now", f"{count(found['listed'], 'item')}, {len(new):,} new{names}")


def show_all(schedules: Sequence[Document], now: float) -> None:
    if not schedules:
        say(f"No schedules. Add one with: {words.program()} schedule add LOOP --cron 'daily 09:00'")
        return
    rows = [
        [x["name"], x["cron"], x["timezone"] or "local", _last(x["last"]), _next(x, now)]
        for x in schedules
    ]
    table(["NAME", "CRON", "ZONE", "LAST", "NEXT"], rows, [colour(x["last"]) for x in schedules])
    for each in schedules:  # a cause is too long for a cell
        if each["clock_was"]:
            say(f"{each['name']}: {clock_warning(each)}", "waiting")
        if each["waiting_items"]:
            say(f"{each['name']}: {backlog(each)}", "waiting")
        if (last := each["last"]) and (last["why"] or last["notify_error"]):
            say(f"{each['name']}, {when(last['slot'])}: {outcome(last)}", colour(last))


def clock_warning(schedule: Document) -> str:
    return (
        f"The clock has gone back from {when(schedule['clock_was'])}. "
        "Its slots go on as soon as a scheduler sees that."
    )


def _last(slot: Document | None) -> str:
    return ", ".join(filter(None, [slot["outcome"], slot["status"]])) if slot else "none yet"


def _next(schedule: Document, now: float) -> str:
    if schedule["paused"]:
        return "paused"
    since = schedule["due_since"]
    if since and now - datetime.fromisoformat(since).timestamp() > OVERDUE_SECONDS:
        return f"overdue since {datetime.fromisoformat(since):%m-%d %H:%M}"
    times = [datetime.fromisoformat(iso) for iso in schedule["next"]]
    days = [None, *(fire.date() for fire in times)]
    return ", ".join(
        f"{fire:%H:%M}" if fire.date() == day else f"{fire:%m-%d %H:%M}"
        for fire, day in zip(times, days, strict=False)
    )


def show_scheduler(found: Document, now: float) -> None:
    if found["running"]:
        say("A scheduler is running.", "verified")
        return
    elsewhere = ", ".join(found["elsewhere"])
    text = f"No scheduler is running{f' here, only on {elsewhere}' if elsewhere else ''}."
    if found["last_tick"]:
        ago = now - datetime.fromisoformat(found["last_tick"]).timestamp()
        text += f" The last tick was {format_duration(ago)} ago."
    say(text, "waiting")
    say(f"Slots start only under `{words.program()} schedule serve`, `tick` or `install`.")


def show_history(history: Sequence[Document]) -> None:
    say_lines((with_label(when(x["slot"]), outcome(x), 28), colour(x)) for x in history)
    if not history:
        say("No slot has been recorded yet.")
