"""A metric loop's rounds as marks on an axis, and as a plot in text."""

from typing import NamedTuple

from loopctl.engine.state import State
from loopctl.run.summaries.metric import format_value

MAX_ROWS = 30  # the latest rounds
WIDTH = 36
LEGEND = "● kept  ○ reverted  ░ the noise around the best before it"


class Mark(NamedTuple):
    round: int  # 0 for the baseline
    value: float | None  # None if it was not measured
    is_kept: bool
    low: float  # the band of the noise, around the version that it had to beat
    high: float


def marks(state: State) -> list[Mark]:
    first = state.first_measured
    if not first or first.value is None:
        return []
    best, noise = first.value, first.noise
    found = [Mark(0, best, True, best - noise, best + noise)]
    for ended in state.rounds:
        rival = best if ended.rival is None else ended.rival
        reach = 0.0 if ended.metric is None else noise
        found.append(
            Mark(ended.round, ended.metric, bool(ended.kept), rival - reach, rival + reach)
        )
        noise = noise if ended.noise is None else ended.noise
        best = ended.metric if ended.kept and ended.metric is not None else best
    return found


def span(points: list[Mark]) -> tuple[float, float]:
    """The ends of the axis. A far worse round is drawn at its edge, so that the others show."""
    core = [end for mark in points for end in (mark.low, mark.high)]
    core += [mark.value for mark in points if mark.is_kept and mark.value is not None]
    low, high = min(core), max(core)
    values = [*core, *(mark.value for mark in points if mark.value is not None)]
    reach = (high - low) or float("inf")
    return max(min(values), low - reach), min(max(values), high + reach)


def position(value: float, ends: tuple[float, float]) -> float:
    """A value's place on the axis, from 0 to 1."""
    low, high = ends
    return min(max((value - low) / (high - low), 0.0), 1.0) if high > low else 0.5


def plot(state: State) -> list[str]:
    points = marks(state)[-MAX_ROWS:]
    if len(points) < 2:
        return []
    ends, lines = span(points), []
    labels = ["-" if mark.value is None else format_value(state, mark.value) for mark in points]

    def column(value: float) -> int:
        return round(position(value, ends) * (WIDTH - 1))

    for mark, label in zip(points, labels, strict=True):
        cells = [" "] * WIDTH
        for at in range(column(mark.low), column(mark.high) + 1) if mark.high > mark.low else ():
            cells[at] = "░"
        edges = ["|", "|"]
        if mark.value is not None:
            cells[column(mark.value)] = "●" if mark.is_kept else "○"
            edges = ["<" if mark.value < ends[0] else "|", ">" if mark.value > ends[1] else "|"]
        name = mark.round or "base"
        lines.append(f"{name:>4} {edges[0]}{''.join(cells)}{edges[1]} {label}")
    return [*lines, LEGEND]
