"""The text commands that stand for a power switch, a reset button, an FPGA programmer and bad luck."""

import selectors
from collections.abc import Callable
from pathlib import Path

from harness.errors import InputError
from harness.virtual.board import BoardModel
from harness.virtual.server import Server

MAX_LINE_BYTES = 8192
MAX_CLIENTS = 64
USAGE = (
    "power on|off|get, reset, bitstream PATH, hang-core, hang-npu, pause-npu, fail-burst N, "
    "flip ADDRESS BIT, supply VOLTS, clock MEGAHERTZ, energy"
)


def answer(board: BoardModel, line: str) -> str:
    plain: dict[tuple[str, ...], Callable[[], None]] = {
        ("power", "on"): board.power_on,
        ("power", "off"): board.power_off,
        ("reset",): board.reset,
        ("hang-core",): board.hang_core,
        ("hang-npu",): board.hang_npu,
        ("pause-npu",): board.pause_npu,
    }
    words = tuple(line.lower().split())
    try:
        if words in plain:
            plain[words]()
        elif words[0] == "bitstream" and len(words) > 1:
            board.configure(Path(line.split(maxsplit=1)[1].strip()))
        elif words[0] == "flip" and len(words) == 3:
            board.flip(int(words[1], 0), int(words[2], 0))
        elif words[0] == "fail-burst" and len(words) == 2:
            board.fail_burst(int(words[1], 0))
        elif words[0] == "supply" and len(words) == 2:
            board.set_supply(float(words[1]))
        elif words[0] == "clock" and len(words) == 2:
            board.engine.connected_supply().set_clock(float(words[1]))
        elif words == ("energy",):
            return f"ok {board.engine.supply.picojoules}e-12"
        elif words != ("power", "get"):
            return f"error unknown command; known: {USAGE}"
    except (InputError, ValueError, OSError) as error:
        return f"error {error}"
    return f"ok {'on' if board.powered else 'off'}" if words[0] == "power" else f"ok {words[0]}"


class Conversation:
    """Turns a stream of bytes into commands, and their answers back into bytes."""

    def __init__(self, execute: Callable[[str], str]) -> None:
        self._execute = execute
        self._partial = b""

    def feed(self, data: bytes) -> bytes:
        *lines, rest = (self._partial + data).split(b"\n")
        self._partial = rest[: MAX_LINE_BYTES + 1]
        texts = [line.decode(errors="replace") for line in lines]
        answers = (
            self._execute(text) if len(text) <= MAX_LINE_BYTES else "error the line is too long"
            for text in texts
            if text.strip()
        )
        return "".join(f"{text}\n" for text in answers).encode()


def control_server(selector: selectors.BaseSelector, port: int, execute: Callable[[str], str]) -> Server:
    return Server(selector, port, lambda: Conversation(execute).feed, most=MAX_CLIENTS, send_seconds=0)
