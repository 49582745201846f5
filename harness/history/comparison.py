"""Judges the metrics of one workload against earlier ones from the same board."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from harness.history.digests import Digests
from harness.history.noise import MINIMUM_EFFECT, level_left, noise_between_runs, noise_within_runs
from harness.history.records import Measurement, Result
from harness.results.metrics import GATED, METRICS, metric_named
from harness.results.workload import Kind

COARSE_LIMIT = 0.05  # stands in for the test while nothing is known about the noise


class Snapshot(NamedTuple):
    setup: dict[str, str]
    metrics: dict[str, Measurement]
    layers: dict[str, dict[str, int]]
    digests: Digests = MappingProxyType({})

    @classmethod
    def of(cls, result: Result) -> "Snapshot":
        return cls(result.setup, result.metrics, {layer.name: layer.counts for layer in result.layers})


class Shift(NamedTuple):
    name: str  # of a metric or of a layer
    before: float
    after: float


@dataclass
class Comparison:
    compared: int = 0
    worse: list[Shift] = field(default_factory=list)
    better: list[Shift] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what could not be compared, or only coarsely


def compare(
    references: Sequence[Snapshot],
    now: Snapshot,
    *,
    kind: Kind,
    board_kind: str,
    past: Sequence[Snapshot] = (),
    threshold_percent: float = 0,
) -> Comparison:
    """Against the last of `references`. Noisy metrics use all of them since their last step.

    `past` are good runs that show how far a metric scatters. Both lists are oldest first.
    """
    comparison = Comparison()
    for name in GATED:
        if name not in now.metrics and name not in references[-1].metrics:
            continue
        if obstacle := obstacle_to_comparing(name, references[-1], now, kind, board_kind):
            comparison.gaps.append(f"{name} was not compared: {obstacle}")
            continue
        before: float | None = references[-1].metrics[name].mean
        after = now.metrics[name].mean
        if METRICS[name].is_noisy(board_kind):
            alike, scatter = (
                [s.metrics[name] for s in group if not obstacle_to_comparing(name, s, now, kind, board_kind)]
                for group in (references, past)
            )
            before, gap = _against_noise(name, alike, scatter, now.metrics[name])
            comparison.gaps += [gap] if gap else []
        comparison.compared += 1
        if before is not None and moved(name, before, after, threshold_percent):
            worse = METRICS[name].is_worse(before, after)
            (comparison.worse if worse else comparison.better).append(Shift(name, before, after))
    return comparison


def obstacle_to_comparing(name: str, before: Snapshot, now: Snapshot, kind: Kind, board_kind: str) -> str:
    """Why a difference in this metric would say nothing. Empty if it would."""
    if name not in now.metrics:
        return "it is no longer measured"
    if name not in before.metrics:
        return "there is no earlier value"
    metric, old, new = metric_named(name), before.metrics[name], now.metrics[name]
    if metric.needs_same == "workload":
        return ""
    # Where inputs are not recorded, the same cases with the same outputs stand for the same inputs.
    evidence = "inputs" if "inputs" in before.setup and "inputs" in now.setup else "outputs"
    if before.setup.get("cases") != now.setup.get("cases"):
        if kind.varied_cases or metric.needs_same == "cases":
            return "the cases differ"
    elif before.setup.get(evidence) == now.setup.get(evidence):
        return ""
    scatters = old.error and new.error and not metric.poll_cycles and not metric.is_noisy(board_kind)
    differ = "differ" if evidence == "inputs" else "may differ"
    return f"it depends on the inputs, which {differ}" if metric.needs_same == "inputs" or scatters else ""


def layer_shifts(
    metric: str, before: Mapping[str, Mapping[str, int]], after: Mapping[str, Mapping[str, int]]
) -> list[Shift]:
    """Every layer of either side, in order. One that a side lacks counts 0 there."""
    return [
        Shift(name, before.get(name, {}).get(metric, 0), after.get(name, {}).get(metric, 0))
        for name in dict.fromkeys([*after, *before])
    ]


def moved(name: str, before: float, after: float, threshold_percent: float = 0) -> bool:
    poll = metric_named(name).poll_cycles
    polling = max(poll, before * MINIMUM_EFFECT) if poll else 0
    return abs(after - before) > max(polling, abs(before) * threshold_percent / 100)


def _against_noise(
    name: str, references: Sequence[Measurement], past: Sequence[Measurement], now: Measurement
) -> tuple[float | None, str]:
    """The level that the metric has left, if it has, and a warning if only a large step would show."""
    last = references[-1].mean
    noise = noise_between_runs(past, now)
    means = [seen.mean for seen in references] if noise else [last]
    noise = noise or noise_within_runs(references[-1], now)
    if noise is None:
        gap = f"{name} was only held to {COARSE_LIMIT:.0%}: its noise needs 3 cases or 7 earlier runs"
        return level_left(means, now.mean, 0, last * COARSE_LIMIT), gap
    unseen = noise.margin * math.sqrt(1 + 1 / len(means)) / (last or math.inf)
    gap = f"{name} is so noisy that a rise of {unseen:.0%} could pass" if unseen > COARSE_LIMIT else ""
    return level_left(means, now.mean, noise.margin, last * MINIMUM_EFFECT), gap
