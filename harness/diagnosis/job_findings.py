"""Findings for raw jobs that we did not generate, which may use earlier ones' memory or be wrong."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.diagnosis.diagnose import Failure
from harness.diagnosis.investigation import investigation_of
from harness.diagnosis.rig import RecentJobs
from harness.diagnosis.symptoms import HANG, observe
from harness.jobs.build import REFUSED_JOB
from harness.jobs.lift import self_contained
from harness.jobs.outputs import expecting_all_outputs
from harness.jobs.raw import RawJob, read_jobs
from harness.results.cases import KEPT_FAILURES
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.run.jobs import SimulatedJobs
from harness.run.session import BoardSession


def diagnose_job(
    session: BoardSession, result: WorkloadResult, job: RawJob, case: Case, earlier: Sequence[RawJob]
) -> None:
    """Diagnose a failed job that followed `earlier` from a reset. Clear a hang first. May reset the board."""
    *before, whole = self_contained([*earlier, job])
    failure = Failure(observe(whole, case, session.board.spec), before)
    investigation_of(session, result).report(failure)


def diagnose_file(session: BoardSession, result: WorkloadResult, path: Path, use_board: bool) -> None:
    """Diagnose the first failed lines of a file whose cases are in `result`."""
    if not result.cases.verdicts[Verdict.FAIL]:
        return
    investigation, board = investigation_of(session, result), session.board
    history, left = RecentJobs(), min(result.cases.verdicts[Verdict.FAIL], KEPT_FAILURES)
    for job, case in zip(self_contained(expecting_all_outputs(read_jobs(path))), result.cases, strict=False):
        if (seed := job.seed) is not None and board.seed is not None:
            history, job = RecentJobs(), replace(job, seed=None)
            if use_board:
                board.restart_npu(seed)
        if job.name.startswith(REFUSED_JOB):
            investigation.rig.primer = job  # the reproducer needs it after a reset, so diagnosis does too
        seen = observe(job, case, session.board.spec)
        if seen.symptoms:
            if SimulatedJobs().check(job).case.problems:
                finding = replace(plain_finding(case), reproducer=str(path))
                finding.details.append("the simulator does not give what this line expects either")
                session.add_finding(result, finding)
            else:
                investigation.report(Failure(seen, list(history)), use_board=use_board)
            if not (left := left - 1):
                break
        if HANG in seen.symptoms:
            history = RecentJobs()
        elif case.verdict is not Verdict.NOT_RUN:
            history.append(job)
    if (more := result.cases.verdicts[Verdict.FAIL] - KEPT_FAILURES) > 0:
        result.notes.append(f"{more} more lines failed, and were not diagnosed")


def plain_finding(case: Case) -> Finding:
    return Finding(summary=f"{case.name}: {case.problems[0]}", details=case.problems[1:])
