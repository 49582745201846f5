"""Random jobs streamed to a board, which goes on after a finding."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from harness.diagnosis.causes import Cause
from harness.diagnosis.diagnose import Failure
from harness.diagnosis.investigation import investigation_of
from harness.diagnosis.sweep import sweep
from harness.diagnosis.symptoms import HANG, Observation, is_counter
from harness.errors import BenchError
from harness.jobs.raw import DisturbanceKind, RawJob
from harness.results.records import Case, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.counters import unchecked_counters
from harness.run.session import BoardSession
from harness.run.workload import Workload
from harness.sim.known_defects import KNOWN_DEFECTS, avoided_defects
from harness.workloads.fuzz.coverage import Coverage
from harness.workloads.fuzz.disturbances import Disturbed, Disturber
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
    disturb: bool = False
    kind = Kind("fuzz", gated=False)
    needs = frozenset({"npu"})

    def run(self, session: BoardSession) -> tuple[WorkloadResult, Coverage]:
        """Only jobs that were checked count as coverage."""
        board, seed, jobs = session.board, self.seed, self.jobs
        with session.running(self) as result:
            stream = JobStream(board.spec, seed, board.can_reset)
            disturber = Disturber(board.spec, seed, board.can_reset) if self.disturb else None
            coverage = Coverage([*stream.bins, *(disturber.bins if disturber else ())])
            result.not_checked += [
                *unchecked_counters(board.spec),
                *(disturber.left_out if disturber else ()),
                *(
                    f"layers that meet known defect {name}: {KNOWN_DEFECTS[name].condition}"
                    for name in avoided_defects(board.spec.known_defects)
                ),
            ]
            try:
                session.connect(result)
                campaign = _Campaign(session, result, coverage, self.out)
                with session.run.options.progress(self.name, jobs) as advance:
                    for job in islice(stream, jobs):
                        campaign.run(job._replace(disturbed=disturber and disturber.draw(job.job)))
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


def _one_case(runs: list[Case]) -> Case:
    """A job's own run, with what went wrong when it was disturbed and when it ran again."""
    labels = "", "disturbed: ", "the next job: "
    problems = [label + text for label, run in zip(labels, runs, strict=False) for text in run.problems]
    if any(run.verdict is Verdict.FAIL for run in runs):
        return replace(runs[0], verdict=Verdict.FAIL, problems=problems, waived=[])
    return replace(runs[0], waived=sorted({name for run in runs for name in run.waived}))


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
        runs = [self._run(job)]
        seen = runs[0].seen
        try:
            if seen.case.verdict is not Verdict.NOT_RUN:
                self._coverage.count(fuzzed.bins)
                self._met.update(hazards)
                self._hung.update(hazards if HANG in seen.symptoms else ())
                if fuzzed.disturbed and all(map(is_counter, seen.symptoms)):
                    runs += self._disturb(job, fuzzed.disturbed)
        finally:
            self._result.cases.append(_one_case([run.seen.case for run in runs]))
        self._investigation.report_all([run for run in runs if run.seen.symptoms])

    def _run(self, job: RawJob) -> Failure:
        """The jobs before it are listed only if it fails."""
        rig = self._rig
        with self._session.counting_traffic(self._result) as link:
            before = rig.payload_bytes
            seen = rig.run(job)
            link.payload_bytes += rig.payload_bytes - before
        return Failure(seen, list(rig.history)[:-1] if seen.symptoms else [])

    def _disturb(self, job: RawJob, disturbed: Disturbed) -> Iterator[Failure]:
        """The disturbed copy, and then the job itself again, which must be right."""
        yield (run := self._run(disturbed.job))
        result, disturbance = run.seen.result, disturbed.job.disturbance
        assert result
        if not result.done or (disturbance and disturbance.kind is DisturbanceKind.SOFT_RESET):
            self._coverage.count([disturbed.bin])
        if not result.hung:
            yield self._run(job)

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
