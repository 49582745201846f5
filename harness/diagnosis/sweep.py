"""Checking the whole area that raw jobs use, and tracing a stray write there to its job."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from harness.diagnosis.files import save_reproducer
from harness.diagnosis.rig import Scenario
from harness.errors import InputError
from harness.jobs.raw import RawJob, Segment
from harness.results.records import Finding
from harness.results.workload import WorkloadResult
from harness.run.jobs import BoardJobs, named_spans
from harness.run.session import BoardSession
from harness.run.shadow import StrayWrite

_SUMMARY = "stray write far from the job's tensors"
_NOT_SWEPT = "memory far from the tensors, for the jobs just before a recovery"


def sweep(session: BoardSession, result: WorkloadResult, jobs: BoardJobs) -> None:
    """A hit becomes a finding. Tracing the first one runs the latest jobs again."""
    suspects = list(jobs.unswept)
    stray = session.recovering(result, jobs.sweep)
    if jobs.missed_a_sweep and result.recoveries and _NOT_SWEPT not in result.not_checked:
        result.not_checked.append(_NOT_SWEPT)
    if not stray:
        return
    if known := next((finding for finding in result.findings if _SUMMARY in finding.summary), None):
        known.occurrences += 1
        return
    names = " to ".join(dict.fromkeys((suspects[0].name, suspects[-1].name)))
    found = stray.describe(span for job in suspects for span in named_spans(job))
    # On record first, in case the bench fails on the way.
    result.findings.append(finding := Finding(summary=f"{names}: {_SUMMARY}", details=[found]))
    # With the bytes among its own, a job is checked there straight after it has run.
    watching = [
        replace(job, memory=(Segment(stray.address, stray.expected), *job.memory)) for job in suspects
    ]
    if culprit := _first_to_repeat(session, result, watching, stray):
        finding.summary = f"{suspects[culprit[0]].name}: {_SUMMARY}"
        finding.details = [culprit[1].describe(named_spans(suspects[culprit[0]]))]
        watching = watching[: culprit[0] + 1]
        if _first_to_repeat(session, result, watching[-1:], stray):
            watching = watching[-1:]
    else:
        finding.details.append("it did not come again when these jobs were checked one by one")
    try:
        finding.reproducer = str(
            save_reproducer(session.run.folder, "stray write", Scenario(tuple(watching)), session.board.seed)
        )
    except (InputError, OSError) as error:
        finding.details.append(f"the reproducer could not be written: {error}")
    session.announce(result, f"found {finding.summary}")


def _first_to_repeat(
    session: BoardSession, result: WorkloadResult, suspects: Sequence[RawJob], stray: StrayWrite
) -> tuple[int, StrayWrite] | None:
    jobs = BoardJobs(session.scoreboard)
    for index, job in enumerate(suspects):
        outcome = session.recovering(result, partial(jobs.check, job))
        if outcome.result.hung:
            session.clear_hang(result)
        elif outcome.stray and outcome.stray.span.overlaps(stray.span):
            return index, outcome.stray
    return None
