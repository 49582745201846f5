"""Tells a step in a metric from its noise."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean, median
from typing import NamedTuple

from harness.history.records import Measurement

MINIMUM_EFFECT = 0.015
FALSE_ALARM_RATE = 0.002  # one-sided, for each metric
POOLED_RUNS = 5
_MINIMUM_FREEDOM = 6
_STEP_PENALTY = 4.5  # times the variance and the log of the length
_WINDOW = 64


class Scatter(NamedTuple):
    """The standard error of one run's mean, and the degrees of freedom behind it."""

    error: float
    freedom: int

    @property
    def margin(self) -> float:
        """The deviation that noise alone exceeds at the false alarm rate."""
        from scipy.special import stdtrit  # slow to load, and only a noisy board needs it

        return float(stdtrit(min(self.freedom, 100), 1 - FALSE_ALARM_RATE)) * self.error


def outliers(cases: int) -> int:
    """How many cases to leave out at each end, so that a cold cache or an interrupt does not hide a step."""
    return cases // 10


def trimmed_mean(counts: Counter[int], cut: int) -> tuple[float, float]:
    """The mean without the `cut` lowest and highest values, and its standard error after Yuen."""
    values = sorted(map(int, counts.elements()))
    kept = values[cut : len(values) - cut]
    if kept[0] == kept[-1]:
        return kept[0], 0
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    centre = sum(winsorised) / len(winsorised)
    squares = sum((value - centre) ** 2 for value in winsorised)
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return round(sum(kept) / len(kept), 4), float(f"{error:.4g}")


def noise_between_runs(past: Sequence[Measurement], now: Measurement) -> Scatter | None:
    """From the scatter of earlier runs about their levels, which holds what differs from run to run."""
    means = [run.mean for run in past]
    if len(means) > 3 * POOLED_RUNS:  # a step too recent to be found must not count as noise
        del means[1 - POOLED_RUNS :]
    levels = [means[start:end] for start, end in pairwise([0, *find_steps(means), len(means)])]
    freedom = len(means) - len(levels)
    if freedom < _MINIMUM_FREEDOM:
        return None
    squares = sum((mean - fmean(level)) ** 2 for level in levels for mean in level)
    # A run with fewer cases than usual is less certain than the scatter suggests.
    shortfall = max(0.0, median(run.cases for run in past) / now.cases - 1)
    usual = median(run.error for run in past)
    return Scatter(math.sqrt(squares / freedom + shortfall * usual**2), freedom)


def noise_within_runs(before: Measurement, now: Measurement) -> Scatter | None:
    """Yuen's test: Welch's, on trimmed means."""
    if min(before.cases, now.cases) < 3:
        return None
    variance = before.error**2 + now.error**2
    if not variance:
        return Scatter(0, 1)
    weights = sum(side.error**4 / (side.cases - 2 * outliers(side.cases) - 1) for side in (before, now))
    return Scatter(math.sqrt(variance / 2), max(1, int(variance**2 / weights)))


def level_left(means: Sequence[float], now: float, margin: float, least: float) -> float | None:
    """The level that `now` departs from, if it does. `margin` is that of one run.

    Earlier means are put to the same test, so a step that was accepted starts a new level.
    """
    level: list[float] = []
    for mean in means:
        level = [*level, mean] if _departure(level, mean, margin, least) is None else [mean]
    return _departure(level, now, margin, least)


def _departure(level: Sequence[float], now: float, margin: float, least: float) -> float | None:
    """A step too small to show in one run shows in the last few together."""
    for kept in range(len(level), max(0, len(level) - POOLED_RUNS), -1):
        before, since = fmean(level[:kept]), [*level[kept:], now]
        step = fmean(since) - before
        significant = abs(step) > max(least, margin * math.sqrt(1 / kept + 1 / len(since)))
        if significant and math.copysign(1, step) * (now - before) > least:
            return before
    return None


def find_steps(values: Sequence[float]) -> list[int]:
    """The indices at which a noisy series moves to a new level.

    Each window is split where that explains most, for as long as the gain beats a penalty and the
    step reaches the minimum effect. Windows find a step that is soon undone, and keep the time linear.
    """
    if len(values) < 2:
        return []
    # Successive differences see the noise but hardly the steps. 0.954 is their median for unit noise.
    sigma = median(abs(b - a) / (abs(a) or 1) for a, b in pairwise(values)) / 0.954
    # A short series gives only a rough sigma.
    penalty = _STEP_PENALTY * sigma**2 * math.log(max(len(values), 100)) * (1 + 10 / len(values))
    sums = [0.0, *accumulate(values)]
    steps: list[int] = []
    for end in range(_WINDOW, len(values) + _WINDOW, _WINDOW // 2):
        start = max(end - _WINDOW, steps[-1] if steps else 0)
        found = _split(sums, start, min(end, len(values)), penalty)
        # The next window places a step near this one's end better.
        steps += [step for step in found if end >= len(values) or step < end - _WINDOW // 4]
        if end >= len(values):
            break
    return steps


def _split(sums: Sequence[float], start: int, end: int, penalty: float) -> list[int]:
    best_gain, best = penalty, 0
    level = abs(sums[end] - sums[start]) / (end - start) or 1
    for at in range(start + 1, end):
        left, right = at - start, end - at
        step = ((sums[end] - sums[at]) / right - (sums[at] - sums[start]) / left) / level
        gain = step * step * left * right / (end - start)
        if gain > best_gain and abs(step) >= MINIMUM_EFFECT:
            best_gain, best = gain, at
    if not best:
        return []
    return [*_split(sums, start, best, penalty), best, *_split(sums, best, end, penalty)]
