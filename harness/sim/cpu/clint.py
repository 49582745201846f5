"""The CLINT: mtime, which is worked out from the core's time, and the two interrupts."""

# ruff: noqa: SIM109  (numba compiles a loop for each `in`)

from harness.sim.cpu.state import NEVER, WORD, State
from harness.sim.jit import callee

CLINT_BASE = 0x1002_0000
MSIP, MTIMECMP, MTIMECMP_HIGH, MTIME, MTIME_HIGH = 0x0, 0x4000, 0x4004, 0xBFF8, 0xBFFC
SOFTWARE_INTERRUPT, TIMER_INTERRUPT, EXTERNAL_INTERRUPT = 3, 7, 11
FAR_SECONDS = 1 << 24


@callee
def mtime(s: State) -> int:
    seconds, cycles = divmod(s.time - s.mtime_since, s.core_hz)
    return s.mtime_origin + seconds * s.timer_hz + cycles * s.timer_hz // s.core_hz


@callee
def find_timer_due(s: State) -> int:
    if s.mtimecmp_high >> 30:
        return NEVER
    ticks = max(0, (s.mtimecmp_high << 32 | s.mtimecmp_low) - s.mtime_origin)
    seconds, ticks = divmod(ticks, s.timer_hz)
    if seconds > FAR_SECONDS:
        return NEVER
    return s.mtime_since + seconds * s.core_hz - (-ticks * s.core_hz // s.timer_hz)


@callee
def pending_interrupts(s: State) -> int:
    lines = s.msip << SOFTWARE_INTERRUPT | s.external_interrupt << EXTERNAL_INTERRUPT
    return lines | (1 << TIMER_INTERRUPT if s.time >= s.timer_due else 0)


@callee
def read_clint(s: State, offset: int) -> int:
    """The register's value, or -1 for a bus error."""
    if offset == MSIP:
        return s.msip
    if offset == MTIMECMP:
        return s.mtimecmp_low
    if offset == MTIMECMP_HIGH:
        return s.mtimecmp_high
    if offset == MTIME or offset == MTIME_HIGH:
        s.changed = 1
        return mtime(s) >> (offset - MTIME) * 8 & WORD
    return -1


@callee
def write_clint(s: State, offset: int, value: int) -> bool:
    if offset == MSIP:
        s.msip = value & 1
    elif offset == MTIMECMP:
        s.mtimecmp_low = value
    elif offset == MTIMECMP_HIGH:
        s.mtimecmp_high = value
    elif offset == MTIME or offset == MTIME_HIGH:
        shift = (offset - MTIME) * 8
        s.mtime_origin = mtime(s) & ~(WORD << shift) | value << shift
        s.mtime_since = s.time
    else:
        return False
    s.timer_due = find_timer_due(s)
    return True
