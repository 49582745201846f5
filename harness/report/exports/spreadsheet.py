"""CSV: a row for each metric of each workload and layer, or for each point of a sweep."""

import csv
import io
from collections.abc import Iterator, Sequence

from harness.errors import InputError
from harness.history.records import Key, Result, RunRecord
from harness.results.metrics import metric_named
from harness.results.sweep import Sweep, is_number, value_text

_RUN_COLUMNS = (
    "run",
    "started",
    "commit",
    "branch",
    "run_verdict",
    "board",
    "board_kind",
    "workload",
    "verdict",
)
_METRIC_COLUMNS = ("layer", "figure", "unit", "measured", "p99", "golden")


def spreadsheet(run: RunRecord, results: list[Result]) -> str:
    text = io.StringIO()
    # Quotes keep a name whole in a spreadsheet that splits at semicolons too.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    csv.writer(text).writerow(_RUN_COLUMNS + _METRIC_COLUMNS)
    for result in results:
        about = (run.id, run.started, run.commit, run.branch, run.verdict, *result.key, result.verdict)
        for row in list(_metric_rows(result)) or [("",) * len(_METRIC_COLUMNS)]:
            writer.writerow(map(_inert, about + row))
    return text.getvalue()


def sweep_spreadsheet(run: RunRecord, results: list[Result]) -> str:
    sweeps = [
        (each.key, Sweep.from_json(each.details["sweep"])) for each in results if "sweep" in each.details
    ]
    if not sweeps:
        raise InputError(f"run {run.id} has no sweep; name another with --run")
    return points_table(sweeps)


def points_table(sweeps: Sequence[tuple[Key, Sweep]]) -> str:
    """A row for each point, with a column for each setting and each metric."""
    settings = list(dict.fromkeys(axis.name for _, sweep in sweeps for axis in sweep.axes))
    metrics = list(dict.fromkeys(name for _, sweep in sweeps for name in sweep.metric_names))
    outcome = ("verdict", "presumed", "first_wrong_layer", "problem")
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, (*Key._fields, *settings, *outcome, *metrics)))
    for key, sweep in sweeps:
        for point in sweep.points:
            values = {n: v if is_number(v) else value_text(v) for n, v in point.settings.items()}
            cells = (*map(values.get, settings), *(getattr(point, name) for name in outcome))
            writer.writerow(map(_inert, (*key, *cells, *map(point.figures.get, metrics))))
    return text.getvalue()


def _metric_rows(result: Result) -> Iterator[tuple[object, ...]]:
    for name, seen in result.metrics.items():
        yield "", name, metric_named(name).unit, seen.value, seen.p99, seen.golden
    for layer in result.layers:
        for name, golden in layer.golden.items():
            yield layer.name, name, metric_named(name).unit, (layer.measured or {}).get(name), None, golden


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and (
        cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(tuple("=+-@"))
    ):
        return f"'{cell}"
    return cell
