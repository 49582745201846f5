"""Clamps, rescaling and sums of two tensors, and constants made in the arena."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.compiler.graph import Quantization
from harness.compiler.layers.copies import dense
from harness.compiler.layers.primitives import (
    UNIT_GAIN,
    Filter,
    add_window,
    run_descriptor,
    window_descriptor,
)
from harness.compiler.program import Operand, Program, Target
from harness.compiler.views import PADDING, Buffer, Pair, Raster, View
from harness.npu.descriptor import LANES, MAX_DIMENSION, Opcode
from harness.npu.encoding import ADD_LEFT_SHIFT, pack_add_params

# Undoes the left shift that ADD gives its inputs.
_UNSHIFTED = (UNIT_GAIN[0], UNIT_GAIN[1] - ADD_LEFT_SHIFT)
# From a gain of 256 up every value but the zero point saturates, so a larger shift changes nothing.
SATURATING_SHIFT = 10


def clamp(program: Program, view: View, target: Target) -> View:
    return _each(program, Opcode.CLAMP, [view], target, b"")


def add(program: Program, first: View, second: View, gains: tuple[Pair, Pair, Pair], target: Target) -> View:
    """`gains` are those of the two inputs and of their sum."""
    return _each(program, Opcode.ADD, [first, second], target, pack_add_params(*gains))


def add_alike(program: Program, first: View, second: View) -> View:
    """The plain sum of two tensors that are quantized like their result."""
    return add(program, first, second, (_UNSHIFTED, _UNSHIFTED, UNIT_GAIN), Target(first.quantization))


def requantize(program: Program, view: View, gain: Pair, target: Target) -> View:
    if gain == UNIT_GAIN and view.quantization.zero_point == target.quantization.zero_point:
        return clamp(program, view, target)
    program.note("rescaling is an ADD whose second input has a gain of zero")
    multiplier, shift = gain
    left = _UNSHIFTED[0], _UNSHIFTED[1] + min(max(shift, 0), SATURATING_SHIFT)
    return add(program, view, view, (left, (0, 0), (multiplier, min(shift, 0))), target)


def _each(program: Program, opcode: Opcode, views: list[View], target: Target, params: bytes) -> View:
    """Views that share a layout are processed as they lie, and the result has that layout too."""
    if not _share_layout(views):
        laid_out = {view: dense(program, view) for view in dict.fromkeys(views)}
        views = [laid_out[view] for view in views]
    first, starts = views[0], [int(view.index.min()) for view in views]
    buffer = Buffer(int(first.index.max()) - starts[0] + 1)
    if first.is_dense:
        w, channels = (1, 1, *first.shape)[-2:]
        shape = buffer.size // (w * channels), w, channels
    else:
        shape = 1, 1, buffer.size
    descriptor = replace(
        run_descriptor(opcode, shape, target.low, target.high),
        input0_base=starts[0],
        input0_zero=first.quantization.zero_point,
        output_zero=target.quantization.zero_point,
    )
    if opcode == Opcode.ADD:
        descriptor = replace(descriptor, input1_base=starts[1], input1_zero=views[1].quantization.zero_point)
    inputs = tuple(Operand(view.buffer, view.quantization) for view in views)
    program.add(descriptor, inputs, Operand(buffer, target.quantization), params=params)
    return View(buffer, first.index - np.int32(starts[0]), target.quantization)


def _share_layout(views: list[View]) -> bool:
    first, last = views[0].index, views[-1].index
    is_compact = np.ptp(first) < LANES * first.size
    return bool(PADDING not in (first.min(), last.min()) and is_compact and np.ptp(first - last) == 0)


def period(values: NDArray[Any]) -> int:
    """The size of the smallest block of trailing axes that repeats throughout."""
    flat = values.reshape(-1)
    sizes = (math.prod(values.shape[axis:]) for axis in range(values.ndim, -1, -1))
    return next(size for size in sizes if (flat.reshape(-1, size) == flat[:size]).all())


def constant(program: Program, values: NDArray[np.int8], quantization: Quantization, beside: View) -> View:
    """Descriptors read tensors only from the arena, so a layer with zero weights writes its biases there."""
    program.note("the constant is written to the arena by a layer with zero weights")
    flat = values.reshape(-1)
    width = min(math.lcm(period(values), 8 * LANES), flat.size)
    if width > MAX_DIMENSION:
        width = flat.size
    repeats = -(-flat.size // width)
    buffer, target = Buffer(repeats * width), Target(quantization._replace(zero_point=0))
    unread = Raster(beside.buffer, 0, repeats, 1, 1, 1, np.zeros(1, np.int32), beside.quantization)
    for first in range(0, width, MAX_DIMENSION):
        biases = flat[first:width][:MAX_DIMENSION]
        kernel = Filter.uniform(np.zeros((len(biases), 1, 1, 1), np.int16))
        kernel.params[:, 0] = biases
        descriptor = window_descriptor(Opcode.CONV2D, unread, (1, 1), (1, 1), len(biases), target)
        add_window(program, replace(descriptor, output_base=first), unread, target, kernel, buffer)
    return View.of(buffer, values.shape, quantization)
