"""OpenMetrics text. It has no timestamps, as node_exporter skips a file that has any."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from harness.history.records import Result, RunRecord, by_key
from harness.results.metrics import LAYER_METRICS, metric_named

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": " "})


class _Sample(NamedTuple):
    family: str
    meaning: str
    labels: dict[str, str]
    value: float


def openmetrics(run: RunRecord, results: list[Result]) -> str:
    families: defaultdict[str, list[_Sample]] = defaultdict(list)
    for sample in _samples(run, results):
        families["npu_hil_" + re.sub(r"[^a-zA-Z0-9_]", "_", sample.family)].append(sample)
    lines = []
    for name, samples in families.items():
        lines.append(f"# TYPE {name} gauge")
        unit = metric_named(samples[0].family.removeprefix("layer_")).unit
        if unit and name.endswith(f"_{unit}"):  # the format allows a unit only as the name's suffix
            lines.append(f"# UNIT {name} {unit}")
        lines.append(f"# HELP {name} {samples[0].meaning}")
        for sample in samples:
            labels = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in sample.labels.items())
            lines.append(f"{name}{{{labels}}} {sample.value}" if labels else f"{name} {sample.value}")
    return "\n".join([*lines, "# EOF", ""])


def _samples(run: RunRecord, results: list[Result]) -> Iterator[_Sample]:
    about = {"run": run.id, "commit": run.commit or "", "branch": run.branch or "", "verdict": run.verdict}
    yield _Sample("run", "The run that these metrics come from.", about, 1)
    yield _Sample("run_passed", "1 if the run finished and passed.", {}, int(run.verdict == "pass"))
    started = int(datetime.fromisoformat(run.started).timestamp())
    yield _Sample("run_start_time_seconds", "When the run began, in Unix time.", {}, started)
    for key, result in by_key(results).items():
        labels = key._asdict()
        yield _Sample("workload_passed", "1 if the workload passed.", labels, int(result.verdict == "pass"))
        for name, seen in result.metrics.items():
            for statistic, value in (("median", seen.value), ("p99", seen.p99), ("golden", seen.golden)):
                if value is not None:
                    yield _Sample(name, "Over a workload's cases.", labels | {"statistic": statistic}, value)
        for layer in result.layers:
            for source, counts in (("measured", layer.measured), ("golden", layer.golden)):
                where = labels | {"layer": layer.name, "source": source}
                if counts:
                    yield from (
                        _Sample(f"layer_{n}", "Of one layer.", where, counts[n]) for n in LAYER_METRICS
                    )
