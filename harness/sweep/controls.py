"""Setting a bench's controls, and putting them back to their safe values."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from harness.bench.board import Board
from harness.children import Child
from harness.errors import BenchError
from harness.results.sweep import value_text
from harness.steps import step
from harness.sweep.instruments import Connection
from harness.sweep.meters import MeterReader

# Unless it is sent a line, it runs its arguments when its input closes: that is, when we are killed.
_WATCHDOG = ("sh", "-c", 'read _ || exec "$@" >/dev/null', "sh")


class Controls:
    """Those of a board that a sweep names, set in the bench file's order and restored in reverse."""

    def __init__(self, board: Board, names: Iterable[str]) -> None:
        self._settings = {name: each for name, each in board.spec.controls.items() if name in names}
        self._connections = {n: Connection(board, f"control {n}", each) for n, each in self._settings.items()}
        self._meters = {n: MeterReader(board, c.read_back) for n, c in self._settings.items() if c.read_back}
        self._say = board.say
        self._values: dict[str, float | None] = {}  # of those touched; None while it is uncertain
        self._watchdogs: dict[str, Child] = {}

    @property
    def caveats(self) -> list[str]:
        return [text for each in self._connections.values() for text in each.caveats]

    def set(self, values: Mapping[str, float]) -> None:
        """Those that `values` leaves out go to nominal. It returns when all have settled."""
        settled = 0.0
        for name, control in self._settings.items():
            if (value := values.get(name, control.nominal)) != self._values.get(name):
                self._watch(name)
                self._apply(name, value)
                settled = max(settled, time.monotonic() + control.settle)
        time.sleep(max(0, settled - time.monotonic()))

    def read_back(self) -> None:
        """A control that does nothing would read as a margin without end."""
        for name, meter in self._meters.items():
            with contextlib.closing(meter):
                seen, wanted, control = meter.read(), self._values[name] or 0, self._settings[name]
            if abs(seen - wanted) > (control.tolerance or 0):
                said = f"it was set to {wanted:g} {control.unit}".strip()
                raise BenchError(f"control {name}", f"{said}, but meter {meter.name} reads {seen:g}")

    def close(self) -> None:
        """Each is tried, whatever becomes of the others."""
        failures = []
        with _without_interruption():
            for name in reversed(list(self._values)):
                control = self._settings[name]
                try:
                    self._apply(name, control.safe_value)
                except BenchError as error:
                    safe = f"{value_text(control.safe_value)} {control.unit}".strip()
                    failures.append(
                        f"{name} may not be at its safe value; set it to {safe} by hand ({error})"
                    )
                    self._say(failures[-1])
                if watchdog := self._watchdogs.pop(name, None):
                    watchdog.close(grace=0)
            settle = max((self._settings[name].settle for name in self._values), default=0)
            self._values.clear()
        if failures:
            raise BenchError("control", "; ".join(failures))
        time.sleep(settle)  # whatever uses the board next expects it there

    def _watch(self, name: str) -> None:
        control, connection = self._settings[name], self._connections[name]
        if control.command and name not in self._watchdogs:
            command = [*_WATCHDOG, *connection.words(control.safe_value)]
            error = partial(BenchError, connection.title)
            self._watchdogs[name] = Child(command, error, ends_with_input=True, cwd=connection.folder)

    def _apply(self, name: str, value: float) -> None:
        control, connection = self._settings[name], self._connections[name]
        if not control.min <= value <= control.max:
            raise RuntimeError(f"{name}={value} is outside its limits, and should have been refused")
        self._values[name] = None
        with step(f"set {name} to {value_text(value)}"):
            if control.method:
                connection.call(control.method, int(value) if value == int(value) else value)
            else:
                connection.run(value)
        self._values[name] = value


@contextlib.contextmanager
def _without_interruption() -> Iterator[None]:
    """A second Ctrl-C must not leave a supply raised. Every step in the block has its own timeout."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                stack.callback(signal.signal, each, signal.signal(each, lambda *_: None))
        yield
