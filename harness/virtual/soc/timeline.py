"""Modelled time in seconds, and what is due to happen in it."""

import math
from collections.abc import Callable

from harness.sim.cpu.clint import find_timer_due, mtime
from harness.sim.cpu.state import NEVER, State
from harness.sim.jit import interpreted

Action = Callable[[], None]


class Timeline:
    """An action is pending at most once: scheduling it again moves it."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._due: dict[Action, int] = {}
        self._clock_set_at = 0
        self._seconds_before = 0.0

    @property
    def seconds(self) -> float:
        return self._seconds_before + (self._state.time - self._clock_set_at) / self._state.core_hz

    @property
    def next_due(self) -> int:
        return min(self._due.values(), default=NEVER)

    def time_at(self, seconds: float) -> int:
        return self._clock_set_at + int((seconds - self._seconds_before) * self._state.core_hz)

    def after(self, seconds: float, action: Action) -> None:
        s = self._state
        self._due[action] = due = s.time + math.ceil(seconds * s.core_hz)
        if not s.injecting:
            s.limit = min(s.limit, due)

    def cancel(self, action: Action) -> None:
        self._due.pop(action, None)

    def run_due(self) -> bool:
        ran = False
        while self.next_due <= self._state.time:
            action = min(self._due, key=self._due.__getitem__)
            del self._due[action]
            action()
            ran = True
        return ran

    def set_core_clock(self, hertz: int) -> None:
        s = self._state
        self._seconds_before, self._clock_set_at = self.seconds, s.time
        s.mtime_origin, s.mtime_since = interpreted(mtime)(s), s.time
        self._due = {
            action: s.time + (due - s.time) * hertz // s.core_hz for action, due in self._due.items()
        }
        s.host_period = s.host_period * hertz // s.core_hz
        s.core_hz = hertz
        s.timer_due = interpreted(find_timer_due)(s)
        if not s.injecting:
            s.limit = s.time  # it was counted in the old clock
