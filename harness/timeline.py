"""A run's timeline, in the Trace Event Format that Perfetto opens.

The host's times are measured. Those of the wire follow from its baud rate and those of the board from its
counters. A virtual board may be quicker than these say, and then all later times move on by the difference.
"""

import contextlib
import json
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from harness.errors import as_input_error

HOST, WIRE, CORE, LAYERS = "host", "wire", "core", "layers"
MOST_SLICES = 1_000_000
_MOST_WAITING = 1000


class BoardWork(NamedTuple):
    """Work on the board. Its start counts from that of the request's work, in seconds."""

    track: str
    name: str
    start: float
    seconds: float
    cycles: int


class _Transfer(NamedTuple):
    at: float
    direction: str
    size: int
    seconds: float


class _Timeline:
    def __init__(self, file: TextIO) -> None:
        self._file, self._slices = file, 0
        self._offset = -time.monotonic()
        self._waiting: list[_Transfer] = []  # until it is known what the board did between them
        self._wire_free = 0.0
        self._tracks: dict[str, int] = {}
        file.write('{"traceEvents": [\n')
        file.write(json.dumps({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "npu-hil"}}))
        for track in (HOST, WIRE, CORE, LAYERS):
            self._track_id(track)

    def now(self) -> float:
        self.place()
        return time.monotonic() + self._offset

    def transfer(self, transfer: _Transfer) -> None:
        self._waiting.append(transfer)
        if len(self._waiting) > _MOST_WAITING:
            self.place()

    def place(self, work: Iterable[BoardWork] = ()) -> None:
        """The board's work lies before the reply that was awaited longest."""
        transfers, self._waiting = self._waiting, []
        replies = [n for n, each in enumerate(transfers) if n and each.direction == "received"]
        after_work = max(replies, key=lambda n: transfers[n].at - transfers[n - 1].at, default=len(transfers))
        for each in transfers[:after_work]:
            self._place_transfer(each)
        if work := list(work):
            seconds = max(each.start + each.seconds for each in work)
            start = self._wire_free if replies else max(self._wire_free, time.monotonic() + self._offset)
            for part in work:
                self.add(part.track, part.name, start + part.start, part.seconds, cycles=part.cycles)
            self._wire_free = start + seconds
            if not replies:
                self._offset = self._wire_free - time.monotonic()
        for each in transfers[after_work:]:
            self._place_transfer(each)

    def _place_transfer(self, transfer: _Transfer) -> None:
        at, direction, size, seconds = transfer
        start = max(self._wire_free, at + self._offset - (seconds if direction == "received" else 0))
        self._wire_free = start + seconds
        if direction == "received":
            self._offset = max(self._offset, self._wire_free - at)
        self.add(WIRE, direction, start, seconds, bytes=size)

    def add(self, track: str, name: str, start: float, seconds: float, **details: int) -> None:
        self._slices += 1
        if self._slices == MOST_SLICES:
            name, details = f"the timeline ends here, at {MOST_SLICES:,} slices", {}
        if self._slices <= MOST_SLICES:
            # In whole microseconds, or rounding could make neighbours overlap.
            first, last = round(start * 1e6), round((start + seconds) * 1e6)
            place = {"ph": "X", "tid": self._track_id(track), "ts": first, "dur": last - first}
            self._write(place | {"name": name, "args": details})

    def _track_id(self, track: str) -> int:
        if track not in self._tracks:
            self._tracks[track] = number = len(self._tracks) + 1
            self._write({"ph": "M", "tid": number, "name": "thread_name", "args": {"name": track}})
        return self._tracks[track]

    def _write(self, event: dict[str, object]) -> None:
        self._file.write(",\n" + json.dumps({"pid": 1} | event))

    def end(self) -> None:
        self.place()
        self._file.write("\n]}\n")


_current: _Timeline | None = None


@contextlib.contextmanager
def recording(path: Path | None) -> Iterator[None]:
    global _current
    if not path:
        yield
        return
    with as_input_error(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("w", encoding="utf-8")
    with file:
        _current = timeline = _Timeline(file)
        try:
            yield
        finally:
            _current = None
            timeline.end()


def is_recording() -> bool:
    return _current is not None


@contextlib.contextmanager
def on_host(name: str) -> Iterator[None]:
    """Only the main thread is drawn: what others do shows as its waiting."""
    timeline = _current if threading.current_thread() is threading.main_thread() else None
    start = timeline.now() if timeline else 0
    try:
        yield
    finally:
        if timeline and timeline is _current:
            timeline.add(HOST, name, start, timeline.now() - start)


def on_wire(direction: str, size: int, seconds: float) -> None:
    if _current and threading.current_thread() is threading.main_thread():
        _current.transfer(_Transfer(time.monotonic(), direction, size, seconds))


def on_board(work: Iterable[BoardWork]) -> None:
    """What the board did for the request that it has just answered."""
    if _current and threading.current_thread() is threading.main_thread():
        _current.place(work)
