"""What the trials of a comparison show, and what they do not."""

import math
import sys
from collections.abc import Callable, Sequence
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple, Self

from loopctl.run.compare import Comparison, Entrant, Trial
from loopctl.store.figures import Total
from loopctl.text import count, money, one_line, with_reason
from loopctl.views import documents, intervals, stats, terminal, words
from loopctl.views.intervals import Interval

if TYPE_CHECKING:
    from rich.progress import Progress

MIN_TRIALS = 4  # with fewer, even a clean split comes up by chance over 1 time in 20
CLAIMS = {
    "verified_rate": "is verified more often than",
    "usd_per_verified": "costs less per verified run than",
    "mean_rounds": "uses fewer rounds than",
    "mean_seconds": "takes less time than",
}


class Result(NamedTuple):
    label: str
    figures: stats.Figures
    intervals: dict[str, Interval]  # by the keys of CLAIMS; one that cannot be known is left out


class Difference(NamedTuple):
    figure: str
    better: str
    worse: str


def results(comparison: Comparison) -> list[Result]:
    return [_result(comparison, entrant) for entrant in comparison.entrants]


def _result(comparison: Comparison, entrant: Entrant) -> Result:
    definition = entrant.created.definition
    figures = stats.Figures(definition.name, definition.version)
    figures.read_definition(definition)
    rows = []
    for trial in comparison.trials:
        if trial.entrant is entrant:
            counted_before = figures.counted
            figures.add(Total.of(trial.row))
            figures.read(trial.row.id, comparison.store.events(trial.row.id))
            if figures.counted > counted_before:
                rows.append(trial.row)
    found = {
        "verified_rate": intervals.of_rate(figures.verified, figures.counted),
        "mean_seconds": intervals.of_mean([row.seconds for row in rows]),
    }
    if definition.spec["verify"] and not figures.has_tasks:
        found["mean_rounds"] = intervals.of_mean([row.rounds for row in rows])
    if figures.cost_known:
        costs = [row.usd for row in rows]
        found["usd_per_verified"] = intervals.of_cost_per_success(costs, figures.verified)
    return Result(entrant.label, figures, found)


def differences(found: Sequence[Result]) -> list[Difference]:
    """The figures whose intervals do not overlap.

    That is stricter than p < 0.05, which makes up for testing several figures.
    """
    shown = []
    for figure in CLAIMS:
        able = [x for x in found if x.figures.counted >= MIN_TRIALS and figure in x.intervals]
        for lower, higher in permutations(able, 2):
            if not lower.intervals[figure].is_below(higher.intervals[figure]):
                continue
            if figure == "verified_rate":
                shown.append(Difference(figure, higher.label, lower.label))
            elif lower.figures.verified:  # failing sooner is no merit
                shown.append(Difference(figure, lower.label, higher.label))
    return shown


def conclusion(found: Sequence[Result]) -> list[str]:
    shown = differences(found)
    lines = [f"{better} {CLAIMS[figure]} {worse}." for figure, better, worse in shown]
    if not shown:
        is_short = min(result.figures.counted for result in found) < MIN_TRIALS
        advice = f"It takes at least {MIN_TRIALS} of each." if is_short else "More trials might."
        return [f"These trials cannot tell the loops apart. {advice}"]
    if all(difference.figure != "verified_rate" for difference in shown):
        lines.insert(0, "These trials cannot tell which loop is verified more often.")
    return lines


def announce(comparison: Comparison) -> None:
    entrants = comparison.entrants
    card = {
        "Compare": [f"{x.label}, version {x.created.definition.version}" for x in entrants],
        "Trials": [f"{comparison.each} of each, in turn, on copies of {comparison.directory}"],
        "Budget": [f"{money(comparison.budget)} for all trials"],
    }
    if any(stats.has_command_agent(entrant.created.definition) for entrant in entrants):
        card["Budget"].append("What a command agent spends cannot be counted.")
    if comparison.unpriced:
        card["Budget"].append(f"No known price for {', '.join(comparison.unpriced)}: not counted.")
    terminal.card(card)
    terminal.say()


class Bar:
    """A line for each trial that ends, and on a terminal a progress bar below them."""

    def __init__(self) -> None:
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def _clear(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def __call__(self, comparison: Comparison, now: Entrant | Trial) -> None:
        self._clear()
        if isinstance(now, Trial):
            row = now.row
            outcome = now.cut or with_reason(row.status, row.reason)
            terminal.labelled(
                f"{len(comparison.trials)}/{comparison.total}",
                f"{now.entrant.label}: {outcome}, {words.duration(row.seconds)}, run {row.id}",
                row.status,
            )
        elif sys.stdout.isatty():
            from rich import progress

            self._bar = progress.Progress(
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TextColumn("{task.description}", markup=False),
                progress.SpinnerColumn(),
                transient=True,
            )
            spent = f"{money(comparison.spent)} of {money(comparison.budget)}"
            self._bar.add_task(
                f"{one_line(now.label, 40)} · {spent}",
                total=comparison.total,
                completed=len(comparison.trials),
            )
            self._bar.start()


def show(comparison: Comparison, found: Sequence[Result]) -> None:
    rows = []
    for result in found:
        figures = result.figures
        rows.append([result.label, *stats.row(figures)])
        if figures.counted > 1:
            forms: dict[str, Callable[[float], str]] = {
                "verified_rate": stats.percent,
                "mean_rounds": "{:.1f}".format,
                "mean_seconds": words.duration,
                "usd_per_verified": money,
            }
            spans = (_span(result.intervals.get(name), form) for name, form in forms.items())
            rows.append(["(95% interval)", *spans])
    terminal.say()
    terminal.table(["LOOP", *stats.HEADER], rows)
    for result in found:
        stats.show_notes(result.label, result.figures)
    terminal.say()
    if comparison.stopped:
        terminal.say(comparison.stopped.message, comparison.stopped.status)
    terminal.say("\n".join(conclusion(found)), bold=True)
    spent = f"{money(comparison.spent)} of {money(comparison.budget)}"
    unknown = "" if all(x.figures.cost_known for x in found) else ", and a cost that is unknown"
    terminal.say(
        f"{len(comparison.trials)} of {count(comparison.total, 'trial')}, {spent}{unknown}"
    )


def _span(interval: Interval | None, form: Callable[[float], str]) -> str:
    if interval is None:
        return ""
    low, high = interval
    return f"{form(low)} or more" if math.isinf(high) else f"{form(low)} to {form(high)}"


def document(comparison: Comparison, found: Sequence[Result]) -> documents.Document:
    def ends(interval: Interval | None) -> list[float | None] | None:
        return interval and [None if math.isinf(x) else stats.rounded(x) for x in interval]

    stopped = comparison.stopped
    return {
        "status": stopped.status if stopped else "completed",
        "message": stopped.message if stopped else "",
        "budget_usd": comparison.budget,
        "usd": stats.rounded(comparison.spent),
        "loops": [
            {
                "label": result.label,
                **stats.document(result.figures),
                "intervals": {name: ends(result.intervals.get(name)) for name in CLAIMS},
            }
            for result in found
        ],
        "differences": [difference._asdict() for difference in differences(found)],
        "conclusion": " ".join(conclusion(found)),
        "trials": [
            {"label": trial.entrant.label, **documents.summary(trial.row), "cut": trial.cut}
            for trial in comparison.trials
        ],
    }
