"""Plans with several inputs or outputs, steps on the CPU or state, against TensorFlow Lite Micro."""

import json

import numpy as np
import pytest

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.compiler.reader import read_graph
from harness.errors import InputError
from harness.package.edges import model_outputs
from harness.package.embedded import disagreements
from harness.package.store import load_package, write_package
from harness.reference.comparison import model_inputs
from harness.reference.layers import counterparts
from harness.sim.golden import GoldenModel
from testkit.data import public_model
from tests.unit.compiler.builder import RELU, Model
from tests.unit.compiler.reference import interpreter
from tests.unit.compiler.staged_models import (
    PROBABILITY,
    every_step,
    extreme,
    index,
    log_softmax,
    lstm,
    product,
    recurrent,
    resized,
    streaming,
)
from tests.unit.compiler.test_plan import CROSS, cross_compile, run

IMAGE = 1, 5, 7, 6


def exact(path, steps=3, arena="tight"):
    """Compiles the model, and compares each layer and output over consecutive steps."""
    package, reference = compile_model(path, CompileOptions(arena=arena)), interpreter(path)
    graph = read_graph(path.read_bytes())
    rows = np.random.default_rng(0).integers(-128, 128, (steps, package.input_bytes), np.int8)
    for row, inference in zip(rows, GoldenModel(package).run(rows), strict=True):
        for number, values in enumerate(model_inputs(package, row)):
            reference.set_input(values.reshape(graph.inputs[number].shape), number)
        reference.invoke()
        for each in counterparts(package, graph, same_file=True):
            theirs = reference.GetTensor(each.tensor.index, 0)["tensor_data"].ravel()
            assert np.array_equal(inference.layers[each.layer], theirs[each.offset :][: each.size]), each
        for number, ours in enumerate(model_outputs(package, inference.output)):
            theirs = reference.get_output(number)
            assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs.ravel()), number
    return package


def other(model, shape, alike=False):
    return model.another_input(shape, quantization=model.quantization(model.input) if alike else None)


CASES = {
    "product": lambda m, x: product(m, x, other(m, IMAGE), RELU),
    "square": lambda m, x: product(m, x, x),
    "gate for each channel": lambda m, x: product(m, other(m, (1, 1, 1, 6)), x),
    "gate for each position": lambda m, x: product(m, x, other(m, (1, 5, 7, 1))),
    "outer product": lambda m, x: product(m, m.reduce("MEAN", x, [1]), m.reduce("MEAN", x, [2])),
    "padded factor": lambda m, x: product(m, m.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), other(m, (6,))),
    "maximum": lambda m, x: extreme(m, "MAXIMUM", x, other(m, (7, 1), alike=True)),
    "minimum of unlike scales": lambda m, x: extreme(m, "MINIMUM", other(m, IMAGE), x),
    "early softmax": lambda m, x: m.conv(m.softmax(m.transpose(x, (0, 3, 2, 1))), 4),
    "log-softmax": log_softmax,
    **{f"largest along {axis}": lambda m, x, axis=axis: index(m, x, axis) for axis in (0, 1, -1)},
    "smallest of equals": lambda m, x: index(m, m.unary("RELU", x), 2, "MIN"),
    "enlarged": lambda m, x: resized(m, x, 10, 14),
    "corners": lambda m, x: resized(m, x, 13, 1, alignCorners=True),
    "centres": lambda m, x: resized(m, m.conv(x, 33), 17, 3, halfPixelCenters=True),
}


@pytest.mark.parametrize("name", CASES)
def test_each_step(name, tmp_path):
    model = Model(IMAGE)
    CASES[name](model, model.input)
    assert exact(model.save(tmp_path)).cpu_steps


