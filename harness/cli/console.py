"""`hil console`."""

import contextlib
import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from harness.cli.options import takes
from harness.options import Options
from harness.streams import output_is_unread

if TYPE_CHECKING:
    from harness.bench.board import Board

PAUSE_SECONDS = 0.25


@takes("lg_env", "board", "defect")
def console(
    options: Options,
    boot: Annotated[
        bool, Option("--boot", help="Power the board, start the runner anew, and greet it until it answers.")
    ] = False,
    seconds: Annotated[
        float | None, Option(min=0, metavar="N", help="Stop after N seconds. Default: at Ctrl-C.")
    ] = None,
    baud: Annotated[
        int | None, Option(min=50, max=100_000_000, metavar="RATE", help="Listen at another rate.")
    ] = None,
) -> None:
    """Show the UART's text and its frames, decoded. Without --boot nothing is sent or switched."""
    from harness.bench.access import open_board
    from harness.cli import frame

    with open_board(*frame.choose_board(options)) as board:
        board.open_line(power_on=boot)
        if baud:
            board.line.set_baud(baud)
        if boot:
            board.restart_runner()
        print(f"Listening to {board.name} at {board.line.baud:,} baud.", file=sys.stderr)
        if not _watch(board, seconds, boot):
            advice = "`hil doctor` finds out why" if boot else "a runner speaks only as it starts: try --boot"
            print(f"Nothing came; {advice}.", file=sys.stderr)


def _watch(board: "Board", seconds: float | None, greet: bool) -> bool:
    """Returns whether anything came."""
    from harness.bringup.report import UartLines
    from harness.link.frames import Frame, FrameDecoder
    from harness.link.protocol import REPLY_BIT, REQUEST, FrameKind
    from harness.link.session import resend_seconds

    lines, frames, started, heard = UartLines(), FrameDecoder(), time.monotonic(), False
    hello = Frame(0, 1, FrameKind.HELLO, 8, REQUEST.pack(0, 0))
    # A slow board may pause this long within a frame.
    long_pause, last_byte_at = resend_seconds(board.spec.reply_timeout), started
    greet_at, interval = started + PAUSE_SECONDS, PAUSE_SECONDS

    def show(data: bytes) -> None:
        for line in lines.feed(data):
            print(f"{time.monotonic() - started:8.3f}  {line}", flush=True)

    with contextlib.suppress(KeyboardInterrupt):
        while not output_is_unread():
            data = board.line.read(PAUSE_SECONDS)
            now = time.monotonic()
            if data:
                heard, last_byte_at = True, now
            if data or now - last_byte_at >= long_pause:
                show(data)
            for item in frames.feed(data):
                if isinstance(item, Frame):
                    greet &= item.kind != FrameKind.HELLO | REPLY_BIT
                else:  # most likely the banner: the runner listens now
                    greet_at = min(greet_at, now + PAUSE_SECONDS)
            # A runner that is still starting loses a greeting.
            if greet and now >= greet_at and not (data and frames.may_be(*hello[:2], hello.kind | REPLY_BIT)):
                interval = min(2 * interval, long_pause)
                greet_at = now + interval
                board.line.write(b"\0" + hello.encode())
            if seconds is not None and not now - started < seconds:
                break
    show(b"")
    return heard
