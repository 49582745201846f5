"""The virtual board's one loop: run the chip for a slice, then see to the terminal and the sockets."""

import json
import os
import selectors
import sys
from contextlib import ExitStack, closing

from harness.boards.virtual import VirtualSettings
from harness.errors import BenchError
from harness.sim.cpu.hart import compile_core
from harness.sim.cpu.state import WIRE_BYTES
from harness.virtual.board import BoardModel
from harness.virtual.commands import MAX_LINE_BYTES, Conversation, answer, control_server
from harness.virtual.direct import DirectServer
from harness.virtual.jtag.servers import JtagServers
from harness.virtual.pacing import Pacer
from harness.virtual.serial_port import SerialPort

BOOT_POLL_SECONDS = 0.02


class Process:
    def __init__(self, settings: VirtualSettings, resources: ExitStack, direct: int | None = None) -> None:
        self._settings = settings
        self._pacer: Pacer | None = None
        self._stdin_open = True
        self._stdin = Conversation(self._execute)
        self._serial_events = 0
        # select() takes any kind of stdin, and waits for less than a millisecond.
        self._selector = selector = resources.enter_context(selectors.SelectSelector())
        self._board = board = resources.enter_context(closing(BoardModel(settings)))
        self._serial = resources.enter_context(closing(SerialPort()))
        try:
            self._control = resources.enter_context(
                closing(control_server(selector, settings.control_port, self._execute))
            )
            self._jtag = resources.enter_context(
                closing(JtagServers(selector, board.debugged_hart, settings, self._run_briefly))
            )
        except OSError as error:
            raise BenchError("virtual board", f"cannot listen: {error.strerror}") from None
        selector.register(sys.stdin, selectors.EVENT_READ, self._read_stdin)
        if direct is not None:
            DirectServer(selector, direct, board)

    def serve(self) -> None:
        """Announce the ports, then run until stdin closes."""
        compile_core()
        if self._settings.powered:
            self._execute("power on")
        ports = {
            "serial": self._serial.path,
            "dap_port": self._jtag.dap_port,
            "bitbang_port": self._jtag.bitbang_port,
            "control_port": self._control.port,
        }
        self._say(json.dumps(ports).encode() + b"\n")
        while self._stdin_open:
            pause = self._step()
            self._watch_serial()
            for key, _ in self._selector.select(pause):
                key.data()

    def _step(self) -> float | None:
        self._board.boot_if_due()
        self._follow_chip()
        pause = None if self._board.boots_at is None else BOOT_POLL_SECONDS
        if self._pacer:
            self._pacer.chip.set_host_port(self._serial.host_baud, self._serial.host_stop_bits)
            pause = self._pacer.step()
        self._serial.write(self._board.take_sent())
        return pause

    def _run_briefly(self) -> None:
        if self._pacer:
            self._pacer.chip.set_host_port(self._serial.host_baud, self._serial.host_stop_bits)
            self._pacer.run_briefly()

    def _watch_serial(self) -> None:
        """While the wire is full the host's writes wait, as they do at a real port."""
        room = self._pacer is None or self._pacer.chip.wire_room >= WIRE_BYTES // 16
        events = selectors.EVENT_READ * room | selectors.EVENT_WRITE * self._serial.has_backlog
        if events != self._serial_events:
            if self._serial_events:
                self._selector.unregister(self._serial.fd)
            if events:
                self._selector.register(self._serial.fd, events, self._read_serial)
            self._serial_events = events

    def _read_serial(self) -> None:
        data = self._serial.read(self._pacer.chip.wire_room if self._pacer else WIRE_BYTES)
        if data and self._pacer:
            self._pacer.chip.set_host_port(self._serial.host_baud, self._serial.host_stop_bits)
            self._pacer.receive(data)

    def _read_stdin(self) -> None:
        data = os.read(sys.stdin.fileno(), MAX_LINE_BYTES)
        self._stdin_open = bool(data)
        self._say(self._stdin.feed(data))

    def _say(self, data: bytes) -> None:
        try:
            os.write(sys.stdout.fileno(), data)
        except BrokenPipeError:
            self._stdin_open = False

    def _execute(self, line: str) -> str:
        self._step()
        reply = answer(self._board, line)
        self._follow_chip()
        return reply

    def _follow_chip(self) -> None:
        if (chip := self._board.chip) is not (self._pacer and self._pacer.chip):
            self._pacer = Pacer(chip, self._settings.paced) if chip else None
            self._serial.drop_backlog()
            self._jtag.power_on_reset()
