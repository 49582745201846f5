"""The board around the chip: power, the reset line, the FPGA's configuration, flash and defects."""

import time
from pathlib import Path

import numpy as np

from harness.boards.virtual import VirtualSettings
from harness.errors import InputError
from harness.npu.result import Fault, JobResult, Latency, LatencyMap, MemoryTiming, ResultCode
from harness.sim.cpu.costs import cpu_timing
from harness.sim.cpu.hart import Hart
from harness.sim.cpu.state import READABLE, WORD
from harness.sim.known_defects import UNDRIVEN, PowerOnFault, spelled_out
from harness.sim.memory import BusError, Memory
from harness.sim.npu import Npu, faulted
from harness.virtual.bench_defects import CLOCK_DIVISOR, STUCK_ADDRESS_BIT, STUCK_DATA_LINE
from harness.virtual.nor import NorFlash
from harness.virtual.npu_backend import NPU_DEFECTS, create_npu
from harness.virtual.rtl_link import RtlLink
from harness.virtual.soc.chip import Chip, ChipOptions
from harness.virtual.soc.memories import NAMED_SPANS, WAIT_STATE_KEYS, Memories
from harness.virtual.soc.npu import with_stalls
from harness.virtual.supply import Supply

NOISE_BYTES = 200


class _Engine:
    """The NPU's computing, with the bench's jitter and a hang or a fault to order."""

    def __init__(self, settings: VirtualSettings, latency: MemoryTiming) -> None:
        defects = [name for name in spelled_out(settings.defects) if name in NPU_DEFECTS]
        if defects and settings.npu_command:
            raise InputError(f"the defect {defects[0]!r} cannot be put into a co-simulated NPU")
        command = settings.npu_command if settings.npu_protocol == 1 else None
        self.backend = create_npu(defects, latency, command, settings.seed)
        self.hang_next = self.fault_next = False
        self.supply = Supply(settings.npu_hz, settings.seed)
        self._cosimulated = bool(settings.npu_command)
        self._jitter = settings.jitter / 100
        self._random = np.random.default_rng([settings.seed, 1])

    def connected_supply(self) -> Supply:
        """It has a say in the NPU's results from when it is first set."""
        if self._cosimulated or not isinstance(self.backend, Npu):
            raise InputError("a co-simulated NPU has no invented supply or clock")
        if self.supply not in self.backend.defects:
            self.backend.defects += (self.supply,)
        return self.supply

    def run(self, memory: Memory, base: int, count: int) -> JobResult:
        if self.hang_next:
            self.hang_next = False
            return JobResult(result_code=ResultCode.NONE, hung=True)
        if self.fault_next:
            self.fault_next = False
            return faulted(JobResult(result_code=ResultCode.NONE), Fault.DESCRIPTOR, UNDRIVEN)
        result = self.backend.run(memory, base, count)
        self.supply.count_job(result.counters.active_cycles)
        if not self._jitter:
            return result
        return with_stalls(
            result, round(result.counters.dma_stall_cycles * self._random.uniform(0, self._jitter))
        )


def _memory_timing(settings: VirtualSettings) -> MemoryTiming:
    main = Latency(settings.read_latency, settings.write_latency, settings.read_gap, settings.write_gap)
    own = [(span, one.latency) for name, one in settings.latencies.items() for span in NAMED_SPANS[name]]
    return LatencyMap(main, tuple(own)) if own else main


