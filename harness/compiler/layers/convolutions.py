"""Any convolution, in terms of those that the NPU has. Padding is part of the view, so all are VALID."""

from itertools import count

import numpy as np

from harness.compiler.graph import ObstacleError
from harness.compiler.layers.bands import gains_from_bands, in_bands
from harness.compiler.layers.copies import copy, image_of, stack
from harness.compiler.layers.lanes import lanes_of
from harness.compiler.layers.matrices import multiply, narrowed
from harness.compiler.layers.primitives import Filter, add_convolution, add_window, spread, window_descriptor
from harness.compiler.program import Program, Target
from harness.compiler.views import Pair, View, lies_transposed
from harness.npu.descriptor import MAX_KERNEL, Opcode

MAX_STRIDE = 2
DEPTHWISE_KERNEL = 3


def convolve(
    program: Program, view: View, kernel: Filter, strides: Pair, dilations: Pair, target: Target
) -> View:
    """From [H, W, C] to [OH, OW, Cout]. A filter with fewer input channels than C is in groups."""
    (h, w, _), (kh, kw) = view.shape, kernel.kernel
    if w == 1 and h > 1 and kh > 1 and dilations[0] > 1:
        return _transposed(program, view, kernel, strides, dilations, target)
    if h == 1 and kw > 1 and dilations[1] > 1 and strides[1] == 1:
        return _by_phase(program, view, kernel, dilations[1], target)
    if strides[0] == 1 and min(kh, dilations[0]) > 1 and (kh - 1) * dilations[0] >= MAX_KERNEL:
        return _by_row_phase(program, view, kernel, strides, dilations, target)
    kernel = _dilated(program, kernel, dilations)
    if lies_transposed(view):
        program.note("rows and columns are exchanged in the weights rather than in memory")
        return _transposed(program, view, kernel, strides, (1, 1), target)
    if _fits_depthwise(view, kernel, strides) and not _is_plain(program, kernel):
        return _depthwise(program, view, kernel, strides, target)
    if not gains_from_bands(kernel, view.shape[2]):
        whole = _ungrouped(program, kernel, view.shape[2])
        return _dense(program, *narrowed(program, view, whole), strides, target)
    if h == 1 and w > 1:  # as a column, a sequence has bands that need no copy
        return _transposed(program, view, kernel, strides, (1, 1), target)
    return in_bands(
        program, view, kernel, lambda *band: _dense(program, *narrowed(program, *band), strides, target)
    )


def _exchanged(kernel: Filter) -> Filter:
    return kernel.with_weights(kernel.weights.transpose(0, 2, 1, 3))


def _transposed(
    program: Program, view: View, kernel: Filter, strides: Pair, dilations: Pair, target: Target
) -> View:
    swapped = view.transposed(1, 0, 2)
    return convolve(program, swapped, _exchanged(kernel), strides[::-1], dilations[::-1], target).transposed(
        1, 0, 2
    )


