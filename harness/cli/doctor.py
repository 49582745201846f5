"""`hil doctor`."""

from typing import Annotated

from typer import Option

from harness.cli.options import takes
from harness.options import BOARD, OUTPUT, Options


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
    from harness.bringup.doctor.run import run_checks
    from harness.bringup.report import print_check, print_checks_verdict
    from harness.cli import frame
    from harness.errors import BenchError, ExitStatus
    from harness.report.json_report import write_report
    from harness.results.workload import overall_verdict

    bench, name = frame.choose_board(options)
    console, results = frame.console(), []
    try:
        with open_board(bench, name) as patient:
            results.append(run_checks(patient, write_flash, lambda *check: print_check(console, *check)))
    except (BenchError, OSError):
        if options.json:
            write_report(options.json, overall_verdict([]), results)
        raise
    if options.json:
        write_report(options.json, overall_verdict(results), results)
    print_checks_verdict(console, results[0])
    raise typer.Exit(ExitStatus.BENCH_FAILED if results[0].bench_error else ExitStatus.PASS)
