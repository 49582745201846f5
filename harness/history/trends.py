"""The steps in the metrics of one workload on one board."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from harness.history.comparison import Snapshot, moved, obstacle_to_comparing
from harness.history.noise import find_steps
from harness.history.records import Result
from harness.history.references import Lineage
from harness.results.metrics import metric_named

_LEAD_IN = 20


class LevelChange(NamedTuple):
    metric: str
    at: int  # the first result at the new level
    since: int  # the last one at the old level
    before: float
    after: float


def steps_of(series: Sequence[Result], lineage: Lineage) -> list[LevelChange]:
    """Each branch is followed along its commits, setting out from the default branch where it left that."""
    places = {id(result): index for index, result in enumerate(series)}
    branches = lineage.by_branch(filter(has_sound_metrics, series))
    trunk = branches.get(lineage.default_branch, [])
    forks = {result.run_id: place + 1 for place, result in enumerate(trunk)}
    references = lineage.references(series) if len(branches) > 1 else {}
    steps = []
    for own in branches.values():
        start = None if own is trunk else references.get(own[0].run_id)
        fork = forks.get(start.run.id, 0) if start else 0
        line = [places[id(result)] for result in trunk[max(0, fork - _LEAD_IN) : fork] + own]
        own_places = set(line[-len(own) :])
        for metric in dict.fromkeys(name for result in own for name in result.metrics):
            steps += [step for step in _steps_along(series, line, metric) if step.at in own_places]
    return sorted(steps, key=lambda step: step.at)


def has_sound_metrics(result: Result) -> bool:
    """A result that the gate failed has them. One that computed wrongly or broke off has not."""
    return result.kind.gated and not result.details.keys() & {"failures", "bench_error", "stopped"}


def _steps_along(series: Sequence[Result], line: list[int], metric: str) -> Iterator[LevelChange]:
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
            yield LevelChange(metric, line[cut], line[cut - 1], before, after)
