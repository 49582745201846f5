"""`hil doctor`."""

import contextlib
import shlex
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from harness.cli.options import takes
from harness.options import BOARD, OUTPUT, Options

if TYPE_CHECKING:
    from harness.results.workload import WorkloadResult


@takes(BOARD, OUTPUT)
def doctor(
    options: Options,
    write_flash: Annotated[
        bool, Option("--write-flash", help="Also erase and program a sector of the flash, and restore it.")
    ] = False,
) -> None:
    """Check the bench step by step, and say what is wrong at the first broken one."""
    import typer

    from harness.bench.access import open_board
    from harness.bringup.doctor.run import DOCTOR, run_checks
    from harness.bringup.report import print_check, print_checks_verdict
    from harness.cli import frame
    from harness.errors import BenchError, ExitStatus
    from harness.report.json_report import write_report
    from harness.results.records import BoardInfo
    from harness.results.workload import WorkloadResult, overall_verdict

    bench, name = frame.choose_board(options)
    console, results = frame.console(), []
    try:
        with open_board(bench, name) as opened:
            results.append(run_checks(opened, write_flash, lambda *check: print_check(console, *check)))
    except (BenchError, OSError) as error:
        if options.json:
            write_report(options.json, overall_verdict([]), results)
        board = BoardInfo(name=name, kind=bench.boards[name].kind)
        result = results[0] if results else WorkloadResult(name=DOCTOR.name, kind=DOCTOR, board=board)
        result.bench_error = result.bench_error or str(error)
        _store(result)
        raise
    if options.json:
        write_report(options.json, overall_verdict(results), results)
    print_checks_verdict(console, results[0])
    _store(results[0])
    raise typer.Exit(ExitStatus.BENCH_FAILED if results[0].bench_error else ExitStatus.PASS)


def _store(result: "WorkloadResult") -> None:
    """The checks must work in any folder, so a history that cannot be written is only a warning."""
    from harness.errors import BenchError, InputError
    from harness.results.workload import overall_verdict
    from harness.run.run import Run, RunOptions

    try:
        with contextlib.closing(Run(shlex.join(["hil", *sys.argv[1:]]), RunOptions())) as run:
            run.add_facts(bench_check=True)
            run.record(result)
            run.finish(overall_verdict([result]))
    except (BenchError, InputError) as error:
        print(f"warning: the checks were not stored: {error}", file=sys.stderr)
