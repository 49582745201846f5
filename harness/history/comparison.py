"""The one comparison of two results, which the gate, the command line and the dashboard all show."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Literal, NamedTuple

from harness.history.amounts import change, number
from harness.history.digests import ChangedInput, Digests, InputRecord, LayerPlaces, first_difference
from harness.history.noise import MINIMUM_EFFECT, level_left, noise_between_runs, noise_within_runs
from harness.history.operators import Fields, OperatorPair, operators_of, paired
from harness.history.records import OPERATOR_METRICS, Measurement, Result, setup_changes
from harness.results.metrics import GATED, metric_named
from harness.results.workload import Kind

COARSE_LIMIT = 0.05  # stands in for the test while nothing is known about the noise
_RANDOM_INPUT = re.compile(r"random-\d+")

# "tolerated" is a difference within the noise, a polling loop or the threshold.
ChangeStatus = Literal["same", "tolerated", "worse", "better", "not compared"]


class Snapshot(NamedTuple):
    """One side of a comparison: a stored result, an entry of a baseline, or a result being made."""

    setup: dict[str, str]
    metrics: dict[str, Measurement]
    layers: dict[str, dict[str, int]]
    digests: Digests = MappingProxyType({})
    descriptors: Mapping[str, Fields] = MappingProxyType({})  # by layer

    @classmethod
    def of(cls, result: Result) -> "Snapshot":
        """Without digests and descriptors, which `History.snapshot` adds."""
        return cls(result.setup, result.metrics, {layer.name: layer.counts for layer in result.layers})


class Change(NamedTuple):
    """Of a metric's mean, or of an operator's counter. A side that lacks it has None."""

    name: str
    before: float | None
    after: float | None
    status: ChangeStatus
    remark: str = ""  # why it was not compared, or only coarsely
    level: float | None = None  # of the earlier runs, where a noisy metric was judged against several

    @property
    def exists(self) -> bool:
        return self.before is not None or self.after is not None

    @property
    def rise(self) -> float:
        return (self.after or 0) - (self.before or 0)

    @property
    def percent(self) -> float | None:
        return self.rise / abs(self.before) * 100 if self.before and self.status != "not compared" else None

    @property
    def text(self) -> str:
        """For example `1,000 -> 1,030 (+3.00 %)`."""
        if self.before is None or self.after is None or self.status == "not compared":
            return " -> ".join("none" if side is None else number(side) for side in (self.before, self.after))
        if self.status == "same":
            return f"{number(self.after)}, the same"
        level = "" if self.level is None else f", from a level of {number(self.level)}"
        return change(self.before, self.after) + level

    def __str__(self) -> str:
        return f"{self.name} {self.text}"


@dataclass(frozen=True)
class Comparison:
    """What changed, and why. The causes are worked out only when they are asked for."""

    before: Snapshot
    after: Snapshot
    metrics: dict[str, Change]  # the gated ones first, in their order

    def gated(self, *statuses: ChangeStatus) -> list[Change]:
        """The gated metrics that have one of these statuses."""
        return [each for each in self.metrics.values() if each.name in GATED and each.status in statuses]

    @property
    def worse(self) -> list[Change]:
        return self.gated("worse")

    @property
    def better(self) -> list[Change]:
        return self.gated("better")

    @property
    def setup(self) -> list[str]:
        return setup_changes(self.before.setup, self.after.setup)

    @cached_property
    def operators(self) -> list[OperatorPair]:
        return paired(*(operators_of(side.layers, side.descriptors) for side in (self.before, self.after)))

    @property
    def edits(self) -> list[str]:
        """The changes to descriptors, such as `tile 2x4 to 1x8 in conv_2d_3`."""
        return [
            f"{', '.join(edits)} in {pair.name}"
            for pair in self.operators
            if pair.before.layers and pair.after.layers and (edits := pair.edits)
        ]

    def by_operator(self, counter: str) -> list[Change]:
        """In step with `operators`."""
        return [
            _exact(pair.name, pair.before.total(counter), pair.after.total(counter))
            for pair in self.operators
        ]

    def operators_behind(self, metric: str) -> list[Change]:
        """Those that moved as the metric did, most first, less those too small to matter beside the first."""
        counter = "active_cycles" if metric_named(metric).poll_cycles else metric
        if counter not in OPERATOR_METRICS:
            return []
        sign = math.copysign(1, self.metrics[metric].rise)
        moves = sorted(
            (c for c in self.by_operator(counter) if c.rise * sign > 0), key=lambda c: -abs(c.rise)
        )
        return [each for each in moves if abs(each.rise) * 20 >= abs(moves[0].rise)]

    @cached_property
    def shared_inputs(self) -> list[tuple[InputRecord, InputRecord]]:
        """Matched by their bytes, or by name if another model may have quantized the same files."""
        old, new = self.before, self.after
        same_files = old.setup.get("model") != new.setup.get("model") and (
            old.setup.get("cases") == new.setup.get("cases")
        )
        files = (record for record in old.digests.values() if not _RANDOM_INPUT.fullmatch(record.name))
        named = {record.name: record for record in files} if same_files else {}
        pairs = ((old.digests.get(key) or named.get(now.name), now) for key, now in new.digests.items())
        return [(earlier, now) for earlier, now in pairs if earlier]

    @cached_property
    def changed_inputs(self) -> list[ChangedInput]:
        """Those with other outputs: first those that lost their right class, then others that flipped."""
        changed = [
            ChangedInput(old, new, first_difference(old, new, self._layer_places))
            for old, new in self.shared_inputs
            if old.output != new.output
        ]
        return sorted(changed, key=lambda each: (not each.lost, not each.flipped))

    @cached_property
    def first_changed_layer(self) -> str | None:
        """The first whose bytes differ for any shared input."""
        found = {first_difference(old, new, self._layer_places) for old, new in self.shared_inputs}
        return next((name for name, *_ in self._layer_places if name in found), None)

    @cached_property
    def _layer_places(self) -> list[LayerPlaces]:
        old, new = ({name: at for at, name in enumerate(side.layers)} for side in (self.before, self.after))
        places = [
            (second, old[first], new[second])
            for pair in self.operators
            for first, second in pair.matching_layers
        ]
        return sorted(places, key=lambda place: place[2])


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

    def judge(name: str) -> Change:
        old, new = (side.metrics[name].mean if name in side.metrics else None for side in (last, now))
        obstacle = obstacle_to_comparing(name, last, now, kind, board_kind)
        if obstacle or old is None or new is None:
            return Change(name, old, new, "not compared", obstacle)
        metric, remark = metric_named(name), ""
        level: float | None = old
        if metric.is_noisy(board_kind):
            alike, scatter = (
                [s.metrics[name] for s in group if not obstacle_to_comparing(name, s, now, kind, board_kind)]
                for group in (references, past)
            )
            level, remark = _against_noise(name, alike, scatter, now.metrics[name])
        if level is None or not moved(name, level, new, threshold_percent):
            return Change(name, old, new, "same" if old == new else "tolerated", remark)
        status: ChangeStatus = "worse" if metric.is_worse(level, new) else "better"
        return Change(name, old, new, status, remark, None if level == old else level)

    last = references[-1]
    names = dict.fromkeys([*GATED, *now.metrics, *last.metrics])
    return Comparison(last, now, {n: judge(n) for n in names if n in now.metrics or n in last.metrics})


def _exact(name: str, before: int | None, after: int | None) -> Change:
    if before is None or after is None:
        return Change(name, before, after, "not compared", "only one side has it")
    return Change(name, before, after, "same" if before == after else "worse" if after > before else "better")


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
