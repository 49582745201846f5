"""Operators that only move elements. They act alike on a view's index and on a constant's values."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from harness.compiler.graph import ObstacleError
from harness.compiler.layers import elementwise
from harness.compiler.layers.copies import copy, image_of, stack
from harness.compiler.layers.primitives import select_channels
from harness.compiler.operators.context import FIXED_SHAPES, Context, axes_of, require
from harness.compiler.views import PADDING, Pair, View, check_elements

Array = NDArray[Any]
Move = Callable[[Context, Array], Array]

# Widening a part takes weights in proportion to the square of the width.
_WIDEST_ADDED = 512


def _reshape(context: Context, array: Array) -> Array:
    operator = context.operator
    if operator.kind == "RESHAPE" and len(operator.output.dynamic_axes) > 1:
        try:
            return array.reshape(context.integers(1))
        except ValueError:
            raise ObstacleError("its new shape does not fit its input") from None
    return array.reshape(operator.output.shape_with(array.size))


def _transpose(context: Context, array: Array) -> Array:
    axes = axes_of(context.integers(1), array.ndim)
    require(sorted(axes) == list(range(array.ndim)), f"{axes} is not a permutation")
    return array.transpose(axes)


def _paddings(context: Context, array: Array, numbers: list[int]) -> list[Pair]:
    require(
        len(numbers) == 2 * array.ndim and min(numbers, default=-1) >= 0, "its paddings do not fit its input"
    )
    require(context.operator.operand(0) in context.views, "it pads a constant")
    pads = list(zip(numbers[::2], numbers[1::2], strict=True))
    check_elements(math.prod(size + sum(pad) for size, pad in zip(array.shape, pads, strict=True)))
    return pads


def _padded(context: Context, array: Array, numbers: list[int]) -> Array:
    padded = np.pad(array, _paddings(context, array, numbers), constant_values=PADDING)
    context.program.spend(padded.size - array.size)
    return padded


def _pad(context: Context, array: Array) -> Array:
    return _padded(context, array, context.integers(1))


def pad_with_value(context: Context) -> View:
    """Padding stands for the zero point, so another value is stored by a copy that takes it for that."""
    own = context.quantization
    values = context.constant(2, "int8") if context.operator.optional(2) else np.array(own.zero_point)
    require(values.size == 1, "it does not pad with one value")
    if (value := int(values.sum())) == own.zero_point:
        return move(context)
    view = context.view()
    context.require_same_quantization(view.quantization)
    view = copy(context.program, view) if PADDING in view.index else view
    filled = View(view.buffer, view.index, own._replace(zero_point=value)).at(_pad(context, view.index))
    filled = copy(context.program, filled)
    return View(filled.buffer, filled.index, own)


def _slice(context: Context, array: Array) -> Array:
    begins, sizes = context.integers(1), context.integers(2)
    require(len(begins) == len(sizes) == array.ndim, "its bounds do not fit its input")
    return array[tuple(slice(b, None if n == -1 else b + n) for b, n in zip(begins, sizes, strict=True))]


def _strided_slice(context: Context, array: Array) -> Array:
    begins, ends, strides = (context.integers(position) for position in (1, 2, 3))
    option = context.operator.option
    if option("EllipsisMask") or option("NewAxisMask") or option("Offset"):
        raise ObstacleError("it uses an ellipsis, a new axis or offsets", "spell out every axis of the slice")
    require(len(begins) == len(ends) == len(strides) <= array.ndim and all(strides), "its bounds do not fit")
    slices = []
    for axis, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        start = None if option("BeginMask") >> axis & 1 else begin
        if option("ShrinkAxisMask") >> axis & 1:
            slices.append(slice(start, (start or 0) + 1 or None))
        else:
            slices.append(slice(start, None if option("EndMask") >> axis & 1 else end, stride))
    return _reshape(context, np.asarray(array[tuple(slices)]))


def to_batch(array: Array, blocks: Pair) -> Array:
    (batch, h, w, channels), (rows, columns) = array.shape, blocks
    require(h % rows == 0 and w % columns == 0, "its blocks do not divide its input")
    split = array.reshape(batch, h // rows, rows, w // columns, columns, channels)
    return split.transpose(2, 4, 0, 1, 3, 5).reshape(-1, h // rows, w // columns, channels)


def to_space(array: Array, blocks: Pair) -> Array:
    (batch, h, w, channels), (rows, columns) = array.shape, blocks
    require(batch % (rows * columns) == 0, "its blocks do not divide its batch")
    joined = array.reshape(rows, columns, -1, h, w, channels).transpose(2, 3, 0, 4, 1, 5)
    return joined.reshape(-1, h * rows, w * columns, channels)


def _blocks(context: Context, array: Array) -> tuple[Array, Pair, list[int]]:
    """A sequence is taken as an image one pixel wide. Gives it, the block and the margins of every axis."""
    block, margins = context.integers(1), context.integers(2)
    fits = array.ndim in (3, 4) and len(margins) == 2 * len(block) == 2 * (array.ndim - 2)
    require(fits and array.size and min(block) > 0 and min(margins) >= 0, "its blocks do not fit its input")
    image = array.reshape(*array.shape[:2], -1, array.shape[-1])
    return image, (block[0], [*block, 1][1]), [0, 0, *margins, 0, 0, 0, 0][:8]


def _space_to_batch(context: Context, array: Array) -> Array:
    image, blocks, pads = _blocks(context, array)
    batched = to_batch(_padded(context, image, pads), blocks)
    if batched.size != context.operator.output.size:
        context.program.warn(
            "the file leaves its batch open; the plan computes what the model means, but TensorFlow Lite "
            f"Micro takes that batch as 1 and will differ. To compare with it, {FIXED_SHAPES}"
        )
    elif any(pads) and context.quantization.zero_point:
        context.program.warn(
            "it pads with the zero point, as the model means; TensorFlow Lite Micro pads with the byte 0 and "
            "will differ at the borders. With a fixed batch size the converter writes a dilated convolution"
        )
    if array.ndim == 3:
        return batched[:, :, 0]
    context.blocks[context.operator.output] = blocks
    return batched


def _batch_to_space(context: Context, array: Array) -> Array:
    image, blocks, (_, _, top, bottom, left, right, _, _) = _blocks(context, array)
    return _reshape(context, to_space(image, blocks)[:, top : -bottom or None, left : -right or None])


def spread_blocks(array: Array, blocks: Pair) -> Array:
    """Each pixel's channels as a block of pixels."""
    (batch, h, w, channels), (rows, columns) = array.shape, blocks
    require(channels % (rows * columns) == 0, "its blocks do not divide its channels")
    split = array.reshape(batch, h, w, rows, columns, -1).transpose(0, 1, 3, 2, 4, 5)
    return split.reshape(batch, h * rows, w * columns, -1)


