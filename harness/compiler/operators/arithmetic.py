"""Operators on each element: activations, rescaling, sums and products."""

import math

import numpy as np
import tflite
from numpy.typing import NDArray

from harness.compiler.graph import ObstacleError, Quantization
from harness.compiler.layers import elementwise
from harness.compiler.layers.convolutions import convolve
from harness.compiler.layers.cpu_steps import each
from harness.compiler.layers.primitives import Filter
from harness.compiler.operators.context import Context, gain, require, require_type
from harness.compiler.program import Target
from harness.compiler.views import Pair, View, check_elements
from harness.npu.descriptor import MAX_DIMENSION
from harness.npu.encoding import ADD_LEFT_SHIFT
from harness.npu.fixed_point import rescale
from harness.package.cpu_steps import VALUES, CpuOp
from harness.package.edges import quantize

_Activation = tflite.ActivationFunctionType


def relu(context: Context) -> View:
    return _rescaled(context, context.target(_Activation.RELU))


def relu6(context: Context) -> View:
    view = context.view()
    if view.quantization == context.quantization:
        return elementwise.clamp(context.program, view, context.target(_Activation.RELU6))
    context.program.warn(
        "its output is quantized unlike its input; as in TensorFlow Lite Micro the bytes are clamped but "
        "not rescaled, so other runtimes will differ"
    )
    low, high = map(int, quantize([0, 6], *view.quantization))
    clamped = elementwise.clamp(context.program, view, Target(view.quantization, low, high))
    return View(clamped.buffer, clamped.index, context.quantization)


def bound(context: Context) -> View:
    """MINIMUM or MAXIMUM. With one constant, as Keras writes a ReLU with a max_value, it is a clamp."""
    operands = context.operator.operand(0), context.operator.operand(1)
    position = next(
        (p for p in (1, 0) if context.value(operands[p]) is not None and operands[p].size == 1), None
    )
    for tensor in operands:
        require_type(tensor, "int8")
        context.warn_unless_same_quantization(tensor.quantization)
    if position is None:
        return each(context.program, CpuOp[context.operator.kind], _operands(context), context.quantization)
    view, limit = context.view(1 - position), int(context.constant(position, "int8").sum())
    context.program.note("the bound is a clamp")
    low, high = (-128, limit) if context.operator.kind == "MINIMUM" else (limit, 127)
    return elementwise.clamp(context.program, view, Target(context.quantization, low, high))


def requantize(context: Context) -> View:
    return _rescaled(context, Target(context.quantization))


def _rescaled(context: Context, target: Target) -> View:
    view = context.view()
    ratio = view.quantization.scale / target.quantization.scale
    return elementwise.requantize(context.program, view, gain(ratio), target)


def add(context: Context) -> View:
    first, second = _summand(context, 0), _summand(context, 1)
    gains = _add_gains(context, first.quantization, second.quantization)
    return elementwise.add(context.program, first, second, gains, context.target())


def sub(context: Context) -> View:
    first, second = _summand(context, 0), _summand(context, 1, negated=True)
    gains = _add_gains(context, first.quantization, second.quantization)
    _require_same_rounding(first.quantization, second.quantization, gains)
    context.program.note("the subtrahend is negated and added")
    return elementwise.add(context.program, first, second, gains, context.target())


def mul(context: Context) -> View:
    position = next((p for p in (1, 0) if context.value(context.operator.operand(p)) is not None), None)
    if position is not None:
        factors = np.broadcast_to(context.constant(position, "int8"), _common_shape(context))
        if elementwise.period(factors) <= MAX_DIMENSION:
            return times_constant(context, context.view(1 - position), position)
    operands, target = _operands(context), context.target()
    first, second = (context.operator.operand(position).quantization for position in (0, 1))
    multiplier, shift = gain(first.scale * second.scale / target.quantization.scale)
    require(shift in VALUES[CpuOp.MUL]["shift"], "its output's scale is far too fine for its inputs")
    values = first.zero_point, second.zero_point, multiplier, shift, target.quantization.zero_point
    return each(context.program, CpuOp.MUL, operands, target.quantization, (*values, target.low, target.high))


