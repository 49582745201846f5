"""All that the page shows of single results, in pages of a series."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from harness.history.comparison import Comparison, Snapshot, obstacle_to_comparing
from harness.history.explanation import output_changes
from harness.history.operators import operators_of
from harness.history.records import OPERATOR_METRICS, LayerRecord, Result, problems, remarks
from harness.report.dashboard.findings import Findings
from harness.report.dashboard.series import Series, gated_first

PAGE_RESULTS = 250
EXPLAINED_RESULTS = 50  # of each branch, and of the steps. For older ones the page gives the command
_LISTED_EDITS = 12


def pages(series: Series, findings: Findings) -> Iterator[dict[str, Any]]:
    bases = _explained(series)
    for start in range(0, len(series.results), PAGE_RESULTS):
        parts = _Parts()
        positions = range(len(series.results))[start : start + PAGE_RESULTS]
        results = [_result(series, at, bases.get(at, set()), findings, parts) for at in positions]
        yield {"parts": parts.contents, "results": results}


class _Parts:
    """What many results of a page share is given once, and named by its place."""

    def __init__(self) -> None:
        self.contents: list[object] = []
        self._places: dict[Hashable, int] = {}

    def place(self, identity: Hashable, make: Callable[[], object]) -> int:
        if identity not in self._places:
            self._places[identity] = len(self.contents)
            self.contents.append(make())
        return self._places[identity]


def _explained(series: Series) -> dict[int, set[int]]:
    """For some results, those that they are compared with in full."""
    recent = (result for own in series.branches.values() for result in own[-EXPLAINED_RESULTS:])
    stepped = sorted({step.at for step in series.steps})[-EXPLAINED_RESULTS:]
    chosen = {*stepped, *(series.positions[result.run_id] for result in recent)}
    bases: defaultdict[int, set[int]] = defaultdict(set)
    for at in chosen:
        if (reference := series.reference(at)) is not None:
            bases[at].add(reference)
    for step in series.steps:
        if step.at in chosen:
            bases[step.at].add(step.since)
    return bases


def _result(series: Series, at: int, bases: set[int], findings: Findings, parts: _Parts) -> dict[str, Any]:
    result = series.results[at]
    details, reference = result.details, series.references.get(result.run_id)
    scatters = tuple((name, bool(seen.error)) for name, seen in result.metrics.items())
    return {
        "setup": parts.place(id(result.setup), lambda: [*result.setup.items()]),
        "metrics": parts.place(id(result.metrics), lambda: _metrics(result)),
        "layers": parts.place(id(result.layers), lambda: _operators(result.layers)),
        "notComparable": parts.place(
            (result.kind, "inputs" in result.setup, scatters), lambda: _not_comparable(result)
        ),
        "cases": details.get("cases", {}),
        "findings": findings.of(result, series.run(at)),
        "failures": details.get("failures", ()),
        "mishaps": [details[name] for name in ("bench_error", "stopped", "unavailable") if name in details],
        "remarks": remarks(result)[len(problems(result)) :],
        "doubt": reference.doubt if reference else "",
        "comparisons": [{"base": base, **_judgement(series.compare(base, at))} for base in bases],
    }


def _metrics(result: Result) -> list[object]:
    seen = result.metrics
    return [(n, seen[n].mean, seen[n].value, seen[n].p99, seen[n].golden) for n in gated_first([*seen])]


def _operators(layers: Sequence[LayerRecord]) -> list[object]:
    """The layers that one operator of the model was split into count together, as in a comparison."""
    named = {layer.name: layer for layer in layers}
    rows: list[object] = []
    for name, operator in operators_of({layer.name: layer.counts for layer in layers}, {}).items():
        own = [named[part] for part in operator.layers]
        sides = _summed([layer.counts for layer in own]), _summed([layer.golden for layer in own])
        counts, golden = ([*map(side.get, OPERATOR_METRICS)] for side in sides)
        phases = _summed([layer.phases for layer in own])
        rows.append((name, len(own), counts, all(layer.measured for layer in own), golden, [*phases.items()]))
    return rows


def _summed(parts: Sequence[dict[str, int]]) -> dict[str, int]:
    total = dict(parts[0])
    for part in parts[1:]:
        total |= {name: total.get(name, 0) + count for name, count in part.items()}
    return total


def _not_comparable(result: Result) -> dict[str, dict[str, str]]:
    """What the comparison would say of each metric beside a result of other cases, or of other inputs."""
    own = Snapshot.of(result)

    def obstacles(*parts: str) -> dict[str, str]:
        other = own._replace(setup=own.setup | dict.fromkeys(parts, "other"))
        return {
            name: obstacle_to_comparing(name, other, own, result.kind, result.key.board_kind)
            for name in own.metrics
        }

    return {"cases": obstacles("cases"), "inputs": obstacles("inputs", "outputs")}


def _judgement(comparison: Comparison) -> dict[str, Any]:
    moved = {name: each.status for name, each in comparison.metrics.items() if each.status != "same"}
    edits = comparison.edits
    causes = [*edits[:_LISTED_EDITS]]
    causes += [f"and {len(edits) - _LISTED_EDITS:,} more layers"] * (len(edits) > _LISTED_EDITS)
    causes += [f"changed {line}" for line in comparison.setup]
    if comparison.after.digests:
        causes += output_changes(comparison)
    return {"statuses": moved, "causes": causes}
