import random
import zlib
from dataclasses import replace

import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime

from harness.errors import InputError
from harness.npu.descriptor import WEIGHTED_OPCODES, Descriptor, Opcode
from harness.npu.encoding import pack_add_params, pack_channel_params, pack_weights
from harness.package.model import NOMINAL_BASES, EdgeTensor, Package
from harness.package.store import load_package
from harness.sim.fast import fast_layer
from harness.sim.golden import GoldenModel
from harness.sim.layer import load_constants
from harness.sim.memory import SparseMemory
from harness.sim.npu import Npu
from testkit.data import public_data, public_model
from tests.unit.sim import rtl
from tests.unit.sim.jobs import BASE, job_memory, layer, package_memory, random_layer


def _package(d: Descriptor, memory: SparseMemory) -> Package:
    """One layer, with the arena from its first input to its output's end as the plan's input."""
    spans = [span for span in (d.input0_span, d.input1_span, d.output_span) if span.size]
    start, end = min(span.address for span in spans), max(span.end for span in spans)
    return Package(
        workload="one",
        prefix="one",
        model_sha256="",
        descriptors=(d.relocated(arena=-start, weights=-d.weight_base, params=-d.param_base),),
        layer_names=("only",),
        weights=memory.read(*d.weight_span),
        params=memory.read(*d.param_span),
        arena_bytes=end - start,
        inputs=(EdgeTensor(shape=(end - start,), offset=0, scale=1, zero_point=0),),
        outputs=(
            EdgeTensor(shape=(d.output_span.size,), offset=d.output_base - start, scale=1, zero_point=0),
        ),
        softmax=None,
        header="",
        source="",
        manifest={},
    )


def _golden(d: Descriptor, memory: SparseMemory) -> bytes:
    package = _package(d, memory)
    arena = memory.read(d.output_base - package.output.offset, package.arena_bytes)
    (inference,) = GoldenModel(package).run(np.frombuffer(arena, np.int8)[None])
    return inference.output.tobytes()


def _is_fast(d: Descriptor, memory: SparseMemory) -> bool:
    return fast_layer(d, *load_constants(memory, d)) is not None


def _assert_equals_the_npu(package: Package, inputs: np.ndarray) -> None:
    descriptors, bases = package.relocated(), NOMINAL_BASES
    for tensor, inference in zip(inputs, GoldenModel(package).run(inputs), strict=True):
        memory = package_memory(package, bases, tensor)
        for index, descriptor in enumerate(descriptors):
            assert Npu().run(memory, bases.descriptors + 128 * index, 1).done
            expected = memory.read(*descriptor.output_span)
            assert inference.layers[index].tobytes() == expected, descriptor
            assert inference.digests[index] == zlib.crc32(expected)
        assert inference.logits.tobytes() == memory.read(
            bases.arena + package.output.offset, package.output.size
        )


def _inputs(package: Package, count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-128, 128, (count, package.input.size), np.int8)


def test_the_rtls_vectors_come_out_of_the_fast_path():
    fast = 0
    for job in rtl.lines("vectors"):
        if job["result_code"] == 1 and job["job_count"] == 1:
            (d,), memory = rtl.descriptors_of(job), rtl.memory_of(job)
            assert _golden(d, memory) == bytes.fromhex(job["expect"][0]["hex"])[8:-8], job["name"]
            fast += _is_fast(d, memory)
    assert fast >= 80


@pytest.mark.slow
def test_fast_equals_checked_on_random_layers():
    rng = random.Random(1)
    for seed in range(300):
        d = random_layer(rng, 9, 40)
        memory = job_memory(d, seed=seed)
        assert _is_fast(d, memory)
        package = _package(d, memory)
        _assert_equals_the_npu(package, _inputs(package, 2))


