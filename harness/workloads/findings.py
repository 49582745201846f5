"""From failed cases to findings. Diagnosis loads numba, so it is imported only once something has failed."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.inputs.sets import Sample
from harness.jobs.raw import RawJob
from harness.results.records import Case, Verdict
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from harness.workloads.models.plan import PlanModule

DIAGNOSED_INPUTS = 3


class ModelFailure(NamedTuple):
    sample: Sample
    case: Case
    sample_before: Sample | None


def report_model_failures(
    session: BoardSession, result: WorkloadResult, plan: PlanModule, failures: list[ModelFailure]
) -> None:
    """`failures` are the first few. The bench may have failed since."""
    if not failures:
        return
    from harness.workloads.models.findings import diagnose_model

    kinds: dict[frozenset[str], list[ModelFailure]] = {}
    for failure in failures:
        kinds.setdefault(frozenset(map(_kind, failure.case.problems)), []).append(failure)
    alike = sorted(kinds.values(), key=len, reverse=True)[:DIAGNOSED_INPUTS]
    # Failures beyond those at hand are taken to be of the commonest kind.
    counts = [result.cases.verdicts[Verdict.FAIL] - sum(map(len, alike[1:])), *map(len, alike[1:])]
    for (failure, *_), count in zip(alike, counts, strict=True):
        diagnose_model(session, result, plan, failure, count, use_board=_board_is_usable())


def report_replay_failures(session: BoardSession, result: WorkloadResult, path: Path) -> None:
    """The bench may have failed since."""
    if result.cases.verdicts[Verdict.FAIL]:
        from harness.diagnosis.job_findings import diagnose_file

        diagnose_file(session, result, path, use_board=_board_is_usable())


def report_job_failure(
    session: BoardSession, result: WorkloadResult, job: RawJob, case: Case, earlier: Sequence[RawJob]
) -> None:
    """`earlier` ran before `job`, since the last reset. Clear a hang first; the board may be reset here."""
    from harness.diagnosis.job_findings import diagnose_job

    diagnose_job(session, result, job, case, earlier, use_board=_board_is_usable())


def _kind(problem: str) -> str:
    return re.sub(r"(is the first of|:).*", "", problem.removeprefix("layer by layer: "))


def _board_is_usable() -> bool:
    """Not while a bench error or Ctrl-C is on its way up through the caller."""
    return sys.exception() is None
