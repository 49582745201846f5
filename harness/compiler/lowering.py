"""From a graph to layers, or to one message with every obstacle."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness.compiler.boundary import INDEX_TYPES, RESHAPES, Boundary, find_boundary, softmax_of
from harness.compiler.graph import QUANTIZE_FULLY, Graph, ObstacleError, Operator, Quantization, Tensor
from harness.compiler.layers.copies import copy
from harness.compiler.operators import (
    arithmetic,
    curves,
    layout,
    on_cpu,
    recurrent,
    reductions,
    selections,
    windows,
)
from harness.compiler.operators.context import FIXED_SHAPES, Context, require, require_type
from harness.compiler.operators.variables import LoweredVariable, Variables
from harness.compiler.program import LoweredLayer, Program, describe
from harness.compiler.remainder import ways_around
from harness.compiler.views import Buffer, View
from harness.errors import InputError
from harness.package.model import Softmax

_LOWERINGS: dict[str, Callable[[Context], View]] = {
    "CONV_2D": windows.conv_2d,
    "DEPTHWISE_CONV_2D": windows.depthwise_conv_2d,
    "TRANSPOSE_CONV": windows.transpose_conv,
    "FULLY_CONNECTED": windows.fully_connected,
    "MAX_POOL_2D": windows.max_pool_2d,
    "AVERAGE_POOL_2D": windows.average_pool_2d,
    "MEAN": reductions.mean,
    "SUM": reductions.total,
    "REDUCE_MAX": reductions.reduce_max,
    "ADD": arithmetic.add,
    "SUB": arithmetic.sub,
    "MUL": arithmetic.mul,
    "RELU": arithmetic.relu,
    "RELU6": arithmetic.relu6,
    "QUANTIZE": arithmetic.requantize,
    "MINIMUM": arithmetic.bound,
    "MAXIMUM": arithmetic.bound,
    "LEAKY_RELU": curves.leaky_relu,
    "PRELU": curves.prelu,
    "LOGISTIC": curves.logistic,
    "TANH": curves.tanh,
    "HARD_SWISH": curves.hard_swish,
    "SOFTMAX": on_cpu.softmax,
    "LOG_SOFTMAX": on_cpu.log_softmax,
    "RESIZE_BILINEAR": on_cpu.resize_bilinear,
    "TILE": selections.tile,
    "RESIZE_NEAREST_NEIGHBOR": selections.resize_nearest,
    "GATHER": selections.gather,
    "PACK": layout.concatenation,
    "CONCATENATION": layout.concatenation,
    **dict.fromkeys(layout.MOVES, layout.move),
    **dict.fromkeys(("PAD", "PADV2"), layout.pad_with_value),
}

_SPLITS = ("SPLIT", "SPLIT_V", "UNPACK")

_RECURRENT = (
    "it is a loop, a condition or a recurrent layer other than a fused LSTM",
    "use keras.layers.LSTM with keras.Input(shape, batch_size=1), which the converter fuses, "
    "or give the recurrent layer unroll=True",
)
_CURVED = "the compiler has no exact form for this activation", "use ReLU, LeakyReLU or hard swish"
_REFUSALS = {
    "SVDF": ("its state is not in a resource variable", "export the model in its non-streaming form"),
    **dict.fromkeys(
        ("LSTM", "RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_LSTM", "WHILE", "IF"),
        _RECURRENT,
    ),
    **dict.fromkeys(("ELU", "GELU"), _CURVED),
    "CUSTOM TFLite_Detection_PostProcess": (
        "it decodes boxes in floating point",
        "cut the model before it, and decode them in the application",
    ),
    "DEQUANTIZE": ("it leaves int8 in the middle of the model", QUANTIZE_FULLY),
}
_OTHER_COMPILERS = {"CUSTOM ethos-u": "Vela", "CUSTOM edgetpu-custom-op": "the Edge TPU compiler"}
# By the types of the inputs and weights of all its convolutions and dense layers.
_OTHER_TYPES = {
    ("float32", "float32"): f"it is a float model; {QUANTIZE_FULLY}",
    ("float32", "int8"): "it has dynamic-range quantization: its weights are int8 but it computes in float; "
    + QUANTIZE_FULLY,
    ("int16", "int8"): "it has 16-bit activations; convert it without ACTIVATIONS_INT16_WEIGHTS_INT8, and "
    + QUANTIZE_FULLY,
    (
        "uint8",
        "uint8",
    ): "it is uint8 throughout, in TensorFlow 1's scheme, for which TensorFlow Lite Micro has no "
    f"kernels; start from the float model, and {QUANTIZE_FULLY}. The input and output may stay uint8, with "
    "converter.inference_input_type = converter.inference_output_type = tf.uint8. For a frozen graph, the "
    "converter is tf.compat.v1.lite.TFLiteConverter.from_frozen_graph",
}
_UNKNOWN = (
    "the compiler has no exact form for it on this NPU",
    "replace the layer, or cut the model before it",
)


@dataclass(frozen=True, kw_only=True)
class Lowered:
    program: Program
    boundary: Boundary
    inputs: list[Buffer]
    outputs: list[Buffer]  # or the logits
    variables: list[LoweredVariable]
    softmax: Softmax | None

    @property
    def sources(self) -> list[Buffer]:
        return [*self.inputs, *(variable.read for variable in self.variables)]

    @property
    def results(self) -> list[Buffer]:
        return [*self.outputs, *(variable.written.buffer for variable in self.variables)]


class RefusalError(InputError):
    """Carries the operators that stand in the way."""

    def __init__(self, lines: list[str], operators: Collection[Operator] = ()) -> None:
        super().__init__("\n".join(["this model cannot run on the NPU:", *lines]))
        self.operators = operators


class _Obstacles:
    """Operators with the same obstacle share a line."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.refused: set[Operator] = set()
        self._places: dict[str, list[str]] = {}

    @contextmanager
    def at(self, place: str, operator: Operator | None = None) -> Iterator[None]:
        try:
            yield
        except ObstacleError as obstacle:
            self._places.setdefault(str(obstacle), []).append(place)
            self.refused.update([operator] if operator else [])

    def refuse_if_any(self) -> None:
        lines = []
        for cause, places in self._places.items():
            lines += [f"- {cause}", *(f"    {place}" for place in places)]
        if lines:
            advice = ways_around(self._graph, self.refused) if self.refused else ()
            raise RefusalError([*lines, *advice], self.refused)


