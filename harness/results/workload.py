"""One workload on one board, and the verdict of several."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from harness.errors import InputError
from harness.results.cases import CaseLog
from harness.results.records import (
    Accuracy,
    BoardInfo,
    Finding,
    FloatComparison,
    LayerMetrics,
    LinkTraffic,
    Verdict,
)
from harness.results.sweep import Sweep


@dataclass(frozen=True)
class Kind:
    """A kind of workload, and how the history and the reports treat its results."""

    name: str
    gated: bool = True  # its metrics are compared from run to run
    varied_cases: bool = False  # its cases are unlike each other, so metrics compare only for the same cases
    pooled: bool = False  # pytest makes many workloads of it, and a summary has one row for them all
    inferences: bool = False  # each case is one inference, so a summary shows the latency


@dataclass(kw_only=True)
class WorkloadResult:
    name: str
    kind: Kind
    board: BoardInfo
    cases: CaseLog = field(default_factory=CaseLog)
    findings: list[Finding] = field(default_factory=list)
    same_causes: list[str] = field(default_factory=list)  # other workloads' findings that it shares
    layers: list[LayerMetrics] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)  # of the whole workload; see metrics.py
    accuracy: Accuracy | None = None
    float_model: FloatComparison | None = None
    sweep: Sweep | None = None
    source: str | None = None  # the file that it is named after, from the current folder
    model_sha256: str | None = None
    image_id: str | None = None
    elf: str | None = None  # the file of the program that failed, or of a user's firmware
    tensors: str | None = None  # the .npz file of the first mismatch
    toolchain: str | None = None
    compiler: str | None = None  # what made the package, unless that is our compiler alone
    link: LinkTraffic | None = None
    notes: list[str] = field(default_factory=list)  # how inputs were converted, warnings
    not_checked: list[str] = field(default_factory=list)
    compared_with: dict[str, str] | None = None  # the gate's `run`, and its `doubt` that it is an ancestor
    recoveries: list[str] = field(default_factory=list)
    bench_error: str | None = None
    stopped: str | None = None  # what else ended it early, such as Ctrl-C or a bad input
    unavailable: str | None = None  # why it was not run at all
    seconds: float = 0.0

    @property
    def figures(self) -> dict[str, float]:
        """The released name of `metrics`."""
        return self.metrics

    def stop(self, cause: BaseException) -> None:
        if isinstance(cause, InputError):
            why = str(cause)
        else:
            why = (
                "interrupted" if isinstance(cause, KeyboardInterrupt) else f"{type(cause).__name__}: {cause}"
            )
        self.stopped = f"after {len(self.cases):,} cases: {why}"

    @property
    def verdict(self) -> Verdict:
        """A disagreement outranks a bench error, as it stands whatever went wrong afterwards."""
        seen = self.cases.verdicts
        if seen[Verdict.FAIL] or self.findings:
            return Verdict.FAIL
        if seen[Verdict.ERROR] or self.bench_error or self.stopped:
            return Verdict.ERROR
        return Verdict.PASS if seen[Verdict.PASS] else Verdict.NOT_RUN


def overall_verdict(results: Iterable[WorkloadResult]) -> Verdict:
    """A run that tested nothing is an error, never a pass."""
    verdicts = {result.verdict for result in results}
    if Verdict.FAIL in verdicts:
        return Verdict.FAIL
    if Verdict.ERROR in verdicts or Verdict.PASS not in verdicts:
        return Verdict.ERROR
    return Verdict.PASS
