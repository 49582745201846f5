"""The IEEE 1149.1 test access port, with the RISC-V debug transport's registers behind it."""

from collections.abc import Iterator
from functools import lru_cache

from harness.virtual.jtag.debug_module import DebugModule
from harness.virtual.jtag.timing import IDLE_HINT

(RESET, IDLE, SELECT_DR, CAPTURE_DR, SHIFT_DR, EXIT1_DR, PAUSE_DR, EXIT2_DR, UPDATE_DR) = range(9)
(SELECT_IR, CAPTURE_IR, SHIFT_IR, EXIT1_IR, PAUSE_IR, EXIT2_IR, UPDATE_IR) = range(9, 16)

# Indexed by state, then by TMS.
_NEXT = (
    (IDLE, RESET),
    (IDLE, SELECT_DR),
    (CAPTURE_DR, SELECT_IR),
    (SHIFT_DR, EXIT1_DR),
    (SHIFT_DR, EXIT1_DR),
    (PAUSE_DR, UPDATE_DR),
    (PAUSE_DR, EXIT2_DR),
    (SHIFT_DR, UPDATE_DR),
    (IDLE, SELECT_DR),
    (CAPTURE_IR, RESET),
    (SHIFT_IR, EXIT1_IR),
    (SHIFT_IR, EXIT1_IR),
    (PAUSE_IR, UPDATE_IR),
    (PAUSE_IR, EXIT2_IR),
    (SHIFT_IR, UPDATE_IR),
    (IDLE, SELECT_DR),
)
_SHIFTING = frozenset({SHIFT_DR, SHIFT_IR})
_ACTING = _SHIFTING | {RESET, CAPTURE_DR, UPDATE_DR, CAPTURE_IR, UPDATE_IR}
_IR_BITS, _ADDRESS_BITS = 5, 7
_IDCODE, _DTMCS, _DMI = 0x01, 0x10, 0x11
_READ, _WRITE, _BUSY = 1, 2, 3
_DMIRESET, _DMIHARDRESET = 1 << 16, 1 << 17


@lru_cache(maxsize=4096)
def _walk(state: int, tms: int, cycles: int) -> tuple[list[tuple[int, int, int]], int]:
    """The states passed that do something, as (state, first cycle, cycles), and the state reached."""
    steps, done = [], 0
    while done < cycles:
        following = _NEXT[state][tms]
        count = cycles - done if following == state else 1
        if state in _ACTING:
            steps.append((state, done, count))
        state = following
        done += count
    if state == RESET:  # it acts without a further clock
        steps.append((RESET, done, 0))
    return steps, state


class Tap:
    def __init__(self, idcode: int, module: DebugModule, latencies: Iterator[int]) -> None:
        self._idcode = idcode
        self._module = module
        self._latencies = latencies
        self._now = self._shift = 0
        self._width = 1
        self.reset()

    def reset(self) -> None:
        """What TRST does. The debug module is not part of it."""
        self._state = RESET
        self._instruction = _IDCODE
        self._dmi_status = self._dmi_data = self._dmi_done_at = 0

    def jam(self) -> None:
        """Stay busy until TRST, as the transport may when it powers up in a random state."""
        self._dmi_done_at = 1 << 62

    @property
    def tdo(self) -> int:
        return self._shift & 1 if self._state in _SHIFTING else 0

    def clock(self, cycles: int, tms: int, tdi: int) -> int:
        """Clock with TMS held. TDI and the returned TDO have the first cycle in bit 0."""
        steps, self._state = _walk(self._state, tms, cycles)
        tdo = 0
        for state, start, count in steps:
            if state in _SHIFTING:
                mask = (1 << count) - 1
                through = self._shift | (tdi >> start & mask) << self._width
                tdo = (through & mask) << start
                self._shift = through >> count
            elif state == CAPTURE_DR:
                self._shift, self._width = self._capture(self._now + start)
            elif state == UPDATE_DR:
                self._update(self._shift, self._now + start)
            elif state == CAPTURE_IR:
                self._shift, self._width = 1, _IR_BITS
            else:
                self._instruction = self._shift if state == UPDATE_IR else _IDCODE
        self._now += cycles
        return tdo

    def _capture(self, now: int) -> tuple[int, int]:
        if self._instruction == _DMI:
            if now < self._dmi_done_at:
                self._dmi_status = _BUSY
            return self._dmi_status or self._dmi_data << 2, _ADDRESS_BITS + 34
        if self._instruction == _DTMCS:
            return IDLE_HINT << 12 | self._dmi_status << 10 | _ADDRESS_BITS << 4 | 1, 32
        return (self._idcode, 32) if self._instruction == _IDCODE else (0, 1)

    def _update(self, value: int, now: int) -> None:
        if self._instruction == _DTMCS and value & (_DMIRESET | _DMIHARDRESET):
            self._dmi_status = 0
        elif self._instruction == _DMI and not self._dmi_status:
            if value & 3 == _READ:
                self._dmi_data = self._module.read(value >> 34, now)
            elif value & 3 == _WRITE:
                self._module.write(value >> 34, value >> 2 & 0xFFFF_FFFF, now)
            else:
                return
            self._dmi_done_at = now + next(self._latencies)


class NoTap:
    """An open cable or an unpowered chip: TDO stays at its pull-up."""

    tdo = 1

    def reset(self) -> None:
        pass

    def clock(self, cycles: int, tms: int, tdi: int) -> int:
        return (1 << cycles) - 1
