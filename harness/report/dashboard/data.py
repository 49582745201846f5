"""What the page shows, as plain data. Its scripts only draw."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from harness.history.comparison import Snapshot, layer_shifts
from harness.history.records import LayerRecord, Result, RunRecord, by_key, problems, remarks, setup_changes
from harness.history.trends import Step
from harness.results.metrics import GATED, LAYER_METRICS, metric_named

RECENT_RESULTS = 10  # a step counts as news for this many results


def one_for_each_run(series: Sequence[Result]) -> list[Result]:
    chosen: dict[str, Result] = {}
    for result in series:
        earlier = chosen.get(result.run_id)
        chosen[result.run_id] = by_key([earlier, result])[result.key] if earlier else result
    return list(chosen.values())


def cell(series: Sequence[Result], steps: Sequence[Step], places: Mapping[str, int]) -> dict[str, Any]:
    """One square of the matrix: the newest result, and the newest step if it is recent."""
    latest = series[-1]
    news = [step for step in steps if step.metric in GATED and step.at >= len(series) - RECENT_RESULTS]
    step = min(news, key=lambda each: (-each.at, GATED.index(each.metric)), default=None)
    headline = next(
        (latest.metrics[name] for name in ("active_cycles", "cycles") if name in latest.metrics), None
    )
    return {
        **latest.key._asdict(),
        "run": places[latest.run_id],
        "verdict": latest.verdict,
        "cycles": headline and headline.value,
        "problem": next(iter(problems(latest)), None),
        "change": step and _change(series, step, places),
    }


def masked_failure(series: Sequence[Result], runs: Mapping[str, RunRecord]) -> dict[str, Any] | None:
    """The busiest branch's newest result, if it is red and a run of another branch has come since."""
    [(trunk, _)] = Counter(runs[result.run_id].branch for result in series).most_common(1)
    newest = next(result for result in reversed(series) if runs[result.run_id].branch == trunk)
    if newest is series[-1] or newest.verdict == "pass":
        return None
    return {
        "run": newest.run_id,
        "branch": trunk,
        "verdict": newest.verdict,
        "problems": problems(newest)[:1],
    }


def trends(series: Sequence[Result], steps: Sequence[Step], places: Mapping[str, int]) -> dict[str, Any]:
    """A column for each metric, with a value for each result."""
    names = dict.fromkeys(name for result in series for name in result.metrics)
    columns = {}
    for name in sorted(names, key=lambda name: GATED.index(name) if name in GATED else len(GATED)):
        metrics = [result.metrics.get(name) for result in series]
        columns[name] = {
            "measured": [metric and metric.value for metric in metrics],
            "golden": [metric and metric.golden for metric in metrics],
        }
    return {
        "runs": [places[result.run_id] for result in series],
        "verdicts": [result.verdict for result in series],
        "metrics": columns,
        "steps": [_step(series, step) for step in steps],
    }


def page(results: Sequence[Result]) -> dict[str, Any]:
    """All about some results. Each list of layers is given once, however many results share it."""
    layer_lists = {id(result.layers): result.layers for result in results}
    places = {identity: place for place, identity in enumerate(layer_lists)}
    return {
        "layers": [[_layer(layer) for layer in layers] for layers in layer_lists.values()],
        "results": [
            {
                "setup": result.setup,
                "metrics": {name: (f.value, f.p99, f.golden) for name, f in result.metrics.items()},
                "layers": places[id(result.layers)],
                "cases": result.details.get("cases", {}),
                "findings": result.details.get("findings", ()),
                "failures": result.details.get("failures", ()),
                "remarks": remarks(result)[len(result.details.get("findings", ())) :],
            }
            for result in results
        ],
    }


def run_row(run: RunRecord) -> tuple[object, ...]:
    return run.id, run.started, run.revision, run.branch, run.verdict, run.labels


def _layer(layer: LayerRecord) -> tuple[object, ...]:
    golden = [layer.golden[name] for name in LAYER_METRICS]
    measured = layer.measured and [layer.measured[name] for name in LAYER_METRICS]
    return layer.name, golden, measured, layer.phases


def _step(series: Sequence[Result], step: Step) -> dict[str, Any]:
    return step._asdict() | {
        "worse": metric_named(step.metric).is_worse(step.before, step.after),
        "causes": setup_changes(series[step.since].setup, series[step.at].setup),
    }


def _change(series: Sequence[Result], step: Step, places: Mapping[str, int]) -> dict[str, Any]:
    old, new = series[step.since], series[step.at]
    shifts = layer_shifts(step.metric, Snapshot.of(old).layers, Snapshot.of(new).layers)
    moved = [shift for shift in shifts if shift.before != shift.after and old.layers and new.layers]
    most = max(moved, key=lambda shift: abs(shift.after - shift.before), default=None)
    return _step(series, step) | {
        "run": places[new.run_id],
        "base": places[old.run_id],
        "layer": most and most.name,
    }
