"""The morning view: what needs a person, what was delivered, and what it all cost."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import SUCCEEDED
from loopctl.process.secrets import mask
from loopctl.run.find import listing
from loopctl.run.summaries import advice, report
from loopctl.schedule import slots
from loopctl.store import Store, Summary
from loopctl.store.figures import spending_between
from loopctl.store.schedules import MAX_CLOCK_SKEW_SECONDS, Item, Schedules
from loopctl.text import count, money, one_line, with_reason
from loopctl.views import board, documents, schedules, words
from loopctl.views.documents import Document
from loopctl.views.terminal import labelled, say

DEFAULT_WINDOW_SECONDS = 86400
MAX_LISTED = 20  # under each heading
CARD_PARAGRAPHS = 2  # shown of a card; its diff comes later
SETBACKS = ("error", "stopped", "paused", "failed")
GOES_ON_BY_ITSELF = ("sleep", "directory_busy")


def document(
    store: Store,
    since: float,
    now: float,
    is_asking: Callable[[str], bool] | None = None,
    program: str = "loopctl",
) -> Document:
    """The view of the runs that began after `since`, and of any that waits for an answer.

    `is_asking` tells whether a live run has a card, for a caller that has its state at hand.
    `program` is the first word of the commands that it suggests.
    """
    is_asking = is_asking or (lambda run: bool(State.load(store, run).approvals()))
    before = now + MAX_CLOCK_SKEW_SECONDS  # or a run made under a wrong clock would stay for months

    def recent(statuses: tuple[str, ...], limit: int) -> list[Summary]:
        rows = store.runs(statuses=statuses, before=before, limit=limit) if limit else []
        return [row for row in rows if row.created >= since]

    def total(statuses: tuple[str, ...]) -> int:
        return sum(each.runs for each in spending if each.status in statuses)

    def entries(rows: list[Summary]) -> list[Document]:
        return [
            _entry(store, x.id, program, store.length(x.id), x.status, _has_expired(x, now))
            for x in rows
        ]

    spending = spending_between(store, since, before)
    live = listing(store, status="running")
    waiting = [x for x in store.runs(statuses=["waiting"]) if x.reason not in GOES_ON_BY_ITSELF]
    waiting += [row for row in live if is_asking(row.id)]
    crashed = [row for row in listing(store, status="crashed") if row.created >= since]
    superseded = _superseded(store, recent(("error",), total(("error",))), before)
    setbacks = [x for x in recent(SETBACKS, MAX_LISTED + len(superseded)) if x.id not in superseded]
    needy = [*waiting, *crashed, *setbacks][:MAX_LISTED]
    usd_by_loop: dict[str, float] = {}
    for each in spending:
        usd_by_loop[each.loop] = round(usd_by_loop.get(each.loop, 0.0) + each.usd, 6)
    return {
        "since": documents.iso(since),
        "needs_you": entries(needy),
        "needs_you_count": len(waiting) + len(crashed) + total(SETBACKS) - len(superseded),
        "schedules": list(_schedule_troubles(Schedules(store), since, now)),
        "delivered": entries(recent(SUCCEEDED, MAX_LISTED)),
        "delivered_count": total(SUCCEEDED),
        "running": len(live),
        "cost": {
            "runs": sum(each.runs for each in spending),
            "tokens": sum(each.tokens for each in spending),
            "usd": round(sum(usd_by_loop.values()), 6),
            "by_loop": dict(sorted(usd_by_loop.items(), key=lambda pair: -pair[1])),
        },
    }


def _superseded(store: Store, errors: list[Summary], before: float) -> set[str]:
    """The ids of the errors whose job a later run has taken up."""

    @cache
    def latest_runs(loop: str, directory: str, inputs: str) -> list[Summary]:
        rows = store.runs(
            loop=loop, directory=directory, inputs=inputs, before=before, limit=MAX_LISTED
        )
        return [row for row in rows if row.status not in ("cancelled", "queued")]

    return {
        error.id
        for error in errors
        if error.reason != "not_delivered"  # it holds verified work that is still to be pushed
        and any(
            later.created > error.created and _job(store, later.id) == _job(store, error.id)
            for later in latest_runs(error.loop, error.directory, error.inputs)
        )
    }


@lru_cache(maxsize=10_000)
def _job(store: Store, run: str) -> tuple[str | None, str]:
    """What tells runs of one loop apart, besides their directory and inputs."""
    state = State.as_created(store, run)
    return state.created.item, e.digest([state.definition.spec.get(x) for x in ("goal", "tasks")])


def _has_expired(row: Summary, now: float) -> bool:
    return bool(row.wake_at and row.wake_at < now)


# The page asks several times a second. The arguments after `program` tell when it has changed.
@lru_cache(maxsize=8 * MAX_LISTED)
def _entry(store: Store, run: str, program: str, *_: object) -> Document:
    state = State.load(store, run)
    size, forward = report.change_size(store, state), advice.way_forward(state)
    place = state.created.repo.url if state.created.repo else state.created.directory
    return {
        **documents.summary(state.summary()),
        "item": state.created.item,
        "why": _why(state),
        "next": forward and f"{program} {forward}",
        "also": f"{program} show {run}" if state.approvals() else words.take_command(state),
        "branch": state.branch,
        "pull_request": state.pull_request,
        "changed": size
        and {"files": len(size.files), "added": size.added, "removed": size.removed},
        "facts": report.facts(state, size) | {"Directory": mask(place)},
    }


def _why(state: State) -> str:
    if state.status in SUCCEEDED:
        return ""
    if state.reason == "blocked" and state.tasks:
        waiting = [row for row in board.rows(state) if row.status == "waiting"]
        return report.brief("; ".join(map(board.sentence, waiting)))
    for step in state.approvals()[:1]:
        assert step.card
        expired = "It expired unanswered: " * step.is_overdue
        opening = "\n".join(step.card.plan.strip().split("\n\n")[:CARD_PARAGRAPHS])
        return expired + report.brief(" | ".join(opening.splitlines()))
    return report.brief(words.explanation(state))


def _schedule_troubles(table: Schedules, since: float, now: float) -> Iterator[Document]:
    for schedule in table.due(now - schedules.OVERDUE_SECONDS)[:MAX_LISTED]:
        if schedule.is_ahead_of(now):
            yield {"name": schedule.name, "why": "The clock has gone back since a scheduler ran."}
        elif schedule.due < now - schedules.OVERDUE_SECONDS:
            due = slots.in_words(schedule, schedule.due)
            yield {"name": schedule.name, "why": f"No scheduler has seen its slot of {due}."}
    for name, number, latest in table.troubles(since, MAX_LISTED):
        if isinstance(latest, Item):
            what = f"No run for {count(number, 'item')}, such as {one_line(latest.id, 60)}"
        elif latest.outcome == "clock_reset":
            what = "It was ahead of the clock"
        else:
            what = "It missed slots" if number > 1 or latest.until else "It missed a slot"
        yield {"name": name, "why": f"{what}: {report.brief(latest.why)}"}


def standing(entry: Document) -> str:
    return with_reason(entry["status"], entry["reason"])


def cost_in_words(cost: Document) -> str:
    dearest = [f"{loop} {money(usd)}" for loop, usd in cost["by_loop"].items() if usd][:5]
    total = f"{money(cost['usd'])} and {cost['tokens']:,} tokens in {count(cost['runs'], 'run')}"
    return f"{total}: {', '.join(dearest)}" if len(dearest) > 1 else total


def show(morning: Document, since: float) -> None:
    needy, troubles = morning["needs_you_count"], morning["schedules"]
    say(f"Needs you: {needy + len(troubles) or 'nothing'}", bold=True)
    _show_runs(morning["needs_you"], needy)
    for trouble in troubles:
        say(f"\n  Schedule {trouble['name']}", "failed")
        labelled("  Why", trouble["why"], width=15)
    say(f"\nDelivered: {morning['delivered_count'] or 'nothing'}", bold=True)
    _show_runs(morning["delivered"], morning["delivered_count"])
    say(f"\nCost since {words.moment(since)}: {cost_in_words(morning['cost'])}", bold=True)
    if morning["running"]:
        say(f"Still going: {count(morning['running'], 'run')}")


def _show_runs(entries: list[Document], total: int) -> None:
    for entry in entries:
        say(f"\n  {entry['run']}  {entry['loop']}: {standing(entry)}", entry["status"])
        for label, text in {"Why": entry["why"], **entry["facts"]}.items():
            if text:
                labelled(f"  {label}", text, width=15)
        commands = filter(None, [entry["next"], entry["also"]])
        for label, command in zip(["Next", "Also"], commands, strict=False):
            say(f"  {label:<13}{command}")  # never wrapped, so that it can be pasted
    if total > len(entries):
        say(f"\n  {total - len(entries):,} more: {words.program()} runs -n 0")
