"""`hil history`: lists, shows, compares and merges stored runs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.errors import InputError

if TYPE_CHECKING:
    from harness.history.store import History

HistoryFile = Annotated[
    Path | None, typer.Option("--history", metavar="FILE", help="Instead of .hil/history.sqlite.")
]
Branch = Annotated[str | None, typer.Option(metavar="NAME", help="Only the runs of this branch.")]
DefaultBranch = Annotated[
    str | None, typer.Option(metavar="NAME", help="Instead of the default branch that git or the CI names.")
]
RUN_HELP = "A run id or either end of one, a commit, a branch or 'latest'; add ~N to go N runs back."
RunName = Annotated[str, typer.Argument(help=RUN_HELP)]
Counter = Annotated[str, typer.Option("--metric", "--figure", help="The counter to show for each operator.")]

history = typer.Typer()


def open_history(path: Path | None, *, create: bool = False) -> History:
    from harness.history.store import History, default_path

    return History(path or default_path(), create=create)


@history.callback(invoke_without_command=True)
def _list(
    context: typer.Context,
    path: HistoryFile = None,
    branch: Branch = None,
    limit: Annotated[int, typer.Option(min=1, max=1 << 31, help="How many runs to list.")] = 20,
) -> None:
    """List the stored runs, newest first; show, compare or merge them."""
    from harness.history.terminal import list_runs

    context.obj = path
    if context.invoked_subcommand is None:
        with open_history(path) as stored:
            print_lines(list_runs(stored, stored.runs(branch=branch, limit=limit)))


@history.command()
def show(context: typer.Context, run: RunName = "latest", path: HistoryFile = None) -> None:
    """Show a run's set-up, findings and metrics."""
    from harness.history.lookup import find_run
    from harness.history.terminal import show_run

    with open_history(path or context.obj) as stored:
        print_lines(show_run(stored, find_run(stored, run, bench_checks=True)))


@history.command()
def compare(
    context: typer.Context,
    old: RunName = "latest~1",
    new: RunName = "latest",
    metric: Counter = "active_cycles",
    path: HistoryFile = None,
) -> None:
    """Compare two runs, as `hil compare` does."""
    from harness.history.lookup import find_side
    from harness.history.terminal import show_comparison

    check_counter(metric)
    with open_history(path or context.obj) as stored:
        print_lines(show_comparison(find_side(stored, old), find_side(stored, new), metric))


def check_counter(name: str) -> None:
    from harness.history.records import CPU_STEP_CYCLES, named_counts
    from harness.npu.result import NO_COUNTS
    from harness.userfiles import unknown_name

    if name not in (counters := [*named_counts(NO_COUNTS), CPU_STEP_CYCLES]):
        raise InputError(unknown_name("counter", name, counters))


@history.command()
def merge(
    context: typer.Context,
    sources: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Histories of other machines.")],
    path: HistoryFile = None,
) -> None:
    """Add the runs of other histories. Runs that are already here are not repeated."""
    for source in sources:  # a mistyped name is refused before anything is added
        open_history(source).close()
    with open_history(path or context.obj, create=True) as stored:
        print_lines(f"{source}: {stored.merge(source)} new runs" for source in sources)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        # Names come from users and from other machines, and must not steer the terminal.
        print(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", line))
