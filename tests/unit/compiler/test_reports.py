"""Faults that other people's runtimes and benches have had. Each test links to its report."""

from dataclasses import replace

import numpy as np
import pytest

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.errors import InputError
from harness.npu.encoding import unpack_weights
from harness.sim.golden import GoldenModel
from tests.unit.compiler.builder import VALID, Model
from tests.unit.compiler.reference import TIGHT, compile_exactly, first_difference, random_inputs


def chain_of_convolutions():
    model = Model((1, 8, 8, 8))
    x = model.input
    for _ in range(4):
        x = model.conv(x, 8, (3, 3))
    return model


def test_rounding_is_the_reference_kernels_and_the_first_differing_layer_is_named(tmp_path):
    """https://github.com/tensorflow/tensorflow/issues/99072"""
    # After https://github.com/tensorflow/tensorflow/issues/99072
    model = Model((1, 1, 256, 1), quantization=(1.0, 0))
    unit = model.constant([[[[1]]]], "int8", (1.0, 0))
    options = {"table": "Conv2D", "strideH": 1, "strideW": 1}
    model.operator("CONV_2D", [model.input, unit, model.constant([0])], (1, 1, 256, 1), (4.0, 0), **options)
    every_byte = np.arange(-128, 128, dtype=np.int8)[None]
    (inference,) = GoldenModel(compile_exactly(model.save(tmp_path))).run(every_byte)
    assert inference.output[128 + 1] == 1  # a quarter goes to a half, then to 1; one rounding gives 0

    path = chain_of_convolutions().save(tmp_path)
    package = compile_exactly(path)
    weights = bytearray(package.weights)
    weights[package.descriptors[1].weight_base] ^= 0x20
    broken = replace(package, weights=bytes(weights))
    assert first_difference(path, broken, random_inputs(package, 1)) == "conv_2d_1"


def test_each_layer_is_captured_before_its_memory_is_reused(tmp_path):
    """https://github.com/tensorflow/tflite-micro/issues/2615"""
    # After https://github.com/tensorflow/tflite-micro/issues/2615
    path = chain_of_convolutions().save(tmp_path)
    assert not compile_exactly(path).keeps_every_layer
    assert compile_exactly(path, CompileOptions(arena="separate")).keeps_every_layer


@pytest.mark.parametrize(("dtype", "outer"), [("uint8", (0.037, 121)), ("float32", None)])
def test_uint8_and_float_are_converted_at_the_boundary(dtype, outer, tmp_path):
    """https://github.com/tensorflow/tensorflow/issues/53293"""
    # After https://github.com/tensorflow/tensorflow/issues/53293
    model = Model((1, 300), dtype=dtype, quantization=outer)
    y = model.dense(model.unary("QUANTIZE", model.input, (0.05, -3)), 40)
    model.unary("QUANTIZE" if outer else "DEQUANTIZE", y, outer, dtype)
    package = compile_exactly(model.save(tmp_path))
    assert (package.input.dtype, package.output.dtype, len(package.descriptors)) == (dtype, dtype, 1)
    placements = [operator["placement"] for operator in package.manifest["report"]["operators"]]
    assert placements == ["host", "npu", "host"]


def test_a_batch_of_minus_one_is_one_and_its_shape_arithmetic_is_folded(tmp_path):
    """https://github.com/tensorflow/tensorflow/issues/50286"""
    # After https://github.com/tensorflow/tensorflow/issues/50286
    model = Model((1, 36))
    shape = model.operator("SHAPE", [model.input], [2], dtype="int32", table="Shape", outType=2)
    bounds = [model.constant([number]) for number in (0, 1, 1)]
    batch = model.operator(
        "STRIDED_SLICE", [shape, *bounds], [], None, "int32", "StridedSlice", shrinkAxisMask=1
    )
    sizes = [batch, *map(model.constant, (6, 6, 1))]
    packed = model.operator("PACK", sizes, [4], None, "int32", "Pack", valuesCount=4)
    image = model.operator("RESHAPE", [model.input, packed], (1, 6, 6, 1))
    for index in (model.input, image, model.conv(image, 8, (2, 2))):
        model.graph.tensors[index].shapeSignature = [-1, *model.shape(index)[1:]]
    package = compile_exactly(model.save(tmp_path))
    assert (package.input.shape, len(package.descriptors)) == ((1, 36), 1)


def test_mean_takes_any_rank_rescales_and_has_its_axes_checked_when_compiled(tmp_path):
    """https://github.com/tensorflow/tensorflow/issues/43332"""
    # After https://github.com/tensorflow/tensorflow/issues/43332
    model = Model((1, 21, 10))
    mean = model.reduce("MEAN", model.input, [1], keep=False)
    assert model.quantization(mean)[0] != model.quantization(model.input)[0]
    compile_exactly(model.save(tmp_path))
    model.root.buffers[-1].data = np.array([3], "<i4").view(np.uint8)
    with pytest.raises(InputError, match=r"axes \[3\] do not fit a tensor of rank 3"):
        compile_model(model.save(tmp_path), TIGHT)


@pytest.mark.parametrize(
    "consumer",
    [lambda m, x: m.conv(x, 8, (3, 3), padding=VALID), lambda m, x: m.pool("AVERAGE", x, (2, 2), (1, 1))],
)
def test_padding_is_the_zero_point(consumer, tmp_path):
    """https://github.com/apache/tvm/pull/4807"""
    # After https://github.com/apache/tvm/pull/4807
    model = Model((1, 4, 4, 8), quantization=(0.05, 77))
    consumer(model, model.pad(model.input, [[0, 0], [2, 1], [1, 2], [0, 0]]))
    (inference,) = GoldenModel(compile_exactly(model.save(tmp_path))).run(np.full((1, 128), 77, np.int8))
    pixels = inference.output.reshape(-1, 8)
    assert (pixels == pixels[0]).all()


def test_a_bias_index_of_minus_one_means_zeros(tmp_path):
    """https://github.com/VeriSilicon/tflite-vx-delegate/issues/60"""
    # After https://github.com/VeriSilicon/tflite-vx-delegate/issues/60
    model = Model((1, 20))
    model.dense(model.input, 4, bias=False)
    model.constant([9999] * 4)  # what index -1 would find in Python
    package = compile_exactly(model.save(tmp_path))
    assert np.frombuffer(package.params, "<i4")[::4].tolist() == [0] * 4


def test_weights_stored_after_the_flatbuffer_are_read(tmp_path):
    """https://github.com/tensorflow/tflite-micro/issues/3196"""
    # After https://github.com/tensorflow/tflite-micro/issues/3196
    model = Model((1, 20))
    model.dense(model.input, 8)
    buffer, start = model.root.buffers[1], 4096
    weights, buffer.data, buffer.offset, buffer.size = buffer.data.tobytes(), None, start, 160
    path = tmp_path / "model.tflite"
    path.write_bytes(model.to_bytes().ljust(start, b"\0") + weights)
    assert unpack_weights(compile_model(path, TIGHT).weights, 8, 20).tobytes() == weights
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="truncated"):
        compile_model(path, TIGHT)
