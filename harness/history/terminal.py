"""Stored runs as plain text: a list, one run, and two runs side by side."""

from collections.abc import Iterable, Iterator, Sequence

from harness.history.amounts import change, number
from harness.history.comparison import Snapshot, layer_shifts, obstacle_to_comparing
from harness.history.records import Result, RunRecord, by_key, remarks, setup_changes
from harness.history.store import History


def list_runs(history: History, runs: Sequence[RunRecord]) -> Iterator[str]:
    rows = [("run", "verdict", "passed", "commit", "branch", "boards", "labels")]
    for run in runs:
        results = history.results(run.id)
        passed = f"{sum(result.verdict == 'pass' for result in results)}/{len(results)}"
        boards = ", ".join(dict.fromkeys(result.key.place for result in results))
        rows.append((run.id, run.verdict, passed, run.revision, run.branch or "", boards, _labels(run)))
    return _table(rows)


def show_run(history: History, run: RunRecord) -> Iterator[str]:
    yield _heading(run)
    yield f"command: {run.command}"
    for result in history.results(run.id):
        yield ""
        yield f"{result.key}: {result.verdict}"
        yield from (f"  {name}: {value}" for name, value in result.setup.items())
        yield from (f"  {line}" for line in remarks(result))
        rows = [
            (
                name,
                number(seen.value),
                number(seen.p99),
                "" if seen.golden is None else number(seen.golden),
            )
            for name, seen in result.metrics.items()
        ]
        if rows:
            yield from _table([("metric", "median", "p99", "golden"), *rows], "  ")


def compare_runs(history: History, old: RunRecord, new: RunRecord, layer_metric: str) -> Iterator[str]:
    yield f"from {_heading(old)}"
    yield f"to   {_heading(new)}"
    before, after = by_key(history.results(old.id)), by_key(history.results(new.id))
    for key in dict.fromkeys([*after, *before]):
        yield ""
        if key in before and key in after:
            yield f"{key}: {before[key].verdict} -> {after[key].verdict}"
            yield from _differences(before[key], after[key], layer_metric)
        else:
            yield f"{key}: only in run {new.id if key in after else old.id}, so not compared"


def _differences(old: Result, new: Result, layer_metric: str) -> Iterator[str]:
    yield from (f"  changed {line}" for line in setup_changes(old.setup, new.setup))
    before, after = Snapshot.of(old), Snapshot.of(new)
    rows, same = [], 0
    for name in dict.fromkeys([*new.metrics, *old.metrics]):
        if obstacle := obstacle_to_comparing(name, before, after, new.kind, new.key.board_kind):
            rows.append((name, f"not compared: {obstacle}"))
        elif old.metrics[name].mean == new.metrics[name].mean:
            same += 1
        else:
            rows.append((name, change(old.metrics[name].mean, new.metrics[name].mean)))
    yield from _table(rows, "  ")
    yield f"  {same} metrics are the same"
    if old.layers and new.layers:
        layers = [
            (s.name, change(s.before, s.after) if s.before != s.after else f"{number(s.after)}, the same")
            for s in layer_shifts(layer_metric, before.layers, after.layers)
        ]
        yield from _table([("layer", layer_metric), *layers], "  ")


def _heading(run: RunRecord) -> str:
    parts = (run.id, run.verdict, run.revision, run.branch, _labels(run))
    return "  ".join(filter(None, parts))


def _labels(run: RunRecord) -> str:
    return " ".join(f"{name}={value}" for name, value in run.labels.items())


def _table(rows: Sequence[Iterable[str]], indent: str = "") -> Iterator[str]:
    """Never cut or wrapped, so that ids can be copied and lines can be searched."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield indent + "  ".join(map(str.ljust, row, widths)).rstrip()
