import random
from dataclasses import replace
from functools import cache

import pytest

from harness.errors import InputError
from harness.npu.descriptor import Descriptor, Opcode
from harness.npu.encoding import pack_channel_params
from harness.npu.result import IDEAL_MEMORY, JobResult
from harness.sim.known_defects import KNOWN_DEFECTS
from harness.sim.memory import SparseMemory
from harness.virtual.npu_backend import NPU_DEFECTS, create_npu
from harness.virtual.npu_defects import INVENTED_DEFECTS
from tests.unit.sim import rtl
from tests.unit.sim.jobs import BASE, around_output, job_memory, layer, random_layer

# tests/system/test_stray_writes.py has these.
AWAY_FROM_OUTPUT = (
    "write-40-past-end",
    "write-before-start",
    "write-far-away",
    "damages-input",
    "damages-weights",
    "damages-descriptor",
)


@cache
def _jobs() -> list[tuple[Descriptor, SparseMemory]]:
    rng = random.Random(0)
    layers = [random_layer(rng) for _ in range(250)] + [layer(Opcode.FULLY_CONNECTED, cin=4, cout=520)] * 2
    jobs = [(d, job_memory(d, seed=seed)) for seed, d in enumerate(layers)]
    large_sum = layer(Opcode.FULLY_CONNECTED)
    jobs.append((large_sum, job_memory(large_sum)))
    jobs[-1][1].write(large_sum.param_base, pack_channel_params([1 << 25], 1 << 30, -20))
    return jobs


@cache
def _outcomes(*defects: str, seed: int = 0) -> list[tuple[JobResult, bytes]]:
    npu, outcomes = create_npu(defects, IDEAL_MEMORY, None, seed), []
    for d, contents in _jobs():
        memory = contents.copy()
        outcomes.append((npu.run(memory, BASE, 1), around_output(memory, d)))
        if outcomes[-1][0].hung:
            npu.reset()
    npu.close()
    return outcomes


def test_there_are_enough_and_each_has_one_line():
    assert len(INVENTED_DEFECTS) >= 15
    assert len(NPU_DEFECTS) == len(INVENTED_DEFECTS) + len(KNOWN_DEFECTS)
    assert all(text and "\n" not in text for text in NPU_DEFECTS.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in INVENTED_DEFECTS if name not in AWAY_FROM_OUTPUT])
def test_each_shows_on_legal_jobs_in_a_way_of_its_own(name):
    assert all(result.done for result, _ in _outcomes())
    assert _outcomes(name) != _outcomes()
    assert all(_outcomes(name) != _outcomes(other) for other in INVENTED_DEFECTS if other != name)


@pytest.mark.parametrize(("name", "percent"), [("slow-1-percent", 1), ("slow-opcode", 2)])
def test_slow_boards_differ_in_cycles_alone(name, percent):
    for (d, _), (sound, expected), (slow, found) in zip(_jobs(), _outcomes(), _outcomes(name), strict=True):
        struck = name == "slow-1-percent" or d.opcode == Opcode.DEPTHWISE3X3
        cycles = sound.counters.active_cycles
        assert 0 <= slow.counters.active_cycles - cycles * (1 + struck * percent / 100) + 1e-6 < 1
        assert (replace(slow, counters=slow.counters._replace(active_cycles=cycles)), found) == (
            sound,
            expected,
        )


def test_rare_flips_are_single_bits_and_follow_the_seed():
    flips = [
        (int.from_bytes(expected) ^ int.from_bytes(found)).bit_count()
        for (_, expected), (_, found) in zip(_outcomes(), _outcomes("rare-bit-flip"), strict=True)
    ]
    assert set(flips) == {0, 1} and sum(flips) < 10
    assert (
        _outcomes("rare-bit-flip", seed=0) == _outcomes("rare-bit-flip") != _outcomes("rare-bit-flip", seed=1)
    )


def test_all_at_once_cope_with_every_vector():
    npu = create_npu(list(NPU_DEFECTS), IDEAL_MEMORY, None)
    for job in rtl.lines("vectors"):
        npu.reset()
        result, _ = rtl.run(npu, job)
        if job["fault_address"]:
            assert (result.fault_code, result.fault_address) == (job["fault_code"], job["fault_address"])


def test_unknown_names_and_defects_in_a_cosimulation_are_refused():
    with pytest.raises(InputError, match=r"'stuck_lane'.*stuck-lane"):
        create_npu(["stuck_lane"], IDEAL_MEMORY, None)
    with pytest.raises(InputError, match="co-simulated NPU"):
        create_npu(["stuck-lane"], IDEAL_MEMORY, "cat")
