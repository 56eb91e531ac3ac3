"""95% confidence intervals for the few trials that people can afford."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

LEVEL = 0.95


class Interval(NamedTuple):
    """An interval for a figure that is never negative. `high` is infinite if there is no bound."""

    low: float = 0.0
    high: float = math.inf

    def is_below(self, other: "Interval") -> bool:
        return self.high < other.low and not math.isclose(self.high, other.low)


def of_rate(successes: int, trials: int) -> Interval:
    """Wilson's score interval, which stays wide when all trials agree."""
    if not trials:
        return Interval(0.0, 1.0)
    z = statistics.NormalDist().inv_cdf((1 + LEVEL) / 2)
    centre = successes + z * z / 2
    reach = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4)
    return Interval(
        (centre - reach) / (trials + z * z) if successes else 0.0,
        (centre + reach) / (trials + z * z) if successes < trials else 1.0,
    )


def of_mean(values: Sequence[float]) -> Interval:
    """Student's t interval."""
    if len(values) < 2:
        return Interval()
    mean = statistics.fmean(values)
    reach = critical_t(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    return Interval(max(0.0, mean - reach), mean + reach)


def of_cost_per_success(costs: Sequence[float], successes: int) -> Interval:
    """Mean cost over success rate, each at its far end.

    A bootstrap or Fieller's interval would take five successes in five for a certain 100%.
    """
    cost, rate = of_mean(costs), of_rate(successes, len(costs))
    return Interval(cost.low / rate.high, cost.high / rate.low if successes else math.inf)


def critical_t(freedom: int) -> float:
    """The t for which LEVEL of Student's distribution lies between -t and t."""
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        angle = (low + high) / 2
        low, high = (angle, high) if _share_within(angle, freedom) < LEVEL else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _share_within(angle: float, freedom: int) -> float:
    """The share of Student's distribution between -t and t, for t = sqrt(freedom) * tan(angle)."""
    is_odd = freedom % 2
    term, series = math.cos(angle) ** is_odd, 0.0
    for power in range(is_odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    share = math.sin(angle) * series
    return (angle + share) * 2 / math.pi if is_odd else share
