"""A core with memory and nothing else, which calls one function at a time for its golden cycle count."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.boards.spec import CacheKind
from harness.npu.descriptor import Span
from harness.sim.cpu.address_space import AddressSpace, whole_pages
from harness.sim.cpu.costs import LP_1_TIMING, CpuTiming
from harness.sim.cpu.hart import Hart
from harness.sim.cpu.state import PAGE_BYTES, PROGRAM_BUFFER, READABLE, WRITABLE, Cause, Stop

RA, SP, A0 = 1, 2, 10
ARGUMENT_REGISTERS = 8
STACK_ALIGNMENT = 16
RETURN_ADDRESS = PROGRAM_BUFFER  # never mapped here, so returning to it stops the core
SLICE_CYCLES = 1 << 24


class CallResult(NamedTuple):
    """The counts run from the function's first instruction to its return, both included."""

    value: int  # a0, unsigned
    cycles: int
    instructions: int


class CallError(Exception):
    """The function trapped, or with a `cause` of None, did not return in time."""

    def __init__(self, message: str, cause: Cause | None, pc: int, stack_pointer: int) -> None:
        super().__init__(f"{message} at pc {pc:#010x}")
        self.cause = cause
        self.pc = pc
        self.stack_pointer = stack_pointer


class BareCore:
    """`cache` only makes that kind of instruction legal: with no DMA beside the core, no cache shows."""

    def __init__(
        self,
        memories: Iterable[Span],
        cache: CacheKind = "none",
        timing: CpuTiming = LP_1_TIMING,
        skip_thead: bool = False,
    ) -> None:
        pages = sorted({page for span in memories for page in whole_pages(span)})
        self._space = AddressSpace(len(pages) * PAGE_BYTES)
        first = self._space.allocate(len(pages) * PAGE_BYTES)
        self._space.pages[pages] = [
            offset // 4 | READABLE | WRITABLE
            for offset in range(first, first + len(pages) * PAGE_BYTES, PAGE_BYTES)
        ]
        self._hart = Hart(self._space, (cache, "thead") if skip_thead else (cache,), timing)
        s = self._hart.state
        s.stop_on_trap = s.bus_errors_trap = 1
        s.mcountinhibit = 0

    def read(self, address: int, size: int) -> bytes:
        """Outside the memories this and `write` raise BusError."""
        return self._space.read(address, size)

    def write(self, address: int, data: bytes) -> None:
        self._space.write(address, data)

    def call(self, address: int, args: Sequence[int], stack_top: int, max_instructions: int) -> CallResult:
        """Arguments are 32-bit words, passed as the ilp32 ABI says. Other registers keep their values."""
        hart, s = self._hart, self._hart.state
        spilled = b"".join((value % 2**32).to_bytes(4, "little") for value in args[ARGUMENT_REGISTERS:])
        stack = (stack_top - len(spilled)) & -STACK_ALIGNMENT
        self.write(stack, spilled)
        for number, value in ((RA, RETURN_ADDRESS), (SP, stack), *enumerate(args[:ARGUMENT_REGISTERS], A0)):
            hart.write_register(number, value)
        s.pc, s.waiting = address, 0
        hart.empty_pipeline()
        start, retired = s.time, s.retired
        while (allowed := max_instructions - (s.retired - retired)) >= 0 and not s.waiting:
            if hart.run(s.time + min(allowed + 1, SLICE_CYCLES), SLICE_CYCLES) != Stop.TRAP:
                continue
            if s.pc == RETURN_ADDRESS:
                return CallResult(hart.read_register(A0), s.time - start, s.retired - retired)
            raise self._trap()
        raise CallError(f"no return within {max_instructions:,} instructions; still", None, s.pc, s.x[SP])

    def _trap(self) -> CallError:
        s = self._hart.state
        cause = Cause(s.cause)
        message = cause.name.lower().replace("_", " ")
        if cause == Cause.ILLEGAL_INSTRUCTION:
            message += f" {s.instruction if s.instruction & 3 == 3 else s.instruction & 0xFFFF:#x}"
        elif Cause.MISALIGNED_LOAD <= cause <= Cause.STORE_ACCESS_FAULT:
            message += f" of address {s.address:#010x}"
        return CallError(message, cause, s.pc, s.x[SP])
