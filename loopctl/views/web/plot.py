"""Score and cost by round, as positions for an SVG."""

from collections import defaultdict
from typing import NamedTuple

from loopctl.engine.state import State
from loopctl.events import Score
from loopctl.views import words

MAX_POINTS = 200  # the latest rounds
MAX_LABELS = 6


class Point(NamedTuple):
    round: int
    x: float  # percentages of the width and of the highest value
    height: float
    label: str
    is_labelled: bool
    passed: bool


class Plot(NamedTuple):
    score_title: str
    scores: list[Point]
    costs: list[Point]
    width: float  # of one round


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
    costs = {number: (usd, words.money(usd)) for number, usd in cost_by_round(state).items()}
    highest = max(usd for usd, _ in costs.values())
    return Plot(title, points(values, top), points(costs, highest) if highest else [], width)
