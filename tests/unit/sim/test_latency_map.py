"""The cycle model with a latency for each memory."""

from dataclasses import replace

import pytest

from harness.boards.ports import load_spec
from harness.jobs.build import build_job, descriptors_of
from harness.jobs.spec import LayerSpec, Place
from harness.npu.descriptor import Opcode
from harness.npu.result import Latency, LatencyMap
from harness.sim.timing import predict
from tests.unit.sim.cycle_walk import all_store_cycles, gather_cycles

SPEC = load_spec({})
SRAM, THERE = SPEC.memories["sram"].span, Place(memory="sram")
MAIN, OWN = Latency(12, 6), Latency(3, 2)
CONV = LayerSpec(Opcode.CONV2D, h=5, w=5, cin=19, cout=11, kh=3, kw=3, tile_w=3)
ADD = LayerSpec(Opcode.ADD, h=3, w=3, cin=21)
STREAMED = LayerSpec(Opcode.FULLY_CONNECTED, cin=384, cout=48)


def timed(layer, latency, table=None, **places):
    job = build_job("job", [replace(layer, **places)], SPEC, table or Place())
    (descriptor,) = descriptors_of(job)
    return descriptor, predict([descriptor], latency, table=job.job_base)[0]


def test_inputs_and_outputs_take_the_cycles_of_a_walk_through_their_own_memory():
    both = LatencyMap(MAIN, ((SRAM, OWN),))
    for places, reading, writing in (({"input0": THERE}, OWN, MAIN), ({"output": THERE}, MAIN, OWN)):
        descriptor, timing = timed(CONV, both, **places)
        assert timing.phases["gather"] == gather_cycles(descriptor, reading)
        assert timing.phases["store"] == all_store_cycles(descriptor, writing)


@pytest.mark.parametrize("layer", [CONV, ADD, STREAMED], ids=["conv", "add", "streamed"])
def test_each_operand_pays_its_own_share_of_a_slow_memory_and_no_other(layer):
    """With gaps, so that the cycles which they hide are shared out too."""
    slow = Latency(9, 4, 2, 1)
    only_sram = LatencyMap(Latency(), ((SRAM, slow),))
    shares = []
    for operand in ("table", *layer.operands):
        ideal, mixed = (timed(layer, each, **{operand: THERE})[1] for each in (Latency(), only_sram))
        shares.append(mixed.counters.active_cycles - ideal.counters.active_cycles)
    ideal, whole = (timed(layer, each)[1].counters.active_cycles for each in (Latency(), slow))
    assert min(shares) > 0
    assert sum(shares) == whole - ideal