def _block_size(context: Context, array: Array) -> int:
    size = context.operator.option("BlockSize")
    require(array.ndim == 4 and array.size and size > 0, "its blocks do not fit its input")
    return size


def _depth_to_space(context: Context, array: Array) -> Array:
    size = _block_size(context, array)
    return spread_blocks(array, (size, size))


def _space_to_depth(context: Context, array: Array) -> Array:
    size = _block_size(context, array)
    places = to_batch(array, (size, size))
    shape = len(array), *places.shape[1:3]
    return places.reshape(size * size, *shape, -1).transpose(1, 2, 3, 0, 4).reshape(*shape, -1)


def _mirror_pad(context: Context, array: Array) -> Array:
    pads = _paddings(context, array, context.integers(1))
    if context.operator.option("Mode") == tflite.MirrorPadMode.REFLECT:
        return np.pad(array, pads, "reflect")
    return np.pad(array, pads, "symmetric")


MOVES: dict[str, Move] = {
    "DEPTH_TO_SPACE": _depth_to_space,
    "SPACE_TO_DEPTH": _space_to_depth,
    "MIRROR_PAD": _mirror_pad,
    "RESHAPE": _reshape,
    "SQUEEZE": _reshape,
    "EXPAND_DIMS": _reshape,
    "TRANSPOSE": _transpose,
    "PAD": _pad,
    "PADV2": _pad,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
}


def move(context: Context) -> View:
    view = context.view()
    context.require_same_quantization(view.quantization)
    context.program.note("no layer of its own: its consumer reads the elements where they lie")
    return View(view.buffer, view.index, context.quantization).at(
        MOVES[context.operator.kind](context, view.index)
    )


