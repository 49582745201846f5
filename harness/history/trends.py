"""The steps in the metrics of one workload on one board."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from harness.history.comparison import Snapshot, moved, obstacle_to_comparing
from harness.history.noise import find_steps
from harness.history.records import Result, RunRecord
from harness.results.metrics import metric_named

_LEAD_IN = 20


class Step(NamedTuple):
    metric: str
    at: int  # the first result at the new level
    since: int  # the last one at the old level
    before: float
    after: float


def steps_of(series: Sequence[Result], runs: Mapping[str, RunRecord]) -> list[Step]:
    """Each branch is followed on its own, setting out from the runs of the busiest branch before it."""
    branches: defaultdict[str | None, list[int]] = defaultdict(list)
    for index, result in enumerate(series):
        if _has_sound_metrics(result):
            branches[runs[result.run_id].branch].append(index)
    trunk = max(branches.values(), key=len, default=[])
    steps = []
    for own in branches.values():
        fork = 0 if own is trunk else bisect(trunk, own[0])
        line = trunk[max(0, fork - _LEAD_IN) : fork] + own
        for metric in dict.fromkeys(name for index in own for name in series[index].metrics):
            steps += [step for step in _steps_along(series, line, metric) if step.at >= own[0]]
    return sorted(steps, key=lambda step: step.at)


def _has_sound_metrics(result: Result) -> bool:
    """A result that the gate failed has them. One that computed wrongly or broke off has not."""
    return result.kind.gated and not result.details.keys() & {"failures", "bench_error", "stopped"}


def _steps_along(series: Sequence[Result], line: list[int], metric: str) -> Iterator[Step]:
    line = [index for index in line if metric in series[index].metrics]
    means = [series[index].metrics[metric].mean for index in line]
    board_kind = series[0].key.board_kind
    if metric_named(metric).is_noisy(board_kind):
        cuts = find_steps(means)
    else:
        cuts = [at for at in range(1, len(means)) if moved(metric, means[at - 1], means[at])]
    levels = [fmean(means[start:end]) for start, end in pairwise([0, *cuts, len(means)])]
    for cut, (before, after) in zip(cuts, pairwise(levels), strict=True):
        old, new = series[line[cut - 1]], series[line[cut]]
        if not obstacle_to_comparing(metric, Snapshot.of(old), Snapshot.of(new), new.kind, board_kind):
            yield Step(metric, line[cut], line[cut - 1], before, after)
