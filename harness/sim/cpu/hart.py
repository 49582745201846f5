"""The LP hart, as a debug module and the rest of the chip see it."""

from collections.abc import Callable, Sequence

import numpy as np

from harness.sim.cpu.address_space import PROGRAM_BUFFER_OFFSET, AddressSpace
from harness.sim.cpu.core import run_core
from harness.sim.cpu.costs import LP_1, LP_1_TIMING, CpuTiming
from harness.sim.cpu.isa import instruction_table
from harness.sim.cpu.privileged import DCSR_STEP, enter_debug_mode
from harness.sim.cpu.state import (
    CACHE_LINES,
    NEVER,
    NOWHERE,
    PAGE_BYTES,
    PROGRAM_BUFFER,
    READABLE,
    WORD,
    Cause,
    HaltCause,
    State,
    Stop,
)
from harness.sim.jit import interpreted

EBREAK = 0x0010_0073
COUNTERS_STOPPED = 5
PROGRAM_BUFFER_CYCLES = 1 << 20  # enough for a write to a full UART; a loop in the buffer fails

_STATE_TYPE = np.dtype(State)
_BUFFER_PAGE = PROGRAM_BUFFER // PAGE_BYTES
_BUFFER_WORD = PROGRAM_BUFFER_OFFSET // 4
_ACCESS = int(Stop.ACCESS)


class Hart:
    """`serve_access` answers, in the state, an access to a register that the compiled core does not hold."""

    def __init__(
        self,
        space: AddressSpace,
        cache_kinds: tuple[str, ...] = (),
        timing: CpuTiming = LP_1_TIMING,
        serve_access: Callable[[], None] | None = None,
        cycle_counter_start: int = 0,
    ) -> None:
        self.state = s = State()
        if timing.model == "hazard3":
            s.pipelined, s.wait_regions, s.register_waits = 1, len(timing.memories), timing.registers
            for region, (span, waits) in enumerate(timing.memories):
                s.wait_start[region], s.wait_end[region] = span.address, span.end
                s.wait_cycles[region] = waits
        else:
            s.jump_cycles, s.register_cycles = LP_1.jump_extra, LP_1.register_extra
        s.has_peripherals = serve_access is not None
        s.sdram_lines = s.mtimecmp_low = s.mtimecmp_high = WORD
        s.timer_due = NEVER
        self._serve_access = serve_access
        self._hung_at = 0
        self._cycle_counter_start = cycle_counter_start
        self._pages, self._words = space.pages.data, space.words.data
        states = np.frombuffer(memoryview(s).cast("B"), dtype=_STATE_TYPE)
        self._arguments = (states, space.pages, space.words, instruction_table(LP_1, cache_kinds))
        self.reset(halt=False)

    @property
    def halted(self) -> bool:
        return bool(self.state.halted)

    def halt(self) -> None:
        if not self.state.halted:
            interpreted(enter_debug_mode)(self.state, HaltCause.REQUEST)

    def resume(self) -> None:
        """With dcsr.step set, the hart is halted again on return."""
        s = self.state
        if s.halted:
            s.pc, s.halted, s.stepped, s.expected_pc = s.dpc, 0, 0, NOWHERE
            if s.dpc != self._hung_at:
                s.hung = 0
            if s.dcsr & DCSR_STEP:
                while not (s.halted or s.hung):
                    self.run(s.time + 1, budget=1)

    def hang(self) -> None:
        """Stop as if in an endless loop with interrupts off, until reset or sent elsewhere by a debugger."""
        s = self.state
        s.hung, self._hung_at = 1, s.dpc if s.halted else s.pc

    def read_register(self, number: int) -> int:
        """One of x0 to x31."""
        return self.state.x[number]

    def write_register(self, number: int, value: int) -> None:
        if number:
            self.state.x[number] = value & WORD

    def execute_program_buffer(self, words: Sequence[int]) -> bool:
        """Run `words` and an implicit ebreak on the halted hart. False if they raise an exception."""
        s, store = self.state, self._words
        index = _BUFFER_WORD
        for word in words:
            store[index] = word
            index += 1
        store[index] = EBREAK
        self._pages[_BUFFER_PAGE] = _BUFFER_WORD | READABLE
        s.pc, s.injecting, s.cause = PROGRAM_BUFFER, 1, 0
        self.run(s.time + PROGRAM_BUFFER_CYCLES, PROGRAM_BUFFER_CYCLES)
        self._pages[_BUFFER_PAGE] = s.injecting = 0
        return s.cause == Cause.BREAKPOINT

    def reset(self, halt: bool) -> None:
        """The hart alone, with whatever its data cache held. x1 to x31 have no reset value."""
        s = self.state
        s.pc = s.mstatus = s.mie = s.mtvec = s.mepc = s.mcause = s.mscratch = s.minstret = 0
        s.reservation = s.waiting = s.hung = s.halted = s.stepped = s.dcsr = s.dpc = s.tselect = 0
        s.mcountinhibit, s.mcycle = COUNTERS_STOPPED, self._cycle_counter_start
        s.tdata1[:] = s.tdata2[:] = [0, 0]
        s.line_tag[:] = s.line_dirty[:] = [0] * CACHE_LINES
        self.empty_pipeline()
        if halt:
            interpreted(enter_debug_mode)(s, HaltCause.RESET)

    def empty_pipeline(self) -> None:
        """The next instruction is fetched over an idle bus, and no branch is predicted."""
        s = self.state
        s.expected_pc = NOWHERE
        s.bus_owner = s.bus_wait = s.bus_promised = s.fetch_waiting = s.memory_stage = 0

    def run(self, limit: int, budget: int) -> int:
        """Run until the time `limit`, which `serve_access` may bring forward, and say why it stopped."""
        s = self.state
        s.limit, s.budget = limit, budget
        while (stop := run_core(*self._arguments)) == _ACCESS and self._serve_access:
            self._serve_access()
        return stop


def compile_core() -> None:
    """Compile or load the core now, rather than while a host waits for an answer."""
    Hart(AddressSpace(0)).run(0, 0)
