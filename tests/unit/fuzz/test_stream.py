"""The fuzzer's jobs: legal, repeatable, cheap, and as broad as the coverage table says."""

from itertools import islice

import pytest

from harness.diagnosis.rig import bytes_of
from harness.jobs.lift import valid_descriptors
from harness.npu.descriptor import FIELDS, Opcode
from harness.npu.result import ResultCode
from harness.workloads.fuzz.coverage import Coverage
from harness.workloads.fuzz.stream import JobStream
from testkit.diagnosis import board_spec

pytestmark = pytest.mark.slow  # they share 2,000 jobs

SPEC = board_spec()


def first_jobs(seed, count):
    return [one.job for one in islice(JobStream(SPEC, seed, True), count)]


@pytest.fixture(scope="module")
def fuzzed():
    stream = JobStream(SPEC, 0, True)
    return Coverage(stream.bins), [(one, valid_descriptors(one.job)) for one in islice(stream, 2000)]


def test_a_seed_gives_the_same_jobs_and_another_seed_others():
    assert first_jobs(3, 20) == first_jobs(3, 20)
    assert all(a.memory != b.memory for a, b in zip(first_jobs(3, 10), first_jobs(4, 10), strict=True))


def test_every_job_is_legal_and_cheap(fuzzed):
    for one, layers in fuzzed[1]:
        assert (one.job.result_code, len(layers)) == (ResultCode.DONE, one.job.job_count)
        assert all(SPEC.is_free_ram(block.span) for block in (*one.job.memory, *one.job.expect))
    sizes = [bytes_of(one.job) for one, _ in fuzzed[1]]
    assert max(sizes) < 400_000
    assert sum(sizes) < 6000 * len(sizes)


def test_2000_jobs_hit_every_bin(fuzzed):
    coverage, jobs = fuzzed
    for one, _ in jobs:
        coverage.count(one.bins)
    assert [str(one) for group in coverage.by_group() for one in group.missed] == []


def test_a_bin_that_names_a_field_is_hit_only_by_a_descriptor_with_that_value(fuzzed):
    for one, layers in fuzzed[1][:500]:
        claims = [claim for claim in one.bins if claim.name in FIELDS]
        assert claims
        for _, name, opcode, value in claims:
            assert any(layer.opcode == opcode and getattr(layer, name) == value for layer in layers)


def test_the_limits_of_the_abi_are_in_the_descriptors(fuzzed):
    layers = [layer for _, some in fuzzed[1] for layer in some]
    limits = dict.fromkeys(["h", "w", "cin", "cout", "oh", "ow"], 4096)
    limits |= {"kh": 16, "kw": 16, "pad_top": 15, "pad_right": 15, "k_slice": 1024, "tile_h": 8, "tile_w": 8}
    convolutions = [layer for layer in layers if layer.opcode == Opcode.CONV2D]
    assert {name: max(getattr(layer, name) for layer in convolutions) for name in limits} == limits
    assert {layer.input0_zero for layer in layers} == set(range(-128, 128))
    for span in ("input0_span", "input1_span", "output_span", "weight_span", "param_span"):
        assert any(getattr(layer, span).address >> 24 == 0x30 for layer in layers)
