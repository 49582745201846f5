"""The float model from which a model was quantized: which of its tensors are the plan's, and their values."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.children import python_module, run_command
from harness.compiler.graph import Graph, Operator, Tensor
from harness.compiler.model_file import read_model
from harness.compiler.reader import read_graph
from harness.errors import InputError, as_input_error
from harness.package.model import EdgeTensor, Package
from harness.reference.layers import Counterpart, counterparts
from harness.reference.messages import FloatRequest, unpickled
from harness.reference.micro import time_limit

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_QUANTIZED = ("int8", "uint8", "int16")


class FloatModel:
    def __init__(self, path: Path, package: Package) -> None:
        if not find_spec("ai_edge_litert"):
            raise InputError(f"{path}: a float model runs on LiteRT; `pip install ai-edge-litert`")
        self._path, self._package = path, package
        self._model = read_model(path)
        graph = _graph(path, self._model)
        if any(tensor.dtype in _QUANTIZED for operator in graph.operators for tensor in operator.outputs):
            raise InputError(f"{path}: is quantized; give the .tflite file from before the quantization")
        self._inputs = self._edges("input", package.inputs, graph.inputs)
        self.outputs = self._edges("output", package.outputs, graph.outputs)
        self.layers: list[tuple[Counterpart, Tensor]] = []
        self.unmatched: list[Operator] = []
        if package.reference:
            quantized = _graph(package.reference.path, read_model(package.reference.path))
            self._match(quantized, graph)

    def _edges(self, what: str, edges: Sequence[EdgeTensor], tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """In the package's order, which two conversions of one model need not share."""
        named = {tensor.name: tensor for tensor in tensors}
        if len(named) == len(tensors) and sorted(named) == sorted(edge.name for edge in edges):
            tensors = [named[edge.name] for edge in edges]
        if [tensor.size for tensor in tensors] != [edge.size for edge in edges]:
            theirs, ours = (", ".join(str(list(x.shape)) for x in each) for each in (tensors, edges))
            raise InputError(f"{self._path}: its {what} is {theirs}, but the quantized model's is {ours}")
        return tensors

    def _match(self, quantized: Graph, graph: Graph) -> None:
        twins = _twins(quantized, graph)
        for each in counterparts(self._package, quantized, same_file=True):
            if each.tensor in twins and len(each.tensor.scales) == 1:
                self.layers.append((each, twins[each.tensor]))
            elif each.operator.kind not in _CONVERSIONS and each.operator not in self.unmatched:
                self.unmatched.append(each.operator)

    def run(
        self, steps: Iterable[NDArray[np.floating]], layer_steps: int
    ) -> Iterator[dict[int, NDArray[Any]]]:
        """The outputs by tensor index for each flat input, and for the first `layer_steps` the layers too."""
        indices = [[t.index for t in each] for each in (self._inputs, self.outputs)]
        layers = sorted({twin.index for _, twin in self.layers})
        ends = np.cumsum([tensor.size for tensor in self._inputs])[:-1]
        with tempfile.TemporaryDirectory() as folder:
            request, answers, count = Path(folder, "request"), Path(folder, "answers"), 0
            with request.open("wb") as file:
                pickle.dump(FloatRequest(self._model, indices[0], indices[1], layers, layer_steps), file)
                for step in steps:
                    parts = zip(np.split(step.astype(np.float32), ends), self._inputs, strict=True)
                    pickle.dump([part.reshape(tensor.shape) for part, tensor in parts], file)
                    count += 1
            command = python_module("harness.reference.float_child", str(request), str(answers))
            run_command(command, self._refusal, time_limit(self._package, count))
            for answer in unpickled(answers):
                if not all(np.isfinite(values).all() for values in answer.values()):
                    raise self._refusal("computed a NaN or an infinite value")
                yield answer

    def _refusal(self, how: str) -> InputError:
        return InputError(f"{self._path}: LiteRT {how}")


def _graph(path: Path, model: bytes) -> Graph:
    with as_input_error(path, InputError):
        return read_graph(model)


def _twins(quantized: Graph, graph: Graph) -> dict[Tensor, Tensor]:
    """Results of operators of one kind and size: those of one name, and the others in their order."""
    ours, theirs = ([o for o in g.operators if o.kind not in _CONVERSIONS] for g in (quantized, graph))
    named = {(*_signature(o), o.outputs[0].name): o for o in theirs if o.outputs and o.outputs[0].name}
    pairs = {o: twin for o in ours if o.outputs and (twin := named.get((*_signature(o), o.outputs[0].name)))}
    if len(taken := set(pairs.values())) < len(pairs):  # names that repeat tell nothing
        pairs, taken = {}, set()
    ours, theirs = [o for o in ours if o not in pairs], [o for o in theirs if o not in taken]
    matcher = SequenceMatcher(None, list(map(_signature, ours)), list(map(_signature, theirs)), False)
    for left, right, count in matcher.get_matching_blocks():
        pairs.update(zip(ours[left : left + count], theirs[right : right + count], strict=True))
    return {a: b for o, twin in pairs.items() for a, b in zip(o.outputs, twin.outputs, strict=True)}


def _signature(operator: Operator) -> tuple[object, ...]:
    """A converter may add or drop a bias, so only the first two operands count."""
    operands = tuple(tensor and tensor.size for tensor in operator.inputs[:2])
    return operator.kind, operands, tuple(tensor.size for tensor in operator.outputs)
