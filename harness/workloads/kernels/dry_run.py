"""A kernel's own image on the simulated core: golden counts, and whether the board may run it at all."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.link.protocol import words
from harness.npu.descriptor import Span
from harness.sim.cpu.bare import BareCore, CallError
from harness.sim.cpu.costs import board_timing
from harness.sim.cpu.isa import EXTENSIONS
from harness.sim.cpu.state import Cause
from harness.workloads.kernels.check import CallOutcome, Kernel, name_address, observe_return, observe_stop
from harness.workloads.kernels.frame import PAGE_BYTES, CallFrame
from harness.workloads.kernels.module import REPORT, Returned

# Core cycles that the board gets for each golden one, and for each instruction allowed if none is known.
SLOWEST_CYCLE, USUAL_INSTRUCTION = 100, 8

_SHIM_ALLOWANCE = 256  # instructions
_ACCESS_FAULTS = (Cause.INSTRUCTION_ACCESS_FAULT, Cause.LOAD_ACCESS_FAULT, Cause.STORE_ACCESS_FAULT)
# In the place of the runner's stack, where no kernel has any business.
_RUNNER_PAGE = Span(0xFFF0_0000, PAGE_BYTES)


@dataclass(frozen=True)
class DryRun:
    seen: CallOutcome
    board_cycles: int  # after these, the board's call is stopped
    escapes: bool = False  # it leaves its memory, and could wreck the runner or a peripheral
    beyond_simulator: bool = False  # it uses an extension that the board has and the simulator lacks


def try_on_simulator(kernel: Kernel, frame: CallFrame, spec: BoardSpec) -> DryRun:
    """Twice, with other guard bytes, as a stray write may happen to store what was there."""
    first = _Simulated(kernel, frame, spec).call()
    if first.seen.problems or first.beyond_simulator:
        return first
    second = _Simulated(kernel, CallFrame(kernel.placement, kernel.expected, other=True), spec).call()
    return second if second.seen.problems else first


def never_returned(kernel: Kernel, limit: str, pc: int) -> str:
    return f"never returned: stopped after {limit}, at {name_address(kernel, pc)}"


class _Simulated:
    def __init__(self, kernel: Kernel, frame: CallFrame, spec: BoardSpec) -> None:
        self._kernel, self._frame, self._spec = kernel, frame, spec
        memories = [kernel.module.span, kernel.placement.span, _RUNNER_PAGE]
        self._core = BareCore(memories, spec.cache, board_timing(spec))
        for address, data in kernel.module.image.segments:
            self._core.write(address, data)
        self._core.write(frame.stack.address, frame.stack_pattern * (frame.stack.size // 4) + frame.data)
        self._core.write(_RUNNER_PAGE.address, words(*kernel.module_arguments))

    def read(self, address: int, size: int) -> bytes:
        return self._core.read(address, size)

    def digests(self, spans: Sequence[Span]) -> list[int]:
        return [zlib.crc32(self.read(*span)) for span in spans]

    def call(self) -> DryRun:
        kernel, image = self._kernel, self._kernel.module.image
        allowed = kernel.max_instructions + _SHIM_ALLOWANCE
        try:
            self._core.call(
                image.address("hil_module_main"), [_RUNNER_PAGE.address], _RUNNER_PAGE.end, allowed
            )
        except CallError as error:
            return self._stopped(error)
        returned = Returned.parse(self.read(image.address("hil_call"), REPORT.size))
        if returned.layout != kernel.layout:
            raise InputError(
                f"{kernel.module.where}: the arguments are of layout {kernel.layout or 'none'}, "
                f"and {kernel.module.function}_layout is {returned.layout or 'not defined'}"
            )
        return DryRun(observe_return(kernel, self._frame, self, returned), SLOWEST_CYCLE * returned.cycles)

    def _stopped(self, error: CallError) -> DryRun:
        kernel, cycles = self._kernel, self._kernel.max_instructions
        if error.cause is None:
            cause = never_returned(kernel, f"{kernel.max_instructions:,} instructions", error.pc)
        else:
            cause = f"{str(error).partition(' at pc ')[0]} at {name_address(kernel, error.pc)}"
            waits = self._spec.cpu_wait_states
            cycles *= USUAL_INSTRUCTION + 2 * max(waits.sram, waits.sdram)  # a fetch, and a load or store
        seen = observe_stop(kernel, self._frame, self, cause, error.stack_pointer)
        beyond = error.cause is Cause.ILLEGAL_INSTRUCTION and _has_other_extensions(self._spec.march)
        return DryRun(seen, cycles, error.cause in _ACCESS_FAULTS, beyond)


def _has_other_extensions(march: str) -> bool:
    letters, *named = march.removeprefix("rv32").split("_")
    return not {*letters, *named} <= EXTENSIONS
