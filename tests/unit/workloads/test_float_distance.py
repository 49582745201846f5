"""The distance from a float model, against the same figures from TensorFlow Lite Micro's tensors."""

from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
from rich.console import Console
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from harness.errors import InputError
from harness.inputs.several import random_for
from harness.report.accuracy import accuracy_tables
from harness.results.workload import WorkloadResult
from harness.workloads.jobs.golden import SIMULATOR
from harness.workloads.models import MODEL
from harness.workloads.models.float_distance import FloatDistance
from harness.workloads.models.packages import obtain_package
from testkit.benches import DIGITS
from tests.unit.compiler.builder import Model
from tests.unit.workloads.test_inputs import opened

pytestmark = pytest.mark.slow


def dequantized(path, folder, change=lambda root: None):
    root = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    for tensor in root.subgraphs[0].tensors:
        if tensor.quantization is None or tensor.quantization.scale is None:
            continue
        own, buffer = tensor.quantization, root.buffers[tensor.buffer]
        if buffer.data is not None:
            values = buffer.data.view("i1" if tensor.type == schema.TensorType.INT8 else "<i4")
            axes = [-1 if at == own.quantizedDimension else 1 for at in range(len(tensor.shape))]
            real = values.reshape(tensor.shape) * own.scale.reshape(axes)
            buffer.data = real.astype("<f4").ravel().view("u1")
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    change(root)
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    (twin := folder / "float.tflite").write_bytes(builder.Output())
    return twin


def measured(twin, package, inputs):
    result = WorkloadResult(name="m", kind=MODEL, board=SIMULATOR)
    FloatDistance(twin, package, inputs).tell(result)
    return result


def tensors_on_micro(path, inputs):
    """For each operator, its result for each input."""
    graph = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0).subgraphs[0]
    keep = runtime.InterpreterConfig.kPreserveAllTensors
    micro, rows = runtime.Interpreter.from_file(path, arena_size=1 << 20, intrepreter_config=keep), []
    for values in inputs:
        micro.set_input(values.reshape(graph.tensors[graph.inputs[0]].shape), 0)
        micro.invoke()
        rows.append([micro.GetTensor(o.outputs[0], 0)["tensor_data"].ravel().copy() for o in graph.operators])
    scales = [graph.tensors[operator.outputs[0]].quantization for operator in graph.operators]
    return list(zip(map(np.array, zip(*rows, strict=True)), scales, strict=True))


def test_layers_and_answers_with_one_layer_s_weights_changed(tmp_path):
    def change(root):
        graph = root.subgraphs[0]
        root.buffers[graph.tensors[graph.operators[2].inputs[1]].buffer].data.view("<f4")[::3] = 0
        for number, tensor in enumerate(graph.tensors):
            tensor.name = f"renamed{number}"

    twin, package = dequantized(DIGITS, tmp_path, change), obtain_package(DIGITS)
    inputs = opened(DIGITS.with_suffix(".csv"), package.input)
    result = measured(twin, package, inputs)
    found, data = result.float_model, np.array([sample.data for sample in inputs])
    ours = tensors_on_micro(DIGITS, data)
    theirs = [values for values, _ in tensors_on_micro(twin, (data.astype("f4") + 128) / 255)]
    assert len(found.layers) == 8 and not result.not_checked
    for each in [*found.layers, replace(found.outputs[0], index=-1)]:
        (values, own), real = ours[each.index], theirs[each.index]
        error = own.scale * (values - own.zeroPoint) - real
        snr = 20 * np.log10(np.linalg.norm(real) / np.linalg.norm(error))
        expected = snr, np.sqrt(np.mean(error**2)) / own.scale[0], np.abs(error).max()
        assert (each.snr_db, each.rms_steps, each.largest) == pytest.approx(expected, rel=1e-3)
    assert [each.snr_db > 30 for each in found.layers[:3]] == [True, True, False]
    answers, labels = theirs[-1].argmax(1), [sample.label for sample in inputs]
    assert found.same_answers == (answers == ours[-1][0].argmax(1)).sum() < 40
    assert found.correct == (answers == labels).sum()
    console = Console(record=True, width=120)
    console.print(*accuracy_tables(result))
    assert f"{found.layers[2].snr_db:.1f}" in console.export_text()


def test_several_inputs_and_outputs_in_another_order(tmp_path):
    def change(root):
        graph = root.subgraphs[0]
        graph.inputs, graph.outputs = graph.inputs[::-1], graph.outputs[::-1]

    model = Model((1, 8), quantization=(0.05, 0))
    model.any_quantization = lambda: (0.05, 0)  # so that nothing saturates
    second = model.another_input((1, 8))
    model.graph.outputs = [model.dense(x, 4) for x in (model.input, second)]
    package = obtain_package(path := model.save(tmp_path))
    twin, inputs = dequantized(path, tmp_path, change), random_for(package.inputs, 5, 0)
    result = measured(twin, replace(package, reference=None), inputs)
    assert [each.snr_db > 30 for each in result.float_model.outputs] == [True, True]
    assert "as the reference" in result.not_checked[0]


def test_what_is_not_this_model_in_floats_is_refused(tmp_path):
    package, model = obtain_package(DIGITS), Model((1, 8))
    model.dense(model.input, 10)
    (cut := tmp_path / "cut.tflite").write_bytes(DIGITS.read_bytes()[:200])
    other = dequantized(model.save(tmp_path), tmp_path)
    for twin, cause in [(DIGITS, "is quantized"), (other, r"its input is \[1, 8\]"), (cut, "truncated")]:
        with pytest.raises(InputError, match=cause):
            measured(twin, package, random_for(package.inputs, 1, 0))
