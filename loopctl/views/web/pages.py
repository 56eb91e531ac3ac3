"""The pages that show runs. Each gathers what its template needs, and changes nothing."""

import time
from itertools import islice
from typing import Any, get_args

from loopctl import events as e
from loopctl.engine.keys import is_within
from loopctl.engine.state import INNER_KINDS, State
from loopctl.errors import Status, UsageError
from loopctl.run.changes import is_pruned
from loopctl.run.control import may_be_asking
from loopctl.run.find import listing
from loopctl.text import one_line
from loopctl.views import stats
from loopctl.views.web import evidence
from loopctl.views.web.diffs import diff
from loopctl.views.web.timeline import status_of, timeline
from loopctl.views.web.visit import NotFound, Page, Visit

RUNS_A_PAGE = 50
STEPS_A_PAGE = 200
TURNS_A_PAGE = 100
MAX_CARDS = 30


def runs(visit: Visit) -> Page:
    loop, status = visit.get("loop").strip(), visit.get("status")
    if status and status not in get_args(Status):
        raise UsageError(f"The status is one of {', '.join(get_args(Status))}.")
    values = _listing(visit, loop, status)
    asking = sum(
        len(visit.store.runs(statuses=["waiting"], reason=reason, limit=100))
        for reason in ("approval", "question")
    )
    visit.depends_on(values, asking)
    return Page("runs.html", values | {"statuses": get_args(Status), "asking": asking})


def _listing(visit: Visit, loop: str, status: str = "") -> dict[str, Any]:
    before = visit.number("before")
    rows = listing(
        visit.store, loop=loop or None, status=status or None, before=before, limit=RUNS_A_PAGE + 1
    )
    return {
        "rows": rows[:RUNS_A_PAGE],
        "filters": {"loop": loop, "status": status},
        "before": before,
        "older": rows[RUNS_A_PAGE - 1].created if len(rows) > RUNS_A_PAGE else None,
    }


def _live_state(visit: Visit) -> State:
    state = visit.state()
    # While a run works, its clock moves and its logs grow with no event.
    visit.depends_on(state.length, state.status, state.status == "running" and int(time.time()))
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
    state = visit.state()
    values = _listing(visit, state.definition.name)
    visit.depends_on(values, state.status, state.request)
    versions = stats.by_version(visit.store, state.definition.name)
    values |= {
        "columns": [name.capitalize().replace("/", " per ") for name in stats.HEADER],
        "versions": [(each, stats.row(each), stats.notes(each)) for each in versions],
    }
    return Page("history.html", evidence.heading(state) | values)


def approvals(visit: Visit) -> Page:
    candidates = may_be_asking(visit.store)
    visit.depends_on([(row.id, visit.store.length(row.id)) for row in candidates])
    # Only running ones change often enough to be worth a place among the kept folds.
    states = (
        visit.load(row.id) if row.status == "running" else State.load(visit.store, row.id)
        for row in candidates
    )
    waiting = ((state, each) for state in states for each in state.approvals())
    cards = list(islice(waiting, MAX_CARDS + 1))
    return Page("approvals.html", {"cards": cards[:MAX_CARDS], "more": len(cards) > MAX_CARDS})
