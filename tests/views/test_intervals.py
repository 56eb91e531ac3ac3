"""The intervals, against published values and by how often they hold the truth."""

import math
import random

import pytest

from loopctl.views import intervals


@pytest.mark.parametrize(
    ("freedom", "t"), [(1, 12.706), (2, 4.303), (3, 3.182), (4, 2.776), (9, 2.262), (120, 1.980)]
)
def test_critical_t_matches_the_tables(freedom, t):
    assert intervals.critical_t(freedom) == pytest.approx(t, abs=0.001)


@pytest.mark.parametrize(
    ("successes", "trials", "ends"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (5, 5, (0.5655, 1)), (0, 0, (0, 1))],
)
def test_wilson(successes, trials, ends):
    assert intervals.of_rate(successes, trials) == pytest.approx(ends, abs=0.0001)


def test_too_little_evidence_sets_no_bound():
    assert intervals.of_mean([3.0]) == (0, math.inf)
    assert intervals.of_cost_per_success([1.0, 1.0], 0).high == math.inf
    assert intervals.of_cost_per_success([1.0] * 5, 5).high > 1.7


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.9])
def test_cost_per_success_holds_the_truth_when_failures_cost_more(rate):
    rng = random.Random(1)
    truth = (rate + 3 * (1 - rate)) * math.exp(0.5**2 / 2) / rate
    held = 0
    for _ in range(1000):
        wins = [rng.random() < rate for _ in range(6)]
        costs = [(1 if won else 3) * rng.lognormvariate(0, 0.5) for won in wins]
        low, high = intervals.of_cost_per_success(costs, sum(wins))
        held += low <= truth <= high
    assert held >= 940
