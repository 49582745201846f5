"""Activations that are not clamps. On 256 possible bytes, each is a table or two slopes."""

import math
from collections.abc import Callable

import numpy as np

from harness.compiler.layers import elementwise
from harness.compiler.layers.tables import look_up, look_up_on_cpu
from harness.compiler.operators.arithmetic import times_constant
from harness.compiler.operators.context import Context, gain, require
from harness.compiler.program import Program, Target
from harness.compiler.views import Pair, View
from harness.npu.encoding import quantize_multiplier
from harness.npu.fixed_point import Q31_ONE, Raw, exp_of_negative, reciprocal, rescale, shift_rounding

_INTEGER_BITS = 4
_HALF = 1 << 30


def logistic(context: Context) -> View:
    def curve(x: Raw) -> Raw:
        positive = np.minimum(2 * _over_one_plus(exp_of_negative(-np.abs(x), _INTEGER_BITS)), Q31_ONE)
        return shift_rounding(np.select([x > 0, x < 0], [positive, Q31_ONE - positive], _HALF), 23) - 128

    return _tabulated(context, curve, (1 / 256, -128))


def tanh(context: Context) -> View:
    def curve(x: Raw) -> Raw:
        # One more integer bit doubles the argument: tanh(x) = 2 / (1 + e^-2x) - 1.
        doubled = _over_one_plus(exp_of_negative(-np.abs(x), _INTEGER_BITS + 1))
        return shift_rounding(np.sign(x) * np.minimum(4 * (doubled - (1 << 29)), Q31_ONE), 24)

    return _tabulated(context, curve, (1 / 128, 0))


def hard_swish(context: Context) -> View:
    """The runtime works in 16 bits, with its scales in single precision."""
    view, result = context.view(), context.quantization
    fine = np.float32(view.quantization.scale) / np.float32(128)
    output_gain, output_shift = _gain_in_16_bits(fine, result.scale)
    gate_gain, gate_shift = _gain_in_16_bits(fine, 3 / 32768)
    require(output_shift <= 0 and gate_shift <= 30, "its scales are out of range")
    x = (np.arange(-128, 128) - view.quantization.zero_point) << 7
    gate = _product_in_16_bits(_saturated(x << max(gate_shift - 1, 0)), gate_gain)
    gate = _saturated(2 * gate) if gate_shift > 0 else shift_rounding(gate, -gate_shift)
    gated = ((gate + (1 << 15)) >> 1) * _product_in_16_bits(x, output_gain)
    table = shift_rounding(np.sign(gated) * (np.abs(gated) >> 15), -output_shift) + result.zero_point
    return look_up_on_cpu(context.program, view, np.clip(table, -128, 127), result)


def _gain_in_16_bits(scale: np.float32, over: float) -> Pair:
    with np.errstate(over="ignore"):
        multiplier, shift = quantize_multiplier(min(float(scale / np.float32(over)), 2.0**64))
    return min((multiplier + (1 << 15)) >> 16, (1 << 15) - 1), shift


def _product_in_16_bits(x: Raw, factor: int) -> Raw:
    return (x * factor + (1 << 14)) >> 15


def _saturated(x: Raw) -> Raw:
    return np.clip(x, -(1 << 15), (1 << 15) - 1)


def leaky_relu(context: Context) -> View:
    """Each half is clamped and rescaled alone. One of them is always zero, so their sum is exact."""
    program, view, target = context.program, context.view(), Target(context.quantization)
    alpha, zero = context.operator.options.get("Alpha", 0.0), view.quantization.zero_point
    require(0 <= alpha < math.inf, "its slope is negative")
    program.note("the two slopes are applied apart and added")
    upper = _sloped_half(program, view, (zero, 127), 1.0, target)
    lower = _sloped_half(program, view, (-128, zero), alpha, target)
    return elementwise.add_alike(program, upper, lower)


def prelu(context: Context) -> View:
    program, view, target = context.program, context.view(), Target(context.quantization)
    zero = view.quantization.zero_point
    program.note("the two slopes are applied apart and added")
    upper = _sloped_half(program, view, (zero, 127), 1.0, target)
    lower = times_constant(
        context, elementwise.clamp(program, view, Target(view.quantization, -128, zero)), 1
    )
    require(lower.index.size == view.index.size, "its slopes do not fit its input")
    return elementwise.add_alike(program, upper, lower.reshaped(*view.shape))


def _sloped_half(program: Program, view: View, bounds: Pair, slope: float, target: Target) -> View:
    half = elementwise.clamp(program, view, Target(view.quantization, *bounds))
    ratio = view.quantization.scale * slope / target.quantization.scale
    return elementwise.requantize(program, half, gain(ratio), target)


def _over_one_plus(x: Raw) -> Raw:
    """2 / (1 + x) with two integer bits, for x in Q31."""
    return reciprocal((x + Q31_ONE + 1) >> 1)


def _tabulated(context: Context, curve: Callable[[Raw], Raw], output: tuple[float, int]) -> View:
    view = context.view()
    require(context.quantization == output, f"its output must have scale and zero point {output}")
    multiplier, shift = quantize_multiplier(view.quantization.scale * (1 << (31 - _INTEGER_BITS)))
    require(0 <= shift <= 30, "its input's scale is out of range")
    radius = (((1 << _INTEGER_BITS) - 1) << (31 - _INTEGER_BITS)) >> shift
    inputs = np.arange(-128, 128) - view.quantization.zero_point
    inside = curve(rescale(np.where(np.abs(inputs) < radius, inputs, 0), multiplier, shift))
    table = np.select([inputs <= -radius, inputs >= radius], [-128, 127], inside)
    return look_up(context.program, view, np.clip(table, -128, 127), context.quantization)
