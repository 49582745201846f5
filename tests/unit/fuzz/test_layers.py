"""Layer specifications, and the way from them to raw jobs and back."""

import json
from dataclasses import replace

import numpy as np
import pytest

from harness.jobs.build import GUARD_BYTES, build_job, descriptors_of, memory_of
from harness.jobs.lift import lift, self_contained
from harness.jobs.memory import UnbuildableError, free_ram
from harness.jobs.raw import read_jobs
from harness.jobs.spec import LayerSpec, Place
from harness.npu.descriptor import Opcode, Span
from harness.npu.result import Fault, ResultCode
from harness.run.jobs import SimulatedJobs
from testkit.data import measurements_file
from testkit.diagnosis import board_spec

SPEC = board_spec()


def test_free_ram_leaves_out_the_runner():
    assert free_ram(SPEC) == {"sdram": Span(0x3800_0000, 1 << 24), "sram": Span(0x3000_0000, 0x7000)}


@pytest.mark.parametrize("opcode", Opcode)
def test_seeded_outputs_vary_and_start_wrong(opcode):
    side = 1 if opcode == Opcode.FULLY_CONNECTED else 4
    layer = LayerSpec(opcode, h=side, w=side, cin=40, cout=40, kh=2, kw=2, input0_zero=90, output_zero=-70)
    job = build_job("one", [layer], SPEC)
    (block,) = job.expect
    after, before = (
        np.frombuffer(data, np.int8) for data in (block.data, memory_of(job.memory).read(*block.span))
    )
    inside = slice(GUARD_BYTES, -GUARD_BYTES)
    assert np.flatnonzero(before != after).tolist() == list(range(after.size))[inside]
    assert len(set(after[inside])) > 15
    assert np.isin(after[inside], (-128, 127)).mean() < 0.1


def test_operands_lie_where_they_are_asked_to():
    first = LayerSpec(Opcode.CLAMP, h=2, cin=9, input0=Place(memory="sram"), output=Place(4093, 4096, gap=5))
    second = LayerSpec(Opcode.ADD, h=2, cin=9, chained=True, aliased=True, output=Place(address=0x3800_0140))
    one, two = descriptors_of(build_job("two", [first, second], SPEC))
    assert (one.input0_base >> 16, one.output_base % 4096, one.output_row_bytes) == (0x3000, 4093, 14)
    assert (two.input0_base, two.input1_base, two.input1_row_bytes) == (one.output_base, one.output_base, 14)
    assert two.output_base == 0x3800_0140


@pytest.mark.parametrize(
    "layer",
    [
        LayerSpec(Opcode.CLAMP, tile_w=2),
        LayerSpec(Opcode.CLAMP, chained=True),
        LayerSpec(Opcode.CLAMP, input0_zero=128),
        LayerSpec(Opcode.CLAMP, w=8, cin=4096, output=Place(memory="sram")),
        LayerSpec(Opcode.CLAMP, output=Place(memory="flash")),
    ],
)
def test_an_impossible_layer_is_refused(layer):
    with pytest.raises(UnbuildableError):
        build_job("bad", [layer], SPEC)


def test_data_that_overflows_expects_the_fault():
    layer = LayerSpec(Opcode.FULLY_CONNECTED, input0_data=1, weight_data=1, param_data=[2**31 - 1, 1, 0, 0])
    job = build_job("overflow", [layer], SPEC)
    assert (job.result_code, job.fault_code) == (ResultCode.ERROR, Fault.ARITHMETIC)


def test_a_lifted_vector_is_built_again_with_the_outputs_that_the_rtl_gave():
    path = measurements_file("vectors.jsonl")
    good = [job for job in read_jobs(path) if job.result_code == ResultCode.DONE]
    assert (
        len(good) == sum(json.loads(line)["result_code"] == 1 for line in path.read_text().splitlines()) > 80
    )
    for job in good:
        again = build_job(job.name, lift(job), SPEC, Place(address=job.job_base))
        assert descriptors_of(again) == descriptors_of(job)
        for layer in descriptors_of(job):
            if any(block.span.contains(layer.output_span) for block in job.expect):
                outputs = {memory_of(one.expect).read(*layer.output_span) for one in (job, again)}
                assert len(outputs) == 1, job.name


def test_a_line_that_leans_on_an_earlier_one_is_made_whole():
    first = build_job("first", [LayerSpec(Opcode.CONV2D, h=2, w=2, cin=3, cout=5)], SPEC)
    leaning = replace(first, memory=())
    assert SimulatedJobs().check(leaning).case.problems
    same, whole = self_contained([first, leaning])
    assert same == first
    assert not SimulatedJobs().check(whole).case.problems
