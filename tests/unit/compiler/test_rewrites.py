"""Each rewrite is exact, is listed in the report, and keeps clear of the RTL's defects."""

import numpy as np
import pytest

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.npu.descriptor import Opcode
from harness.sim.golden import GoldenModel
from tests.unit.compiler.builder import VALID, Model
from tests.unit.compiler.random_graphs import CURVES
from tests.unit.compiler.reference import compile_exactly, first_difference

IMAGE = (1, 12, 10, 8)
BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]


def conv1d(model, x, **more):
    _, length, channels = model.shape(x)
    wide = model.operator("EXPAND_DIMS", [x, model.constant(1)], (1, 1, length, channels))
    y = model.conv(wide, 8, (1, 3), **more)
    return model.operator("SQUEEZE", [y], (1, *model.shape(y)[2:]), table="Squeeze", squeezeDims=[1])


def bounded(model, x, kind, limit):
    return model.operator(kind, [x, model.constant(limit, "int8", model.quantization(x))], model.shape(x))


def batched_dilation(zero_point, *, dynamic=False):
    """Dilation 2 as the converter leaves it when it does not know the batch."""
    model = Model(IMAGE, quantization=(0.05, zero_point))
    x, (_, h, w, channels) = model.input, IMAGE
    blocks, margins = model.constant([2, 2]), model.constant([[2, 2], [2, 2]])
    batch = model.operator("SPACE_TO_BATCH_ND", [x, blocks, margins], (4, h // 2 + 2, w // 2 + 2, channels))
    y = model.conv(batch, 8, (3, 3), padding=VALID)
    model.operator("BATCH_TO_SPACE_ND", [y, blocks, model.constant([[0, 0], [0, 0]])], (1, h, w, 8))
    for tensor in (model.graph.tensors[index] for index in (batch, y) if dynamic):
        tensor.shape, tensor.shapeSignature = [1, *tensor.shape[1:]], [-1, *tensor.shape[1:]]
    return model


# The input's shape, the graph, and words that the report must have.
CASES = {
    "conv1d": ((1, 40, 3), conv1d, "no layer of its own"),
    "dilated conv1d": ((1, 100, 3), lambda m, x: conv1d(m, x, dilation=(1, 32)), "rows of 32"),
    "dilated image": (IMAGE, lambda m, x: m.conv(x, 4, (3, 3), dilation=(2, 3)), "5x7 kernel"),
    "wide dilation": ((1, 30, 30, 2), lambda m, x: m.conv(x, 4, (3, 3), dilation=(12, 12)), "dilation 12"),
    "batch": ((3, 6, 6, 4), lambda m, x: m.pool("MAX", m.conv(x, 8, (3, 3)), (2, 2), (2, 2)), "batch of 3"),
    "stride 4": ((1, 35, 35, 3), lambda m, x: m.conv(x, 8, (11, 11), (4, 4)), "stride 4"),
    "long kernel": ((1, 1, 9000, 1), lambda m, x: m.conv(x, 4, (1, 80), (1, 2)), "kernel 80 wide"),
    "whole kernel": ((1, 20, 20, 2), lambda m, x: m.conv(x, 4, (20, 20), padding=VALID), "fully connected"),
    "small depthwise": (IMAGE, lambda m, x: m.depthwise(x, (2, 1)), "filled to 3x3"),
    "large depthwise": (IMAGE, lambda m, x: m.depthwise(x, (5, 5), per_channel=False), "dense one"),
    "depth multiplier": (IMAGE, lambda m, x: m.depthwise(x, multiplier=3), "dense one"),
    "groups": (IMAGE, lambda m, x: m.conv(x, 6, (3, 3), groups=2), "dense one"),
    "weight -128": (IMAGE, lambda m, x: m.conv(x, 8, (3, 3), lowest=-128), "beyond 127"),
    "long flatten": ((1, 13, 13, 33), lambda m, x: m.dense(x, 10, lowest=-128), "is read as a"),
    "many units": ((1, 6), lambda m, x: m.dense(x, 5000), None),
    "long rows": ((1, 3, 4099), lambda m, x: m.dense(x, 30, flatten=False), "is read as a"),
    "long even rows": ((1, 3, 4100), lambda m, x: m.dense(x, 8, flatten=False), "as a 1x2 convolution"),
    "rows of softmax": ((1, 7, 9), lambda m, x: m.softmax(m.dense(x, 5, flatten=False)), "7 rows"),
    "only softmax": ((1, 10), Model.softmax, None),
    "long mean": ((1, 5000, 12), lambda m, x: m.reduce("MEAN", x, [1], keep=False), "sum of 5000"),
    "global maximum": ((1, 70, 70, 3), lambda m, x: m.reduce("REDUCE_MAX", x, [1, 2]), "in steps"),
    "square average": ((1, 20, 5, 8), lambda m, x: m.pool("AVERAGE", x, (20, 5), (1, 1)), "10x10 window"),
    "pool stride 3": (IMAGE, lambda m, x: m.pool("AVERAGE", x, (3, 3), (3, 3)), "skipping columns"),
    "padded maximum": (IMAGE, lambda m, x: m.pool("MAX", m.pad(x, BORDER), (3, 3), (2, 2)), "no layer"),
    "planes": ((1, 3, 9, 9), lambda m, x: m.conv(m.transpose(x, [0, 2, 3, 1]), 8, (3, 3)), "copied"),
    "requantize": (IMAGE, lambda m, x: m.unary("QUANTIZE", x, (0.031, 7)), "rescaling"),
    "relu6": (IMAGE, lambda m, x: m.unary("RELU6", x), None),
    "bounds": (IMAGE, lambda m, x: bounded(m, bounded(m, x, "MINIMUM", 60), "MAXIMUM", -7), "is a clamp"),
    "30 channels, 256 rows": ((1, 256, 1, 8), lambda m, x: m.conv(x, 30, (3, 1)), "copied"),
    "pack": (
        (1, 6),
        lambda m, x: m.operator("PACK", [x, x], (1, 6, 2), table="Pack", axis=2, valuesCount=2),
        None,
    ),
    "add a bias": (IMAGE, lambda m, x: m.binary("ADD", x, m.random_constant([8])), "zero weights"),
    "add a tensor": (
        (1, 5000),
        lambda m, x: m.binary("ADD", m.random_constant([1, 5000]), x),
        "zero weights",
    ),
    "add a mean": (IMAGE, lambda m, x: m.binary("ADD", x, m.reduce("MEAN", x, [1, 2])), "copied"),
    "256 square": ((1, 256, 256, 1), lambda m, x: m.conv(m.conv(x, 2, (3, 3)), 1), "cut into"),
    "257 wide": ((1, 3, 257, 2), Model.depthwise, None),
    "30 channels": (IMAGE, lambda m, x: m.depthwise(m.conv(x, 30)), "idle output channels"),
    "wide pool": ((1, 4, 8, 1504), lambda m, x: m.pool("MAX", x, (2, 2), (2, 2)), None),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_rewrite(name, tmp_path):
    shape, build, words = CASES[name]
    model = Model(shape)
    build(model, model.input)
    package = compile_exactly(model.save(tmp_path))
    assert package.warnings == ()
    assert words is None or any(words in entry["rewrite"] for entry in package.manifest["report"]["rewrites"])


@pytest.mark.parametrize(
    "fold",
    [
        lambda m, x: m.conv(m.pad(x, BORDER), 8, (3, 3), padding=VALID),
        lambda m, x: m.conv(m.pad(x, [[0, 0], [3, 3], [0, 2], [1, 1]]), 8, (2, 2)),
        lambda m, x: m.dense(m.transpose(x, [0, 3, 1, 2]), 5),
        lambda m, x: m.transpose(m.depthwise(m.transpose(x, [0, 2, 1, 3]), stride=(2, 1)), [0, 2, 1, 3]),
        lambda m, x: m.conv(m.slice(x, [0, 2, 1, 0], [1, 9, 8, 5], [1, 2, 1, 1]), 8, (3, 3)),
    ],
)
def test_layout_operators_fold_into_their_consumer(fold, tmp_path):
    model = Model(IMAGE)
    fold(model, model.input)
    assert len(compile_exactly(model.save(tmp_path)).descriptors) == 1


def test_axes_that_depend_on_the_batch_are_worked_out(tmp_path):
    static = compile_exactly(batched_dilation(0).save(tmp_path))
    dynamic = compile_model(batched_dilation(0, dynamic=True).save(tmp_path), CompileOptions())
    assert (dynamic.descriptors, dynamic.weights) == (static.descriptors, static.weights)
    assert len(dynamic.descriptors) == 1 and static.warnings == ()
    assert "Micro takes that batch as 1" in dynamic.warnings[0]


def test_a_dense_layer_over_time_has_its_shape_arithmetic_folded(tmp_path):
    """What Keras writes for a batch of -1. The runtime cannot run that, so it judges a static twin."""

    def over_time(computed):
        model = Model((1, 5, 6))
        sizes = model.constant([5, 6])
        if computed:
            shape = model.operator("SHAPE", [model.input], [3], dtype="int32")
            leading = model.operator("GATHER", [shape, model.constant([0, 1])], [2], dtype="int32")
            rows = model.operator("REDUCE_PROD", [leading, model.constant([0])], [], dtype="int32")
            sizes = model.operator("PACK", [rows, model.constant(6)], [2], dtype="int32")
        flat = model.operator("RESHAPE", [model.input, sizes], (5, 6))
        model.dense(flat, 4, flatten=False)
        if computed:
            model.graph.tensors[flat].shape, model.graph.tensors[flat].shapeSignature = [1, 1], [-1, -1]
        return model.save(tmp_path)

    static, dynamic = compile_exactly(over_time(False)), compile_model(over_time(True), CompileOptions())
    assert (dynamic.descriptors, dynamic.params) == (static.descriptors, static.params)


def test_space_to_batch_pads_with_the_zero_point_and_says_that_the_runtime_does_not(tmp_path):
    path = batched_dilation(50).save(tmp_path)
    package = compile_model(path, CompileOptions())
    zeros = np.full((1, package.input.size), 50, np.int8)
    pixels = GoldenModel(package).run(zeros)[0].output.reshape(-1, 8)
    assert (pixels == pixels[0]).all()
    assert first_difference(path, package, zeros) is not None
    assert "pads with the byte 0" in package.warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", CURVES)
def test_curves_are_exact_for_every_byte(kind, tmp_path):
    every_byte = np.arange(-128, 128, dtype=np.int8)[None]
    for scale in np.geomspace(0.001, 3, 25):
        model = Model((1, 256), quantization=(scale, int(scale * 1e4) % 256 - 128))
        model.unary(kind, model.input, CURVES[kind])
        path = model.save(tmp_path)
        assert first_difference(path, compile_model(path, CompileOptions()), every_byte) is None


@pytest.mark.parametrize("length", [37, 34])
def test_an_average_without_the_global_pool_is_exact_for_every_sum(length, tmp_path):
    model = Model((1, length, 1, 8))
    model.pool("AVERAGE", model.input, (length, 1), (1, 1))
    sums = np.arange(-128 * length, 127 * length + 1)
    columns = (np.resize(sums, (-(-len(sums) // 8), 1, 8)) + np.arange(length)[:, None]) // length
    path = model.save(tmp_path)
    package = compile_model(path, CompileOptions())
    assert [descriptor.opcode for descriptor in package.descriptors] == [Opcode.FULLY_CONNECTED]
    assert first_difference(path, package, columns.astype(np.int8)) is None


def test_a_per_tensor_dense_layer_multiplies_its_scales_in_double_precision(tmp_path):
    model = Model((1, 1), quantization=(0.1, 0))
    weights = model.constant([[1]], "int8", (0.3, 0))
    single = float(np.float32(0.1) * np.float32(0.3))
    # Single precision would make the gain exactly 2^-25. Sums this near a tie show the difference.
    bias = model.constant([(101 << 24) - 1], "int32", (single, 0))
    model.operator(
        "FULLY_CONNECTED", [model.input, weights, bias], (1, 1), (single * 2**25, 0), table="FullyConnected"
    )
    path = model.save(tmp_path)
    inputs = np.arange(-128, 128, dtype=np.int8)
    assert first_difference(path, compile_model(path, CompileOptions()), inputs) is None


@pytest.mark.parametrize("kind", ["RELU", "LEAKY_RELU", "QUANTIZE"])
def test_a_ratio_of_scales_has_the_runtimes_precision(kind, tmp_path):
    """Seven to ten puts outputs on ties, which the last bit of the ratio decides."""
    every_byte = np.arange(-128, 128, dtype=np.int8)[None]
    options = {"table": "LeakyRelu", "alpha": 0.7} if kind == "LEAKY_RELU" else {}
    for unit in np.geomspace(0.001, 0.1, 15):
        model = Model((1, 256), quantization=(7 * unit, 0))
        model.operator(kind, [model.input], (1, 256), (10 * unit, 0), **options)
        path = model.save(tmp_path)
        assert first_difference(path, compile_model(path, CompileOptions()), every_byte) is None


def test_a_stray_quantized_dimension_on_a_bias_is_ignored(tmp_path):
    model = Model(IMAGE)
    model.depthwise(model.input)
    clean = compile_exactly(model.save(tmp_path))
    model.graph.tensors[model.graph.operators[0].inputs[2]].quantization.quantizedDimension = 3
    assert compile_model(model.save(tmp_path), CompileOptions()).params == clean.params


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_field_of_an_operator_code_is_enough(unset, tmp_path):
    """An unset field reads as ADD, which takes the same operands as these."""
    model = Model(IMAGE)
    model.binary("SUB", model.binary("MUL", model.input, model.random_constant([8])), model.input)
    for code in model.root.operatorCodes:
        setattr(code, unset, 0)
    compile_exactly(model.save(tmp_path))


def test_a_possible_overflow_is_warned_of(tmp_path):
    model = Model((1, 4))
    model.dense(model.input, 1)
    model.root.buffers[-1].data = np.array([2**31 - 5], "<i4").view(np.uint8)
    (warning,) = compile_model(model.save(tmp_path), CompileOptions()).warnings
    assert "FULLY_CONNECTED 't3'" in warning and "fault 7" in warning
