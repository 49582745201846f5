"""The check of a plan's constants and of the memory around its tensors, made once for many inputs."""

from collections.abc import Callable

from harness.inputs.sets import Sample
from harness.results.records import Finding
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from harness.run.shadow import first_stray
from harness.workloads.models.plan import PlanModule

INTERVAL = 64  # inputs
_SUMMARY = "memory that the plan must leave alone changed"


class MemoryWatch:
    """A changed weight need not show in any output, and a load would mend it, so it looks before each."""

    def __init__(self, session: BoardSession, result: WorkloadResult, plan: PlanModule) -> None:
        self._board, self._result, self._plan = session.board, result, plan
        self._unchecked: list[Sample] = []
        self._resets = 0  # when the plan was loaded
        self._finding: Finding | None = None
        self._suspects: list[Sample] = []

    @property
    def due(self) -> bool:
        return len(self._unchecked) >= INTERVAL

    def before_running(self, sample: Sample) -> None:
        if not self._unchecked or self._unchecked[-1] is not sample:
            self._unchecked.append(sample)

    def load(self) -> None:
        self.check()
        self._load()

    def check(self) -> None:
        """A hit becomes a finding, and the plan is loaded again."""
        if not self._unchecked:
            return
        if self._board.npu_age.resets != self._resets:
            gap = "the plan's constants and the memory far from its tensors, for the inputs before a reset"
            self._result.not_checked += [gap] * (gap not in self._result.not_checked)
            self._unchecked = []
            return
        problem, (samples, self._unchecked) = self._problem(), (self._unchecked, [])
        if not problem:
            return
        if self._finding:
            self._finding.occurrences += 1
        else:
            names = " to ".join(dict.fromkeys((samples[0].name, samples[-1].name)))
            self._finding, self._suspects = (
                Finding(summary=f"{names}: {_SUMMARY}", details=[problem]),
                samples,
            )
            self._result.findings.append(self._finding)
        self._load()

    def trace(self, run: Callable[[Sample], bool]) -> None:
        """Find the input behind the first hit. `run` runs one, and tells whether the NPU can take another."""
        if not self._finding:
            return
        self._load()
        for sample in self._suspects:
            usable = run(sample)
            if problem := self._problem():
                self._finding.summary, self._finding.details = f"{sample.name}: {_SUMMARY}", [problem]
                return
            if not usable:
                return
        self._finding.details.append(
            "it did not come again when these inputs were checked one by one; `hil doctor` tests the memory"
        )

    def _load(self) -> None:
        self._result.notes += self._plan.load(self._board)
        self._resets = self._board.npu_age.resets

    def _problem(self) -> str | None:
        stray = first_stray(self._board, self._plan.unchanging)
        return stray.describe(self._plan.named_spans) if stray else None