def lower(graph: Graph, *, upstream: bool, staged: bool = False) -> Lowered:
    """Without `staged`, a model that needs more than a simple plan is refused."""
    if not graph.operators or not graph.inputs or not graph.outputs:
        raise InputError("the model has no operator, no input or no output")
    if cause := _general_obstacle(graph):
        raise RefusalError([f"- {cause}"])
    program = Program(upstream=upstream, staged=staged, operator=graph.operators[0])
    if len(graph.inputs) > 1 or len(graph.outputs) > 1:
        program.require_staged()
    context = Context(program)
    boundary, obstacles = find_boundary(graph, staged=staged), _Obstacles(graph)
    variables, inputs, outputs, softmax = Variables(context, graph), [], [], None
    for end in boundary.inputs:
        with obstacles.at(f"input '{end.outer.name}'"):
            require_type(tensor := end.inner, "int8")
            require(tensor not in context.views, "the model lists it twice")
            end.check()
            inputs.append(Buffer(tensor.size))
            context.views[tensor] = View.of(inputs[-1], tensor.shape, tensor.quantization)
    for operator in boundary.body:
        program.operator = operator
        with obstacles.at(f"operator {operator.index}, {describe(operator)}", operator):
            _lower_operator(context, variables)
        _stand_in(context, operator)
    for end, result in zip(boundary.outputs, boundary.results, strict=True):
        if any(result in operator.outputs for operator in obstacles.refused):
            continue
        with obstacles.at(f"output '{end.outer.name}'"):
            end.check()
            if boundary.softmax:
                require(result.size == end.inner.size, "its softmax changes the size")
                softmax = softmax_of(boundary.softmax)
            outputs.append(_result(context, result, [*inputs, *variables.buffers]))
    obstacles.refuse_if_any()
    with obstacles.at("the plan"):
        state = variables.lowered()
        if not any(isinstance(layer, LoweredLayer) for layer in program.layers):
            program.note("one byte is copied on the NPU, as a plan has at least one job")
            copy(program, View.of(outputs[0], (1,), Quantization(1.0, 0)))
    obstacles.refuse_if_any()
    return Lowered(
        program=program, boundary=boundary, inputs=inputs, outputs=outputs, variables=state, softmax=softmax
    )


