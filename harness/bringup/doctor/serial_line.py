"""Reaching the runner over a UART about which nothing is taken on trust."""

import math
import time
from collections.abc import Iterator

from harness.bench.board import Board
from harness.boards.spec import BoardSpec
from harness.errors import BenchError
from harness.link.runner import Runner
from harness.link.session import LinkError, Session, resend_seconds
from harness.link.wire import Console, Wire

BANNER = b"npu-hil runner "
GLANCE_SECONDS = 0.3
SCAN_SECONDS = 0.04  # a USB adapter holds bytes back for up to 16 ms
SHORT_FRAME_BYTES = 128
KEPT_BYTES = 4096
SPACED_BYTES_PER_RESEND = 100  # 5 ms apart on a real board, and further on a slow one

COMMON_MHZ = (8, 10, 12, 16, 20, 24, 25, 27, 32, 40, 48, 50, 60, 72, 80, 100)
# A UART takes about 4 % of error each way, so steps of 4 % leave no gap.
STEP, SLOWEST_SHARE, FASTEST_BAUD = 1.04, 1 / 8, 4_000_000


def find_runner(board: Board) -> None:
    """Leave the port open at the rate at which the runner answers, or say which way the line is broken."""
    spec, line = board.spec, board.line
    line.check_free()
    line.open()
    if _answers(board, GLANCE_SECONDS):
        return
    heard = _restart_and_listen(board)
    if heard and BANNER in heard:
        if _answers(board, spec.reply_timeout / 2):
            return
        if _answers_in_the_end(board):
            return
        raise BenchError(
            "uart",
            f"the host-to-board direction is broken: the runner's banner arrives at {spec.baud:,} baud, "
            "but what the host sends gets no answer, where one was expected. "
            "Check the wire from the adapter's TX to the board's RX, and its voltage",
        )
    # Garbage after a restart points to another rate, and silence to none. Otherwise it may be either.
    if not heard and _answers(board, spec.reply_timeout / 2):
        return
    # Before the scan, which would find that a slightly slower rate works and blame the clock.
    if heard is None and _answers_in_the_end(board):
        return
    if heard != b"" and _scan(board):
        return
    if not heard or not _answers(board, spec.reply_timeout / 2):
        raise BenchError("uart", _why_silent(board, heard))


class _SpacedWire(Wire):
    """Leaves the line idle after every byte."""

    def __init__(self, console: Console, pause: float) -> None:
        super().__init__(console)
        self._pause = pause

    def write(self, data: bytes) -> None:
        for byte in data:
            super().write(bytes([byte]))
            time.sleep(self._pause + self.seconds_for(1))


def _answers_in_the_end(board: Board) -> bool:
    """Tries single bytes, and raises if only those get an answer."""
    spec = board.spec
    pause = resend_seconds(spec.reply_timeout) / SPACED_BYTES_PER_RESEND
    if not _answers(board, spec.reply_timeout / 2 + 1, _SpacedWire(board.line, pause)):
        return False
    if not _answers(board, spec.reply_timeout / 2):  # or else it was only late
        raise BenchError(
            "uart",
            "the board's receiver loses bytes that come back to back: the runner answers only when there is "
            f"a pause after each byte, so the wires are sound. {_stop_bits_advice(spec)}",
        )
    return True


def _stop_bits_advice(spec: BoardSpec) -> str:
    if spec.stop_bits == 2:
        return (
            "It needs two stop bits, and the adapter or serial server seems to send one. Set that to 8N2, "
            "or set `stop_bits: 1` under NpuBoard, which builds the runner for one"
        )
    return (
        "With one stop bit the board must be the faster end. Set the port or serial server to 8N2 and "
        "`stop_bits: 2` under NpuBoard; or lower `baud`, and write a runner that is in flash again"
    )


def _answers(board: Board, seconds: float, wire: Wire | None = None) -> bool:
    session = Session(wire or board.wire, SHORT_FRAME_BYTES, seconds)
    try:
        Runner(session, board.spec.core_hz, lambda _: None).hello()
    except LinkError:
        return False
    return True


def _restart_and_listen(board: Board) -> bytes | None:
    """What a starting board sends. None if the bench cannot tell."""
    if (seconds := board.restart_runner()) is None:
        return None
    heard, give_up = b"", time.monotonic() + seconds
    try:
        while BANNER not in heard and time.monotonic() < give_up:
            data = board.wire.read(GLANCE_SECONDS)
            if heard and not data:
                break
            heard = heard[-KEPT_BYTES:] + data
    except BenchError:  # an adapter on the board's own supply went away with it
        board.line.close()
        board.line.open()
        return None
    return heard


def _scan(board: Board) -> bool:
    stated = board.spec.baud
    for baud, seconds in _rates(board.spec):
        try:
            board.line.set_baud(baud)
        except BenchError:
            continue
        if _answers(board, seconds):
            # A runner that was only late, on a line that has no rate, answers at any.
            board.line.set_baud(stated)
            if not _answers(board, GLANCE_SECONDS):
                board.line.set_baud(baud)
            return True
    board.line.set_baud(stated)
    return False


def _rates(spec: BoardSpec) -> Iterator[tuple[int, float]]:
    """The runner divides its clock by a fixed number, so each rate stands for a clock."""
    shares = [1 / 3, 3, 1 / 2, 2, 1 / 4, 4, *(mhz * 1e6 / spec.core_hz for mhz in COMMON_MHZ)]
    steps = math.log(FASTEST_BAUD / (spec.baud * SLOWEST_SHARE), STEP)
    every = [SLOWEST_SHARE * STEP**step for step in range(int(steps) + 1)]
    # The likely ones again at the end, for a host that was too busy to hear the answer in time.
    for some, seconds in ((shares, SCAN_SECONDS), (every, SCAN_SECONDS), (shares, 5 * SCAN_SECONDS)):
        for baud in dict.fromkeys(round(spec.baud * share) for share in some):
            if baud != spec.baud and spec.baud * SLOWEST_SHARE <= baud <= FASTEST_BAUD:
                yield baud, seconds


def _why_silent(board: Board, heard: bytes | None) -> str:
    resident = (
        ""
        if board.has_jtag
        else ". Without JTAG the flash must hold the runner (`hil flash --export FILE`), and the RAM work"
    )
    if heard:
        return (
            f"the board sends {heard[:40]!r}, expected the runner's banner, and no runner answers at any "
            f"baud rate. Check the ground wire, the voltage, the board's RX wire and `core_hz`{resident}"
        )
    if heard is None:
        return (
            "no answer at any baud rate, expected the runner's; which direction is broken is unknown, as no "
            "banner could be awaited. Check that TX and RX are crossed, and the ground wire; "
            f"then reset the board while `hil console` listens{resident}"
        )
    return (
        "the board-to-host direction is silent: nothing came after a restart, expected the runner's banner. "
        "Check the wire from the board's TX to the adapter's RX, the ground wire, and that the port is "
        f"this board's{resident}"
    )
