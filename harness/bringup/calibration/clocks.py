"""A board's clocks against the host's, and against one another."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

from harness.boards.spec import BoardSpec
from harness.link.runner import Runner

# A measurement that is too wide, or that contradicts the stated clocks, is repeated for longer.
SECONDS = (0.25, 0.5, 1.0, 2.0)
# The two counters are not read at one instant, and the timer counts in whole ticks.
SKEW_TICKS = 2


class Bounds(NamedTuple):
    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def error(self) -> float:
        """As a share of the middle."""
        return (self.high - self.low) / (self.high + self.low) if self.high else 0

    def allows(self, value: float, slack: float) -> bool:
        return self.low * (1 - slack) <= value <= self.high * (1 + slack)

    def times(self, factor: float) -> "Bounds":
        return Bounds(self.low * factor, self.high * factor)

    def settle(self, stated: int, slack: float) -> int:
        """`stated` if it may be right, else the roundest number that may be, as crystals have round rates."""
        if self.allows(stated, slack):
            return stated
        rounded = (round(self.middle, -zeros) for zeros in range(9, 0, -1))
        return round(next((value for value in rounded if self.allows(value, slack)), self.middle))

    def __str__(self) -> str:
        return f"{self.middle / 1e6:.4g} MHz +/- {100 * self.error:.2f} %"


@dataclass(frozen=True)
class Stretch:
    """What the board counted in a stretch of the host's time."""

    cycles: int
    ticks: int
    seconds: Bounds

    @property
    def core(self) -> Bounds:
        return self._rate(self.cycles)

    @property
    def timer(self) -> Bounds:
        return self._rate(self.ticks)

    @property
    def ticks_per_cycle(self) -> Bounds:
        return Bounds(max(self.ticks - SKEW_TICKS, 0), self.ticks + SKEW_TICKS).times(1 / self.cycles)

    def fits(self, spec: BoardSpec, slack: float) -> bool:
        """A cycle counter that does not advance says nothing of the core's clock."""
        core_fits = self.cycles <= 0 or self.core.allows(spec.core_hz, slack)
        return core_fits and self.timer.allows(spec.timer_hz, slack)

    def _rate(self, count: int) -> Bounds:
        return Bounds(count / self.seconds.high, count / self.seconds.low)


def keeps_real_time(spec: BoardSpec) -> bool:
    return spec.kind not in ("emulated", "simulated")


def count_for(runner: Runner, seconds: float) -> Stretch:
    """The board reads its counters between our request and its reply, so a delay only widens the bounds."""
    asked = time.perf_counter()
    first = runner.clocks()
    answered = time.perf_counter()
    time.sleep(seconds)
    asked_again = time.perf_counter()
    last = runner.clocks()
    passed = Bounds(asked_again - answered, time.perf_counter() - asked)
    return Stretch(last[0] - first[0], last[1] - first[1], passed)


def measure_clocks(runner: Runner, spec: BoardSpec, slack: float, at_least: float = 0) -> Stretch:
    """The first measurement that confirms the stated clocks to within `slack`, else the best one."""
    stretches = []
    for seconds in (seconds for seconds in SECONDS if seconds >= at_least):
        stretches.append(stretch := count_for(runner, seconds))
        if not keeps_real_time(spec) or (stretch.fits(spec, slack) and stretch.seconds.error <= slack):
            return stretch
    return min(stretches, key=lambda stretch: _rank(stretch, spec, slack))


def _rank(stretch: Stretch, spec: BoardSpec, slack: float) -> float:
    """Bounds so wide that they fit anything give way to narrow ones that do not fit."""
    doubt = stretch.seconds.error
    return -math.inf if stretch.fits(spec, slack) and doubt <= 4 * slack else doubt