def _general_obstacle(graph: Graph) -> str | None:
    """One that makes a list of operators pointless."""
    for operator in graph.operators:
        if tool := _OTHER_COMPILERS.get(operator.kind):
            return f"{tool} has compiled it for another NPU; use the .tflite file from before {tool}"
    weighted = [o for o in graph.operators if o.kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")]
    types = {tuple(tensor.dtype for tensor in o.inputs[:2] if tensor) for o in weighted}
    if ("int8", "int8") in types:
        return None
    return next((cause for own, cause in reversed(_OTHER_TYPES.items()) if own in types), None)


def _lower_operator(context: Context, variables: Variables) -> None:
    operator = context.operator
    if operator.kind in ("ARG_MAX", "ARG_MIN"):
        context.indices[operator.output] = on_cpu.index_of_extreme(context)
        return
    if operator.optional(0) in context.indices:
        if operator.kind not in (*RESHAPES, "CAST") or operator.output.dtype not in INDEX_TYPES:
            raise ObstacleError("it computes with the result of ARG_MAX", "end the model with the indices")
        context.indices[operator.output] = context.indices[operator.operand(0)]
        return
    if variables.concern(operator):
        if view := variables.lower():
            _define(context, operator.output, view)
        return
    if (value := layout.fold(context)) is not None:
        context.program.note("computed at compile time, with a batch of 1")
        context.folded[operator.output] = value
        return
    if operator.kind == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        result, state = recurrent.lstm(context)
        variables.of_operators.append(state)
        views = [result]
    elif operator.kind in _SPLITS:
        views = selections.split(context)
    elif operator.kind in _LOWERINGS:
        views = [_LOWERINGS[operator.kind](context)]
    else:
        raise ObstacleError(*_REFUSALS.get(operator.kind, _UNKNOWN))
    require(len(views) == len(operator.outputs), f"it has {len(operator.outputs)} results")
    for output, view in zip(operator.outputs, views, strict=True):
        _define(context, output, view)


def _define(context: Context, output: Tensor, view: View) -> None:
    require(output not in context.views and output.data is None, "its output is written twice")
    require_type(output, "int8")
    context.program.spend(view.index.size)
    is_own = len(output.dynamic_axes) > 1 and len(view.shape) == len(output.shape)
    shape = view.shape if is_own else output.shape_with(view.index.size)
    context.views[output] = View(view.buffer, view.index.reshape(shape), output.quantization)
    _label(view, output)


def _label(view: View, tensor: Tensor) -> None:
    if view.buffer.tensor_index is None and view.buffer.size == view.index.size and view.is_dense:
        view.buffer.tensor_index = tensor.index


def _stand_in(context: Context, operator: Operator) -> None:
    """Give a refused operator results all the same, so that the operators after it are judged too."""
    for tensor in operator.outputs:
        if tensor.dtype == "int8" and tensor not in context.views and tensor not in context.folded:
            with suppress(ObstacleError):
                context.views[tensor] = View.of(Buffer(tensor.size), tensor.shape, tensor.quantization)


def _result(context: Context, tensor: Tensor, sources: list[Buffer]) -> Buffer:
    if indices := context.indices.get(tensor):
        require(indices.size == 4 * tensor.size, "its shape does not fit its indices")
        return indices
    require_type(tensor, "int8")
    require(tensor in context.views, "it is not computed from the model's input")
    view = context.views[tensor]
    if view.index.size != tensor.size:
        raise ObstacleError(f"it has {view.index.size:,} elements, not {list(tensor.shape)}", FIXED_SHAPES)
    if not view.is_dense or view.buffer in sources:
        view = copy(context.program, view)
        _label(view, tensor)
    return view.buffer