def fold(context: Context) -> Array | None:
    """The operator's result, if it is known at compile time: the arithmetic on shapes before a RESHAPE."""
    operator = context.operator
    if operator.kind == "SHAPE":
        return np.array(context.shape(0), np.int64)
    if operator.kind in MOVES and (value := context.value(operator.operand(0))) is not None:
        return np.asarray(MOVES[operator.kind](context, value))
    if operator.kind not in _ON_SHAPES or operator.output.dtype not in ("int32", "int64"):
        return None
    operands = [context.integers(position) for position in range(len(operator.inputs))]
    try:
        return np.array(_ON_SHAPES[operator.kind](operands), np.int64).reshape(operator.output.shape)
    except (IndexError, ValueError, OverflowError):
        raise ObstacleError("it computes with integers beyond a shape", FIXED_SHAPES) from None


_ON_SHAPES: dict[str, Callable[[list[list[int]]], list[int]]] = {
    "PACK": lambda operands: list(chain(*operands)),
    "CONCATENATION": lambda operands: list(chain(*operands)),
    "GATHER": lambda operands: [operands[0][place] for place in operands[1]],
    "REDUCE_PROD": lambda operands: [math.prod(operands[0])],
    "MUL": lambda operands: [a * b for a, b in zip(operands[0], operands[1], strict=True)],
}


def concatenation(context: Context) -> View:
    views = _parts(context)
    require(context.operator.option("FusedActivationFunction") == 0, "it has a fused activation")
    is_pack = context.operator.kind == "PACK"
    (axis,) = axes_of([context.operator.option("Axis")], len(views[0].shape) + is_pack)
    if is_pack:
        views = [view.reshaped(*view.shape[:axis], 1, *view.shape[axis:]) for view in views]
    shapes = {(view.shape[:axis], view.shape[axis + 1 :], len(view.shape)) for view in views}
    require(len(shapes) == 1, "the shapes of its inputs differ")
    for view in views:
        context.require_same_quantization(view.quantization)
    rows = [view.reshaped(math.prod(view.shape[:axis]), 1, -1) for view in views]
    if axis == len(views[0].shape) - 1 and rows[0].shape[0] > 1:
        is_wide = sum(view.shape[-1] for view in views) > max(_WIDEST_ADDED, rows[0].shape[0])
        return (_column_by_column if context.program.staged and is_wide else _side_by_side)(context, rows)
    context.program.note("its inputs are copied into one buffer")
    copies = stack(context.program, rows)
    return copies[0].at(np.concatenate([copied.index for copied in copies], axis=2))


def _parts(context: Context) -> list[View]:
    """Constants are written to the arena."""
    tensors = list(map(context.operator.operand, range(len(context.operator.inputs))))
    computed = {n: context.view(n) for n, tensor in enumerate(tensors) if context.value(tensor) is None}
    require(computed, "all its inputs are constants")
    beside = next(iter(computed.values()))
    return [
        computed.get(n)
        or elementwise.constant(context.program, context.constant(n, "int8"), t.quantization, beside)
        for n, t in enumerate(tensors)
    ]


def _column_by_column(context: Context, parts: list[View]) -> View:
    """Few and long rows, as a detector joins its anchors. The result lies transposed."""
    context.program.note("its inputs are copied into one buffer, column by column")
    copies = stack(context.program, [part.transposed(2, 1, 0) for part in parts])
    return copies[0].at(np.concatenate([copied.index for copied in copies])).transposed(2, 1, 0)


def _side_by_side(context: Context, parts: list[View]) -> View:
    """A layer cannot write between another's channels, so widen each part with zeros and add them."""
    program = context.program
    program.note("its inputs are widened with zeros and added")
    ends = np.cumsum([part.shape[2] for part in parts])
    widened = []
    for part, end in zip(parts, ends, strict=True):
        image = image_of(program, part)
        sources = np.pad(image.channels, (end - part.shape[2], ends[-1] - end), constant_values=PADDING)
        widened.append(select_channels(program, image, sources).padded(image.row_pads))
    return reduce(partial(elementwise.add_alike, program), widened)
