"""The serial line, with a count and a log of what crossed it."""

import logging
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from harness import timeline
from harness.link.protocol import BITS_PER_BYTE
from harness.results.records import LinkTraffic

KEPT_EVENTS = 400
KEPT_BYTES = 2048

_log = logging.getLogger(__name__)


class Console(Protocol):
    """A port that fails raises BenchError."""

    @property
    def baud(self) -> int: ...

    def write(self, data: bytes) -> None: ...

    def read(self, seconds: float) -> bytes:
        """What has arrived, as soon as there is any; nothing after `seconds`."""


class Wire:
    def __init__(self, console: Console, guard: Callable[[], None] = lambda: None) -> None:
        self._console, self._guard = console, guard
        self._events: deque[tuple[float, str, bytes, int]] = deque(maxlen=KEPT_EVENTS)
        self.traffic = LinkTraffic()

    def seconds_for(self, size: int) -> float:
        return size * BITS_PER_BYTE / self._console.baud

    def write(self, data: bytes) -> None:
        self._guard()
        self._keep("sent", data)
        timeline.on_wire("sent", len(data), self.seconds_for(len(data)))
        self.traffic.wire_bytes += len(data)
        self._console.write(data)

    def read(self, seconds: float) -> bytes:
        if data := self._console.read(seconds):
            self._keep("received", data)
            timeline.on_wire("received", len(data), self.seconds_for(len(data)))
            self.traffic.wire_bytes += len(data)
        return data

    def note_noise(self, data: bytes) -> None:
        _log.info("skipped on the UART: %r", data[:200])
        self._keep("skipped", data)

    def note(self, text: str) -> None:
        self._keep(text, b"")

    def save_log(self, path: Path) -> None:
        """The latest events, one a line."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            for when, what, data, size in self._events:
                shown = repr(data) if what == "skipped" else data.hex()
                file.write(f"{when:.6f} {what}" + (f" {size} bytes: {shown}\n" if size else "\n"))
        self._events.clear()

    def _keep(self, what: str, data: bytes) -> None:
        self._events.append((time.time(), what, data[:KEPT_BYTES], len(data)))
