"""A file of raw jobs, in order from a reset."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from harness.boards.spec import BoardSpec
from harness.diagnosis.job_findings import diagnose_file
from harness.diagnosis.sweep import sweep
from harness.errors import BenchError, InputError
from harness.jobs.outputs import expecting_all_outputs
from harness.jobs.raw import RawJob, read_jobs
from harness.npu.descriptor import ALIGNMENT, DESCRIPTOR_BYTES, Span
from harness.results.records import Case, Verdict
from harness.results.workload import WorkloadResult
from harness.run.counters import unchecked_counters
from harness.run.jobs import BoardJobs, JobOutcome, in_flash
from harness.run.session import BoardSession, then_diagnose
from harness.run.workload import Workload
from harness.workloads.jobs import JOBS
from harness.workloads.jobs.waveform import Waveform


@dataclass
class JobsWorkload(Workload):
    name: str
    path: Path
    waveform: Path | None = None
    kind = JOBS
    needs = frozenset({"npu"})

    def run(self, session: BoardSession) -> WorkloadResult:
        board, path = session.board, self.path
        with session.running(self) as result:
            count = _check_file(path, board.spec, board.name)
            result.not_checked += unchecked_counters(board.spec)
            with then_diagnose(partial(diagnose_file, session, result, path)):
                JobSequence(
                    session, result, lambda: expecting_all_outputs(read_jobs(path)), self.waveform
                ).run(count)
        return result


class JobSequence:
    """Each job becomes one case. `jobs` is called again where they must be repeated or listed as not run."""

    def __init__(
        self,
        session: BoardSession,
        result: WorkloadResult,
        jobs: Callable[[], Iterable[RawJob]],
        waveform: Path | None = None,
    ) -> None:
        self._waveform_file = waveform
        self._session, self._result, self._source = session, result, jobs
        self._jobs = BoardJobs(session.scoreboard)
        self.starts = [0]  # the jobs that followed a reset

    def run(self, count: int) -> None:
        try:
            self._run(count)
        except BenchError:
            for job in islice(self._source(), len(self._result.cases), None):
                self._result.cases.append(Case(name=job.name, verdict=Verdict.NOT_RUN))
            raise

    def _run(self, count: int) -> None:
        session, result = self._session, self._result
        session.connect(result)
        if not session.board.can_reset:
            result.notes.append(f"the NPU was not reset first: {session.board.missing_wires}")
        elif not session.board.npu_age.fresh:
            session.recovering(result, session.board.reset)
        if waveform := self._waveform_file and Waveform(self._waveform_file, session.board, result):
            waveform.restart()
        with (
            session.counting_traffic(result) as link,
            session.run.options.progress(result.name, count) as advance,
        ):
            for job in self._source():
                if session.board.seed is not None and (job.seed is not None or job.power_cycle):
                    sweep(session, result, self._jobs)
                    session.board.restart_npu(job.seed)
                    self.starts.append(len(result.cases))
                    if waveform:
                        waveform.restart()
                    job = replace(job, power_cycle=None)
                outcome = self._check(job)
                link.payload_bytes += outcome.payload_bytes
                result.cases.append(outcome.case)
                advance()
                if waveform:
                    waveform.follow(job, outcome)
                if outcome.result.hung:
                    session.clear_hang(result)
                    self._jobs = BoardJobs(session.scoreboard)
                    self.starts.append(len(result.cases))
                elif self._jobs.sweep_due:
                    sweep(session, result, self._jobs)
            if waveform:
                waveform.end()
            sweep(session, result, self._jobs)

    def _check(self, job: RawJob) -> JobOutcome:
        return self._session.recovering(self._result, lambda: self._jobs.check(job), self._run_earlier_lines)

    def _run_earlier_lines(self) -> None:
        """They have their verdicts, but a bench fault may have cost the memory and NPU state they left."""
        self._session.board.reset()
        self._jobs = BoardJobs(self._session.scoreboard)
        for job in islice(self._source(), self.starts[-1], len(self._result.cases)):
            self._jobs.check(job)


def _check_file(path: Path, spec: BoardSpec, board: str) -> int:
    """Refuse the file before the board is touched, or count its jobs."""
    count = 0
    for job in expecting_all_outputs(read_jobs(path)):
        count += 1
        array = Span(job.job_base, job.job_count * DESCRIPTOR_BYTES)
        if job.job_base % ALIGNMENT or not job.job_count or array.end > 1 << 32:
            raise InputError(
                f"{path}: job {job.name}: the NPU takes 1 or more descriptors at a multiple of 64"
            )
        stored = [block for block in job.memory if not in_flash(spec, block.span)]
        for block in (*stored, *job.expect):
            if not spec.is_free_ram(block.span):
                raise InputError(
                    f"{path}: job {job.name} uses {block.address:#010x} to {block.span.end:#010x}, "
                    f"which is not RAM that the runner leaves free on board {board}"
                )
    return count
