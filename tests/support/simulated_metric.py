"""Whole metric loops on a simulated machine, decided by loopctl's own statistics."""

import math
import random
from functools import partial
from typing import NamedTuple

from loopctl.loop.metric import decide

START = 100.0  # every kind of noise has a standard deviation of about 1
ROUNDS = 20


def _student(rng):
    return rng.gauss(0, 1) / math.sqrt(rng.gammavariate(1.5, 2))  # three degrees of freedom


NOISES = {
    "steady": lambda rng, tick: rng.gauss(0, 1),
    "drifting": lambda rng, tick: rng.gauss(0, 1) - 0.2 * tick,
    "warming up": lambda rng, tick: rng.gauss(0, 1) + 20 * math.exp(-tick / 15),
    "heavy-tailed": lambda rng, tick: _student(rng),
    "spiky": lambda rng, tick: rng.gauss(0, 0.45) + 4 * (rng.random() < 0.05),
    "coarse": lambda rng, tick: 2.5 * round(rng.gauss(0, 1) / 2.5),
}


class Machine:
    def __init__(self, noise, seed):
        self.noise, self.rng, self.ticks = NOISES[noise], random.Random(f"{noise} {seed}"), 0

    def measure(self, cost):
        self.ticks += 1
        return cost + self.noise(self.rng, self.ticks)


class Outcome(NamedTuple):
    is_verified: bool
    kept: list[bool]
    measurements: list[int]  # of each round
    holds_true_gain: bool | None = None  # whether the final interval does


def run_loop(machine, gains):
    """Each round's change takes its gain off the cost of the best version."""
    at = partial(partial, machine.measure)
    known = first = decide.measure_baseline(at(START))
    best, kept, measurements = START, [], []
    for gain in gains:
        before = machine.ticks
        result = decide.challenge(at(best - gain), at(best), known, -1)
        known = decide.Estimate(result.value if result.is_better else result.rival, result.noise)
        best -= gain * result.is_better
        kept.append(result.is_better)
        measurements.append(machine.ticks - before)
    if not any(kept):
        return Outcome(False, kept, measurements)
    exact = None if known.noise else (known.value, first.value)
    final = decide.confirm(at(best), at(START), exact, -1)
    holds = final.least_gain <= START - best <= final.most_gain
    return Outcome(final.is_gain, kept, measurements, holds)


def keep_whatever_is_better(machine, gains):
    """One measurement a round, held against the best one so far."""
    best, record, kept = START, machine.measure(START), []
    for gain in gains:
        value = machine.measure(best - gain)
        kept.append(value < record)
        if kept[-1]:
            best, record = best - gain, value
    return Outcome(any(kept), kept, [1] * len(kept))


def without_gain(rule, noise, runs):
    return [rule(Machine(noise, seed), [0.0] * ROUNDS) for seed in range(runs)]


def with_one_gain(rule, noise, runs, gain=3.0):
    """The outcomes, each with the round that had the gain."""
    for seed in range(runs):
        lucky = seed % ROUNDS
        yield rule(Machine(noise, -1 - seed), [gain * (n == lucky) for n in range(ROUNDS)]), lucky