class BoardModel:
    """`chip` is None while the board has no power, or its FPGA no design."""

    def __init__(self, settings: VirtualSettings) -> None:
        defects = spelled_out(settings.defects)
        divisor = CLOCK_DIVISOR if "uart-wrong-baud" in defects else 1
        self.powered = False
        self.chip: Chip | None = None
        self.boots_at: float | None = None  # by time.monotonic, while it is slow to come up
        self._settings = settings
        self._noise = b""
        self._random = np.random.default_rng([settings.seed, 0])
        latency = _memory_timing(settings)
        self._options = ChipOptions(
            core_hz=settings.core_hz // divisor,
            npu_hz=settings.npu_hz,
            timer_hz=settings.timer_hz // divisor,
            latency=latency.at(None),
            npu_defects=defects,
            timing=cpu_timing(settings.cpu_model, settings.cpu_wait_states, WAIT_STATE_KEYS),
            cache=settings.cache,
            bus_errors_trap=settings.bus_errors_trap,
            cycle_counter_start=settings.cycle_counter_start,
            cycle_counter_stuck="cycle-counter-stopped" in defects,
            rx_open="uart-rx-open" in defects,
        )
        self.memories = Memories(
            cached=settings.cache != "none",
            psram=settings.psram,
            # The SDRAM is 16 bits wide, so each line carries two bits of a word.
            data_lines=WORD ^ (0x1_0001 << STUCK_DATA_LINE) * ("ram-data-line" in defects),
            address_lines=WORD ^ (1 << STUCK_ADDRESS_BIT) * ("ram-address-line" in defects),
        )
        self._flash = NorFlash(
            self.memories.flash,
            settings.flash_part,
            settings.flash_quad_enabled,
            write_protected="flash-write-protected" in defects,
        )
        if settings.flash_file:
            self._flash.keep_in(settings.flash_file)
        if settings.flash_image:
            self._flash.load_image(settings.flash_image)
        self.engine = _Engine(settings, latency)
        self.rtl: RtlLink | None = None  # it takes the engine's place
        if settings.npu_command and settings.npu_protocol == 2:
            self.rtl = RtlLink(settings.npu_command, settings, self.memories)

    def debugged_hart(self) -> Hart | None:
        """The hart at the JTAG pins."""
        return self.chip.hart if self.chip and self._settings.jtag and self.chip.system.jtag_at_lp else None

    def power_on(self) -> None:
        if not self.powered:
            self.powered = True
            # The RTL does so three times in four. The reset line changes nothing about it.
            self.engine.fault_next = PowerOnFault.name in self._options.npu_defects
            self.memories.fill_with_garbage(self._random)
            if not self._settings.needs_bitstream:
                self.boots_at = time.monotonic() + self._settings.boot_seconds
                self.boot_if_due()

    def boot_if_due(self) -> None:
        if self.boots_at is not None and time.monotonic() >= self.boots_at:
            self._boot()

    def power_off(self) -> None:
        if self.chip:
            self._flash.lose_power(self.chip.timeline.seconds, self._random)
        self.powered, self.chip, self.boots_at = False, None, None

    def reset(self) -> None:
        if self.chip:
            self._boot()

    def set_supply(self, volts: float) -> None:
        self.engine.connected_supply().set_volts(volts)
        if self.powered and not self.engine.supply.boots:
            self.power_off()
            self.powered = True

    def reset_npu(self) -> None:
        (self.rtl or self.engine.backend).reset()
        if self.chip:
            self.chip.reset_npu()

    def fail_burst(self, number: int) -> None:
        if not (self.rtl and self.chip and 0 <= number < 1 << 32):
            raise InputError("this needs a powered board with `rtl`, and a number of bursts")
        self.rtl.fail_burst(number)

    def configure(self, bitstream: Path) -> None:
        if not self.powered:
            raise InputError("the board has no power")
        if not bitstream.is_file() or bitstream.stat().st_size == 0:
            raise InputError(f"{bitstream}: missing or empty")
        self._boot()

    def hang_core(self) -> None:
        if not self.chip:
            raise InputError("the core is not running")
        self.chip.hart.hang()

    def hang_npu(self) -> None:
        if self.rtl:
            raise InputError("RTL cannot be made to hang")
        self.engine.hang_next = True

    def pause_npu(self) -> None:
        """Ask for a pause of the NPU's clock and end it, as a change of that clock does."""
        if self.rtl:
            raise InputError("the bench does not pause the clock of RTL")
        if not self.chip or not self.engine.backend.acknowledges_pause():
            raise InputError("the NPU does not acknowledge the pause")

    def flip(self, address: int, bit: int) -> None:
        """`bit` counts on from the byte at `address` into the three after it."""
        space, at = self.memories.space, address + bit // 8
        if not 0 <= bit < 32:
            raise InputError(f"bit {bit} is not one of 0 to 31")
        try:
            space.write(at, bytes([space.read(at, 1)[0] ^ 1 << bit % 8]), needing=READABLE)
        except BusError:
            raise InputError(f"no memory at {at:#x}") from None

    def take_sent(self) -> bytes:
        noise, self._noise = self._noise, b""
        return noise + self.chip.take_sent() if self.chip else noise

    def close(self) -> None:
        self.power_off()
        self._flash.close()
        self.engine.backend.close()
        if self.rtl:
            self.rtl.close()

    def _boot(self) -> None:
        self.boots_at = None
        if not self.engine.supply.boots:
            return
        self._flash.finish()  # the reset line does not reach the flash
        (self.rtl or self.engine.backend).reset()
        npu = None if "npu-absent" in self._settings.defects else self.rtl or self.engine
        self.chip = Chip(
            self._options._replace(npu_hz=self.engine.supply.npu_hz), self.memories, self._flash, npu
        )
        for number in range(32):
            self.chip.hart.write_register(number, int(self._random.integers(1 << 32)))
        if "boot-noise" in self._settings.defects:
            self._noise = b"\0".join(self._random.bytes(NOISE_BYTES // 4) for _ in range(4))
