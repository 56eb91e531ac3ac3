"""The figures of each version of a loop, and what they rest on."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from loopctl import events as e
from loopctl.engine.keys import name, parent, parents
from loopctl.engine.state import INNER_KINDS, State
from loopctl.engine.step_state import Step
from loopctl.errors import SUCCEEDED
from loopctl.store import Store, Summary
from loopctl.store.figures import Total, totals
from loopctl.text import count, money
from loopctl.views import documents, terminal, words
from loopctl.views.transcript import result_field, setback

COUNTED = (*SUCCEEDED, "failed", "stopped", "error")  # the runs that reached an outcome
MAX_JOURNALS = 100  # of each version
MAX_EVENTS = 50_000  # over all versions; the journal that crosses it is the last
MAX_FAILING = 5
HEADER = ["VERIFIED", "ROUNDS", "TIME", "COST/VERIFIED"]


@dataclass
class Figures:
    loop: str
    version: str
    cost_known: bool = True
    has_tasks: bool = False  # then the rounds are its tasks', and a run has none of its own
    first: float = math.inf
    last: float = 0.0
    runs: int = 0
    spent: float = 0.0
    left_out: Counter[str] = field(default_factory=Counter)
    # Sums over the counted runs.
    counted: int = 0
    verified: int = 0
    rounds: int = 0
    seconds: float = 0.0
    usd: float = 0.0
    reasons: Counter[str] = field(default_factory=Counter)
    # Sums over the journals that were read.
    journals: int = 0
    already_passing: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    interventions: int = 0
    failing: Counter[str] = field(default_factory=Counter)
    usd_by_model: dict[str, float] = field(default_factory=dict)

    @property
    def rate(self) -> float | None:
        return self._mean(self.verified)

    @property
    def mean_rounds(self) -> float | None:
        return self._mean(self.rounds)

    @property
    def mean_seconds(self) -> float | None:
        return self._mean(self.seconds)

    @property
    def usd_per_verified(self) -> float | None:
        """What a success costs, with the failures on the way to it."""
        return self.usd / self.verified if self.verified and self.cost_known else None

    def _mean(self, total: float) -> float | None:
        return total / self.counted if self.counted else None

    def read_definition(self, definition: e.Definition) -> None:
        """Note what the figures need from the definition. Call it before `add`."""
        self.cost_known = not has_command_agent(definition)
        self.has_tasks = bool(definition.spec.get("tasks"))

    def add(self, total: Total) -> None:
        self.runs += total.runs
        self.spent += total.usd
        self.first, self.last = min(self.first, total.first), max(self.last, total.last)
        if total.tokens and not total.usd:
            self.cost_known = False
        if total.status not in COUNTED:
            why = "cancelled" if total.status == "cancelled" else "unfinished"
            self.left_out[why] += total.runs
            return
        runs, seconds = total.runs, total.seconds
        # Verified without a round, by `if_passing: skip`.
        if total.status == "verified" and total.roundless and not self.has_tasks:
            self.left_out["skipped"] += total.roundless
            runs, seconds = runs - total.roundless, seconds - total.roundless_seconds
        self.counted += runs
        self.rounds += total.rounds
        self.seconds += seconds
        self.usd += total.usd
        if total.status in SUCCEEDED:
            self.verified += runs
        else:
            self.reasons[total.reason or total.status] += runs

    def read(self, run: str, events: Sequence[e.Event]) -> None:
        """Add what only a journal tells."""
        state = State(run, events)
        self.journals += 1
        self.interventions += sum(map(_is_intervention, events))
        if state.rounds and state.status == "verified" and state.baseline:
            self.already_passing += state.baseline.passed
        steps = [step for step in state.steps.values() if not step.inherited]
        tools = [step for step in steps if step.kind == "tool" and step.status == "done"]
        self.tool_calls += len(tools)
        self.tool_errors += sum(bool(result_field(step, "is_error")) for step in tools)
        rounds = {parent(step.key) for step in state.steps.values() if step.kind == "work"}
        failing = {_pattern(state, step, rounds) for step in _failing(steps, rounds)}
        self.failing.update(sorted(failing))
        by_model: dict[str, e.Usage] = {}
        for spent in state.spent:
            by_model[spent.model] = by_model.get(spent.model, e.Usage()) + spent.usage
        for model, usage in by_model.items():
            self.usd_by_model[model] = self.usd_by_model.get(model, 0.0) + usage.usd
        if any(usage.tokens and not usage.usd for usage in by_model.values()):
            self.cost_known = False


def _is_intervention(event: e.Event) -> bool:
    """Whether a person did this: an answer, message, pause, cancel, new limit, retry or undo."""
    return isinstance(
        event, e.Answered | e.Told | e.Requested | e.LimitsChanged | e.StepsReset | e.Undone
    )


def _failing(steps: Sequence[Step], rounds: set[str]) -> list[Step]:
    """The steps that went wrong, without those that only hold one that did."""

    def is_baseline(step: Step) -> bool:  # a loop's check outside its rounds, meant to fail
        is_of_a_loop = step.kind == "check" and result_field(step, "results") is not None
        return is_of_a_loop and rounds.isdisjoint(parents(step.key))

    failed = [
        step
        for step in steps
        if step.kind not in INNER_KINDS
        and not is_baseline(step)
        and (step.error or step.failures or setback(step))
    ]
    around = {key for step in failed for key in parents(step.key)}
    return [step for step in failed if step.key not in around]


def _pattern(state: State, step: Step, rounds: set[str]) -> str:
    """A key with * for its round and for its item in a map, so that repeats add up."""
    parts = []
    for key in (step.key, *parents(step.key)):
        outer = state.steps.get(parent(key))
        is_repeated = key in rounds or (outer is not None and outer.kind == "map")
        parts.append("*" if is_repeated else name(key))
    return "/".join(reversed(parts))


def has_command_agent(definition: e.Definition) -> bool:
    """Whether any agent is a command, whose cost is unknown."""
    team = definition.spec["agents"] if definition.uses_agents else []
    return any(agent["command"] for agent in team) or any(
        map(has_command_agent, definition.children.values())
    )


def by_version(store: Store, loop: str | None = None, limit: int | None = 20) -> list[Figures]:
    """The versions that ran last come first."""
    grouped: dict[tuple[str, str], list[Total]] = {}
    for total in totals(store, loop):
        grouped.setdefault(total[:2], []).append(total)
    groups = sorted(grouped.values(), key=lambda group: max(x.last for x in group), reverse=True)
    return [_added_up(store, group) for group in groups[:limit]]


def _added_up(store: Store, group: list[Total]) -> Figures:
    """The figures of one version, from its totals and the definition of its latest run."""
    latest = max(group, key=lambda total: total.last)
    figures = Figures(latest.loop, latest.version)
    for row in _latest(store, latest, 1):
        for created in store.events(row.id, upto=1):
            assert isinstance(created, e.RunCreated)
            figures.read_definition(created.definition)
    for total in group:
        figures.add(total)
    return figures


def _latest(store: Store, figures: Figures | Total, limit: int) -> list[Summary]:
    # Both bounds keep the search from walking through the runs of every other version.
    return store.runs(
        loop=figures.loop,
        version=figures.version,
        before=math.nextafter(figures.last, math.inf),
        limit=min(limit, figures.runs),
    )


def read_journals(store: Store, versions: Sequence[Figures]) -> None:
    """Read the latest journals of each version in turn, up to a bound."""
    room = MAX_EVENTS
    for rows in zip_longest(*(_latest(store, figures, MAX_JOURNALS) for figures in versions)):
        for figures, row in zip(versions, rows, strict=True):
            if room <= 0:
                return
            if row and (events := store.events(row.id)):
                figures.read(row.id, events)
                room -= len(events)


def rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)


def document(figures: Figures) -> documents.Document:
    failing = figures.failing.most_common(MAX_FAILING)
    return {
        "loop": figures.loop,
        "version": figures.version,
        "first_run": documents.iso(figures.first) if figures.runs else None,
        "last_run": documents.iso(figures.last) if figures.runs else None,
        "runs": figures.runs,
        "counted": figures.counted,
        "left_out": {why: figures.left_out[why] for why in ("unfinished", "cancelled", "skipped")},
        "verified": figures.verified,
        "verified_rate": rounded(figures.rate),
        "mean_rounds": rounded(figures.mean_rounds),
        "mean_seconds": rounded(figures.mean_seconds),
        "usd": rounded(figures.spent),
        "cost_known": figures.cost_known,
        "usd_per_verified": rounded(figures.usd_per_verified),
        "stop_reasons": dict(figures.reasons.most_common()),
        "journals": {
            "runs": figures.journals,
            "already_passing": figures.already_passing,
            "tool_calls": figures.tool_calls,
            "tool_errors": figures.tool_errors,
            "interventions": figures.interventions,
            "usd_by_model": {model: rounded(usd) for model, usd in figures.usd_by_model.items()},
            "failing_steps": [{"key": key, "runs": runs} for key, runs in failing],
        }
        if figures.journals
        else None,
    }


def row(figures: Figures) -> list[str]:
    """The cells under HEADER."""
    if not figures.counted:
        return ["-"] * len(HEADER)
    cost = figures.usd_per_verified
    return [
        f"{figures.verified:,}/{figures.counted:,} ({percent(figures.rate or 0)})",
        f"{figures.mean_rounds:.1f}" if figures.rounds else "-",
        words.duration(figures.mean_seconds or 0),
        "unknown" if not figures.cost_known else "-" if cost is None else money(cost),
    ]


def percent(rate: float) -> str:
    """A rate as a rounded percentage. It is never rounded to 0% or 100%."""
    return f"{min(max(rate, 0.01), 0.99) if 0 < rate < 1 else rate:.0%}"


def notes(figures: Figures) -> dict[str, str]:
    """What does not fit a row, by label."""

    def tally(counts: Counter[str], limit: int | None = None) -> str:
        return ", ".join(f"{label} ({n:,})" for label, n in counts.most_common(limit))

    found = {"Stopped by": tally(figures.reasons), "Not counted": tally(figures.left_out)}
    if not figures.cost_known:
        found["Cost"] = "unknown: a command agent, or a model with no known price, took part"
    if figures.journals:
        basis = count(figures.journals, "run")
        if figures.journals < figures.runs:
            basis = f"the latest {figures.journals:,} of {figures.runs:,} runs"
        lines = [count(figures.interventions, "human intervention")]
        if figures.tool_calls:
            calls = count(figures.tool_calls, "call")
            lines.append(f"{count(figures.tool_errors, 'tool error')} in {calls}")
        found["Journals"] = f"in {basis}: {', '.join(lines)}"
        if len(figures.usd_by_model) > 1:
            costs = (f"{model} {money(usd)}" for model, usd in figures.usd_by_model.items())
            found["By model"] = ", ".join(costs)
        found["Fails most"] = tally(figures.failing, MAX_FAILING)
        if figures.already_passing:
            found["Caution"] = (
                f"the check passed before any work in {figures.already_passing:,} of these runs, "
                "which count as verified"
            )
    return {label: text for label, text in found.items() if text}


def show_table(versions: Sequence[Figures]) -> None:
    terminal.table(
        ["LOOP", "VERSION", "RUNS", *HEADER, "LAST RUN"],
        [[x.loop, x.version, f"{x.runs:,}", *row(x), words.moment(x.last)[:10]] for x in versions],
    )


def show_notes(heading: str, figures: Figures) -> None:
    if found := notes(figures):
        terminal.say(f"\n{heading}", bold=True)
        for label, text in found.items():
            terminal.labelled(label, text, width=13)
