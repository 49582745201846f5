"""Which check catches each of the virtual board's NPU defects, and that a sound board raises no alarm.

Each check has a board of its own, and stops at its first failure. Reproducers are replayed on a board with
the defect, where they must fail, and on the simulator, where they must pass.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.row import Row
from harness.inputs.sources import random_inputs
from harness.jobs.raw import read_jobs
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult
from harness.run.jobs import BoardJobs
from harness.run.session import BoardSession
from harness.sim.known_defects import KNOWN_DEFECTS
from harness.workloads.conformance.groups import GROUPS
from harness.workloads.conformance.run import ConformanceWorkload
from harness.workloads.fuzz.run import FuzzWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import session_on, virtual_target
from testkit.data import public_model
from testkit.diagnosis import JOB_DEFECTS, fails_on_simulator, size_of

SOUND_JOBS = 10_000
FUZZ_JOBS = (100, 500, 2000)  # each run begins with the jobs of the one before
MODELS = {
    "kws": "kws_ref_model",
    "resnet": "pretrainedResnet_quant",
    "anomaly": "ad01_int8",
    "vww": "vww_96_int8",
}
INPUTS = 3
# One needs an output of 256 rows or columns, and one a 513th channel.
NEED_SIZE = ("wide-output", "stale-parameter-window")

Check = Callable[[BoardSession], Iterator[WorkloadResult]]


class Catch(NamedTuple):
    where: str
    size: tuple[int, int] | None  # of the smallest reproducer that holds: descriptors, output bytes


def _models(session: BoardSession) -> Iterator[WorkloadResult]:
    for name, stem in MODELS.items():
        package = obtain_package(public_model(stem))
        yield ModelWorkload(name, package, random_inputs(package.input, INPUTS, 0)).run(session)


def _conformance(session: BoardSession) -> Iterator[WorkloadResult]:
    return (ConformanceWorkload(group).run(session) for group in GROUPS)


def _fuzz(session: BoardSession) -> Iterator[WorkloadResult]:
    return (FuzzWorkload(0, jobs).run(session)[0] for jobs in FUZZ_JOBS)


CHECKS: dict[str, Check] = {"models": _models, "conformance": _conformance, "fuzz": _fuzz}


def _catch(defect: str, check: Check) -> Catch | None:
    target = virtual_target(virtual={"defects": [defect]})
    with tempfile.TemporaryDirectory() as folder, session_on(folder, target) as session:
        result = next((one for one in check(session) if one.verdict is not Verdict.PASS), None)
        if not result:
            return None
        assert result.verdict is Verdict.FAIL, result.bench_error
        paths = [Path(finding.reproducer) for finding in result.findings if finding.reproducer]
        paths.sort(key=lambda path: _rank(size_of(path)))
        size = next((size_of(path) for path in paths if _holds(session, path)), None)
        first = (
            result.cases.failures[0].name.rpartition("-")[2] if result.kind.name == "fuzz" else result.name
        )
        return Catch(first.removeprefix("conformance-"), size)


def _rank(size: tuple[int, int]) -> tuple[int, int]:
    descriptors, output_bytes = size
    return max(descriptors, 2), output_bytes


def _holds(session: BoardSession, path: Path) -> bool:
    session.board.reset()
    jobs = BoardJobs(session.scoreboard)
    fails = any(jobs.check(job).case.verdict is Verdict.FAIL for job in read_jobs(path))
    session.board.reset()
    return fails and not fails_on_simulator(path)


def defect_row(defect: str) -> tuple[Row, set[str]]:
    """With the names of the checks that caught it."""
    catches = {name: catch for name, check in CHECKS.items() if (catch := _catch(defect, check))}
    size = min((catch.size for catch in catches.values() if catch.size), key=_rank, default=None)
    row = Row(
        f"Defect {defect}",
        "; ".join(f"{name} ({catch.where})" for name, catch in catches.items()) or "missed",
        "missed by " + (", ".join(name for name in CHECKS if name not in catches) or "none"),
        f"descriptors: {size[0]}, output bytes: {size[1]}" if size else "no reproducer",
        "2 descriptors" + (", 64 bytes" if defect not in NEED_SIZE else ""),
        bool(size and size[0] <= 2 and (size[1] <= 64 or defect in NEED_SIZE)),
    )
    return row, set(catches)


def sound_row() -> Row:
    with tempfile.TemporaryDirectory() as folder, session_on(folder) as session:
        started = time.monotonic()
        result, coverage = FuzzWorkload(1, SOUND_JOBS).run(session)
        seconds = time.monotonic() - started
    passed = result.cases.verdicts[Verdict.PASS]
    return Row(
        f"Fuzzing a sound board, {SOUND_JOBS:,} jobs",
        f"{SOUND_JOBS - passed} alarms",
        f"{len(coverage.hits):,} bins",
        f"{result.metrics['coverage_hit']:,} bins hit, {SOUND_JOBS / seconds:.0f} jobs a second",
        "no alarm",
        passed == SOUND_JOBS and result.verdict is Verdict.PASS,
    )


def measure() -> Iterator[Row]:
    caught_by = {}
    for defect in JOB_DEFECTS:
        row, caught_by[defect] = defect_row(defect)
        yield row
    caught, total = sum(map(bool, caught_by.values())), len(caught_by)
    yield Row(
        "Defects caught", str(caught), f"{total} defects", "", "all, at least 20", caught == total >= 20
    )
    # Only a job that must be refused has a weight of -128.
    legal = [defect for defect in JOB_DEFECTS if defect in KNOWN_DEFECTS and defect != "weight-minus-128"]
    fuzzed = sum("fuzz" in caught_by[defect] for defect in legal)
    yield Row(
        "Defects of the RTL that 2,000 fuzz jobs find",
        str(fuzzed),
        f"{len(legal)} that a legal job can show",
        "",
        "all",
        fuzzed == len(legal),
    )
    yield sound_row()
