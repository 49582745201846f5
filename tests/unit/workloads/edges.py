"""Model inputs for the tests: made up, or as TensorFlow Lite Micro reports them."""

from pathlib import Path
from typing import Any

from tflite_micro.python.tflite_micro import runtime

from harness.inputs.sets import InputSet
from harness.package.model import EdgeTensor


def edge(*shape: int, scale: float = 0.5, zero_point: int = 0, **others: Any) -> EdgeTensor:
    return EdgeTensor(shape=(1, *shape), offset=0, scale=scale, zero_point=zero_point, **others)


def edge_of(model: Path) -> EdgeTensor:
    details = runtime.Interpreter.from_file(str(model)).get_input_details(0)
    quantization = details["quantization_parameters"]
    scale, zero_point = float(quantization["scales"][0]), int(quantization["zero_points"][0])
    return edge(*details["shape"][1:].tolist(), scale=scale, zero_point=zero_point)


def right_answers(model: Path, inputs: InputSet) -> int:
    interpreter = runtime.Interpreter.from_file(str(model))
    right = 0
    for sample in inputs:
        interpreter.set_input(sample.data.reshape(interpreter.get_input_details(0)["shape"]), 0)
        interpreter.invoke()
        right += int(interpreter.get_output(0).argmax()) == sample.label
    return right
