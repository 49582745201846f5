"""The `hil` command: its sub-commands, and how an error becomes an exit status.

Command modules import what is slow to load inside their functions, so that `hil --help` is quick.
"""

import sys
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from harness.cli.calibrate import calibrate
from harness.cli.compare import compare
from harness.cli.compile import compile_command
from harness.cli.console import console
from harness.cli.dashboard import dashboard
from harness.cli.discover import discover
from harness.cli.doctor import doctor
from harness.cli.ending import explain
from harness.cli.exec import exec_command
from harness.cli.export import export
from harness.cli.flash import flash
from harness.cli.fuzz import fuzz
from harness.cli.history import history
from harness.cli.include_dir import include_dir
from harness.cli.init import init
from harness.cli.listings import inspect, pack
from harness.cli.models import estimate, run, simulate
from harness.cli.options import Verbose
from harness.cli.probe_server import probe_server
from harness.cli.qualify import qualify
from harness.cli.replay import replay
from harness.cli.sweep import sweep
from harness.errors import ExitStatus
from harness.startup import collect_garbage_rarely, unwind_on_signals
from harness.streams import outlive_readers


class _Commands(TyperGroup):
    """Typer shows every switch, its own --help too, as taking a `<bool>`, unless it has a metavar."""

    def get_params(self, ctx: Any) -> list[Any]:
        commands: list[Any] = list(self.commands.values())
        for command in commands:  # which grows by the commands of each group
            commands += getattr(command, "commands", {}).values()
        own = super().get_params(ctx)
        for parameter in chain(own, *(command.get_params(ctx) for command in commands)):
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return own

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, EOFError, SystemExit) as error:  # each of which Typer would end with 1
            raise typer.Exit(explain(error)) from None


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"npu-hil {version('npu-hil')}")
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Test an int8 NPU on a RISC-V board against golden values.

    Exit status: 0 pass, 1 the board disagreed, 2 an input was refused, 3 the bench failed.
    """


app.command("compile", rich_help_panel="Without a board")(compile_command)
app.command("exec", rich_help_panel="On a board")(exec_command)
for _panel, _commands in {
    "Without a board": (simulate, estimate, inspect, pack, init),
    "On a board": (run, replay, fuzz, sweep, qualify),
    "The bench": (discover, doctor, calibrate, flash, console, probe_server, include_dir),
    "Stored runs": (compare, dashboard, export),
}.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.add_typer(history, name="history", rich_help_panel="Stored runs")


def main() -> None:
    collect_garbage_rarely()
    outlive_readers()
    unwind_on_signals()
    try:
        app()
    except SystemExit as ending:
        if ending.code == ExitStatus.REFUSED:
            from harness.report.json_report import discard_named_report

            discard_named_report(sys.argv, "--json")
        raise
    except Exception as error:  # Python would end with 1, which says that the board disagreed
        sys.exit(explain(error))
