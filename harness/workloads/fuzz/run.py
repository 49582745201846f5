"""Random jobs streamed to a board, which goes on after a finding."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from harness.diagnosis.causes import RootCause
from harness.diagnosis.investigation import investigation_of
from harness.diagnosis.symptoms import HANG
from harness.errors import BenchError, InputError
from harness.jobs.raw import DisturbanceKind
from harness.results.records import Case, Finding, LinkTraffic, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.counters import unchecked_counters
from harness.run.session import BoardSession
from harness.run.workload import Workload
from harness.sim.known_defects import KNOWN_DEFECTS, avoided_defects
from harness.workloads.fuzz.batches import Batch, BatchOutcome, in_batches, restart
from harness.workloads.fuzz.coverage import Bin, Coverage
from harness.workloads.fuzz.disturbances import Disturber
from harness.workloads.fuzz.stream import FuzzJob, JobStream, job_name
from harness.workloads.fuzz.trials import Steering, Trial, TrialRunner
from harness.workloads.fuzz.workers import OneWorker, Workers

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
    workers: int = 1
    kind = Kind("fuzz", gated=False)
    needs = frozenset({"npu"})

    def run(self, session: BoardSession) -> tuple[WorkloadResult, Coverage]:
        """Only jobs that were checked count as coverage."""
        board, seed, jobs = session.board, self.seed, self.jobs
        if self.workers > 1 and not (board.open_twin and board.can_reset):
            raise InputError(f"--workers starts copies of a virtual board, and {board.name} is not one")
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
                drawn = (
                    job._replace(disturbed=disturber.draw(job.job) if disturber else None)
                    for job in islice(stream, jobs)
                )
                with session.run.options.progress(self.name, jobs) as advance:
                    if board.open_twin and board.can_reset:
                        campaign.run_batches(in_batches(drawn, jobs, seed, board.seed), self.workers, advance)
                    else:
                        campaign.run_in_a_row(drawn, advance)
                if campaign.left_out:
                    result.not_checked.append(f"{campaign.left_out} jobs that would hang as others have")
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
    """Records each job's trial, in the stream's order, and has its failures diagnosed."""

    def __init__(
        self, session: BoardSession, result: WorkloadResult, coverage: Coverage, out: Path | None
    ) -> None:
        self._session, self._result, self._coverage = session, result, coverage
        self._investigation = investigation_of(session, result)
        self._investigation.folder = out or session.run.folder
        self._rig = self._investigation.rig
        self._met: Counter[RootCause] = Counter()
        self._hung: Counter[RootCause] = Counter()
        self.left_out = 0

    def run_in_a_row(self, jobs: Iterable[FuzzJob], advance: Callable[[], None]) -> None:
        runner = TrialRunner(self._session, self._result)
        for job in jobs:
            try:
                runner.run(job, self._steering())
            except BaseException:
                for trial in runner.trials:
                    self._record(trial, use_board=False)
                raise
            self._record(runner.trials.pop())
            advance()
        runner.finish()

    def run_batches(self, batches: Iterator[Batch], count: int, advance: Callable[[], None]) -> None:
        session, result, seed = self._session, self._result, self._session.board.seed
        try:
            with Workers(session, result, count) if count > 1 else OneWorker(session, result) as workers:
                for outcome in workers.outcomes(batches, self._steering, advance):
                    self._record_batch(outcome, workers.lend_first_board)
        finally:
            self._rig.preparation = self._rig.seed = None
        if seed is not None:
            session.board.restart_npu(seed)

    def _record_batch(self, outcome: BatchOutcome, lend_board: Callable[[], None]) -> None:
        self._take_over(outcome.runner)
        self._rig.seed = outcome.batch.seed
        pending = deque(outcome.runner.trials)
        try:
            while pending and not outcome.error:
                trial = pending.popleft()
                self._rig.preparation = partial(self._prepare_diagnosis, trial, lend_board)
                self._record(trial)
        finally:
            for trial in pending:
                self._record(trial, use_board=False)
        if outcome.error:
            raise outcome.error

    def _take_over(self, runner: TrialRunner) -> None:
        """All that a batch has gathered besides its trials."""
        result, theirs, scoreboard = self._result, runner.result, self._session.scoreboard
        self._rig.effort += runner.rig.effort
        result.recoveries += theirs.recoveries
        result.not_checked += [text for text in theirs.not_checked if text not in result.not_checked]
        if theirs.link:
            before = asdict(result.link or LinkTraffic())
            result.link = LinkTraffic(**{key: before[key] + n for key, n in asdict(theirs.link).items()})
        for finding in theirs.findings:
            if same := next((one for one in result.findings if _gist(one) == _gist(finding)), None):
                same.occurrences += finding.occurrences
            else:
                self._session.add_finding(result, finding)
        scoreboard.loosely_timed |= runner.session.scoreboard.loosely_timed
        for name in runner.session.scoreboard.withdrawn:
            scoreboard.withdraw(name)

    def _prepare_diagnosis(self, trial: Trial, lend_board: Callable[[], None]) -> None:
        """Bring the first board close to the state in which the failure has left its own."""
        lend_board()
        self._investigation.recovering(partial(restart, self._session.board, self._rig.seed))
        for job in [*trial.previous, trial.fuzzed.job]:
            self._rig.run(job)

    def _record(self, trial: Trial, use_board: bool = True) -> None:
        if not trial.runs:
            problems = ["it would hang as others have"]
            self._result.cases.append(
                Case(name=trial.fuzzed.job.name, verdict=Verdict.NOT_RUN, problems=problems)
            )
            self.left_out += 1
            return
        self._result.cases.append(_one_case([run.seen.case for run in trial.runs]))
        if (seen := trial.runs[0].seen).case.verdict is not Verdict.NOT_RUN:
            self._coverage.count(_bins_hit(trial))
            hazards = [cause for cause in self._hangs() if trial.meets(cause, self._rig.board.spec)]
            self._met.update(hazards)
            self._hung.update(hazards if HANG in seen.symptoms else ())
        self._investigation.report_all([run for run in trial.runs if run.seen.symptoms], use_board=use_board)

    def _steering(self) -> Steering:
        sure = {
            cause: len(cause.triggers)
            for cause in self._hangs()
            if self._hung[cause] >= max(HANGS_TO_BE_SURE, _NEARLY_ALWAYS * self._met[cause])
        }
        return Steering(sure, self._rig.primer)

    def _hangs(self) -> list[RootCause]:
        causes = self._investigation.findings
        return [cause for cause in causes if cause.first.symptom == HANG and not cause.first.elusive]


def _gist(finding: Finding) -> str:
    """Its summary without the job's name."""
    return finding.summary.partition(": ")[2] or finding.summary


def _bins_hit(trial: Trial) -> list[Bin]:
    """A disturbance counts if it has come in time."""
    if not (disturbed := trial.fuzzed.disturbed) or len(trial.runs) < 2:
        return trial.fuzzed.bins
    ending, disturbance = trial.runs[1].seen.result, disturbed.job.disturbance
    assert ending
    counts = not ending.done or (disturbance and disturbance.kind is DisturbanceKind.SOFT_RESET)
    return [*trial.fuzzed.bins, *[disturbed.bin] * bool(counts)]
