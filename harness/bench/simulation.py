"""The NPU and memory of a board that the run has started, reached without its core and UART."""

import select
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from harness.boards.virtual import VirtualSettings
from harness.children import EXIT_SECONDS
from harness.errors import BoardGoneError

REPLY_SECONDS = 180  # the first start compiles the core
LONGEST_POLL_SECONDS = 2_000_000  # that fit its 32 bits of milliseconds


class Simulation:
    """The host's end of harness/virtual/direct.py, whose methods `ask` calls."""

    def __init__(
        self, connection: Connection, settings: VirtualSettings, raise_if_ended: Callable[[float], None]
    ) -> None:
        self._connection, self._raise_if_ended = connection, raise_if_ended
        self._unanswered = 0
        self._answers = select.poll()  # Connection.poll makes a selector each time
        self._answers.register(connection, select.POLLIN)
        # With the NPU's ports come its registers, a monitor, a seed and a waveform.
        self.has_ports = bool(settings.npu_command) and settings.npu_protocol == 2
        self.seed = settings.seed if self.has_ports else None
        # Nothing may go past a data cache or a faulty bench.
        self.may_bypass = bool(settings.npu_command) and settings.cache == "none" and not settings.defects

    def restart_npu(self, seed: int | None) -> None:
        if seed is not None and self.has_ports:
            self.seed = seed
        self.ask("restart_npu", self.seed)

    def take_violations(self) -> list[str]:
        return self.ask("take_violations") if self.has_ports else []

    def ask(self, method: str, *arguments: object, seconds: float = REPLY_SECONDS) -> Any:
        try:
            while self._unanswered:  # an interruption has left it
                self._receive(seconds)
            self._connection.send((method, arguments))
            self._unanswered += 1
            return self._receive(seconds)
        except (EOFError, ConnectionError):
            self._raise_if_ended(EXIT_SECONDS)
            raise BoardGoneError("npu-command", "the virtual board has hung up") from None

    def _receive(self, seconds: float) -> Any:
        if not self._answers.poll(min(seconds, LONGEST_POLL_SECONDS) * 1000):
            raise BoardGoneError(
                "npu-command", f"the simulation did not answer within {seconds:g} s; raise `npu_timeout`"
            )
        self._unanswered -= 1
        return self._connection.recv()
