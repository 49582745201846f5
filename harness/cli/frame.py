"""What commands do around their own work: taking a board, and ending with a report and an exit status."""

import contextlib
import functools
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer
from rich.console import Console

from harness import timeline
from harness.cli.ending import explain
from harness.errors import BenchError, ExitStatus
from harness.options import Options
from harness.report.accuracy import accuracy_tables
from harness.report.json_report import write_report
from harness.report.terminal import print_summary, show_progress
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult, overall_verdict
from harness.run.run import Run, no_progress

if TYPE_CHECKING:
    from harness.bench.benchfile import BenchFile
    from harness.run.session import BoardSession

_STATUS = {
    Verdict.PASS: ExitStatus.PASS,
    Verdict.FAIL: ExitStatus.DISAGREED,
    Verdict.ERROR: ExitStatus.BENCH_FAILED,
}
WIDTH_IN_LOGS = 120


def console() -> Console:
    return Console(highlight=False, width=None if sys.stdout.isatty() else WIDTH_IN_LOGS)


def conclude(results: Sequence[WorkloadResult], json_file: Path | None) -> NoReturn:
    verdict = overall_verdict(results)
    with _disagreement_stands(results):
        _report(results, verdict, json_file)
    raise typer.Exit(_STATUS[verdict])


def _report(results: Sequence[WorkloadResult], verdict: Verdict, json_file: Path | None) -> None:
    try:
        if json_file:
            write_report(json_file, verdict, results)
    finally:
        for result in results:
            for table in accuracy_tables(result):
                console().print(table)
        if results:
            print_summary(console(), results, passed=verdict is Verdict.PASS)


@contextlib.contextmanager
def _disagreement_stands(results: Sequence[WorkloadResult]) -> Iterator[None]:
    """Whatever goes wrong in the block, a failure among the results decides the status."""
    try:
        yield
    except BaseException as error:
        if overall_verdict(results) is not Verdict.FAIL:
            raise
        explain(error)
        raise typer.Exit(ExitStatus.DISAGREED) from None


@contextlib.contextmanager
def run_without_board(json_file: Path | None) -> Iterator[list[WorkloadResult]]:
    """The block lists each result as it begins it. When the block ends, so does the command."""
    results: list[WorkloadResult] = []
    with _disagreement_stands(results):
        try:
            yield results
        except BaseException as error:
            if results and (len(results[-1].cases) or results[-1].findings):
                results[-1].stop(error)
                _report(results, overall_verdict(results), json_file)
            raise
    conclude(results, json_file)


def choose_boards(options: Options) -> "tuple[BenchFile, list[str]]":
    """One, or all with --split. Options that contradict each other are refused first."""
    from harness.bench.benchfile import find_bench_file, read_bench_file

    options.for_run(no_progress)
    bench = read_bench_file(find_bench_file(options.lg_env), options.defect or (), options.npu_command)
    return bench, list(bench.boards) if options.split else [bench.choose(options.board)]


def choose_board(options: Options) -> "tuple[BenchFile, str]":
    bench, [name] = choose_boards(options)
    return bench, name


@contextlib.contextmanager
def whole_run(options: Options) -> Iterator[Run]:
    """When the block ends, so does the command, with the run's verdict."""
    stderr = Console(stderr=True, highlight=False)
    run_options = replace(
        options.for_run(functools.partial(show_progress, stderr)),
        announce=functools.partial(stderr.print, markup=False, emoji=False, soft_wrap=True),
    )
    run = Run(shlex.join(["hil", *sys.argv[1:]]), run_options)
    with _disagreement_stands(run.results), contextlib.closing(run):
        try:
            yield run
            run.finish(overall_verdict(run.results))
        except BaseException as error:
            _end_early(run, error, options.json)
            raise
    conclude(run.results, options.json)


def _end_early(run: Run, cause: BaseException, json_file: Path | None) -> None:
    """The results so far stand."""
    failed = overall_verdict(run.results) is Verdict.FAIL
    bench_failed = isinstance(cause, BenchError | OSError)
    verdict = Verdict.FAIL if failed else Verdict.ERROR
    if run.results or bench_failed:
        _report(run.results, verdict, json_file)
    if failed or bench_failed:
        with contextlib.suppress(BenchError):  # the history may be what failed
            run.finish(verdict)


@contextlib.contextmanager
def board_session(bench: "BenchFile", name: str, options: Options) -> "Iterator[BoardSession]":
    """A whole run on one board."""
    from harness.bench.access import open_board, say_on_stderr
    from harness.run.halting import hold_for_debugger
    from harness.run.session import BoardSession

    with whole_run(options) as run, timeline.recording(options.timeline), open_board(bench, name) as board:
        yield (session := BoardSession(board, run))
        hold_for_debugger(session, say_on_stderr)
