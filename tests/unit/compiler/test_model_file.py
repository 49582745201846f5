"""Weights in `Tensor.external_buffer`, written with TensorFlow Lite Micro's own schema."""

import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime

from harness.compiler.model_file import read_model
from harness.errors import InputError
from harness.inputs.sources import random_inputs
from harness.reference.check import check_reference
from harness.workloads.models.packages import obtain_package
from tests.unit.compiler.builder import Model, schema


def whole_model():
    model = Model((1, 6, 6, 3))
    model.dense(model.conv(model.input, 5, (3, 3)), 4)
    return model


def split(folder, name="weights.bin", packing="unpacked"):
    model, stored = whole_model(), bytearray(b"odd")
    model.root.externalBufferGroups = [schema.ExternalBufferGroupT(), schema.ExternalBufferGroupT()]
    model.root.externalBufferGroups[1].name, model.root.externalBuffers = name, []
    for tensor in model.graph.tensors:
        if (buffer := model.root.buffers[tensor.buffer]).data is not None:
            entry, data = schema.ExternalBufferT(), bytes(buffer.data)
            entry.id, entry.group, entry.packing = 2**31 + tensor.buffer, 1, packing
            entry.offset, entry.length = len(stored), len(data)
            stored += data
            model.root.externalBuffers.append(entry)
            tensor.externalBuffer, tensor.buffer, buffer.data = entry.id, 0, None
    (folder / "weights.bin").write_bytes(stored)
    return model.save(folder, "split.tflite")


def output_of(model):
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 16)
    interpreter.set_input(np.random.default_rng(0).integers(-128, 128, (1, 6, 6, 3), np.int8), 0)
    interpreter.invoke()
    return interpreter.get_output(0).tolist()


def test_external_weights_give_the_plan_and_the_output_of_the_whole_model(tmp_path):
    whole, path = whole_model().save(tmp_path), split(tmp_path)
    assert read_model(whole) == whole.read_bytes()
    assert output_of(read_model(path)) == output_of(whole.read_bytes())
    one, other = obtain_package(whole), obtain_package(path)
    assert (one.descriptors, one.weights, one.params) == (other.descriptors, other.weights, other.params)
    checked = check_reference(other, random_inputs(other.input, 1, 0))
    assert not checked.gaps and not checked.findings and "agrees" in checked.notes[0]


def test_other_weights_are_another_model(tmp_path):
    before = obtain_package(path := split(tmp_path))
    weights = bytearray((tmp_path / "weights.bin").read_bytes())
    weights[3] ^= 1
    (tmp_path / "weights.bin").write_bytes(weights)
    after = obtain_package(path)
    assert before.weights != after.weights and before.model_sha256 != after.model_sha256


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "gone.bin"}, "there is no file 'gone.bin' beside the model"),
        ({"name": "../weights.bin"}, "outside the model's folder"),
        ({"name": "short.bin"}, "'short.bin' has 2 bytes"),
        ({"packing": "xnnpack"}, "packed as 'xnnpack'"),
    ],
)
def test_weights_that_cannot_be_read_are_refused(options, cause, tmp_path):
    (tmp_path / "short.bin").write_bytes(b"ab")
    with pytest.raises(InputError, match=cause):
        read_model(split(tmp_path, **options))


def test_a_damaged_model_gives_bytes_or_a_refusal(tmp_path):
    data, rng, refused = (path := split(tmp_path)).read_bytes(), np.random.default_rng(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            read_model(path)
        except InputError:
            refused += 1
    assert refused
