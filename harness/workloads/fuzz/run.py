"""Random jobs streamed to a board, which goes on after a finding."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from harness.diagnosis.causes import Cause
from harness.diagnosis.diagnose import Failure
from harness.diagnosis.investigation import investigation_of
from harness.diagnosis.sweep import sweep
from harness.diagnosis.symptoms import HANG, Observation
from harness.errors import BenchError
from harness.results.records import Case, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.counters import unchecked_counters
from harness.run.session import BoardSession
from harness.run.workload import Workload
from harness.workloads.fuzz.coverage import Coverage
from harness.workloads.fuzz.stream import FuzzJob, JobStream, job_name

# Each hang costs a reset. Jobs are left out once their trigger has hung this often, and nearly always.
HANGS_TO_BE_SURE = 12
_NEARLY_ALWAYS = 0.8


@dataclass
class FuzzWorkload(Workload):
    seed: int
    jobs: int
    out: Path | None = None  # the folder for reproducers, in place of the run's own
    name: str = "fuzz"
    kind = Kind("fuzz", gated=False)
    needs = frozenset({"npu"})

    def run(self, session: BoardSession) -> tuple[WorkloadResult, Coverage]:
        """Only jobs that were checked count as coverage."""
        board, seed, jobs = session.board, self.seed, self.jobs
        with session.running(self) as result:
            stream = JobStream(board.spec, seed, board.can_reset)
            coverage = Coverage(stream.bins)
            result.not_checked += unchecked_counters(board.spec)
            try:
                session.connect(result)
                campaign = _Campaign(session, result, coverage, self.out)
                with session.run.options.progress(self.name, jobs) as advance:
                    for job in islice(stream, jobs):
                        campaign.run(job)
                        advance()
                campaign.finish()
            except BenchError:
                names = (job_name(seed, number) for number in range(len(result.cases), jobs))
                result.cases.extend(Case(name=name, verdict=Verdict.NOT_RUN) for name in names)
                raise
            finally:
                hit = sum(map(bool, coverage.hits.values()))
                result.metrics |= {"coverage_bins": len(coverage.hits), "coverage_hit": hit}
        return result, coverage


class _Campaign:
    def __init__(
        self, session: BoardSession, result: WorkloadResult, coverage: Coverage, out: Path | None
    ) -> None:
        self._session, self._result, self._coverage = session, result, coverage
        self._investigation = investigation_of(session, result)
        self._investigation.folder = out or session.run.folder
        self._rig = self._investigation.rig
        self._met: Counter[Cause] = Counter()
        self._hung: Counter[Cause] = Counter()
        self._left_out = 0

    def run(self, fuzzed: FuzzJob) -> None:
        job, rig = fuzzed.job, self._rig
        skipped = Case(name=job.name, verdict=Verdict.NOT_RUN, problems=["it would hang as others have"])
        hazards = self._hazards(Failure(Observation(job, skipped), rig.history.latest))
        if any(self._hung[one] >= max(HANGS_TO_BE_SURE, _NEARLY_ALWAYS * self._met[one]) for one in hazards):
            self._result.cases.append(skipped)
            self._left_out += 1
            return
        if fuzzed.from_reset or rig.jobs.sweep_due:
            sweep(self._session, self._result, rig.jobs)
        if fuzzed.from_reset:
            rig.reset()
        with self._session.counting_traffic(self._result) as link:
            before = rig.payload_bytes
            seen = rig.run(job)
            link.payload_bytes += rig.payload_bytes - before
        self._result.cases.append(seen.case)
        if seen.case.verdict is not Verdict.NOT_RUN:
            self._coverage.count(fuzzed.bins)
            self._met.update(hazards)
            self._hung.update(hazards if HANG in seen.symptoms else ())
        if seen.symptoms:
            self._investigation.report(Failure(seen, list(rig.history)[:-1]))

    def finish(self) -> None:
        if self._left_out:
            self._result.not_checked.append(f"{self._left_out} jobs that would hang as others have")
        self._rig.clear_hang()
        sweep(self._session, self._result, self._rig.jobs)

    def _hazards(self, unseen: Failure) -> list[Cause]:
        hangs = (cause for cause in self._investigation.findings if cause.first.symptom == HANG)
        return [
            cause
            for cause in hangs
            if not cause.first.elusive and cause.is_met_by(unseen, self._rig.board.spec)
        ]