def test_fast_equals_checked_at_every_shift():
    d = layer(Opcode.CONV2D, 16, 16, cout=62)
    shifts = np.arange(-31, 31)
    memory = job_memory(d)
    memory.write(d.weight_base, pack_weights((shifts < 24).astype(np.int8)[:, None]))
    for multiplier in (0, 1, 1 << 30, 2**31 - 1):
        bias = np.where(shifts < -2, (-1) ** (shifts % 2) * 3 << np.maximum(-shifts - 2, 0), 1)
        memory.write(d.param_base, pack_channel_params(bias, multiplier, shifts))
        assert _is_fast(d, memory)
        package = _package(d, memory)
        inputs = _inputs(package, 1)
        inputs[0, :256] = np.arange(-128, 128)
        _assert_equals_the_npu(package, inputs)


def test_a_layer_larger_than_one_block_equals_checked():
    d = layer(Opcode.CONV2D, 3, 700, 50, cout=3, kh=3, kw=3, pad_top=2)
    package = _package(d, job_memory(d))
    _assert_equals_the_npu(package, _inputs(package, 2))


def test_sums_beyond_float32_take_the_checked_path():
    d = layer(Opcode.FULLY_CONNECTED, cin=2001, cout=1)
    memory = job_memory(d)
    memory.write(d.input0_base, b"\x7f" * d.cin)
    memory.write(d.weight_base, pack_weights(np.full((1, d.cin), 127, np.int8)))
    memory.write(d.param_base, pack_channel_params([5 - 2001 * 127 * 127], 2**31 - 1, 0))
    assert not _is_fast(d, memory)
    assert _golden(d, memory) == b"\x05"


def test_every_faulting_vector_is_refused_and_none_is_fast():
    faults = [job for job in rtl.lines("vectors") if job["fault_code"] and not job["fault_address"]]
    assert len(faults) > 10
    for job in faults:
        d, memory = rtl.descriptors_of(job)[-1], rtl.memory_of(job)
        assert not _is_fast(d, memory)
        cause = "overflows int32" if job["fault_code"] == 7 else "illegal parameter"
        with pytest.raises(InputError, match=rf"one: layer 0 \(only\) .*{cause}"):
            _golden(d, memory)


def test_an_add_that_could_overflow_runs_while_it_does_not():
    d = layer(Opcode.ADD)
    memory = job_memory(d)
    memory.write(d.param_base, pack_add_params((1 << 30, 8), (0, 0), (1 << 30, -26)))
    memory.write(d.input0_base, b"\x07")
    assert not _is_fast(d, memory)
    assert _golden(d, memory) == b"\x07"


@pytest.mark.parametrize("opcode", sorted(WEIGHTED_OPCODES))
def test_broken_plans_are_refused(opcode):
    d = layer(opcode, *[3, 3] * (opcode == Opcode.DEPTHWISE3X3))
    package = _package(d, job_memory(d))
    for broken, message in (
        (replace(package, arena_bytes=package.arena_bytes - 1), "of the arena"),
        (replace(package, weights=package.weights[:-1]), "of the weights"),
        (replace(package, descriptors=(replace(package.descriptors[0], k_slice=0),)), "invalid: k_slice"),
    ):
        with pytest.raises(InputError, match=message):
            GoldenModel(broken)


def test_a_plan_that_reuses_its_arena_equals_the_npu_and_tflite_micro():
    package = load_package(public_data("upstream-package/kws"))
    assert not package.keeps_every_layer
    inputs = np.stack(
        [np.fromfile(path, np.int8) for path in sorted(public_data("inputs/kws").glob("*.bin"))]
    )
    _assert_equals_the_npu(package, inputs)
    micro = runtime.Interpreter.from_file(str(public_model("kws_ref_model")))
    for tensor, inference in zip(inputs, GoldenModel(package).run(inputs), strict=True):
        micro.set_input(tensor.reshape(1, 49, 10, 1), 0)
        micro.invoke()
        assert inference.output.tolist() == micro.get_output(0).ravel().tolist()


def test_inputs_of_another_type_or_size_are_a_programming_error():
    d = layer(Opcode.CLAMP, input0_base=BASE + 0x1000)
    package = _package(d, job_memory(d))
    model = GoldenModel(package)
    assert model.run(_inputs(package, 0)) == []
    for inputs in (_inputs(package, 1).view(np.uint8), _inputs(package, 1)[:, :1]):
        with pytest.raises(ValueError, match="int8"):
            model.run(inputs)
