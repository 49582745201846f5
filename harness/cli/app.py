"""The `hil` command: its sub-commands, and how an error becomes an exit status.

Command modules import what is slow to load inside their functions, so that `hil --help` is quick.
"""

import signal
import sys
import traceback
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from harness.cli.calibrate import calibrate
from harness.cli.compile import compile_command
from harness.cli.console import console
from harness.cli.dashboard import dashboard
from harness.cli.discover import discover
from harness.cli.doctor import doctor
from harness.cli.export import export
from harness.cli.flash import flash
from harness.cli.fuzz import fuzz
from harness.cli.history import history
from harness.cli.include_dir import include_dir
from harness.cli.init import init
from harness.cli.models import estimate, run, simulate
from harness.cli.options import Verbose
from harness.cli.probe_server import probe_server
from harness.cli.qualify import qualify
from harness.cli.replay import replay
from harness.errors import BenchError, ExitStatus, InputError
from harness.startup import collect_garbage_rarely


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
for _panel, _commands in {
    "Without a board": (simulate, estimate, init),
    "On a board": (run, replay, fuzz, qualify),
    "The bench": (discover, doctor, calibrate, flash, console, probe_server, include_dir),
    "Stored runs": (dashboard, export),
}.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.add_typer(history, name="history", rich_help_panel="Stored runs")


def main() -> None:
    collect_garbage_rarely()
    # SIGTERM unwinds like Ctrl-C, so that boards and locks are released.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(ExitStatus.REFUSED)
    except (BenchError, OSError) as error:
        print(f"bench error: {error}", file=sys.stderr)
        sys.exit(ExitStatus.BENCH_FAILED)
    except Exception:
        # Python would end with 1, which says that the board disagreed.
        traceback.print_exc()
        print("error: this is a fault in npu-hil; nothing is known about the board", file=sys.stderr)
        sys.exit(ExitStatus.BENCH_FAILED)
