"""Score or metric, and cost, by round, as positions for an SVG."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from loopctl.engine.state import State
from loopctl.events import Score
from loopctl.run.summaries import metric
from loopctl.text import money
from loopctl.views import metric_plot

MAX_POINTS = 200  # the latest rounds
MAX_LABELS = 6


class Point(NamedTuple):
    round: int
    x: float  # percentages of the width and of the highest value
    height: float
    label: str
    is_labelled: bool
    passed: bool  # for a metric: it was kept


class Band(NamedTuple):
    """The noise around the version that a round had to beat."""

    x: float
    low: float  # heights, as of a point
    high: float


class Plot(NamedTuple):
    score_title: str
    scores: list[Point]
    costs: list[Point]
    width: float  # of one round
    bands: list[Band] | None = None  # for a metric


def cost_by_round(state: State) -> dict[int, float]:
    costs = defaultdict[int, float](float)
    for spent in state.spent:
        if step := state.steps.get(spent.key) or state.agent_at(spent.key):
            costs[step.round] += spent.usage.usd
    return {ended.round: costs[ended.round] for ended in state.rounds}


def plot(state: State) -> Plot | None:
    if not state.rounds:
        return None
    results: dict[int, tuple[bool, Score | None]] = {}
    if baseline := state.baseline:
        results[0] = baseline.passed, baseline.score
    results |= {ended.round: (ended.passed, ended.score) for ended in state.rounds}
    numbers = list(results)[-MAX_POINTS:]
    width, every = 100 / len(numbers), -(-len(numbers) // MAX_LABELS)

    def points(values: dict[int, tuple[float, str]], top: float) -> list[Point]:
        return [
            Point(
                number,
                round(width * (index + 0.5), 2),
                round(100 * values[number][0] / (top or 1), 1),
                values[number][1],
                (numbers[-1] - number) % every == 0,
                results[number][0],
            )
            for index, number in enumerate(numbers)
            if number in values
        ]

    scores = {number: score for number in numbers if (score := results[number][1])}
    if any(score.tests for score in scores.values()):
        title, top = "Tests passing", max(score.total for score in scores.values())
        values = {n: (float(s.passed), f"{s.passed}/{s.total}") for n, s in scores.items()}
    elif scores:
        title, top = "Errors", max(score.failed for score in scores.values())
        values = {n: (float(s.failed), f"{s.failed:,}") for n, s in scores.items()}
    else:
        title, top = "Check", 1
        values = {n: (1.0, "passed") if results[n][0] else (0.0, "failed") for n in numbers}
    costs = {number: (usd, money(usd)) for number, usd in cost_by_round(state).items()}
    highest = max(usd for usd, _ in costs.values())
    bars = points(costs, highest) if highest else []
    if not (marks := metric_plot.marks(state)[-MAX_POINTS:]):
        return Plot(title, points(values, top), bars, width)
    height = partial(metric_plot.position, ends=metric_plot.span(marks))
    results |= {mark.round: (mark.is_kept, None) for mark in marks}
    values = {
        mark.round: (height(mark.value), metric.format_value(state, mark.value))
        for mark in marks
        if mark.value is not None
    }
    bands = [
        Band(round(width * index, 2), 100 * height(mark.low), 100 * height(mark.high))
        for index, mark in enumerate(marks)
        if mark.high > mark.low
    ]
    return Plot("Metric", points(values, 1), bars, width, bands)
