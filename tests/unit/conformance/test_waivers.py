from dataclasses import replace

import pytest

from harness.jobs.build import build_job
from harness.jobs.raw import Segment
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.results.records import BoardInfo, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.jobs import BoardJobs
from harness.run.scoreboard import Scoreboard
from harness.sim.known_defects import KNOWN_DEFECTS
from harness.virtual.npu_defects import INVENTED_DEFECTS
from harness.workloads.conformance.edges import edge_jobs, plain_layer
from harness.workloads.conformance.faults import fault_jobs
from harness.workloads.conformance.sequences import sequence_jobs
from tests.unit.conformance.fakes import BareBoard, board_spec

SPEC = board_spec()
ALL = list(KNOWN_DEFECTS)
POOL = build_job("pool", [plain_layer(Opcode.GLOBAL_AVERAGE_POOL)], SPEC)
CONV = build_job("conv", [plain_layer(Opcode.CONV2D)], SPEC)


def run(board, *jobs):
    scoreboard = board if isinstance(board, Scoreboard) else Scoreboard(board)
    result = WorkloadResult(name="", kind=Kind("jobs"), board=BoardInfo(name="", kind="virtual"))
    checker = BoardJobs(scoreboard)
    result.cases.extend(checker.check(job).case for job in jobs)
    scoreboard.report(result)
    return result


def outcomes(result):
    return [(case.verdict, case.waived) for case in result.cases]


def test_a_waived_case_passes_and_names_just_the_defects_that_it_shows():
    result = run(BareBoard(ALL, ALL), POOL, POOL, CONV, CONV)
    assert result.verdict is Verdict.PASS
    assert [case.waived for case in result.cases] == [[], ["stale-pool-sums"], [], ["macs-accumulate"]]
    assert result.notes == []


def test_a_defect_that_is_not_listed_still_fails():
    result = run(BareBoard(ALL, ["macs-accumulate"]), CONV, POOL, POOL)
    assert [case.verdict for case in result.cases] == [Verdict.PASS, Verdict.PASS, Verdict.FAIL]


@pytest.fixture(scope="module")
def jobs():
    return [job for opcode in Opcode for job in edge_jobs(opcode, SPEC)] + list(sequence_jobs(SPEC))


@pytest.mark.slow
@pytest.mark.parametrize("other", INVENTED_DEFECTS)
def test_seven_waivers_hide_no_other_defect(other, jobs):
    checker = BoardJobs(Scoreboard(BareBoard([*ALL, other], ALL)))
    plain = BoardJobs(Scoreboard(BareBoard([other])))
    # Only the jobs around the first that shows it, as the others would pass anyway.
    first = next(index for index, job in enumerate(jobs) if plain.check(job).case.verdict is Verdict.FAIL)
    chosen = jobs if other == "rare-bit-flip" else [CONV, POOL, *jobs[max(0, first - 1) : first + 1]]
    assert any(checker.check(job).case.verdict is Verdict.FAIL for job in chosen)


def test_one_more_wrong_bit_in_a_waived_output_fails():
    board = BareBoard(ALL, ALL)
    run(scoreboard := Scoreboard(board), POOL)
    read = board.read
    board.read = lambda address, size: bytes(b ^ (i == 32) for i, b in enumerate(read(address, size)))
    (case,) = run(scoreboard, POOL).cases
    assert (case.verdict, case.waived) == (Verdict.FAIL, [])
    assert case.problems[0].startswith("1 of 75 bytes differ")


def test_a_line_that_expects_something_else_is_not_waived():
    ((address, data),) = POOL.expect
    wrong = replace(POOL, expect=(Segment(address, bytes([data[0] ^ 1]) + data[1:]),))
    assert outcomes(run(BareBoard(ALL, ALL), POOL, wrong))[1] == (Verdict.FAIL, [])


def test_the_npu_state_is_found_out_where_the_board_was_not_followed():
    board = BareBoard(ALL, ALL)
    for job in (CONV, POOL):
        board.run_job(job.job_base, job.job_count, 0, job.memory)
    clamp = build_job("clamp", [plain_layer(Opcode.CLAMP, 40)], SPEC)
    result = run(board, clamp, POOL, POOL)
    macs = ["macs-accumulate"]
    assert outcomes(result) == [(Verdict.PASS, names) for names in (macs, macs, [*macs, "stale-pool-sums"])]


def test_a_waiver_that_no_longer_applies_is_reported_and_the_others_stay():
    result = run(BareBoard(["macs-accumulate"], ALL), CONV, POOL, POOL, CONV)
    assert outcomes(result)[2:] == [(Verdict.PASS, ["macs-accumulate"])] * 2
    assert ["stale-pool-sums no longer applies" in note for note in result.notes] == [True]


@pytest.mark.parametrize(("defects", "waived"), [(ALL, ["weight-minus-128"]), ([], [])])
def test_a_fault_that_does_not_come_is_waived(defects, waived):
    job = next(job for job in fault_jobs(SPEC, []) if "weight(-128)" in job.name)
    result = run(BareBoard(defects, ALL), job)
    assert outcomes(result) == [(Verdict.PASS, waived)]
    assert bool(result.notes) != bool(waived)


def test_a_job_that_would_hang_is_not_sent():
    board = BareBoard(ALL, ALL)
    result = run(board, build_job("tall", [LayerSpec(Opcode.CLAMP, h=256)], SPEC))
    assert (result.verdict, board.npu_age.jobs) == (Verdict.NOT_RUN, 0)
    assert "wide-output" in result.not_checked[0]


@pytest.mark.parametrize("first", [plain_layer(Opcode.GLOBAL_AVERAGE_POOL), LayerSpec(Opcode.CLAMP, h=256)])
def test_a_later_line_gets_the_right_output_of_a_waived_or_unsent_one(first):
    h, w, channels = first.output_shape
    reader = LayerSpec(Opcode.MAX_POOL, h=h, w=w, cin=channels, kh=min(h, 2), chained=True)
    both = build_job("both", [first, reader], SPEC)
    writes = replace(both, job_count=1, completed_descriptors=1, expect=both.expect[:1])
    reads = replace(writes, memory=(), job_base=both.job_base + 128, expect=both.expect[1:])
    result = run(BareBoard(ALL, ALL), POOL, writes, reads)
    assert outcomes(result)[1] != (Verdict.PASS, [])
    assert outcomes(result)[2] == (Verdict.PASS, [])