def _by_phase(program: Program, view: View, kernel: Filter, dilation: int, target: Target) -> View:
    """A sequence cut into rows of `dilation` steps has the taps of a dilated kernel in one column."""
    program.note(f"dilation {dilation} is expressed by laying the sequence out in rows of {dilation}")
    _, length, channels = view.shape
    rows = view.with_width(-(-length // dilation) * dilation).reshaped(-1, dilation, channels)
    result = convolve(program, rows, _exchanged(kernel), (1, 1), (1, 1), target)
    return result.reshaped(1, -1, result.shape[2]).with_width(length - (kernel.kernel[1] - 1) * dilation)


def _by_row_phase(
    program: Program, view: View, kernel: Filter, strides: Pair, dilations: Pair, target: Target
) -> View:
    """Rows that are one dilation apart form an image of their own, with an undilated kernel."""
    step = dilations[0]
    program.note(f"dilation {step} is expressed by convolving every {step}th row apart")
    oh = view.shape[0] - (kernel.kernel[0] - 1) * step
    phases = [view.at(view.index[first::step]) for first in range(min(step, oh))]
    results = stack(
        program, [convolve(program, p, kernel, strides, (1, dilations[1]), target) for p in phases]
    )
    return results[0].at(np.stack([results[row % step].index[row // step] for row in range(oh)]))


def _dilated(program: Program, kernel: Filter, dilations: Pair) -> Filter:
    cout, kh, kw, cin = kernel.weights.shape
    reach = (kh - 1) * dilations[0] + 1, (kw - 1) * dilations[1] + 1
    if reach == (kh, kw):
        return kernel
    program.note(f"dilation is expressed by zeros in a {reach[0]}x{reach[1]} kernel")
    program.check_room(weight_bytes=cout * reach[0] * reach[1] * cin)
    weights = np.zeros((cout, *reach, cin), np.int16)
    weights[:, :: dilations[0], :: dilations[1]] = kernel.weights
    return kernel.with_weights(weights)


def _fits_depthwise(view: View, kernel: Filter, strides: Pair) -> bool:
    cout, kh, kw, cin = kernel.weights.shape
    if cin != 1 or cout != view.shape[2] or max(kh, kw) > DEPTHWISE_KERNEL or max(strides) > MAX_STRIDE:
        return False
    inside = max(view.margins(0)) < kh and max(view.margins(1)) < kw
    return inside and not kernel.is_wide


def _is_plain(program: Program, kernel: Filter) -> bool:
    """A single channel fits either opcode. The dense one is quicker; upstream keeps the model's."""
    keeps_depthwise = program.upstream and program.operator.kind == "DEPTHWISE_CONV_2D"
    return len(kernel.weights) == 1 and not keeps_depthwise


def _depthwise(program: Program, view: View, kernel: Filter, strides: Pair, target: Target) -> View:
    kh, kw = kernel.kernel
    extra = (0, DEPTHWISE_KERNEL - kh), (0, DEPTHWISE_KERNEL - kw)
    if (kh, kw) != (DEPTHWISE_KERNEL, DEPTHWISE_KERNEL):
        program.note(f"the {kh}x{kw} depthwise kernel is filled to 3x3 with zeros")
    image = lanes_of(program, view.padded(*extra), keep_border=True)
    weights = np.zeros((image.pitch, DEPTHWISE_KERNEL, DEPTHWISE_KERNEL, 1), np.int16)
    params = np.zeros((image.pitch, 3), np.int64)
    weights[image.channels, :kh, :kw], params[image.channels] = kernel.weights, kernel.params
    by_lane = Filter(weights, params)
    descriptor = window_descriptor(Opcode.DEPTHWISE3X3, image, by_lane.kernel, strides, image.pitch, target)
    result = add_window(program, descriptor, image, target, by_lane)
    return result.at(result.index[..., image.channels])


def _ungrouped(program: Program, kernel: Filter, channels: int) -> Filter:
    cout, kh, kw, cin = kernel.weights.shape
    if cin == channels:
        return kernel
    program.note("the depthwise or grouped kernel becomes a dense one, with zeros between the groups")
    program.check_room(weight_bytes=cout * kh * kw * channels)
    groups, outputs = channels // cin, np.arange(cout)
    weights = np.zeros((cout, kh, kw, groups, cin), np.int16)
    weights[outputs, :, :, outputs // (cout // groups)] = kernel.weights
    return kernel.with_weights(weights.reshape(cout, kh, kw, channels))


def _dense(program: Program, view: View, kernel: Filter, strides: Pair, target: Target) -> View:
    view, kernel = _reaching_inside(program, view, kernel)
    (h, w, _), (kh, kw) = view.shape, kernel.kernel
    oh, ow = (h - kh) // strides[0] + 1, (w - kw) // strides[1] + 1
    if (oh, ow) == (1, 1) and max(kh, kw) > MAX_KERNEL:
        program.note("a kernel that covers its whole input is a fully connected layer")
        flat = kernel.with_weights(kernel.weights.reshape(len(kernel.weights), 1, 1, -1))
        return multiply(program, view.at(view.index[:kh, :kw]).reshaped(1, -1), flat, target).reshaped(
            1, 1, -1
        )
    if oh == 1 and strides[0] > MAX_STRIDE:
        view, strides = view.at(view.index[:kh]), (1, strides[1])
    if kh > MAX_KERNEL or (w == 1 and strides[0] > MAX_STRIDE):
        return _tall(program, view, kernel, strides, target)
    if kw > MAX_KERNEL or strides[1] > MAX_STRIDE:
        return _folded(program, view, kernel, strides, target)
    image = image_of(program, view)
    return add_convolution(program, image, spread(program, kernel, image), strides, target)


def _reaching_inside(program: Program, view: View, kernel: Filter) -> tuple[View, Filter]:
    """The NPU wants each pad smaller than the kernel, so grow the kernel by zeros on the far side."""
    extra = [
        (max(0, after - size + 1), max(0, before - size + 1))
        for size, (before, after) in zip(kernel.kernel, (view.margins(0), view.margins(1)), strict=True)
    ]
    if not any(map(any, extra)):
        return view, kernel
    if any(size + sum(more) > MAX_KERNEL for size, more in zip(kernel.kernel, extra, strict=True)):
        return copy(program, view), kernel
    program.note("the kernel is enlarged with zeros to reach across the padding")
    return view.padded(*extra), kernel.with_weights(np.pad(kernel.weights, ((0, 0), *extra, (0, 0))))


def _tall(program: Program, view: View, kernel: Filter, strides: Pair, target: Target) -> View:
    """Only columns can be folded, so turn the rows into columns."""
    (h, w, _), (cout, kh, kw, _) = view.shape, kernel.weights.shape
    if w - kw < strides[1]:
        sequence = view.with_width(kw).reshaped(1, h, -1)
        along = kernel.with_weights(kernel.weights.reshape(cout, 1, kh, -1))
        return _dense(program, sequence, along, (1, strides[0]), target).transposed(1, 0, 2)
    if kw > MAX_KERNEL:
        raise ObstacleError(
            f"its kernel reaches over {kh}x{kw} and the NPU's over {MAX_KERNEL}x{MAX_KERNEL}",
            f"keep one side of the kernel, dilation included, within {MAX_KERNEL}",
        )
    return _dense(program, view.transposed(1, 0, 2), _exchanged(kernel), strides[::-1], target).transposed(
        1, 0, 2
    )


def _folded(program: Program, view: View, kernel: Filter, strides: Pair, target: Target) -> View:
    """Take several columns as one wide pixel: the stride becomes 1 and the kernel short."""
    (h, w, channels), (cout, kh, kw, _), stride = view.shape, kernel.weights.shape, strides[1]
    for outputs in count(1):
        fold = outputs * stride
        lead = -view.margins(1)[0] % fold  # so that a wide pixel starts where the padding ends
        taps = -(-(lead + (outputs - 1) * stride + kw) // fold)
        if taps <= MAX_KERNEL:
            break
    program.note(f"{fold} columns are read as one pixel, to express stride {stride} and a kernel {kw} wide")
    program.check_room(weight_bytes=outputs * cout * kh * taps * fold * channels)
    weights = np.zeros((outputs, cout, kh, taps * fold, channels), np.int16)
    for output in range(outputs):
        weights[output, :, :, lead + output * stride :][:, :, :kw] = kernel.weights
    wide = Filter(weights.reshape(outputs * cout, kh, taps, -1), np.tile(kernel.params, (outputs, 1)))
    ow = (w - kw) // stride + 1
    pixels = -(-ow // outputs) + taps - 1
    view = view.padded((0, 0), (lead, 0)).with_width(pixels * fold).reshaped(h, pixels, -1)
    result = _dense(program, view, wide, (strides[0], 1), target)
    return result.reshaped(result.shape[0], -1, cout).with_width(ow)
