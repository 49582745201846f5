import random
from dataclasses import replace

import numpy as np
import pytest

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.npu.descriptor import Descriptor, Opcode
from harness.package.model import Bases
from harness.sim.golden import GoldenModel
from harness.sim.hazards import hazards
from harness.sim.known_defects import KNOWN_DEFECTS, UNDRIVEN, known_defects
from harness.sim.memory import BusError
from harness.sim.npu import Npu
from testkit.data import public_model
from tests.unit.sim import rtl
from tests.unit.sim.jobs import BASE, around_output, job_memory, layer, package_memory, random_layer

DEFECT_IN_NAME = {
    "stale_sums": "stale-pool-sums",
    "unaligned": "stale-unaligned-store",
    "_25": "wide-output",
    "clamp_": "pool-setup-from-previous",
    "minus_128": "weight-minus-128",
    "row_gap": "stale-row-gap",
}
MODEL_FILES = {
    "kws": "kws_ref_model",
    "vww": "vww_96_int8",
    "resnet": "pretrainedResnet_quant",
    "ad": "ad01_int8",
}
SHAPE_DEFECTS = ["stale-unaligned-store", "wide-output", "pool-setup-from-previous", "stale-row-gap"]


def _npu(*names: str) -> Npu:
    return Npu(defects=known_defects(names))


@pytest.mark.parametrize("job", rtl.lines("deviations"), ids=lambda job: job["name"])
def test_each_deviation_comes_from_its_own_defect_alone(job):
    (name,) = (defect for part, defect in DEFECT_IN_NAME.items() if part in job["name"])
    for npu in (_npu(name), _npu(*KNOWN_DEFECTS)):
        result, found = rtl.run(npu, job)
        assert (result.result_code, result.hung, found) == (job["result_code"], job["hung"], job["expect"])
    if name != "weight-minus-128":
        assert KNOWN_DEFECTS[name].meets_condition(rtl.descriptors_of(job))
    others = [other for other in KNOWN_DEFECTS if other != name]
    assert rtl.run(_npu(*others), job)[1] == job["spec"]["expect"]


def test_all_together_leave_the_vectors_as_measured():
    """The vectors' 0 in the undriven field is Verilator's."""
    for job in rtl.lines("vectors"):
        rtl.assert_as_measured(_npu(*KNOWN_DEFECTS.keys() - {"undriven-fault-address"}), job)


def _surprise(name):
    return next(job for job in rtl.lines("surprises") if job["name"] == name)


def test_an_add_names_the_lane_whose_check_reports_first():
    rtl.assert_as_measured(Npu(), _surprise("add_fault_lane"))


def test_a_failed_write_names_its_bursts_last_beat():
    job = _surprise("write_error_fault_address")
    memory = rtl.memory_of(job)

    def refuse(address, data):
        raise BusError(address)

    memory.write = refuse
    result = Npu().run(memory, job["job_base"], job["job_count"])
    assert [getattr(result, key) for key in rtl.RESULT_FIELDS] == [job[key] for key in rtl.RESULT_FIELDS]


def test_a_wide_depthwise_layer_ends_with_fault_9():
    rtl.assert_as_measured(_npu("wide-output"), _surprise("wide_output_fault9"))


@pytest.mark.parametrize(("more", "kept"), [((), 0), (("bank-stalls-accumulate",), 9)])
def test_bank_stalls_outlast_their_job(more, kept):
    npu = _npu("wide-output", *more)
    results = [rtl.run(npu, _surprise(f"bank_stall_not_cleared_{turn}"))[0] for turn in (1, 2)]
    assert [result.counters.local_bank_stall_cycles for result in results] == [9, kept]


def test_only_a_bad_parameter_leaves_the_fault_address_undriven():
    job = _surprise("bad_parameter_fault_address")
    rtl.assert_as_measured(_npu("undriven-fault-address"), job | {"fault_address": UNDRIVEN})
    for job in rtl.lines("vectors"):
        if job["fault_address"] or job["fault_code"] != 1:
            rtl.assert_as_measured(_npu("undriven-fault-address"), job)


@pytest.mark.parametrize(
    ("name", "lost"), [("pause_never_acknowledged", True), ("abort_hangs_in_fetch", False)]
)
def test_six_outputs_lose_the_pause_and_one_does_not(name, lost):
    npu = _npu("pause-unacknowledged")
    rtl.run(npu, _surprise(name))
    assert npu.defects[0].miscounted == lost