@pytest.mark.parametrize("scale", [0.0007, 0.004, 0.0234375, 0.05, 0.3, 2.5])
def test_curves_on_every_byte(scale, tmp_path):
    model = Model((1, 40, 256), quantization=(scale, int(scale * 1e4) % 256 - 128))
    ends = {"HARD_SWISH": (scale * 0.6, -100), "LOGISTIC": PROBABILITY, "TANH": (1 / 128, 0)}
    outputs = [model.unary(kind, model.input, quantization) for kind, quantization in ends.items()]
    rows = [model.reshape(model.input, (10240 // width, width)) for width in (2, 10, 256)]
    model.graph.outputs = [*outputs, *(log_softmax(model, each) for each in rows), model.softmax(rows[1])]
    exact(model.save(tmp_path), steps=2)


@pytest.mark.parametrize("arena", ["tight", "separate"])
def test_all_steps_in_one_plan_survive_saving(arena, tmp_path):
    package = exact(every_step().save(tmp_path), arena=arena)
    assert len({step.op for step in package.cpu_steps}) == 10 and len(package.jobs) > 2
    assert package.keeps_every_layer == (arena == "separate")
    write_package(package, tmp_path)
    assert load_package(tmp_path) == package and not list(disagreements(package))


def test_each_end_has_its_own_conversion(tmp_path):
    model = Model((1, 9), dtype="float32")
    pixels, unused = model.another_input((1, 9), "uint8", (0.04, 120)), model.another_input((1, 3))
    x = model.binary("ADD", *(model.unary("QUANTIZE", each, (0.04, -8)) for each in (model.input, pixels)))
    as_bytes = model.unary("QUANTIZE", model.softmax(x), (1 / 256, 0), "uint8")
    model.graph.outputs = [model.unary("DEQUANTIZE", x, dtype="float32"), as_bytes, x, unused]
    package = exact(model.save(tmp_path))
    assert [edge.dtype for edge in package.outputs] == ["float32", "uint8", "int8", "int8"]


def test_a_constant_with_many_distinct_places(tmp_path):
    model = Model((1, 40, 40, 3))
    product(model, model.random_constant((40, 40, 3)), model.input)
    assert exact(model.save(tmp_path)).cpu_steps


def test_a_detector_s_anchors_are_joined_without_weights(tmp_path):
    model = Model((1, 6, 3600))
    coarse = [other(model, (1, 6, count), alike=True) for count in (900, 225)]
    model.unary("LOGISTIC", model.concatenate([model.input, *coarse], 2), PROBABILITY)
    assert len(exact(model.save(tmp_path)).weights) == 0


def test_indices_may_be_int64_and_reshaped(tmp_path):
    """The runtime has no int64 here, which is the converter's default."""
    model = Model(IMAGE)
    model.operator(
        "RESHAPE", [index(model, model.input, 3, dtype="int64"), model.constant([35])], (35,), dtype="int64"
    )
    package = compile_model(model.save(tmp_path), CompileOptions())
    row = np.random.default_rng(0).integers(-128, 128, (1, 210), np.int8)
    (ours,) = model_outputs(package, GoldenModel(package).run(row)[0].output)
    assert ours.dtype == np.int64 and np.array_equal(ours, row.reshape(35, 6).argmax(1))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_state(dtype, tmp_path):
    package = exact(streaming(dtype).save(tmp_path), steps=8)
    write_package(package, tmp_path)
    assert package.state_bytes == 24 and load_package(tmp_path) == package


def test_lstms_keep_their_state_from_one_input_to_the_next(tmp_path):
    package = exact(recurrent().save(tmp_path), steps=30)
    write_package(package, tmp_path)
    assert package.state_bytes == 3 * (11 + 5) and load_package(tmp_path) == package


@pytest.mark.slow
@pytest.mark.parametrize("bits", [8, 12, 13, 15])
def test_an_lstm_with_time_first_and_any_scale_of_its_cell(bits, tmp_path):
    model = Model((40, 1, 16), seed=bits)
    lstm(model, model.input, 64, 2**-bits, time_major=True)
    package, reference = exact(path := model.save(tmp_path)), interpreter(path)
    # The cell shows a gate that is off by one, which the result seldom does.
    rows = model.rng.integers(-128, 128, (20, 640), np.int8)
    for row, inference in zip(rows, GoldenModel(package).run(rows), strict=True):
        reference.set_input(row.reshape(40, 1, 16), 0)
        reference.invoke()
        cell = reference.GetTensor(model.graph.operators[0].inputs[19], 0)["tensor_data"]
        assert inference.state[64:].tobytes() == cell.tobytes()


def test_a_public_streaming_model():
    assert exact(public_model("microwakeword_vad"), steps=40).state_bytes == 1120


def test_a_model_that_needs_no_stages_keeps_a_simple_plan(tmp_path):
    model = Model(IMAGE)
    model.softmax(
        model.unary("LOGISTIC", model.transpose(model.conv(model.input, 4), (0, 3, 2, 1)), PROBABILITY)
    )
    manifest = exact(model.save(tmp_path)).manifest
    assert (manifest["extension"], [step["kind"] for step in manifest["steps"]]) == (1, ["npu", "cpu"])


@pytest.mark.parametrize(
    ("op", "key", "value", "words"),
    [
        ("lookup", "output_offset", 1 << 24, "outside the arena"),
        ("lookup", "table_offset", 1 << 24, "outside params.bin"),
        ("softmax", "table_offset", 0, "out of range"),
        ("mul", "values", {}, "do not suit"),
        ("mul", "sources", [], "takes 2 sources"),
        ("mul", "op", "divide", "op"),
    ],
)
def test_a_damaged_step_is_refused(op, key, value, words, tmp_path):
    write_package(compile_model(every_step().save(tmp_path), CompileOptions()), tmp_path)
    manifest = json.loads((tmp_path / "npu.json").read_text())
    next(step for step in manifest["steps"] if step.get("op") == op)[key] = value
    (tmp_path / "npu.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=words):
        load_package(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "xlen", "optimization"),
    [
        (every_step, 32, "-O2"),
        (every_step, 64, "-O0"),
        (every_step, 32, "-Os"),
        (streaming, 32, "-Os"),
        (recurrent, 64, "-O2"),
    ],
)
def test_the_c_plan_builds_strictly_and_needs_only_the_hal(build, xlen, optimization, tmp_path):
    write_package(compile_model(build().save(tmp_path), CompileOptions(cache="zicbom")), tmp_path)
    cross_compile(tmp_path, xlen, optimization)
    needed = run(f"{CROSS}nm", "-uj", "model_npu.o", cwd=tmp_path).split()
    assert all(name.startswith("rs_npu_") for name in needed), needed
