"""The whole chip, from one pull of its reset line to the next."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from harness.boards.spec import CacheKind
from harness.boards.virtual import FENCE_REGISTER
from harness.npu.result import IDEAL_MEMORY, Latency
from harness.sim.cpu import uart
from harness.sim.cpu.core import steady_slot
from harness.sim.cpu.costs import CpuTiming
from harness.sim.cpu.hart import Hart
from harness.sim.cpu.isa import Op
from harness.sim.cpu.state import NEVER, STEADY_SLOTS, WIRE_BYTES, WORD, BusReply, Stop
from harness.sim.jit import interpreted
from harness.virtual.rtl_link import RtlLink
from harness.virtual.soc.controls import (
    PinControl,
    PsramControl,
    ResourceControl,
    SdramControl,
    SystemControl,
)
from harness.virtual.soc.fences import FenceMonitor
from harness.virtual.soc.memories import Memories
from harness.virtual.soc.npu import NPU_BASE, Engine, NpuPeripheral
from harness.virtual.soc.rtl_npu import RtlPeripheral
from harness.virtual.soc.timeline import Timeline
from harness.virtual.soc.xpi import RXDATA, XPI_BASE, SerialFlash, Xpi

SLICE_CYCLES = 1 << 18  # about a millisecond of the host's time
POLLING_INSTRUCTIONS = 40  # a loop that finds the UART empty this often does nothing else

_NARROW_STORES: dict[int, int] = {Op.SB: 0b1, Op.SH: 0b11}  # their byte lanes; only RTL is asked about them
_steady_slot = interpreted(steady_slot)


class ChipOptions(NamedTuple):
    core_hz: int = 24_000_000
    npu_hz: int = 72_000_000
    timer_hz: int = 1_000_000
    latency: Latency = IDEAL_MEMORY
    npu_defects: tuple[str, ...] = ()
    timing: CpuTiming = CpuTiming()
    cache: CacheKind = "none"
    bus_errors_trap: bool = False
    cycle_counter_start: int = 0
    cycle_counter_stuck: bool = False
    rx_open: bool = False


class Activity(Enum):
    WORKING = auto()
    BEHIND = auto()  # the slice ended before the time that was asked for
    POLLING = auto()  # waits for the host, but counts while it does
    IDLE = auto()  # nothing will happen until the host does something


class Device(Protocol):
    """Aligned words only. None and False are bus errors."""

    def read(self, offset: int) -> int | None: ...

    def write(self, offset: int, value: int) -> bool: ...


class Chip:
    def __init__(
        self, options: ChipOptions, memories: Memories, flash: SerialFlash, engine: Engine | RtlLink | None
    ) -> None:
        self.hart = Hart(
            memories.space,
            (options.cache,),
            options.timing,
            serve_access=self._serve_access,
            cycle_counter_start=options.cycle_counter_start,
        )
        self._state = s = self.hart.state
        s.core_hz, s.timer_hz = options.core_hz, options.timer_hz
        s.bus_errors_trap, s.cycle_counter_stuck = options.bus_errors_trap, options.cycle_counter_stuck
        s.rx_open, s.sdram_lines = options.rx_open, memories.data_lines
        for register, value in uart.AFTER_RESET.items():
            s.uart[register] = value
        self._wire, self._sent = np.asarray(s.wire), np.asarray(s.sent)

        self.timeline = timeline = Timeline(s)
        self.system = SystemControl(timeline, options.core_hz, options.npu_hz)
        self.npu: NpuPeripheral | RtlPeripheral | None = None
        if isinstance(engine, RtlLink):
            self.npu = RtlPeripheral(s, timeline, engine, options.npu_hz)
        elif engine:
            self.npu = NpuPeripheral(
                s, timeline, memories, engine, options.npu_hz, options.latency, options.npu_defects
            )
        self._fences = FenceMonitor(s)
        pins = PinControl()
        self._devices: dict[int, Device | None] = {
            NPU_BASE: self.npu,
            XPI_BASE: Xpi(timeline, memories, flash),
            SystemControl.BASE: self.system,
            ResourceControl.BASE: ResourceControl(self.npu),
            SdramControl.BASE: SdramControl(timeline),
            PinControl.BASE: pins,
            PsramControl.BASE: PsramControl(timeline, memories, pins),
        }

    def run(self, until: float | None = None) -> Activity:
        """Run for one slice at most, to the modelled second `until` or for as long as anything happens."""
        s, timeline = self._state, self.timeline
        start, retired, traffic = s.time, s.retired, (s.wire_out, s.tx_in)
        s.empty_polls = 0
        while True:
            self._run_due()
            end = NEVER if until is None else timeline.time_at(until)
            due = timeline.next_due
            if s.time >= end:
                return Activity.WORKING
            s.next_probe = s.time
            stop = self.hart.run(min(end, due), SLICE_CYCLES)
            quiet = timeline.next_due == NEVER
            if quiet and s.idle:
                return Activity.IDLE
            if stop == Stop.BUDGET or s.time >= end:
                undisturbed = quiet and traffic == (s.wire_out, s.tx_in) and s.wire_in == s.wire_out
                polling = s.empty_polls * POLLING_INSTRUCTIONS > s.retired - retired
                if undisturbed and polling and not s.tx_busy:
                    return Activity.POLLING
                return Activity.BEHIND if stop == Stop.BUDGET else Activity.WORKING
            if s.time - start > SLICE_CYCLES:
                return Activity.BEHIND

    def reset_npu(self) -> None:
        """Its registers, and its entry in the resource controller."""
        if self.npu:
            self.npu.reset()
        self._devices[ResourceControl.BASE] = ResourceControl(self.npu)
        self.forget_registers()

    def set_host_port(self, baud: int, stop_bits: int) -> None:
        s = self._state
        s.host_period, s.host_frame_bits = round((s.core_hz << uart.WIRE_SHIFT) / baud), 9 + stop_bits

    @property
    def wire_room(self) -> int:
        return WIRE_BYTES - (self._state.wire_in - self._state.wire_out)

    def put_on_wire(self, data: bytes, at: float = 0) -> None:
        """Queue up to `wire_room` bytes from the host, to start no sooner than the modelled second `at`."""
        s = self._state
        if s.wire_in == s.wire_out:
            s.rx_due = max(s.time, self.timeline.time_at(at))
            s.wire_start = max(s.wire_start, s.rx_due << uart.WIRE_SHIFT)
        self._wire[np.arange(s.wire_in, s.wire_in + len(data)) % WIRE_BYTES] = np.frombuffer(data, np.uint8)
        s.wire_in += len(data)

    def take_sent(self) -> bytes:
        count, self._state.sent_count = self._state.sent_count, 0
        return self._sent[:count].astype(np.uint8).tobytes() if count else b""

    def _run_due(self) -> None:
        if self.timeline.run_due():
            self.forget_registers()

    def forget_registers(self) -> None:
        self._state.steady_address[:] = [0] * STEADY_SLOTS

    def _serve_access(self) -> None:
        s = self._state
        self._run_due()
        address = s.address
        device = self._devices.get(address & ~0xFFF)
        if device is None:
            accepted = False
        elif s.operation in _NARROW_STORES:
            lane, lanes = address % 4, _NARROW_STORES[s.operation]
            accepted = isinstance(device, RtlPeripheral) and device.write(
                address & 0xFFC, s.value << 8 * lane & WORD, lanes << lane
            )
        elif s.storing:
            accepted = device.write(address & 0xFFF, s.value)
        else:
            value = self._fences.read() if address == FENCE_REGISTER else device.read(address & 0xFFF)
            accepted, s.value = value is not None, value or 0
        s.reply = BusReply.OK if accepted else BusReply.ERROR
        if accepted and device is self.npu:
            self._fences.note_access(address & 0xFFF, s.value, s.storing)
        if s.storing or address in (XPI_BASE + RXDATA, FENCE_REGISTER):
            self.forget_registers()
        else:
            slot = _steady_slot(address)
            s.steady_address[slot], s.steady_value[slot] = address | 1, s.value if accepted else -1
