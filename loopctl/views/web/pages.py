"""The pages that show runs. Each gathers what its template needs, and changes nothing."""

import time
from itertools import islice
from typing import Any, get_args

from loopctl import events as e
from loopctl.engine.keys import is_within
from loopctl.engine.state import INNER_KINDS, State
from loopctl.errors import Status, UsageError
from loopctl.run.find import listing, may_be_asking
from loopctl.run.history.changes import is_pruned
from loopctl.text import one_line
from loopctl.views import morning, stats
from loopctl.views.web import evidence
from loopctl.views.web.diffs import diff
from loopctl.views.web.timeline import status_of, timeline
from loopctl.views.web.visit import NotFound, Page, Visit

RUNS_A_PAGE = 50
VERSIONS_A_PAGE = 20
STEPS_A_PAGE = 200
TURNS_A_PAGE = 100
MAX_CARDS = 30


def runs(visit: Visit) -> Page:
    loop, status = visit.get("loop").strip(), visit.get("status")
    if status and status not in get_args(Status):
        raise UsageError(f"The status is one of {', '.join(get_args(Status))}.")
    values = _listing(visit, loop, status)
    values["morning"], now = None, time.time()
    if not (loop or status or values["before"]):
        since = now - morning.DEFAULT_WINDOW_SECONDS
        values["morning"] = morning.document(visit.store, since, now, visit.states.is_asking)
        del values["morning"]["since"]  # or the page would change every second
    visit.depends_on(values)
    return Page("runs.html", values | {"statuses": get_args(Status), "morning_view": morning})


def _listing(visit: Visit, loop: str, status: str = "") -> dict[str, Any]:
    before = visit.number("before")
    rows = listing(
        visit.store, loop=loop or None, status=status or None, before=before, limit=RUNS_A_PAGE + 1
    )
    for row in rows:
        if row.status == "running":  # its stored time is as of its last round or model call
            row.seconds = float(int(visit.states.time_at_work(row.id)))
    return {
        "rows": rows[:RUNS_A_PAGE],
        "filters": {"loop": loop, "status": status},
        "before": before,
        "older": rows[RUNS_A_PAGE - 1].created if len(rows) > RUNS_A_PAGE else None,
    }


def _live_state(visit: Visit) -> State:
    state = visit.state()
    # While a run works, its clock moves and its logs grow with no event.
    clock = state.status == "running" and int(time.time())
    visit.depends_on(state.length, state.status, clock, [x.is_overdue for x in state.approvals()])
    return state


def run(visit: Visit) -> Page:
    state = _live_state(visit)
    return Page("run.html", evidence.overview(state, visit.whole("page")) | {"now": time.time()})


def step(visit: Visit) -> Page:
    state, key = _live_state(visit), visit.get("key")
    if key not in state.steps:
        raise NotFound(f"Run {state.run} has no step {one_line(key)}.")
    record, inside = state.steps[key], state.under(key)
    turns = [
        each
        for each in inside
        if record.kind == "agent"
        and each.kind in INNER_KINDS
        and state.agent_at(each.key) is record
    ]
    shown, paging = visit.paged([*turns, record], TURNS_A_PAGE)
    spent = (each.usage for each in state.spent if is_within(each.key, key))
    values = {
        "step": record,
        "status": status_of(state, record),
        "usage": sum(spent, e.Usage()),
        "timeline": timeline(state, key) if inside else [],
        "entries": list(evidence.entries(visit.store, state, shown)),
    }
    return Page("step.html", evidence.heading(state) | values | paging)


def steps(visit: Visit) -> Page:
    state, words, status = _live_state(visit), visit.get("q"), visit.get("status")
    listed = [(each, status_of(state, each)) for each in state.listed_steps()]
    found = [pair for pair in listed if words in pair[0].key and status in ("", pair[1])]
    shown, paging = visit.paged(found, STEPS_A_PAGE)
    values = {
        "steps": shown,
        "total": len(found),
        "filters": {"q": words, "status": status},
        "statuses": sorted({each for _, each in listed} | {status} - {""}),
    }
    return Page("steps.html", evidence.heading(state) | values | paging)


def changes(visit: Visit) -> Page:
    state, number = visit.state(), visit.whole("round")
    pruned = is_pruned(state)
    visit.depends_on(len(state.snapshots), len(state.undone), state.status, state.request, pruned)
    values = {
        "diff": None if pruned else diff(visit.store, state, number or None),
        "round": number,
        "numbers": sorted({s.round for s in state.snapshots if s.by == "run"} - {0}),
    }
    return Page("changes.html", evidence.heading(state) | values)


def history(visit: Visit) -> Page:
    loop = next((row.loop for row in visit.store.runs(id=visit.get("run"))), "")
    values = _listing(visit, loop)
    state = visit.state()
    visit.depends_on(values, state.status, state.request)
    every_version = stats.by_version(visit.store, loop, None)
    versions, paging = visit.paged(every_version, VERSIONS_A_PAGE)
    values |= {
        **paging,
        "version_count": len(every_version),
        "columns": [name.capitalize().replace("/", " per ") for name in stats.HEADER],
        "versions": [(each, stats.row(each), stats.notes(each)) for each in versions],
    }
    return Page("history.html", evidence.heading(state) | values)


def approvals(visit: Visit) -> Page:
    candidates = may_be_asking(visit.store)
    minute = candidates and int(time.time() // 60)  # a later card than a run's first may expire
    expired = [row.id for row in candidates if row.wake_at and row.wake_at < time.time()]
    visit.depends_on([(row.id, visit.store.length(row.id)) for row in candidates], expired, minute)
    # Only running ones change often enough to be worth a place among the kept folds.
    states = (
        visit.load(row.id) if row.status == "running" else State.load(visit.store, row.id)
        for row in candidates
    )
    waiting = ((state, each) for state in states for each in state.approvals())
    cards = list(islice(waiting, MAX_CARDS + 1))
    return Page("approvals.html", {"asking": cards[:MAX_CARDS], "more": len(cards) > MAX_CARDS})