def _operands(context: Context) -> list[View | NDArray[np.int8]]:
    """For a step on the CPU, which broadcasts them as it reads."""
    _common_shape(context)
    constants = [context.value(context.operator.operand(position)) is not None for position in (0, 1)]
    require(not all(constants), "both its operands are constants")
    return [context.constant(p, "int8") if constants[p] else context.view(p) for p in (0, 1)]


def times_constant(context: Context, view: View, position: int) -> View:
    shape = _common_shape(context)
    scale, zero_point = context.operator.operand(position).quantization
    factors = np.broadcast_to(context.constant(position, "int8"), shape).astype(np.int16) - np.int16(
        zero_point
    )
    view = view.at(np.broadcast_to(view.index, shape))
    period = elementwise.period(factors)
    if period > MAX_DIMENSION:
        raise ObstacleError(
            f"its constant has {period:,} distinct places", "multiply by one factor per channel"
        )
    context.program.note("the product with a constant is a 1x1 depthwise convolution")
    channels = max(period, (1, *shape)[-1])
    weights = factors.reshape(-1)[:channels].reshape(-1, 1, 1, 1)
    kernel = Filter.uniform(weights, gain(view.quantization.scale * scale / context.quantization.scale))
    return convolve(context.program, view.reshaped(-1, 1, channels), kernel, (1, 1), (1, 1), context.target())


def _common_shape(context: Context) -> tuple[int, ...]:
    try:
        shape = np.broadcast_shapes(context.shape(0), context.shape(1))
    except ValueError:
        raise ObstacleError("the shapes of its operands do not broadcast") from None
    check_elements(math.prod(shape))
    return shape


def _summand(context: Context, position: int, *, negated: bool = False) -> View:
    """Negation complements the bytes and the zero point alike, which cannot overflow."""
    tensor, shape = context.operator.operand(position), _common_shape(context)
    if context.value(tensor) is not None:
        values = np.broadcast_to(context.constant(position, "int8"), shape)
        quantization = _complement(tensor.quantization) if negated else tensor.quantization
        beside = context.view(1 - position)
        return elementwise.constant(context.program, ~values if negated else values, quantization, beside)
    view = context.view(position)
    if negated:
        channels = (1, *view.shape)[-1]
        kernel = Filter.uniform(np.full((channels, 1, 1, 1), -1, np.int16))
        target = Target(_complement(view.quantization))
        rows = view.reshaped(-1, 1, channels)
        view = convolve(context.program, rows, kernel, (1, 1), (1, 1), target).reshaped(*view.shape)
    return view.at(np.broadcast_to(view.index, shape))


def _complement(quantization: Quantization) -> Quantization:
    return quantization._replace(zero_point=~quantization.zero_point)


def _add_gains(context: Context, first: Quantization, second: Quantization) -> tuple[Pair, Pair, Pair]:
    common = 2 * max(first.scale, second.scale)
    output = common / ((1 << ADD_LEFT_SHIFT) * context.quantization.scale)
    if output >= 1:
        raise ObstacleError("its output's scale is far too fine for its inputs", "calibrate the model again")
    return gain(first.scale / common), gain(second.scale / common), gain(output)


def _require_same_rounding(
    first: Quantization, negated: Quantization, gains: tuple[Pair, Pair, Pair]
) -> None:
    """A tie rounds differently once negated. Try all 65,536 pairs to see whether that can ever show."""
    firsts, terms = ((np.arange(-128, 128) - q.zero_point) << ADD_LEFT_SHIFT for q in (first, negated))
    minuends = rescale(firsts, *gains[0])[:, None]
    ours = rescale(minuends + rescale(terms, *gains[1]), *gains[2])
    theirs = rescale(minuends - rescale(-terms, *gains[1]), *gains[2])
    if not np.array_equal(ours, theirs):
        raise ObstacleError("as a sum it would round differently", "add the negated tensor instead")
