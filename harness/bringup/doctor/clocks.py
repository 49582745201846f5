"""The verdicts on a board's clocks and its cycle counter."""

from harness.boards.spec import BoardSpec
from harness.bringup.calibration.clocks import Bounds, Stretch
from harness.errors import BenchError

SLACK = 0.03  # about what a UART tolerates
CLOCKS_PER_BIT = 16
STANDARD_BAUDS = (921_600, 460_800, 230_400, 115_200, 57_600, 38_400, 19_200, 9_600)


def judge_clocks(stretch: Stretch, baud: int, spec: BoardSpec) -> str:
    """`baud` is the rate at which the runner answered."""
    if stretch.ticks <= 0:
        raise BenchError(
            "baud-clock",
            f"the timer moved by {stretch.ticks} ticks in {stretch.seconds.low:.2f} s, expected "
            f"{spec.timer_hz:,} a second. Check its clock, and port_time() in the board's port",
        )
    core = _core_clock(stretch, baud, spec)
    seen = f"{baud:,} baud, core {core}, timer {stretch.timer}"
    if baud == spec.baud and stretch.fits(spec, SLACK):
        return seen
    core_hz = core.settle(spec.core_hz, SLACK / 10)
    timer = stretch.ticks_per_cycle.times(core_hz) if stretch.cycles > 0 else stretch.timer
    settings = f"`core_hz: {core_hz}`, `timer_hz: {timer.settle(spec.timer_hz, 0)}`"
    if spec.baud * CLOCKS_PER_BIT > core_hz:
        slower = next(
            (rate for rate in STANDARD_BAUDS if rate * CLOCKS_PER_BIT <= core_hz), STANDARD_BAUDS[-1]
        )
        settings += f", `baud: {slower}`"
    raise BenchError(
        "baud-clock",
        f"found {seen}; expected {spec.baud:,} baud, {spec.core_hz / 1e6:g} MHz and {spec.timer_hz / 1e6:g} "
        f"MHz. Mend the board's clock, or set {settings} under NpuBoard; "
        "a runner in the flash must then be written again",
    )


def judge_cycle_counter(stretch: Stretch, spec: BoardSpec) -> str:
    if stretch.cycles <= 0:
        raise BenchError(
            "cycle-counter",
            f"mcycle moved by {stretch.cycles:,} in {stretch.ticks:,} ticks of the timer, expected it to "
            "advance. Check that start.S clears mcountinhibit, and that the core was built with its counters",
        )
    seen = f"{stretch.cycles:,} cycles in {stretch.ticks:,} ticks of the timer"
    if not stretch.ticks_per_cycle.allows(spec.timer_hz / spec.core_hz, 2 * SLACK):
        raise BenchError(
            "cycle-counter",
            f"counted {seen}, expected {stretch.ticks * spec.core_hz // spec.timer_hz:,}. "
            "Check `core_hz` and `timer_hz`, and that mcycle has all its 64 bits",
        )
    return seen


def _core_clock(stretch: Stretch, baud: int, spec: BoardSpec) -> Bounds:
    if stretch.cycles > 0:
        return stretch.core
    return Bounds(1 - SLACK, 1 + SLACK).times(spec.core_hz * baud / spec.baud)
