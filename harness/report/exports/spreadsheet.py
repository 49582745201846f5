"""CSV with one row for each metric of each workload and layer."""

import csv
import io
from collections.abc import Iterator

from harness.history.records import Result, RunRecord
from harness.results.metrics import metric_named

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
