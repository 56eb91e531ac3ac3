"""Metric loops on a simulated machine, decided by the code that real runs use.

Each figure is over 1,000 seeded runs of 20 rounds. A run with a gain has it in one round, and it
is three standard deviations of the noise. The noise is normal (steady); normal on a machine that
gains 0.2 deviations with each measurement (drifting) or starts 20 deviations slow (warming up);
Student's t with three degrees of freedom (heavy-tailed); one measurement in twenty far too slow
(spiky); or rounded to 2.5 deviations (coarse). The other rule measures once, and keeps whatever
beats its record.
"""

from statistics import fmean

from benchmarks.harness import Row
from tests.support import simulated_metric as simulated

RUNS = 1000
PEER = "keep whatever measures better"


def percent(flags):
    return 100 * fmean(flags)


def rows(noise):
    rules = simulated.run_loop, simulated.keep_whatever_is_better
    idle = [simulated.without_gain(rule, noise, RUNS) for rule in rules]
    gaining = [list(simulated.with_one_gain(rule, noise, RUNS)) for rule in rules]
    verified = [percent(run.is_verified for run in runs) for runs in idle]
    missed = [percent(not run.kept[lucky] for run, lucky in runs) for runs in gaining]
    cost = fmean(fmean(run.measurements) for run, _ in gaining[0])
    outside = percent(run.holds_true_gain is False for run, _ in gaining[0] if any(run.kept))
    name = noise.capitalize()
    return [
        Row(f"{name}: Verified with no gain", verified[0], unit="%", target=5),
        Row(f"{name}: the same, under “{PEER}”", verified[1], unit="%"),
        Row(f"{name}: the gain is reverted", missed[0], unit="%", target=10),
        Row(f"{name}: the same, under “{PEER}”", missed[1], unit="%"),
        Row(f"{name}: measurements a round", cost, unit="", target=10),
        Row(f"{name}: the final interval misses the true gain", outside, unit="%"),
    ]


def measure():
    return [row for noise in simulated.NOISES for row in rows(noise)]
