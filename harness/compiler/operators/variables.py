"""Resource variables: the state that a streaming model keeps from one inference to the next.

A variable is stored as int8. One of float32 must be read through QUANTIZE and written through DEQUANTIZE, as
older converters leave it, and is stored as that QUANTIZE would give it.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.compiler.graph import QUANTIZE_FULLY, Graph, ObstacleError, Operator, Quantization, Tensor
from harness.compiler.layers.copies import copy
from harness.compiler.layers.tables import look_up_on_cpu
from harness.compiler.operators.context import Context, require, require_type
from harness.compiler.views import PADDING, Buffer, View
from harness.package.edges import quantize

Name = tuple[bytes, bytes]

_KINDS = ("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


class BufferRun(NamedTuple):
    """Consecutive bytes of a buffer."""

    buffer: Buffer
    start: int


class LoweredVariable(NamedTuple):
    initial: bytes
    read: Buffer
    written: BufferRun


class Variables:
    def __init__(self, context: Context, graph: Graph) -> None:
        self._context, self._graph = context, graph
        self._readers: defaultdict[Tensor | None, list[Operator]] = defaultdict(list)
        for operator in graph.operators:
            for tensor in operator.inputs:
                self._readers[tensor].append(operator)
        self._handles: dict[Tensor, Name] = {}
        self._initial: dict[Name, NDArray[Any]] = {}
        self._floats: dict[Tensor, View] = {}  # each with the int8 tensor that it stands for
        self._current: dict[Name, View] = {}
        # Those that are read before they are assigned, and so are state, with their initial bytes.
        self._kept: dict[Name, tuple[View, bytes]] = {}
        self.of_operators: list[LoweredVariable] = []  # that no other operator sees, as in an LSTM

    @property
    def buffers(self) -> list[Buffer]:
        return [view.buffer for view, _ in self._kept.values()]

    def concern(self, operator: Operator) -> bool:
        if operator.kind == "DEQUANTIZE":
            readers = self._readers[operator.output]
            return bool(readers) and all(each.kind in ("ASSIGN_VARIABLE", "QUANTIZE") for each in readers)
        return operator.kind in _KINDS or (
            operator.kind == "QUANTIZE" and operator.optional(0) in self._floats
        )

    def lower(self) -> View | None:
        """Takes an operator that concerns it, and gives its result if that is an int8 tensor."""
        context, operator = self._context, self._context.operator
        context.program.require_staged()
        if operator.kind == "READ_VARIABLE":
            return self._read()
        if operator.kind == "QUANTIZE":
            return self._converted(self._floats[operator.operand(0)], context.quantization)
        if operator.kind == "DEQUANTIZE":
            self._floats[operator.output] = context.view()
        elif operator.kind == "VAR_HANDLE":
            self._handles[operator.output] = operator.variable
        elif operator.kind == "CALL_ONCE":
            self._initialize(operator.option("InitSubgraphIndex"))
        else:
            self._assign()
        return None

    def lowered(self) -> list[LoweredVariable]:
        variables = list(self.of_operators)
        for name, (first, initial) in self._kept.items():
            last = self._current[name]
            places = last.index.reshape(-1)
            if places[0] == PADDING or (np.diff(places) != 1).any():
                last = copy(self._context.program, last)
            variables.append(
                LoweredVariable(initial, first.buffer, BufferRun(last.buffer, int(last.index.min())))
            )
        return variables

    def _name(self, operator: Operator) -> Name:
        require(operator.operand(0) in self._handles, "its variable is not given by a VAR_HANDLE")
        return self._handles[operator.operand(0)]

    def _initialize(self, subgraph: int) -> None:
        require(not self._current, "it sets variables that are already in use")
        self._context.program.note("it gives the initial state")
        for operator in self._graph.initializers[subgraph]:
            if operator.kind == "VAR_HANDLE":
                self._handles[operator.output] = operator.variable
            elif operator.kind == "ASSIGN_VARIABLE" and (value := operator.operand(1).data) is not None:
                self._initial[self._name(operator)] = value
            else:
                raise ObstacleError("it computes the initial state", "start each variable from a constant")

    def _read(self) -> View | None:
        operator = self._context.operator
        name, tensor = self._name(operator), operator.output
        if tensor.dtype != "float32":
            require_type(tensor, "int8")
        if name not in self._current:
            quantization = self._stored_quantization(tensor)
            self._current[name] = View.of(Buffer(tensor.size), tensor.shape, quantization)
            self._kept[name] = self._current[name], self._initial_bytes(name, tensor, quantization)
            self._context.program.note("the state is copied into the arena with the input")
        view = self._current[name]
        require(view.index.size == tensor.size, "its variable has another size")
        if tensor.dtype == "int8":
            return view
        if name in self._kept:
            require(
                self._stored_quantization(tensor) == view.quantization, "its variable is read in two scales"
            )
        self._floats[tensor] = view.reshaped(*tensor.shape)
        return None

    def _stored_quantization(self, tensor: Tensor) -> Quantization:
        if tensor.dtype == "int8":
            return tensor.quantization
        readers = self._readers[tensor]
        kinds = {reader.output.quantization if reader.kind == "QUANTIZE" else None for reader in readers}
        if len(kinds) != 1 or (quantization := kinds.pop()) is None:
            advice = f"{QUANTIZE_FULLY}, with converter._experimental_variable_quantization = True"
            raise ObstacleError("it computes with a float variable", advice)
        return quantization

    def _initial_bytes(self, name: Name, tensor: Tensor, quantization: Quantization) -> bytes:
        """A variable that nothing initializes starts as real zeros."""
        value = self._initial.get(name)
        if value is None:
            return np.full(tensor.size, quantization.zero_point, np.int8).tobytes()
        require(
            (value.size, value.dtype.name) == (tensor.size, tensor.dtype), "its initial value does not fit"
        )
        require(np.isfinite(value).all(), "its initial value is not finite")
        return (value if tensor.dtype == "int8" else quantize(value, *quantization)).tobytes()

    def _assign(self) -> None:
        context, operator = self._context, self._context.operator
        name, tensor = self._name(operator), operator.operand(1)
        view = self._floats.get(tensor) or context.view(1)
        if name in self._kept:
            first, _ = self._kept[name]
            require(view.index.size == first.index.size, "its variable has another size")
            view = self._converted(view, first.quantization) if tensor in self._floats else view
            context.program.note("the state is copied out of the arena with the output")
        self._current[name] = view

    def _converted(self, view: View, quantization: Quantization) -> View:
        """Through float32, as DEQUANTIZE and QUANTIZE do."""
        every_byte, (scale, zero_point) = np.arange(-128, 128), view.quantization
        table = quantize(scale * (every_byte - zero_point), *quantization)
        if np.array_equal(table, every_byte):
            return View(view.buffer, view.index, quantization)
        return look_up_on_cpu(self._context.program, view, table, quantization)
