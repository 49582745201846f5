"""`hil fuzz`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli.options import takes
from harness.errors import InputError, as_input_error
from harness.options import BOARD, OUTPUT, Options

MAX_JOBS = 100_000_000
MAX_WORKERS = 64


@takes(BOARD, OUTPUT, "halt_on_failure")
def fuzz(
    options: Options,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same jobs.")] = 0,
    jobs: Annotated[int, Option(min=1, max=MAX_JOBS, metavar="N", help="How many jobs to run.")] = 2000,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for reproducers. Default: the run's own.")
    ] = None,
    disturb: Annotated[
        bool, Option("--disturb", help="Also abort, reset and starve jobs, and send invalid descriptors.")
    ] = False,
    workers: Annotated[
        int,
        Option(min=1, max=MAX_WORKERS, metavar="N", help="Run this many copies of a virtual board at once."),
    ] = 1,
) -> None:
    """Run random legal jobs, compare their bytes and counters, and shrink each failure to a reproducer."""
    from harness.cli import frame
    from harness.workloads.fuzz.report import print_coverage
    from harness.workloads.fuzz.run import FuzzWorkload

    if options.halt_on_failure and workers > 1:
        raise InputError("--halt-on-failure keeps one board, so it cannot go with --workers")
    chosen = frame.choose_board(options)
    if out:
        _check_writable(out)
    with frame.board_session(*chosen, options) as session:
        _, coverage = FuzzWorkload(seed, jobs, out and out.absolute(), disturb=disturb, workers=workers).run(
            session
        )
        print_coverage(frame.console(), coverage.by_group())


def _check_writable(folder: Path) -> None:
    with as_input_error(f"--out {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
