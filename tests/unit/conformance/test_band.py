"""The band that a board with no stated memory is held to, and the field that is never compared."""

from dataclasses import replace

from harness.jobs.build import build_job, descriptors_of
from harness.jobs.raw import read_jobs
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Descriptor, Opcode
from harness.npu.result import Counters, Latency
from harness.results.records import Verdict
from harness.run.counters import compare_counters, has_wide_band, nearest_in_band
from harness.run.jobs import BoardJobs, SimulatedJobs
from harness.run.pace import PACE_LAYERS
from harness.run.scoreboard import Scoreboard
from harness.sim.timing import band_width, predict, total
from testkit.data import measurements, measurements_file
from tests.unit.conformance.fakes import BareBoard, board_spec

UNSTATED = board_spec(memory_latency=None)
WIDE = LayerSpec(Opcode.FULLY_CONNECTED, cin=8, cout=256)


def problems(measured, layers):
    golden = nearest_in_band(measured, total(predict(layers)), layers, UNSTATED)
    return compare_counters(measured, golden, UNSTATED)


def slower(counters, cycles):
    return counters._replace(active_cycles=counters.active_cycles + cycles)


def test_the_rtl_passes_behind_every_measured_memory():
    for job in measurements("memories"):
        assert problems(Counters(**job["counters"]), [Descriptor.from_words(job["descriptor"])]) == []


def test_one_cycle_outside_the_band_fails():
    layers = descriptors_of(build_job("", [WIDE], UNSTATED))
    high, low, ideal = (
        total(predict(layers, memory)) for memory in (Latency(99), Latency(9, 9, 2), Latency())
    )
    assert low.compute_cycles < 0.97 * high.compute_cycles
    assert not any(problems(inside, layers) for inside in (high, low, slower(low, 1), slower(high, -1)))
    # A gap that hides a cycle is a stall, so a job without stalls has no band.
    assert all(problems(outside, layers) for outside in (slower(high, 1), slower(low, -1), slower(ideal, -1)))


def test_every_opcode_that_has_a_band_has_a_job_with_a_narrow_one():
    layers = [Descriptor.from_words(job["descriptor"]) for job in measurements("layers")]
    assert {layer.opcode for layer in layers if band_width([layer])} == set(PACE_LAYERS)
    for layer in PACE_LAYERS.values():
        assert not has_wide_band(*descriptors_of(build_job("", [layer], UNSTATED)))


def test_fault_address_is_compared_unless_a_bad_parameter_leaves_it_undriven():
    jobs = [job for job in read_jobs(measurements_file("vectors.jsonl")) if job.fault_code]
    undriven = [job.name for job in jobs if job.fault_code == 1 and not job.fault_address]
    assert undriven
    for checker in (SimulatedJobs(), BoardJobs(Scoreboard(BareBoard(["undriven-fault-address"])))):
        assert {checker.check(job).case.verdict for job in jobs} == {Verdict.PASS}
        cases = [checker.check(replace(job, fault_address=4)).case for job in jobs]
        assert [case.name for case in cases if case.verdict is Verdict.PASS] == undriven


def test_bank_stalls_of_earlier_jobs_are_waived_only_where_that_is_known():
    wide = build_job("", [LayerSpec(Opcode.ADD, w=256)], UNSTATED)
    for known, verdict in [([], Verdict.FAIL), (["bank-stalls-accumulate"], Verdict.PASS)]:
        board = BareBoard(["wide-output", "bank-stalls-accumulate"], known)
        board.run_job(wide.job_base, 1, 0, wide.memory)
        case = BoardJobs(Scoreboard(board)).check(build_job("next", [WIDE], UNSTATED)).case
        assert (case.verdict, case.waived) == (verdict, known)
