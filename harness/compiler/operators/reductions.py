"""MEAN, SUM and REDUCE_MAX, over any axes."""

import math

from harness.compiler.layers.matrices import add_up
from harness.compiler.layers.pools import Slide, pool
from harness.compiler.operators.context import Context, axes_of, gain
from harness.compiler.program import Target
from harness.compiler.views import View
from harness.npu.descriptor import Opcode


def mean(context: Context) -> View:
    view = _gathered(context)
    length = view.shape[1]
    multiplier, shift = gain(view.quantization.scale / context.quantization.scale)
    # The runtime divides its multiplier by the length, keeping what precision it can.
    extra = min(length.bit_length() - 1, 31 + shift)
    return _sum(context, view, (multiplier << extra) // length, shift - extra)


def total(context: Context) -> View:
    view = _gathered(context)
    return _sum(context, view, *gain(view.quantization.scale / context.quantization.scale))


def reduce_max(context: Context) -> View:
    view = _gathered(context)
    context.require_same_quantization(view.quantization)
    context.program.note(f"the maximum of {view.shape[1]} elements is a pool")
    target = Target(context.quantization)
    return pool(context.program, Opcode.MAX_POOL, view, Slide(), Slide(view.shape[1]), target)


def _sum(context: Context, view: View, multiplier: int, shift: int) -> View:
    context.program.note(f"the sum of {view.shape[1]} elements is a convolution with weights of one")
    return add_up(context.program, view, (multiplier, shift), Target(context.quantization))


def _gathered(context: Context) -> View:
    """The input as [axes before, reduced axes, axes after]."""
    view = context.view()
    rank = len(view.shape)
    reduced = sorted(set(axes_of(context.integers(1), rank)))
    after = list(range(max(reduced, default=-1) + 1, rank))
    before = [axis for axis in range(rank) if axis not in reduced + after]
    sizes = (math.prod(view.shape[axis] for axis in axes) for axes in (before, reduced, after))
    return view.transposed(*before, *reduced, *after).reshaped(*sizes)
