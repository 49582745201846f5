"""One function, built, tried on the simulator, called on a board and judged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from harness.arguments import Argument
from harness.bench.board import Board
from harness.boards.spec import BoardSpec
from harness.errors import BenchError, InputError
from harness.link.reports import TIMER_INTERRUPT, TrapError
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.counters import differences
from harness.run.evidence import GOLDEN
from harness.run.session import BoardSession
from harness.run.workload import Workload
from harness.workloads.kernels.check import CallOutcome, Kernel, name_address, observe_return, observe_stop
from harness.workloads.kernels.dry_run import DryRun, never_returned, try_on_simulator
from harness.workloads.kernels.frame import CallFrame, CallLayout
from harness.workloads.kernels.module import REPORT, KernelModule, Returned
from harness.workloads.kernels.signature import Array, Oracle, Signature

# The shim reads only the low word of the instruction counter.
MAX_INSTRUCTIONS = 4_000_000_000
SHIM_SECONDS = 0.02


@dataclass(frozen=True)
class KernelRun:
    result: WorkloadResult
    outputs: dict[str, Array]  # by name, and the return value as "return"
    cycles: int
    instructions: int


@dataclass(kw_only=True)
class KernelWorkload(Workload):
    sources: Sequence[Path]
    function: str
    arguments: Mapping[str, Argument]
    reference: Oracle
    returns: DTypeLike | None
    flags: Sequence[str]
    layout: int
    stack_bytes: int
    max_instructions: int
    name: str  # empty for one made from the signature
    kind = Kind("kernel", pooled=True)

    def __post_init__(self) -> None:
        files = "+".join(path.name for path in self.sources)
        self._signature = Signature(f"{files}:{self.function}", self.arguments, self.returns)
        self.source = None if self.name else next(iter(self.sources), None)
        self.name = self.name or f"{self._signature.where}({self._signature})"

    def run(self, session: BoardSession) -> KernelRun:
        """Bad input raises InputError, and leaves no result."""
        seen = CallOutcome([])
        with session.running(self) as result:
            kernel = self._build(session.board.spec)
            result.image_id, result.toolchain = kernel.module.image.id, kernel.module.image.toolchain
            seen = _KernelCall(session, result, kernel).run()
        counts = _counts(seen.returned)
        return KernelRun(result, seen.outputs, counts.get("cycles", 0), counts.get("instructions", 0))

    def _build(self, spec: BoardSpec) -> Kernel:
        signature = self._signature
        for name, lowest in (("layout", 0), ("stack_bytes", 0), ("max_instructions", 1)):
            value = getattr(self, name)
            if not isinstance(value, int) or not lowest <= value <= MAX_INSTRUCTIONS:
                raise InputError(
                    f"{signature.where}: {name} is a whole number from {lowest} to {MAX_INSTRUCTIONS:,}"
                )
        module = KernelModule(self.sources, self.function, self.flags, spec)
        placement = CallLayout(signature, self.stack_bytes, module.span, spec)
        expected = signature.expected(self.reference)
        return Kernel(module, placement, expected, self.layout, self.max_instructions)


class _KernelCall:
    def __init__(self, session: BoardSession, result: WorkloadResult, kernel: Kernel) -> None:
        self._session, self._result, self._kernel = session, result, kernel
        self._frame = CallFrame(kernel.placement, kernel.expected)
        self._dry_run = try_on_simulator(kernel, self._frame, session.board.spec)
        self._called = False

    def run(self) -> CallOutcome:
        session, dry_run = self._session, self._dry_run
        if dry_run.escapes:
            remark = "found on the simulator; the board was spared, as the call leaves its own memory"
            return self._conclude(CallOutcome([*dry_run.seen.problems, remark]))
        try:
            session.connect(self._result, uses_npu=False)
            seen = session.recovering(self._result, self._ask)
        except BenchError:
            if self._is_broken:
                self._conclude(dry_run.seen)
            else:
                self._result.cases.append(Case(name=self._result.name, verdict=Verdict.NOT_RUN))
            raise
        return self._conclude(seen)

    @property
    def _is_broken(self) -> bool:
        return bool(self._dry_run.seen.problems) and not self._dry_run.beyond_simulator

    def _ask(self) -> CallOutcome:
        if self._called and self._is_broken:
            remark = "found on the simulator; the board stopped answering during the call"
            return CallOutcome([*self._dry_run.seen.problems, remark])
        board = self._session.board
        board.load(self._kernel.module.image)
        with self._session.counting_traffic(self._result) as link:
            board.fill(self._frame.stack, int.from_bytes(self._frame.stack_pattern, "little"))
            self._called = True
            seen = _call(board, self._kernel, self._frame, self._dry_run)
        link.payload_bytes += sum(array.nbytes for array in self._kernel.placement.signature.arrays.values())
        link.payload_bytes += sum(array.nbytes for array in seen.outputs.values()) + REPORT.size
        return CallOutcome(seen.problems + self._against_simulator(seen), seen.returned, seen.outputs)

    def _against_simulator(self, seen: CallOutcome) -> list[str]:
        golden, spec, not_checked = self._dry_run.seen, self._session.board.spec, self._result.not_checked
        if self._dry_run.beyond_simulator:
            not_checked.append(f"instructions and cycles: the simulator lacks part of {spec.march}")
            return []
        if seen.problems:
            return [] if golden.problems else ["the same image is right on the simulator: suspect the board"]
        if golden.problems:
            return [*golden.problems, "found on the simulator; it did not show on the board"]
        assert seen.returned and golden.returned
        compared = [("retired instructions", seen.returned.instructions, golden.returned.instructions, 0.0)]
        if spec.cpu_model:
            compared.append(
                ("cycles", seen.returned.cycles, golden.returned.cycles, spec.tolerance.cpu_cycles)
            )
        else:
            not_checked.append("cycles: the board names no cpu_model")
        return differences(compared)

    def _conclude(self, seen: CallOutcome) -> CallOutcome:
        golden = _counts(self._dry_run.seen.returned)
        if not self._session.board.spec.cpu_model:
            golden.pop("cycles", None)
        case = Case(
            name=self._result.name,
            verdict=Verdict.FAIL if seen.problems else Verdict.PASS,
            output=[value for array in seen.outputs.values() for value in _listed(array)],
            cpu=_counts(seen.returned),
            golden_cpu=golden,
            problems=seen.problems,
        )
        self._result.cases.append(case)
        if seen.problems:
            self._session.run.evidence.mismatch(case.name, seen.problems[0], lambda: self._tensors(seen))
            self._result.findings.append(Finding(summary=seen.problems[0], details=seen.problems[1:]))
        return seen

    def _tensors(self, seen: CallOutcome) -> dict[str, Array]:
        tensors: dict[str, Array] = {}
        for name, array in seen.outputs.items():
            if not np.array_equal(array, expected := self._kernel.expected[name]):
                tensors |= {f"output_{name}": array, f"output_{name}{GOLDEN}": expected}
        return tensors


def _call(board: Board, kernel: Kernel, frame: CallFrame, dry_run: DryRun) -> CallOutcome:
    seconds = dry_run.board_cycles / board.spec.core_hz + SHIM_SECONDS
    writes = [(kernel.placement.stack_top, bytes(frame.data))]
    try:
        reply = board.call(kernel.module_arguments, seconds=seconds, writes=writes, uses_npu=False)
    except TrapError as error:
        trap = error.trap
        if trap.cause == TIMER_INTERRUPT:
            cause = never_returned(kernel, f"{seconds:.2g} s", trap.pc)
        else:
            cause = f"{trap.name} at {name_address(kernel, trap.pc)}"
        return observe_stop(kernel, frame, board, cause, trap.stack_pointer)
    return observe_return(kernel, frame, board, Returned.parse(reply))


def _listed(array: Array) -> list[Any]:
    """JSON has null for NaN and infinity."""
    return [value if math.isfinite(value) else None for value in array.ravel().tolist()]


def _counts(returned: Returned | None) -> dict[str, int]:
    return {"cycles": returned.cycles, "instructions": returned.instructions} if returned else {}
