"""The small register blocks: SYSCTRL, the resource controller, and the SDRAM and PSRAM controllers."""

from harness.boards.virtual import STARVE_REGISTER
from harness.virtual.soc.memories import Memories
from harness.virtual.soc.npu import NpuPeripheral
from harness.virtual.soc.rtl_npu import RtlPeripheral
from harness.virtual.soc.timeline import Timeline


class SystemControl:
    BASE = 0x1000_B000
    TEST_STATUS, HP_RELEASE, JTAG_TO_HP, CLOCK_SELECT = 0x84, 0xA4, 0xAC, 0xB8

    def __init__(self, timeline: Timeline, slow_hz: int, fast_hz: int) -> None:
        self._timeline = timeline
        self._clocks = slow_hz, fast_hz
        self._values = dict.fromkeys(
            (self.TEST_STATUS, self.HP_RELEASE, self.JTAG_TO_HP, self.CLOCK_SELECT), 0
        )

    @property
    def jtag_at_lp(self) -> bool:
        return not self._values[self.JTAG_TO_HP]

    def read(self, offset: int) -> int | None:
        return self._values.get(offset)

    def write(self, offset: int, value: int) -> bool:
        if offset == self.TEST_STATUS:
            if value >> 31 and not self._values[offset]:  # the first write with DONE set is the only one
                self._values[offset] = value & 0x8000_FF01
            return True
        if offset not in self._values or (offset == self.JTAG_TO_HP and self._values[self.HP_RELEASE]):
            return False
        self._values[offset] = value & 1
        if offset == self.CLOCK_SELECT:
            self._timeline.set_core_clock(self._clocks[value & 1])
        return True


class ResourceControl:
    """Only the NPU's entry."""

    BASE = 0x2000_A000
    OWNER, REQUESTS = 0x220, 0x224
    LOCK = 0x100

    def __init__(self, npu: NpuPeripheral | RtlPeripheral | None) -> None:
        self._npu = npu
        self._values = {self.OWNER: 0, self.REQUESTS: 0}

    def read(self, offset: int) -> int | None:
        return self._values.get(offset)

    def write(self, offset: int, value: int) -> bool:
        if self.BASE + offset == STARVE_REGISTER and isinstance(self._npu, RtlPeripheral):
            self._npu.starve(value)
            return True
        if offset == self.OWNER and not self._values[offset] & self.LOCK and value & ~self.LOCK <= 1:
            self._values[offset] = value
        elif offset == self.REQUESTS:
            self._values[offset] = value & 3
        else:
            return False
        if self._npu:
            self._npu.set_resource(self._values[self.OWNER], self._values[self.REQUESTS])
        return True


class SdramControl:
    BASE = 0x1000_D000
    STATUS = 0x0C
    INITIALISING, READY = 1, 8
    START_UP_SECONDS = 200e-6

    def __init__(self, timeline: Timeline) -> None:
        self._status = self.INITIALISING
        timeline.after(self.START_UP_SECONDS, self._become_ready)

    def _become_ready(self) -> None:
        self._status = self.READY

    def read(self, offset: int) -> int | None:
        return self._status if offset == self.STATUS else None

    def write(self, offset: int, value: int) -> bool:
        return False


class PinControl:
    BASE = 0x1001_4000
    PSRAM_PINS = 0x3FE0_0000

    def __init__(self) -> None:
        self._values = {0x34: 0, 0x38: 0}

    @property
    def psram_connected(self) -> bool:
        return all(value & self.PSRAM_PINS == self.PSRAM_PINS for value in self._values.values())

    def read(self, offset: int) -> int | None:
        return self._values.get(offset)

    def write(self, offset: int, value: int) -> bool:
        if offset in self._values:
            self._values[offset] = value
        return offset in self._values


class PsramControl:
    """It never becomes ready unless a PSRAM is fitted and has its pins."""

    BASE = 0x1000_4000
    COMMAND, STATUS = 0x04, 0x08
    READY = 1 << 5
    START_UP_SECONDS = 150e-6

    def __init__(self, timeline: Timeline, memories: Memories, pins: PinControl) -> None:
        self._timeline = timeline
        self._memories = memories
        self._pins = pins
        self._status = 0
        memories.show_psram(False)

    def _become_ready(self) -> None:
        self._status = self.READY
        self._memories.show_psram(True)

    def read(self, offset: int) -> int | None:
        return self._status if offset == self.STATUS else None

    def write(self, offset: int, value: int) -> bool:
        if offset == self.COMMAND and value & 1 and self._memories.has_psram and self._pins.psram_connected:
            self._timeline.after(self.START_UP_SECONDS, self._become_ready)
        return offset == self.COMMAND
