"""The NPU against the portable engine on the same core: how many times sooner a plan is done."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.boards.spec import BoardSpec
from harness.errors import BenchError
from harness.inputs.sets import InputSet
from harness.package.model import Package
from harness.reference.check import check_reference
from harness.results.records import Finding, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.session import BoardSession
from harness.run.workload import Workload
from harness.workloads.models.accuracy import Scoring
from harness.workloads.models.run import ModelStream

REQUIRED_SPEEDUP = 2.0
# A path is the job, from submit to the end of the wait, and the steps on the CPU, such as softmax.
# Input copy and caches are left out.
PATH_WINDOWS = ("npu_wait_cycles", "softmax_cycles", "cpu_step_cycles")


def is_qualifying(spec: BoardSpec) -> bool:
    """retroSoC's target is defined for a core that runs at the NPU's clock."""
    return spec.has_npu and spec.core_hz == spec.npu_hz


@dataclass
class SpeedupWorkload(Workload):
    """The cases are those of the NPU's path. There is a speed-up only if both paths passed every input."""

    name: str
    package: Package
    inputs: InputSet
    source: Path | None = None
    kind = Kind("speedup")
    needs = frozenset({"npu"})

    def run(self, session: BoardSession) -> WorkloadResult:
        name, package, inputs, progress = self.name, self.package, self.inputs, session.run.options.progress
        scoring = Scoring(package, inputs)
        checked = check_reference(package, inputs)
        with session.running(self) as result:
            checked.tell(result)
            with progress(name, len(inputs)) as advance:
                ModelStream(session, result, package).run(inputs, advance)
            result.notes += [*inputs.notes, *package.warnings]
            scoring.tell(result)
            if result.verdict is not Verdict.PASS:
                return result
            baseline = WorkloadResult(
                name=f"{name}-on-cpu", kind=result.kind, board=result.board, recoveries=result.recoveries
            )
            try:
                with progress(baseline.name, len(inputs)) as advance:
                    ModelStream(session, baseline, package, use_npu=False).run(inputs, advance)
            finally:
                if baseline.verdict is Verdict.FAIL:
                    result.findings.append(_wrong_baseline(baseline))
            if not result.findings:
                _judge(result, session.board.spec, _path_cycles(result), _path_cycles(baseline))
        return result


def _wrong_baseline(baseline: WorkloadResult) -> Finding:
    details = [f"{case.name}: {problem}" for case in baseline.cases.failures for problem in case.problems]
    return Finding(
        summary="the portable engine on the board's CPU differs from the golden values",
        details=details or [finding.summary for finding in baseline.findings],
    )


def _path_cycles(result: WorkloadResult) -> NDArray[np.int64]:
    cycles = np.array([sum(case.cpu.get(window, 0) for window in PATH_WINDOWS) for case in result.cases])
    if not cycles.all():
        raise BenchError("cycle-counter", "the core's cycle counter stands still; try `hil doctor`")
    return cycles


def _judge(result: WorkloadResult, spec: BoardSpec, npu: NDArray[np.int64], cpu: NDArray[np.int64]) -> None:
    """One counter timed both paths, so their ratio is one of time, whatever the NPU's clock is."""
    speedup = result.metrics["npu_speedup"] = float(cpu.sum() / npu.sum())
    said = (
        f"NPU speed-up {speedup:.2f}x: {_times(npu, spec.core_hz)} against {_times(cpu, spec.core_hz)} "
        "on the CPU"
    )
    if not is_qualifying(spec):
        clocks = f"the core runs at {spec.core_hz / 1e6:g} MHz and the NPU at {spec.npu_hz / 1e6:g} MHz"
        result.notes.append(f"{said}; this does not count for qualification, as {clocks}")
    elif speedup >= REQUIRED_SPEEDUP:
        result.notes.append(f"{said}; at least {REQUIRED_SPEEDUP:g}x is required")
    else:
        result.findings.append(Finding(summary=f"{said}, below the {REQUIRED_SPEEDUP:g}x required"))


def _times(cycles: NDArray[np.int64], hertz: int) -> str:
    median, p99 = np.percentile(1000 * cycles / hertz, (50, 99), method="inverted_cdf")
    return f"median {median:.2f} ms (p99 {p99:.2f})"
