"""One stored run in the formats of other tools."""

from collections.abc import Callable

from harness.history.records import Result, RunRecord
from harness.report.exports.markdown import markdown
from harness.report.exports.openmetrics import openmetrics
from harness.report.exports.spreadsheet import spreadsheet, sweep_spreadsheet
from harness.report.exports.trackers import bencher, github_benchmark

WRITERS: dict[str, Callable[[RunRecord, list[Result]], str]] = {
    "github-benchmark": github_benchmark,
    "bencher": bencher,
    "openmetrics": openmetrics,
    "csv": spreadsheet,
    "sweep-csv": sweep_spreadsheet,
    "markdown": markdown,
}