def test_hazards_name_exactly_the_layers_that_the_rtl_got_wrong():
    wrong = [detail["name"] for detail in rtl.lines("layers_detail") if not detail["output_correct"]]
    named = [
        job["name"]
        for job in rtl.lines("layers")
        if set(hazards(Descriptor.from_words(job["descriptor"]), None)) - {"stale-pool-sums"}
    ]
    assert named == wrong != []


def _near_a_trigger(rng: random.Random) -> Descriptor:
    opcode = rng.choice([Opcode.CLAMP, Opcode.MAX_POOL, Opcode.ADD])
    long, short = rng.randint(255, 260), rng.randint(1, 3)
    h, w, cin = rng.choice(
        [(long, short, 4), (short, long, 4), (2, 4, rng.randint(1020, 1180)), (2, short, 33)]
    )
    tile_h, gap = rng.choice([1, 2]), rng.choice([0, 0, 8192 - cin, 8200 - cin])
    return layer(opcode, h, w, cin, tile_h=tile_h, tile_w=rng.randint(3, 8 // tile_h), gap=gap * (h == 2))


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPE_DEFECTS)
def test_a_defect_does_harm_exactly_where_hazards_says(name):
    rng, harmed = random.Random(2), 0
    for _ in range(150):
        d = _near_a_trigger(rng) if rng.random() < 0.6 else random_layer(rng, 4, 36)
        d = replace(d, act_min=-128, act_max=127, input0_zero=0, output_zero=0)
        before = layer(rng.choice([Opcode.GLOBAL_AVERAGE_POOL, Opcode.CLAMP]), cin=rng.choice([4, 32, 2000]))
        outcomes = []
        for npu in (Npu(), _npu(name)):
            npu.run(job_memory(before), BASE, 1)
            memory = job_memory(d)
            outcomes.append((npu.run(memory, BASE, 1), around_output(memory, d)))
        assert (outcomes[0] != outcomes[1]) == (name in hazards(d, before)), (d, before)
        harmed += outcomes[0] != outcomes[1]
    assert harmed >= 5


@pytest.mark.parametrize("name", MODEL_FILES)
def test_models_back_to_back_go_wrong_as_measured(name):
    """The RTL's inputs are not known, so the size of each error cannot be compared."""
    package = compile_model(public_model(MODEL_FILES[name]), CompileOptions(upstream=True))
    runs = rtl.models()["models"][name]["back_to_back_without_reset"]
    bases, npu = Bases(**rtl.models()["bases"]), _npu(*KNOWN_DEFECTS)
    inputs = np.random.default_rng(0).integers(-128, 128, (len(runs), package.input.size), np.int8)
    for tensor, golden, measured in zip(inputs, GoldenModel(package).run(inputs), runs, strict=True):
        memory = package_memory(package, bases, tensor)
        counters = npu.run(memory, bases.descriptors, len(package.descriptors)).counters
        assert (counters.active_cycles, counters.useful_macs) == (
            measured["active_cycles"],
            measured["useful_macs"],
        )
        logits = memory.read(bases.arena + package.output.offset, package.output.size)
        assert (logits == golden.logits.tobytes()) == (measured["max_abs_logit_error"] == 0)


def _global_pool(npu: Npu, values: list[int]) -> list[int]:
    d = layer(Opcode.GLOBAL_AVERAGE_POOL, cin=len(values))
    memory = job_memory(d)
    memory.write(d.input0_base, np.array(values, np.int8).tobytes())
    npu.run(memory, BASE, 1)
    return list(memory.read(*d.output_span))


def test_stale_sums_are_those_of_the_last_group_and_belong_to_one_copy():
    npu = _npu("stale-pool-sums")
    assert _global_pool(npu, [1] * 8 + [20, 30]) == [1] * 8 + [20, 30]
    twin = npu.copy()
    assert _global_pool(npu, [1]) == [21]
    assert _global_pool(npu, [1, 1, 1]) == [22, 31, 1]
    assert _global_pool(twin, [0, 0]) == [20, 30]
    npu.reset()
    assert _global_pool(npu, [1]) == [1]


def test_a_hang_lasts_until_reset():
    npu, small = _npu("wide-output"), layer(Opcode.CLAMP)
    result = npu.run(job_memory(small, replace(layer(Opcode.CLAMP, 256), act_max=5)), BASE, 2)
    assert (result.hung, result.done, result.completed_descriptors) == (True, False, 1)
    assert npu.run(job_memory(small), BASE, 1).hung
    npu.reset()
    assert npu.run(job_memory(small), BASE, 1).done
