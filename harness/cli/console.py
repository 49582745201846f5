"""`hil console`."""

import contextlib
import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from harness.cli import options as opt

if TYPE_CHECKING:
    from harness.bench.strategy import NpuStrategy

PAUSE_SECONDS = 0.25


def console(
    boot: Annotated[
        bool, Option("--boot", help="Power the board, start the runner anew, and greet it.")
    ] = False,
    seconds: Annotated[
        float | None, Option(min=0, metavar="N", help="Stop after N seconds. Default: at Ctrl-C.")
    ] = None,
    baud: Annotated[
        int | None, Option(min=50, max=100_000_000, metavar="RATE", help="Listen at another rate.")
    ] = None,
    lg_env: opt.LgEnv = None,
    board: opt.BoardName = None,
    defects: opt.Defects = None,
) -> None:
    """Show the UART's text and its frames, decoded. Without --boot nothing is sent or switched."""
    from harness.bench.access import open_board
    from harness.cli import frame

    with open_board(*frame.choose_board(lg_env, board, defects, None)) as watched:
        strategy = watched.strategy
        if boot:
            strategy.power_on()
        elif strategy.power and watched.spec.kind != "physical":
            strategy.target.activate(strategy.power)  # its port comes with its process
        strategy.line.check_free()
        strategy.line.open()
        if baud:
            strategy.line.set_baud(baud)
        if boot:
            strategy.restart()
        print(f"Listening to {watched.name} at {strategy.line.baud:,} baud.", file=sys.stderr)
        if not _watch(strategy, seconds, boot):
            advice = "`hil doctor` finds out why" if boot else "a runner speaks only as it starts: try --boot"
            print(f"Nothing came; {advice}.", file=sys.stderr)


def _watch(strategy: "NpuStrategy", seconds: float | None, greet: bool) -> bool:
    """Returns whether anything came."""
    from harness.bringup.report import UartLines
    from harness.link.frames import Frame
    from harness.link.protocol import REQUEST, Kind

    lines, started, heard = UartLines(), time.monotonic(), False

    def show(data: bytes) -> None:
        for line in lines.feed(data):
            print(f"{time.monotonic() - started:8.3f}  {line}", flush=True)

    with contextlib.suppress(KeyboardInterrupt):
        while True:
            data = strategy.line.read(PAUSE_SECONDS)
            show(data)
            heard |= bool(data)
            if greet and (data or time.monotonic() - started > PAUSE_SECONDS):
                greet = False
                strategy.line.write(b"\0" + Frame(0, 1, Kind.HELLO, 8, REQUEST.pack(0, 0)).encode())
            if seconds is not None and not time.monotonic() - started < seconds:
                break
    show(b"")
    return heard
