"""The statistics, on a simulated machine with fixed seeds."""

from statistics import fmean

import pytest

from loopctl.loop.metric import decide
from tests.support import simulated_metric as simulated

RUNS = 60


@pytest.mark.parametrize("noise", simulated.NOISES)
def test_noise_alone_is_rarely_verified(noise):
    outcomes = simulated.without_gain(simulated.run_loop, noise, RUNS)
    assert fmean(outcome.is_verified for outcome in outcomes) <= 0.05
    assert fmean(fmean(outcome.measurements) for outcome in outcomes) <= 10


@pytest.mark.parametrize("noise", simulated.NOISES)
def test_a_gain_of_three_deviations_is_kept(noise):
    outcomes = list(simulated.with_one_gain(simulated.run_loop, noise, RUNS))
    assert fmean(outcome.kept[lucky] for outcome, lucky in outcomes) >= 0.9
    assert fmean(outcome.measurements[lucky] for outcome, lucky in outcomes) <= 10


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e12, 1e200])
@pytest.mark.parametrize("sign", [1, -1])
def test_neither_the_scale_nor_the_direction_matters(scale, sign):
    machine = simulated.Machine("steady", 0)

    def at(cost):
        return lambda: -sign * scale * machine.measure(cost)

    known = decide.measure_baseline(at(100))
    assert decide.challenge(at(90), at(100), known, sign).is_better
    assert not decide.challenge(at(110), at(100), known, sign).is_better


def test_a_slow_first_run_is_not_noise():
    assert decide.measure_baseline(iter([900, *[100] * 9]).__next__) == (100, 0)


def test_the_noise_follows_a_program_that_got_much_faster():
    machine = simulated.Machine("steady", 1)

    def at(cost):
        return lambda: cost * machine.measure(100) / 100

    first = decide.challenge(at(10), at(1000), decide.measure_baseline(at(1000)), -1)
    assert decide.challenge(at(9), at(10), decide.Estimate(first.value, first.noise), -1).is_better
