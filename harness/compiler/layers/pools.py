"""Pools of any size and stride. Their own padding is left out of the result, unlike a view's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness.compiler.graph import ObstacleError
from harness.compiler.layers.convolutions import MAX_STRIDE
from harness.compiler.layers.copies import copy
from harness.compiler.layers.lanes import lanes_of
from harness.compiler.layers.matrices import RAW_WEIGHT, add_up
from harness.compiler.layers.primitives import add_window, window_descriptor
from harness.compiler.program import Program, Target
from harness.compiler.views import PADDING, Pair, View, lies_transposed
from harness.npu.descriptor import MAX_KERNEL, Opcode
from harness.npu.encoding import quantize_multiplier
from harness.npu.fixed_point import rescale


class Slide(NamedTuple):
    """How windows move along one axis."""

    kernel: int = 1
    stride: int = 1
    pads: Pair = (0, 0)

    def count(self, size: int) -> int:
        return (size + sum(self.pads) - self.kernel) // self.stride + 1


def pool(program: Program, opcode: Opcode, view: View, rows: Slide, columns: Slide, target: Target) -> View:
    """From [H, W, C] to [OH, OW, C]."""
    h, w, _ = view.shape
    if lies_transposed(view) or (w == 1 and h > 1 and rows.stride > MAX_STRIDE and rows.count(h) > 1):
        return pool(program, opcode, view.transposed(1, 0, 2), columns, rows, target).transposed(1, 0, 2)
    if opcode == Opcode.AVERAGE_POOL and program.upstream and (rows, columns) == (Slide(h, h), Slide(w, w)):
        return _global_average(program, view, target)
    if max(rows.kernel, columns.kernel) <= MAX_KERNEL:
        return _strided(program, opcode, view, rows, columns, target)
    if opcode == Opcode.AVERAGE_POOL:
        return _large_average(program, view, rows, columns, target)
    program.note(f"the maximum over {rows.kernel}x{columns.kernel} is taken in steps")
    view, columns = _shortened(program, view, columns)
    view, rows = _shortened(program, view.transposed(1, 0, 2), rows)
    return pool(program, opcode, view.transposed(1, 0, 2), rows, columns, target)


def _strided(
    program: Program, opcode: Opcode, view: View, rows: Slide, columns: Slide, target: Target
) -> View:
    h, w, channels = view.shape
    count, stride = columns.count(w), columns.stride
    if stride <= MAX_STRIDE:
        return _single(program, opcode, view, rows, columns, target)
    if count == 1:
        cut = view.with_width(columns.kernel - sum(columns.pads))
        return _single(program, opcode, cut, rows, columns._replace(stride=1), target)
    if h == 1 and columns.kernel <= stride and not any(columns.pads):
        program.note(f"stride {stride} is expressed by giving each window a row of its own")
        windows = view.with_width(count * stride).reshaped(count, stride, channels).with_width(columns.kernel)
        return _single(program, opcode, windows, Slide(), Slide(columns.kernel), target).transposed(1, 0, 2)
    step = 1 if stride % MAX_STRIDE else MAX_STRIDE
    program.note(f"stride {stride} is expressed by pooling at stride {step} and skipping columns")
    result = _single(program, opcode, view, rows, columns._replace(stride=step), target)
    return result.at(result.index[:, :: stride // step])


def _single(
    program: Program, opcode: Opcode, view: View, rows: Slide, columns: Slide, target: Target
) -> View:
    # Padding with the lowest value cannot change a maximum, so it may be left out like the pool's own.
    border_is_idle = (
        opcode == Opcode.MAX_POOL
        and view.quantization.zero_point <= target.low
        and all(max(_sum(view.margins(axis), s.pads)) < s.kernel for axis, s in enumerate((rows, columns)))
    )
    image = lanes_of(program, view, keep_border=border_is_idle)
    image = image._replace(
        row_pads=_sum(image.row_pads, rows.pads), column_pads=_sum(image.column_pads, columns.pads)
    )
    kernel, strides = (rows.kernel, columns.kernel), (rows.stride, columns.stride)
    result = add_window(
        program, window_descriptor(opcode, image, kernel, strides, image.pitch, target), image, target
    )
    return result.at(result.index[..., image.channels])


def _sum(first: Pair, second: Pair) -> Pair:
    return first[0] + second[0], first[1] + second[1]


def _shortened(program: Program, view: View, columns: Slide) -> tuple[View, Slide]:
    """Maxima over parts of the windows, and the sweep over those that finishes the work."""
    while columns.kernel > MAX_KERNEL:
        width, (before, after) = view.shape[1], columns.pads
        if columns.count(width) == 1:
            covered = min(width, columns.kernel - before)
            view, part = view.with_width(covered), Slide(2, 2, (0, covered % 2))
            columns = Slide(part.count(covered))
        else:
            reach = MAX_KERNEL - 1
            part = Slide(MAX_KERNEL, 1, (min(before, reach), min(after, reach)))
            columns = Slide(
                columns.kernel - reach, columns.stride, (before - part.pads[0], after - part.pads[1])
            )
        view = pool(program, Opcode.MAX_POOL, view, Slide(), part, Target(view.quantization))
    return view, columns


def _global_average(program: Program, view: View, target: Target) -> View:
    image = lanes_of(program, view, keep_border=False)
    whole = window_descriptor(
        Opcode.GLOBAL_AVERAGE_POOL, image, (image.h, image.w), (1, 1), image.pitch, target
    )
    result = add_window(program, replace(whole, kh=0, kw=0, stride_h=0, stride_w=0), image, target)
    return result.at(result.index[..., image.channels])


def _large_average(program: Program, view: View, rows: Slide, columns: Slide, target: Target) -> View:
    """Without GLOBAL_AVERAGE_POOL, whose sums the measured RTL carries over into its next use."""
    (h, w, channels), length = view.shape, rows.kernel * columns.kernel
    if any(rows.pads + columns.pads):
        raise ObstacleError(
            f"its {rows.kernel}x{columns.kernel} window is both padded and larger than the NPU's "
            f"{MAX_KERNEL}x{MAX_KERNEL}",
            "use padding='valid' or a smaller pool",
        )
    if PADDING in view.index:
        view = copy(program, view)
    windows = sliding_window_view(view.index, (rows.kernel, columns.kernel), axis=(0, 1))
    view = view.at(windows[:: rows.stride, :: columns.stride]).transposed(0, 1, 3, 4, 2)
    shape = rows.count(h), columns.count(w), channels
    side = next((n for n in range(1, MAX_KERNEL + 1) if length % n == 0 and length <= n * MAX_KERNEL), None)
    if side and shape[:2] == (1, 1):
        program.note(f"the {length} positions are averaged as a {side}x{length // side} window")
        square = view.reshaped(side, -1, channels)
        return _single(program, Opcode.AVERAGE_POOL, square, Slide(side), Slide(length // side), target)
    program.note(f"the average of {length} positions is a convolution, checked exact for every sum")
    return add_up(program, view.reshaped(-1, length, channels), _divider(length), target, raw=True).reshaped(
        *shape
    )


def _divider(length: int) -> Pair:
    """A gain that gives every raw sum of `length` bytes the quotient that a pool would."""
    gain = quantize_multiplier(1 / (length * RAW_WEIGHT))
    # Quotients change only beside these sums, and both roundings are monotonic.
    sums = np.add.outer(np.arange(-129, 128) * length + length // 2, [-1, 0, 1]) * np.int64(RAW_WEIGHT)
    quotients = np.sign(sums) * ((np.abs(sums) // RAW_WEIGHT + length // 2) // length)
    if np.abs(sums).max() >= 1 << 31 or not np.array_equal(rescale(sums, *gain), quotients):
        raise ObstacleError(f"an average of {length:,} positions would overflow", "pool in two steps")
    return gain
