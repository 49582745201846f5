"""Golden CPU windows: the board's own image of the plan, run on the simulated core."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.boards.spec import BoardSpec
from harness.errors import InputError, as_input_error
from harness.link.protocol import words
from harness.npu.descriptor import Span, align_up
from harness.npu.registers import IDENTITY, Register, Status
from harness.npu.result import ResultCode
from harness.sim.cpu.bare import BareCore, CallError
from harness.sim.cpu.costs import board_timing
from harness.workloads.models.plan import WINDOWS, PlanModule

# The wait is left out: it follows the NPU's cycles, which are checked, in steps of one poll.
CHECKED_WINDOWS = ("input_copy_cycles", "softmax_cycles")

_STACK_BYTES = 1 << 16
_JOB_ID = 1
_REGIONS_BYTES = 16  # in a workspace, between the arena and input_copy_cycles
_RETURN_TRUE = words(0x00100513, 0x00008067)  # li a0, 1; ret
_RETURN_OK = words(0x00000513, 0x00008067)


class CpuWindows:
    """The NPU's registers are plain memory here, set to say that the job is done."""

    def __init__(self, plan: PlanModule, spec: BoardSpec) -> None:
        assert spec.cpu_model and spec.npu_base is not None
        self._plan = plan
        self._services = plan.image.address("hil_bss_end")
        self._output = self._services + 64
        # Each thing lies in the memory that holds it on the board, and so has the same wait states.
        module, runner = spec.layout.module, spec.layout.runner
        stack = Span(runner.base, min(runner.size, _STACK_BYTES))
        self._regions, self._profile, self._stack_top = stack.address, stack.address + 64, stack.end
        used = Span(module.base, align_up(self._output + 5 * plan.package.output_bytes) - module.base)
        memories = [used, stack, Span(spec.npu_base, 4096), *plan.placed_spans]
        self._core = BareCore(memories, spec.cache, board_timing(spec), skip_thead=plan.skips_thead)
        for address, data in plan.image.segments:
            self._core.write(address, data)
        finished = {
            Register.STATUS: Status.READY | Status.RESULT_VALID,
            Register.RESULT_JOB_ID: _JOB_ID,
            Register.RESULT_CODE: ResultCode.DONE,
        }
        for register, value in (IDENTITY | finished).items():
            self._core.write(spec.npu_base + register, words(value))
        self._core.write(self._services, words(self._services + 4) + _RETURN_TRUE)
        self._core.write(plan.image.address("hil_services"), words(self._services))
        # A user's driver may expect more of the registers. No checked window has any of its time.
        for name in ("submit", "wait", "snapshot_counters") if spec.hal else ():
            function = plan.image.symbols.get(f"rs_npu_{name}")
            if function and function.size >= len(_RETURN_OK):
                self._core.write(function.address, _RETURN_OK)
        self._call("default_regions", self._regions)
        if plan.package.variables:
            self._call("reset_state")

    def predict(self, logits: NDArray[np.int8]) -> dict[str, int]:
        """For a simple plan."""
        plan, package = self._plan, self._plan.package
        self._call("prepare", self._regions, plan.input_address, package.input.size)
        self._core.write(plan.bases.arena + package.output.offset, logits.tobytes())
        self._call("execute", _JOB_ID, 0, self._output, package.output.size, self._profile)
        windows = dict(zip(WINDOWS, struct.unpack("<3Q", self._core.read(self._profile, 24)), strict=True))
        return {name: windows[name] for name in CHECKED_WINDOWS}

    def predict_staged(
        self, data: NDArray[np.int8], layers: Sequence[NDArray[np.int8]]
    ) -> tuple[dict[str, int], list[int]]:
        """The windows, and the cycles of each step on the CPU. `layers` are the golden ones for `data`."""
        plan, package, core = self._plan, self._plan.package, self._core
        self._call("prepare", self._regions, plan.input_address, package.input_bytes)
        (copying,) = struct.unpack(
            "<Q", core.read(plan.bases.arena + package.arena_bytes + _REGIONS_BYTES, 8)
        )
        for offset, part in package.sources(data.tobytes()):
            core.write(plan.bases.arena + offset, part)
        steps = []
        for layer, span, golden in zip(package.layers, plan.output_spans, layers, strict=True):
            if layer.on_cpu:
                steps.append(self._value("cpu_step", layer.number))
            core.write(span.address, golden.tobytes())
        finishing = self._value("finish", self._output)
        return {
            "input_copy_cycles": copying,
            "softmax_cycles": finishing,
            "cpu_step_cycles": sum(steps),
        }, steps

    def _call(self, function: str, *arguments: int) -> None:
        if status := self._value(function, *arguments):
            raise InputError(
                f"{self._plan.package.workload}: the C plan's {function} returns {status - (1 << 32)}"
            )

    def _value(self, function: str, *arguments: int) -> int:
        plan = self._plan
        with as_input_error(f"{plan.package.workload}: the C plan's {function} fails", CallError):
            return self._core.call(
                plan.address(function), [plan.workspace, *arguments], self._stack_top, plan.most_cpu_cycles
            ).value
