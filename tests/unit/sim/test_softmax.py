import math

import flatbuffers
import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from harness.npu.encoding import quantize_multiplier
from harness.package.model import Softmax
from harness.sim.softmax import softmax
from testkit.data import public_model


def _step(scale: float, rows: int, classes: int) -> Softmax:
    multiplier, shift = quantize_multiplier(min(scale * 2**26, 2**31 - 1))
    diff_min = -math.floor(31 * 2**26 / 2**shift)
    return Softmax(
        input_multiplier=multiplier, input_left_shift=shift, diff_min=diff_min, rows=rows, classes=classes
    )


def _micro_softmax(logits: np.ndarray, scale: float) -> np.ndarray:
    """KWS's last operator alone, with another shape and scale."""
    model = schema.ModelT.InitFromPackedBuf(public_model("kws_ref_model").read_bytes(), 0)
    (graph,) = model.subgraphs
    last = graph.operators[-1]
    graph.tensors = [graph.tensors[last.inputs[0]], graph.tensors[last.outputs[0]]]
    graph.operators = [last]
    graph.inputs, graph.outputs = last.inputs, last.outputs = [0], [1]
    graph.tensors[0].quantization.scale = [scale]
    for tensor in graph.tensors:
        tensor.shape, tensor.shapeSignature = list(logits.shape), None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    micro = runtime.Interpreter.from_bytes(bytes(builder.Output()), arena_size=1 << 20)
    micro.set_input(logits, 0)
    micro.invoke()
    return micro.get_output(0)


@pytest.mark.parametrize("classes", [1, 2, 12, 500])
@pytest.mark.parametrize("scale", [2.0**-12, 0.0146484375, 0.14453125, 1.0, 40.0])
def test_each_row_equals_tflite_micro(classes, scale):
    rng = np.random.default_rng(classes)
    logits = rng.integers(-128, 128, (300, classes), np.int8)
    logits[:100] >>= 5
    logits[0], logits[1] = -128, 127
    assert np.array_equal(softmax(logits, _step(scale, 300, classes)), _micro_softmax(logits, scale))


@pytest.mark.parametrize("classes", [511, 512, 513, 1000, 4095, 4096, 10_000])
def test_many_classes_stay_within_one_step_of_the_true_shares(classes):
    logits = np.zeros((3, classes), np.int8)
    logits[1, 7], logits[2, 7] = 30, 127
    exps = np.exp(0.125 * logits.astype(float))
    shares = np.minimum(256 * exps / exps.sum(axis=1, keepdims=True) - 128, 127)
    found = softmax(logits.ravel(), _step(0.125, 3, classes))
    assert found.shape == (3 * classes,)
    assert np.abs(found - shares.ravel()).max() < 0.6
