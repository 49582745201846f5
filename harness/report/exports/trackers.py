"""JSON for the services that track benchmarks: github-action-benchmark and Bencher."""

import json
from collections.abc import Iterator

from harness.history.amounts import number
from harness.history.records import Measurement, Result, RunRecord, by_key
from harness.results.metrics import metric_named


def github_benchmark(run: RunRecord, results: list[Result]) -> str:
    """For `tool: customSmallerIsBetter`, so a percentage that should be high is given as its error."""
    entries = []
    for name, result in _benchmarks(results):
        for title, seen in result.metrics.items():
            metric = metric_named(title)
            if metric.better == "higher" and metric.unit == "percent":
                title = title.replace("_percent", "_error_percent")
                seen = seen._replace(value=100 - seen.value)
            elif metric.better == "higher":
                continue
            if metric.gated:
                golden = "" if seen.golden is None else f", golden {number(seen.golden)}"
                entry = {"name": f"{name}/{title}", "unit": metric.unit, "value": seen.value}
                spread = {"range": f"± {seen.error:g}"} if seen.error else {}
                entries.append(entry | spread | {"extra": f"run {run.id}: {result.verdict}{golden}"})
    return json.dumps(entries, indent=2) + "\n"


def bencher(_run: RunRecord, results: list[Result]) -> str:
    report = {
        name: {title: _bounds(seen) for title, seen in result.metrics.items()}
        for name, result in _benchmarks(results)
    }
    return json.dumps(report, indent=2) + "\n"


def _bounds(seen: Measurement) -> dict[str, float]:
    return {"value": seen.value} | ({"upper_value": seen.p99} if seen.p99 != seen.value else {})


def _benchmarks(results: list[Result]) -> Iterator[tuple[str, Result]]:
    """These tools compare by name, so the name holds the board and its kind."""
    for key, result in by_key(results).items():
        if result.metrics and result.kind.gated:
            yield f"{key.place}/{key.workload}", result
