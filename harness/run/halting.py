"""Handing a board that has failed over to a debugger."""

import select
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from harness.report.terminal import trouble
from harness.run.session import BoardSession

LONGEST_HOLD_SECONDS = 8 * 3600


def hold_for_debugger(session: BoardSession, say: Callable[[str], None]) -> None:
    """If the run has halted on this board, say how to reach it and, at a terminal, keep it until Enter."""
    board, result = session.board, session.run.evidence.halted_by
    if not result or result.board.name != board.name or not board.elf_of(None):
        return  # it has not halted, or did so before anything ran on the board
    lines = [*trouble(result), f"Halted: {board.name} is left as it was at the failure."]
    if not board.has_jtag:
        lines.append("It has no JTAG, so GDB cannot reach it.")
    else:
        lines += ["To debug it, run in another terminal:", f"  {gdb_command(session, result.elf)}"]
    if sys.stdin and sys.stdin.isatty():
        say("\n".join([*lines, "Press Enter here when you are done."]))
        if select.select([sys.stdin], [], [], LONGEST_HOLD_SECONDS)[0]:
            sys.stdin.readline()
        return
    lost = "others may take the board" if board.spec.kind == "physical" else "the board ends with it"
    say("\n".join([*lines, f"Without a terminal the run ends now, and {lost}."]))


def gdb_command(session: BoardSession, elf: str | None) -> str:
    board, runner = session.board, session.board.runner_image.path
    script = session.path_for("openocd.cfg").absolute()
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text("\n".join(board.openocd_script()) + "\n", "utf-8")
    program = Path(elf or runner)
    words = ["gdb-multiarch", str(program)]
    if program.parent == runner.parent:  # one of ours, whose sources lie beside it
        words += ["-d", str(program.with_suffix(""))]
    if program.parent == runner.parent and program != runner:
        words += ["-d", str(runner.with_suffix("")), "-ex", f'add-symbol-file "{runner}"']
    server = shlex.join(["openocd", "-f", str(script)])
    return shlex.join([*words, "-ex", "set remotetimeout 60", "-ex", f"target extended-remote | {server}"])
