"""`hil export`: a stored run for other dashboards."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from harness.cli.history import RUN_HELP, HistoryFile, open_history


class Format(StrEnum):
    GITHUB_BENCHMARK = "github-benchmark"
    BENCHER = "bencher"
    OPENMETRICS = "openmetrics"
    CSV = "csv"
    SWEEP_CSV = "sweep-csv"
    MARKDOWN = "markdown"


def export(
    form: Annotated[Format, typer.Option("--format", case_sensitive=False, help="What to print.")],
    run: Annotated[str, typer.Option(help=RUN_HELP)] = "latest",
    path: HistoryFile = None,
) -> None:
    """Print the latest run for another dashboard, a spreadsheet or a pull request."""
    from harness.history.lookup import find_run
    from harness.report.exports import WRITERS

    with open_history(path) as history:
        chosen = find_run(history, run)
        text = WRITERS[form](chosen, history.results(chosen.id))
    if chosen.verdict != "pass":
        print(f"warning: the verdict of run {chosen.id} is '{chosen.verdict}'", file=sys.stderr)
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
