"""Findings for a model: its layers are run as a raw job, which can be cut short and shrunk."""

import re
import zlib
from typing import NamedTuple

from harness.diagnosis.diagnose import Failure
from harness.diagnosis.investigation import investigation_of
from harness.diagnosis.job_findings import plain_finding
from harness.diagnosis.symptoms import Observation
from harness.inputs.sets import Sample
from harness.jobs.build import build_job
from harness.jobs.memory import UnbuildableError
from harness.jobs.raw import RawJob
from harness.jobs.spec import plainest
from harness.npu.result import Counters
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.run.counters import rough_hang_limit
from harness.run.session import BoardSession
from harness.workloads.models.as_job import first_damage, model_job, suspect_jobs
from harness.workloads.models.plan import PlanModule

DIAGNOSED_INPUTS = 3
DIAGNOSED_JOBS = 8  # of a staged plan whose layers do not tell which job failed
_POISON = 0x5AA5_C33C


class ModelFailure(NamedTuple):
    sample: Sample
    case: Case
    sample_before: Sample | None


def diagnose_failures(
    session: BoardSession,
    result: WorkloadResult,
    plan: PlanModule,
    failures: list[ModelFailure],
    use_board: bool,
) -> None:
    """One finding for each kind among the first failures. It stays plain unless the raw job tells more."""
    kinds: dict[frozenset[str], list[ModelFailure]] = {}
    for failure in failures:
        kinds.setdefault(frozenset(map(_kind, failure.case.problems)), []).append(failure)
    alike = sorted(kinds.values(), key=len, reverse=True)[:DIAGNOSED_INPUTS]
    # Failures beyond those at hand are taken to be of the commonest kind.
    counts = [result.cases.verdicts[Verdict.FAIL] - sum(map(len, alike[1:])), *map(len, alike[1:])]
    examined = []
    for (failure, *_), count in zip(alike, counts, strict=True):
        result.findings.append(finding := plain_finding(failure.case))
        finding.occurrences = count
        examiner = _Examiner(session, result, plan, failure, finding)
        if use_board and examiner.upload_is_intact():
            examined.append((examiner, finding))
    # Only now, as raw jobs may write over the parts of a plan that lie in free RAM.
    for examiner, finding in examined:
        if not (plan.on_npu and examiner.diagnose_raw_job()):
            session.announce(result, f"found {finding.summary}")
            examiner.run_plan_again()


def _kind(problem: str) -> str:
    return re.sub(r"(is the first of|:).*", "", problem.removeprefix("layer by layer: "))


class _Examiner:
    def __init__(
        self,
        session: BoardSession,
        result: WorkloadResult,
        plan: PlanModule,
        failure: ModelFailure,
        finding: Finding,
    ) -> None:
        self._session, self._result, self._board = session, result, session.board
        self._plan, self._failure, self._finding = plan, failure, finding

    def upload_is_intact(self) -> bool:
        spans = self._plan.constants
        digests = self._session.recovering(self._result, lambda: self._board.digests(spans))
        if intact := digests == [zlib.crc32(self._plan.image.read(span)) for span in spans]:
            self._finding.details.append(
                "the plan's code, weights and parameters are intact in the board's memory"
            )
        else:
            self._finding.details.append(
                "the board's memory does not hold the code, weights and parameters that were sent: the "
                "upload is corrupt, or something wrote over them; `hil doctor` tests the memory"
            )
        return intact

    def diagnose_raw_job(self) -> bool:
        sample, case, _ = self._failure
        package = self._plan.package
        suspects = suspect_jobs(package, sample.data, case.digests)[:DIAGNOSED_JOBS]
        try:
            if any(map(self._diagnose_job, suspects)):
                return True
        except UnbuildableError as error:
            self._finding.details.append(f"there is no reproducer, as {error}")
            return False
        if suspects:
            self._finding.details.append(
                "its outputs are right, and as a raw job so are its counters: the counting is wrong only "
                "at times, or after something else that ran on the NPU"
                if self._only_counters_are_wrong
                else "its layers pass as a raw job: the failure is intermittent, "
                "or in the plan, core or cache"
            )
            if self._plan.traffic or any(area.is_flash for area in self._plan.areas):
                self._finding.details.append("a raw job has no competing traffic, and nothing in the flash")
        return False

    def _diagnose_job(self, number: int) -> bool:
        sample, case, before = self._failure
        package, spec = self._plan.package, self._board.spec
        job = model_job(case.name, package, sample.data, spec, number)
        # A plan's first input is run twice: whole, and then layer by layer.
        last = before if before and not number else sample
        is_same = last is sample and len(package.jobs) == 1
        earlier = job if is_same else model_job(last.name, package, last.data, spec, number - 1)
        if not (seen := self._run_after(earlier, job)).symptoms:
            return False
        self._result.findings.remove(self._finding)
        investigation, own = investigation_of(self._session, self._result), package.jobs[number]
        failure = Failure(
            seen, list(investigation.rig.history)[:-1], package.layer_names[own.start : own.stop]
        )
        investigation.report(failure, occurrences=self._finding.occurrences)
        investigation.rig.clear_hang()
        return True

    def _run_after(self, earlier: RawJob, job: RawJob) -> Observation:
        rig = investigation_of(self._session, self._result).rig
        rig.reset()
        seen = rig.run(earlier)
        if not (earlier is job and seen.symptoms):
            seen = rig.run(job)
        # The NPU may have carried something over from before the plan, as a counter that is not cleared does.
        for opcode in self._board.spec.opcodes:
            if (
                not seen.symptoms
                and self._only_counters_are_wrong
                and not rig.run(build_job(opcode.name, [plainest(opcode)], self._board.spec)).symptoms
            ):
                seen = rig.run(job)
        return seen

    @property
    def _only_counters_are_wrong(self) -> bool:
        names = (*Counters._fields, "compute cycles")
        return all(any(f"{name}: " in text for name in names) for text in self._failure.case.problems)

    def run_plan_again(self) -> None:
        board, plan, finding = self._board, self._plan, self._finding
        sample, case, _ = self._failure

        def infer() -> tuple[bool, bool]:
            plan.load(board)
            timed = plan.infer(board, sample.data, _POISON, rough_hang_limit(plan.descriptors))
            return timed.job.result.done, timed.job.result.hung

        done, hung = self._session.recovering(self._result, infer)
        if hung:
            finding.details.append("run again, the plan hung")
            self._session.clear_hang(self._result)
        if not done or not plan.keeps_layers:
            return
        if damage := self._session.recovering(self._result, lambda: first_damage(board, plan, sample.data)):
            name, details, finding.wrong_bytes = damage
            finding.details += [f"it repeats, and the first wrong layer is {name}", *details]
        else:
            finding.details.append(f"run again on {case.name}, every layer was right")
