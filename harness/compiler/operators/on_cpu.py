"""Operators that only the CPU can compute exactly: softmaxes, indices and interpolation."""

import math

import numpy as np
from numpy.typing import NDArray

from harness.compiler.boundary import INDEX_TYPES, softmax_of
from harness.compiler.graph import ObstacleError, Quantization
from harness.compiler.layers.cpu_steps import add_step, each
from harness.compiler.operators.context import Context, axes_of, require
from harness.compiler.views import Buffer, View, check_elements
from harness.npu.encoding import quantize_multiplier
from harness.package.cpu_steps import RESIZE_FRACTION_BITS, CpuOp
from harness.package.model import Softmax
from harness.sim.softmax import exponentials

_ONE = 1 << RESIZE_FRACTION_BITS


def softmax(context: Context) -> View:
    return _over_rows(context, CpuOp.SOFTMAX, softmax_of(context.operator), ())


def log_softmax(context: Context) -> View:
    own = softmax_of(context.operator)
    multiplier, shift = own.input_multiplier, own.input_left_shift
    reverse, reverse_shift = quantize_multiplier((1 << (31 - shift)) / multiplier)
    require(reverse_shift <= 0, "its input's scale is too small")
    values = multiplier, shift, min(-own.diff_min, 255), reverse, -reverse_shift
    return _over_rows(context, CpuOp.LOG_SOFTMAX, own, values)


def _over_rows(context: Context, op: CpuOp, own: Softmax, values: tuple[int, ...]) -> View:
    view, table = context.view(), exponentials(own).astype("<i4").tobytes()
    rows = view.reshaped(*view.shape or (1,))
    return each(context.program, op, [rows], context.quantization, values, table=table, axes=1)


def index_of_extreme(context: Context) -> Buffer:
    """ARG_MAX or ARG_MIN. Of equal values the first wins."""
    view, numbers = context.view(), context.integers(1)
    require(len(numbers) == 1, "it does not name one axis")
    require(context.operator.output.dtype in INDEX_TYPES, "its result is not of int32 or int64")
    (axis,) = axes_of(numbers, len(view.shape))
    rows = view.at(np.moveaxis(view.index, axis, -1))
    return add_step(context.program, CpuOp[context.operator.kind], [rows], Quantization(1.0, 0), axes=1)


def resize_bilinear(context: Context) -> View:
    view, sizes = context.view(), context.integers(1)
    require(len(view.shape) == 4 and len(sizes) == 2 and min(sizes) > 0, "its size does not fit its input")
    shape = view.shape[0], *sizes, view.shape[3]
    check_elements(math.prod(shape))
    context.warn_unless_same_quantization(view.quantization)
    table = np.concatenate([_neighbours(context, view.shape[axis], shape[axis]) for axis in (1, 2)]).tobytes()
    op, quantization = CpuOp.RESIZE_BILINEAR, context.quantization
    buffer = add_step(context.program, op, [view], quantization, tuple(sizes), table=table, axes=4)
    return View.of(buffer, shape, quantization)


def _neighbours(context: Context, old: int, new: int) -> NDArray[np.int32]:
    """For each output along one axis, its two sources and the second's weight."""
    corners, centres = context.operator.option("AlignCorners"), context.operator.option("HalfPixelCenters")
    require(not (corners and centres), "it aligns both corners and centres")
    ends = int(corners and new > 1)
    scale = (_ONE * (old - ends) + (new - ends) // 2) // (new - ends)
    places = np.maximum(np.arange(new) * scale + (scale // 2 - _ONE // 2) * centres, 0)
    first, weights = np.divmod(places, _ONE)
    if first[-1] >= old:
        raise ObstacleError(
            f"from {old} to {new}, TensorFlow Lite Micro reads past the end of its input",
            "resize by a power of two, or in two steps",
        )
    return np.stack([first, np.minimum(first + (weights > 0), old - 1), weights], axis=1).astype("<i4")
