"""The ends of a model that do not run on the NPU: the host's conversions and a simple plan's softmax."""

from dataclasses import dataclass
from typing import NamedTuple, get_args

from harness.compiler.graph import QUANTIZE_FULLY, Graph, ObstacleError, Operator, Tensor
from harness.compiler.operators.context import require, require_type
from harness.npu.encoding import quantize_multiplier
from harness.package.model import EdgeTensor, ElementType, Softmax

INDEX_TYPES = ("int32", "int64")
RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_INPUT_CONVERSIONS = {("QUANTIZE", "float32"), ("QUANTIZE", "uint8")}
_OUTPUT_CONVERSIONS = {("DEQUANTIZE", "float32"), ("QUANTIZE", "uint8")}
_PROBABILITIES, _LOGARITHMS = (1 / 256, -128), (1 / 16, 127)
_SOFTMAX_FRACTION_BITS = 26


class End(NamedTuple):
    """An input or output: the model's own tensor, and the plan's, which is int8 or holds indices."""

    outer: Tensor
    inner: Tensor

    @property
    def holds_indices(self) -> bool:
        return self.inner.dtype in INDEX_TYPES

    def check(self) -> None:
        require(
            self.inner.size == self.outer.size, f"'{self.inner.name}' and '{self.outer.name}' differ in size"
        )
        if self.inner.dtype == "int8":
            self.edge(0)

    def edge(self, offset: int) -> EdgeTensor:
        outer = self.outer
        scale, zero_point = (1.0, 0) if self.holds_indices else self.inner.quantization
        own = outer.quantization if outer.dtype == "uint8" else (None, None)
        return EdgeTensor(
            name=outer.name,
            shape=outer.shape,
            offset=offset,
            scale=scale,
            zero_point=zero_point,
            dtype=next((dtype for dtype in get_args(ElementType) if dtype == outer.dtype), "int8"),
            outer_scale=own[0],
            outer_zero_point=own[1],
        )


@dataclass(frozen=True, kw_only=True)
class Boundary:
    inputs: tuple[End, ...]
    body: tuple[Operator, ...]  # the operators between them
    softmax: Operator | None  # after the job of a simple plan
    outputs: tuple[End, ...]
    conversions: tuple[Operator, ...]

    @property
    def results(self) -> list[Tensor]:
        """The body's last tensors: the outputs, or the logits."""
        return [self.softmax.operand(0)] if self.softmax else [end.inner for end in self.outputs]


def find_boundary(graph: Graph, *, staged: bool) -> Boundary:
    producers = {tensor: operator for operator in graph.operators for tensor in operator.outputs}
    firsts = {tensor: _input_conversion(graph, tensor) for tensor in graph.inputs}
    lasts = {tensor: _output_conversion(producers.get(tensor)) for tensor in graph.outputs}
    inputs = tuple(End(t, first.output if (first := firsts[t]) else t) for t in graph.inputs)
    outputs = tuple(End(t, last.operand(0) if (last := lasts[t]) else t) for t in graph.outputs)
    tail = [] if staged else _softmax_tail(outputs[0].inner, producers)
    conversions = tuple(filter(None, (*firsts.values(), *lasts.values())))
    ends = {*conversions, *tail}
    return Boundary(
        inputs=inputs,
        body=tuple(operator for operator in graph.operators if operator not in ends),
        softmax=tail[-1] if tail else None,
        outputs=outputs,
        conversions=conversions,
    )


def _input_conversion(graph: Graph, tensor: Tensor) -> Operator | None:
    readers = [o for o in graph.operators if tensor in o.inputs and o.kind != "SHAPE"]
    if len(readers) == 1 and _is_unary(readers[0]) and (readers[0].kind, tensor.dtype) in _INPUT_CONVERSIONS:
        return readers[0]
    return None


def _output_conversion(last: Operator | None) -> Operator | None:
    return (
        last if last and _is_unary(last) and (last.kind, last.output.dtype) in _OUTPUT_CONVERSIONS else None
    )


def _is_unary(operator: Operator) -> bool:
    return operator.optional(0) is not None and len(operator.outputs) == 1


def _softmax_tail(output: Tensor, producers: dict[Tensor, Operator]) -> list[Operator]:
    """Backwards from the output: any reshapes, then the softmax. Empty if the model ends otherwise."""
    tail: list[Operator] = []
    while (operator := producers.get(output)) and _is_unary(operator) and operator not in tail:
        tail.append(operator)
        if operator.kind == "SOFTMAX":
            return tail
        if operator.kind not in RESHAPES:
            break
        output = operator.operand(0)
    return []


def softmax_of(operator: Operator) -> Softmax:
    """The parameters of a SOFTMAX, or of the one within a LOG_SOFTMAX."""
    logits, is_log = operator.operand(0), operator.kind == "LOG_SOFTMAX"
    require_type(logits, "int8")
    require_type(operator.output, "int8")
    require(logits.size == operator.output.size, "its softmax changes the size")
    if is_log:
        require(operator.output.quantization == _LOGARITHMS, "a log-softmax must give scale 1/16 up to 127")
    else:
        require(operator.output.quantization == _PROBABILITIES, "a softmax must give scale 1/256 from -128")
    classes = (1, *logits.shape)[-1]
    require(logits.size, "its softmax is empty")
    real = (
        operator.options.get("Beta", float(is_log))
        * logits.quantization.scale
        * (1 << _SOFTMAX_FRACTION_BITS)
    )
    if not real > 1:
        raise ObstacleError("the softmax's beta or input scale is too small", QUANTIZE_FULLY)
    multiplier, shift = quantize_multiplier(min(real, (1 << 31) - 1))
    return Softmax(
        input_multiplier=multiplier,
        input_left_shift=shift,
        diff_min=-((31 << _SOFTMAX_FRACTION_BITS) >> shift),
        rows=logits.size // classes,
        classes=classes,
    )
