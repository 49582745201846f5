"""What cannot run gets one message with every obstacle, and any bytes get a package or a refusal."""

import random
import struct

import pytest

from harness.compiler import limits
from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.errors import InputError
from harness.sim.golden import GoldenModel
from testkit.benches import DIGITS
from tests.unit.compiler.builder import Model
from tests.unit.compiler.random_graphs import random_graph
from tests.unit.compiler.reference import TIGHT


def refusal(path, options=TIGHT):
    with pytest.raises(InputError) as caught:
        compile_model(path, options)
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


def test_every_obstacle_is_named_with_its_tensor_and_advice(tmp_path):
    model = Model((1, 24, 24, 4))
    curved = model.unary("ELU", model.input)
    large = model.conv(curved, 4, (17, 17))
    indices = model.operator("ARG_MAX", [large, model.constant(3)], (1, 24, 24), dtype="int32")
    counted = model.operator("ADD", [indices, indices], (1, 24, 24), dtype="int32")
    last = model.unary("ABS", large)
    message = refusal(model.save(tmp_path))
    for kind, tensor in {"ELU": curved, "CONV_2D": large, "ADD": counted, "ABS": last}.items():
        assert f"{kind} 't{tensor}'" in message
    reasons = [line for line in message.splitlines() if line.startswith("- ")]
    assert len(reasons) == 4 and all("; " in reason for reason in reasons)


@pytest.mark.parametrize(
    ("activations", "weights", "words"),
    [
        ("float32", "float32", "float model"),
        ("float32", "int8", "dynamic-range"),
        ("uint8", "uint8", "uint8"),
        ("int16", "int8", "16-bit activations"),
    ],
)
def test_a_model_that_is_not_int8_is_told_how_to_quantize(activations, weights, words, tmp_path):
    model = Model((1, 2), dtype=activations)
    matrix = model.constant([[1, 2]], weights, (0.1, 0))
    model.operator("FULLY_CONNECTED", [model.input, matrix, -1], (1, 1), (0.1, 0), activations)
    message = refusal(model.save(tmp_path))
    assert words in message and "representative_dataset" in message and "TFLITE_BUILTINS_INT8" in message


def operators(model, x):
    model.unary("RELU", x)
    model.graph.operators *= limits.MAX_OPERATORS + 1


@pytest.mark.parametrize(
    ("shape", "build", "words"),
    [
        ((1, 4), lambda m, x: m.unary("QUANTIZE", x, (1e-12, 0)), "need a shift of 36"),
        ((1, 4), lambda m, x: m.unary("RELU", x, (0.0, 0)), "scale 0.0"),
        ((1, 4), operators, "2,049 operators are above the limit"),
        ((1, 3000, 3000, 1), lambda m, x: m.unary("RELU", x), "9,000,000 elements"),
        ((1, 1 << 20, 1 << 20), lambda m, x: m.unary("RELU", x), "above the limit"),
        ((1, 5, 5, 2048), lambda m, x: m.conv(x, 64, (2, 2), dilation=(15, 15)), "bytes of weights"),
    ],
)
def test_limits_and_illegal_values(shape, build, words, tmp_path):
    model = Model(shape)
    build(model, model.input)
    assert words in refusal(model.save(tmp_path))


def test_padding_counts_towards_the_limit_on_all_tensors(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.compiler.program.MAX_TOTAL_ELEMENTS", 10_000)
    model = Model((1, 1, 4, 1))
    model.conv(model.input, 1, (1, 3), dilation=(1, 6000))
    assert "padding included" in refusal(model.save(tmp_path))


@pytest.mark.slow
def test_an_arena_that_no_board_has_is_refused_unless_it_can_be_reused(tmp_path):
    model = Model((1, 1000, 1000, 4))
    x = model.input
    for _ in range(4):
        x = model.unary("RELU", x)
    assert "separate arena would take 20,000,000" in refusal(
        model.save(tmp_path), CompileOptions(arena="separate")
    )
    assert compile_model(model.save(tmp_path), TIGHT).arena_bytes == 8_000_000
    tested = compile_model(model.save(tmp_path), CompileOptions(arena="separate", for_testing=True))
    assert tested.arena_bytes == 8_000_000 and "tight arena" in tested.warnings[0]


def test_a_model_for_another_npu_is_told_only_that(tmp_path):
    model = Model((1, 4), dtype="uint8", quantization=(1.0, 0))
    model.unary("CUSTOM", model.input, (1.0, 0), "uint8")
    model.root.operatorCodes[0].customCode = "edgetpu-custom-op"
    _, reason = refusal(model.save(tmp_path)).splitlines()
    assert reason.endswith("use the .tflite file from before the Edge TPU compiler")


def test_foreign_missing_oversized_and_unexpected_files(tmp_path):
    path = tmp_path / "model.tflite"
    assert "No such file" in refusal(path)
    path.write_bytes(b"\x89HDF\r\n\x1a\n")
    assert "not a TensorFlow Lite model" in refusal(path)
    with path.open("wb") as file:
        file.truncate(limits.MAX_MODEL_BYTES + 1)
    assert "larger than the limit" in refusal(path)
    assert "not the expected 00" in refusal(DIGITS, CompileOptions(expected_sha256="00"))


@pytest.mark.parametrize("prefix", ["", "Kws", "1st", "a-b", "../x", "a\n", "a" * 65])
def test_a_prefix_must_be_a_c_name(prefix):
    with pytest.raises(InputError, match="symbol prefix"):
        compile_model(DIGITS, CompileOptions(prefix=prefix))


def test_a_truncated_model_is_refused(tmp_path):
    data, path = DIGITS.read_bytes(), tmp_path / "model.tflite"
    for length in range(0, len(data) - 16, 23):
        path.write_bytes(data[:length])
        refusal(path)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        word = rng.choice([0, 1, 2, 3, 17, 255, 4097, -1, -2, 2**31 - 1, -(2**31), rng.getrandbits(31)])
        if rng.random() < 0.7:
            struct.pack_into("<i", data, rng.randrange(len(data) // 4) * 4, word)
        else:
            data[rng.randrange(len(data))] = word & 0xFF
    return data


@pytest.mark.slow
def test_mutated_models_give_a_valid_package_or_a_refusal(tmp_path):
    rng, path, outcomes = random.Random(0), tmp_path / "model.tflite", []
    small = [data for seed in range(120) if len(data := random_graph(seed).to_bytes()) < 2500]
    for _ in range(1000):
        path.write_bytes(mutated(rng.choice(small), rng))
        try:
            package = compile_model(path, TIGHT)
        except InputError:
            outcomes.append("refused")
        else:
            GoldenModel(package)  # validates every descriptor as the NPU would
            outcomes.append("compiled")
    assert min(outcomes.count("refused"), outcomes.count("compiled")) > 100
