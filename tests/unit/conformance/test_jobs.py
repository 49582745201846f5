import itertools
import re

import pytest

from harness.errors import InputError
from harness.jobs.build import descriptors_of, memory_of
from harness.jobs.raw import read_jobs
from harness.npu.descriptor import DESCRIPTOR_BYTES, Opcode, Span, unpack_words
from harness.npu.result import Fault, ResultCode
from harness.results.records import Verdict
from harness.run.jobs import BoardJobs
from harness.run.scoreboard import Scoreboard
from harness.sim.validation import find_violation
from harness.workloads.conformance.edges import edge_jobs
from harness.workloads.conformance.faults import fault_jobs
from harness.workloads.conformance.memories import memory_jobs
from harness.workloads.conformance.sequences import sequence_jobs
from testkit.data import measurements_file
from testkit.diagnosis import JOB_DEFECTS
from tests.unit.conformance.fakes import BareBoard, board_spec

SPEC = board_spec()


@pytest.fixture(scope="module")
def good_jobs():
    return [*(job for opcode in Opcode for job in edge_jobs(opcode, SPEC)), *sequence_jobs(SPEC)]


@pytest.fixture(scope="module")
def faults():
    """A bare board's memory answers everywhere, so it gives no bus errors."""
    return [job for job in fault_jobs(SPEC, []) if not job.name.endswith("-in-registers")]


def failures(board, jobs):
    checker = BoardJobs(Scoreboard(board))
    return (job.name for job in jobs if checker.check(job).case.verdict is not Verdict.PASS)


@pytest.mark.slow
def test_a_sound_npu_passes_every_job(good_jobs, faults):
    assert {job.result_code for job in good_jobs} == {ResultCode.DONE}
    assert {job.result_code for job in faults[:-1]} == {ResultCode.ERROR}
    assert len({job.name for job in good_jobs + faults}) == len(good_jobs + faults)
    assert list(failures(BareBoard(), good_jobs + faults)) == []


@pytest.mark.slow
@pytest.mark.parametrize("defect", JOB_DEFECTS)
def test_every_defect_fails_a_job(defect, good_jobs, faults):
    assert next(failures(BareBoard([defect]), faults + good_jobs), None)


@pytest.mark.slow
def test_every_ordered_pair_runs_within_a_job_and_across_two(good_jobs):
    opcodes = [[layer.opcode for layer in descriptors_of(job)] for job in good_jobs]
    within = {pair for job in opcodes for pair in itertools.pairwise(job)}
    across = {(first[-1], second[0]) for first, second in itertools.pairwise(opcodes)}
    assert within == across == set(itertools.product(Opcode, repeat=2))


def _refusal(job):
    """The rule that the job's faulting record breaks, and what is required of the NPU for it."""
    array = Span(job.job_base, job.job_count * DESCRIPTOR_BYTES)
    violation = find_violation(unpack_words(memory_of(job.memory).read(*array))[job.fault_descriptor], array)
    if not violation:
        return job.fault_code, job.fault_address, job.fault_info if job.fault_code != Fault.ARITHMETIC else 0
    return (
        re.sub(r"\d+", "", violation.reason),
        job.fault_code,
        job.fault_address - job.job_base,
        job.fault_info,
    )


def test_fault_fields_are_required_for_just_the_violations_that_were_measured(faults):
    measured = {_refusal(job) for job in read_jobs(measurements_file("vectors.jsonl")) if job.fault_code}
    assert {_refusal(job) for job in faults if job.fault_code} == measured


def _flash_jobs(content):
    board, not_checked = BareBoard(), []
    board.memory.write(0, content)
    jobs = [job for job in memory_jobs(SPEC, board.read, not_checked) if "flash" in job.name]
    return board, jobs, not_checked


def test_weights_are_taken_from_a_part_of_the_flash_without_minus_128():
    board, jobs, not_checked = _flash_jobs(b"\x80" * 1024 + bytes(range(64)))
    assert descriptors_of(jobs[-1])[0].weight_base == 1024
    assert (list(failures(board, jobs)), not_checked) == ([], [])
    board.memory.write(1030, b"\x7f")
    with pytest.raises(InputError, match="never writes the flash"):
        BoardJobs(Scoreboard(board)).check(jobs[-1])


def test_a_flash_with_no_legal_weights_is_not_checked():
    _, jobs, not_checked = _flash_jobs(b"\x80" * 8192)
    assert [job.name for job in jobs] == ["input0-in-flash"]
    assert "legal as weights" in not_checked[0]
