"""The statistics that tell a gain from noise. Callers supply the functions that measure.

`sign` is 1 where higher is better, and -1 where lower is.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, islice, pairwise
from statistics import NormalDist, fmean, median
from typing import NamedTuple

Measure = Callable[[], float]

EQUAL_FOR_EXACT = 4  # baseline values that must agree for the metric to count as free of noise
BASELINE_MEASUREMENTS = 8  # for a noisy metric; the first only warms up
MIN_PAIRS, MAX_PAIRS = 3, 8  # for one round
MAX_LOST_PAIRS = 2
FALSE_KEEP_CHANCE = 0.004  # each time that the pairs so far are tested
KNOWN_NOISE_WEIGHT = 6  # how many new pairs the noise that was learned earlier is worth
OUTLIER_SPREADS = 3
# The third lowest and third highest of twelve gains hold the true median 96% of the time,
# whatever the shape of the noise.
CONFIRMING_PAIRS, OUTSIDE_INTERVAL = 12, 2
EXACT_CONFIRMING_PAIRS = 2
RACER_MEASUREMENTS = 3


class Estimate(NamedTuple):
    value: float
    noise: float  # the standard deviation of one measurement; 0 for an exact metric


class Challenge(NamedTuple):
    is_better: bool
    value: float
    rival: float  # the best version, beside it
    noise: float  # of whichever is the best now


class Confirmation(NamedTuple):
    best: float
    original: float
    least_gain: float
    most_gain: float

    @property
    def is_gain(self) -> bool:
        return self.least_gain > 0


def measure_baseline(measure: Measure) -> Estimate:
    """The baseline and its noise."""
    values = [measure() for _ in range(EQUAL_FOR_EXACT)]
    if len(set(values)) > 1:
        values = values[1:] + [measure() for _ in range(BASELINE_MEASUREMENTS - len(values))]
    return Estimate(median(values), _noise(values))


def challenge(candidate: Measure, best: Measure, known: Estimate, sign: int) -> Challenge:
    """Whether the candidate beats the best, with no more measurements than that takes."""
    if not known.noise:
        value = candidate()
        return Challenge(sign * (value - known.value) > 0, value, known.value, 0.0)
    ours, theirs, gains = list[float](), list[float](), list[float]()
    is_better = False
    for new, old in islice(_in_turns(candidate, best), MAX_PAIRS):
        ours.append(new)
        theirs.append(old)
        gains.append(sign * (new - old))
        if sum(gain <= 0 for gain in gains) >= MAX_LOST_PAIRS:
            break
        if is_better := len(gains) >= MIN_PAIRS and _is_beyond_noise(gains, known.noise):
            break
    value, rival = median(ours), median(theirs)
    if is_better:  # a program that got ten times faster may be ten times steadier, but no more
        shrunk = min(1.0, abs(value / rival)) if value and rival else 1.0
        return Challenge(True, value, rival, max(_noise(ours), known.noise * shrunk))
    noise = _pooled(known.noise, _noise(theirs), len(theirs) - 1)
    return Challenge(False, value, rival, noise)


def confirm(
    best: Measure, original: Measure, exact: tuple[float, float] | None, sign: int
) -> Confirmation:
    """Measure the whole gain afresh. `exact` has both values if the metric has no noise."""
    turns = _in_turns(best, original)
    pairs = list(islice(turns, EXACT_CONFIRMING_PAIRS))
    if exact and set(pairs) == {exact}:
        gain = sign * (exact[0] - exact[1])
        return Confirmation(*exact, gain, gain)
    pairs += islice(turns, CONFIRMING_PAIRS - len(pairs))
    gains = sorted(sign * (new - old) for new, old in pairs)
    ours, theirs = zip(*pairs, strict=True)
    return Confirmation(
        median(ours), median(theirs), gains[OUTSIDE_INTERVAL], gains[-1 - OUTSIDE_INTERVAL]
    )


def rough_values(racers: Mapping[str, Measure], noise: float) -> dict[str, float]:
    """A rough value for each, to pick the one that gets a proper challenge."""
    values: dict[str, list[float]] = {name: [] for name in racers}
    for turn in range(RACER_MEASUREMENTS if noise else 1):
        for name in reversed(list(racers)) if turn % 2 else racers:
            values[name].append(racers[name]())
    return {name: median(found) for name, found in values.items()}


def _in_turns(new: Measure, old: Measure) -> Iterator[tuple[float, float]]:
    """Pairs whose order alternates, so that a drift favours neither."""
    for number in count():
        if number % 2:
            yield new(), old()
        else:
            first = old()
            yield new(), first


def _is_beyond_noise(gains: Sequence[float], noise: float) -> bool:
    """Whether the gains pass a one-sided t-test, with outliers capped and known noise pooled in."""
    middle, known = median(gains), noise * math.sqrt(2)
    reach = OUTLIER_SPREADS * max(known, median(abs(gain - middle) for gain in gains))
    tamed = [min(max(gain, middle - reach), middle + reach) for gain in gains]
    mean, freedom = fmean(tamed), len(gains) - 1
    seen = math.hypot(*(gain - mean for gain in tamed)) / math.sqrt(freedom)
    error = _pooled(known, seen, freedom) / math.sqrt(len(gains))
    return mean > error * _t_quantile(1 - FALSE_KEEP_CHANCE, KNOWN_NOISE_WEIGHT + freedom)


def _noise(values: Sequence[float]) -> float:
    """Estimate the noise from the steps between successive values, which drift hardly affects."""
    steps = [abs(later - earlier) for earlier, later in pairwise(values)]
    reach = OUTLIER_SPREADS * median(steps) or math.inf  # a coarse clock mostly repeats itself
    return math.hypot(*(min(step, reach) for step in steps)) / math.sqrt(2 * len(steps))


def _pooled(known: float, seen: float, weight: int) -> float:
    share = weight / (weight + KNOWN_NOISE_WEIGHT)
    return math.hypot(known * math.sqrt(1 - share), seen * math.sqrt(share))


def _t_quantile(probability: float, freedom: int) -> float:
    """Student's t quantile by a series, which is within 1% from eight degrees of freedom on."""
    z = NormalDist().inv_cdf(probability)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
