"""Convolutions, pools and fully connected layers."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tflite
from numpy.typing import NDArray

from harness.compiler.graph import QUANTIZE_FULLY, ObstacleError
from harness.compiler.layers.convolutions import convolve
from harness.compiler.layers.copies import stack
from harness.compiler.layers.matrices import multiply
from harness.compiler.layers.pools import Slide, pool
from harness.compiler.layers.primitives import Filter
from harness.compiler.operators.context import Context, gain, require
from harness.compiler.operators.layout import spread_blocks, to_batch, to_space
from harness.compiler.views import View, check_elements
from harness.npu.descriptor import Opcode


def conv_2d(context: Context) -> View:
    view, weights = context.view(), context.constant(1, "int8")
    require(weights.ndim == 4 and weights.size, "its weights do not have four dimensions")
    return _convolution(context, view, _filter(context, weights, channel_axis=0))


def depthwise_conv_2d(context: Context) -> View:
    view, weights = context.view(), context.constant(1, "int8")
    require(weights.ndim == 4 and weights.size and len(weights) == 1, "its weights are not [1, H, W, C]")
    return _convolution(context, view, _filter(context, weights.transpose(3, 1, 2, 0), channel_axis=3))


def transpose_conv(context: Context) -> View:
    """Each input position gives a block of outputs, one stride high and wide, as its channels."""
    view, weights, size = context.view(2), context.constant(1, "int8"), context.integers(0)
    fits = weights.ndim == len(view.shape) == len(size) == 4 and weights.shape[3] == view.shape[3]
    require(fits and weights.size, "its weights do not fit its input")
    strides = context.operator.option("StrideH"), context.operator.option("StrideW")
    require(min(*strides, *size[1:]) > 0, "a stride or size is not positive")
    check_elements(math.prod(size[1:]))
    kernel = _by_phase(context, _filter(context, weights, channel_axis=0, source=2), *strides)
    context.program.note("it is a convolution that gives a block of outputs at each position")
    pads, crops = [], []
    for axis, (stride, taps) in enumerate(zip(strides, kernel.kernel, strict=True), start=1):
        first = _sweep(context, size[axis], weights.shape[axis], stride).pads[0]
        pads.append((taps - 1, max(0, -(-(first + size[axis]) // stride) - view.shape[axis])))
        crops.append(slice(first, first + size[axis]))
    rows, columns, target = Slide(kernel.kernel[0]), Slide(kernel.kernel[1]), context.target()
    run = partial(convolve, context.program, kernel=kernel, strides=(1, 1), dilations=(1, 1), target=target)
    blocks = _over_batch(context, view.padded((0, 0), *pads), rows, columns, run)
    return blocks.at(spread_blocks(blocks.index, strides)[:, crops[0], crops[1]])


def _by_phase(context: Context, kernel: Filter, rows: int, columns: int) -> Filter:
    """The taps of a transposed convolution that reach each place of a block, in the order of its input."""
    cout, kh, kw, cin = kernel.weights.shape
    th, tw = -(-kh // rows), -(-kw // columns)
    channels = rows * columns * cout
    context.program.check_room(weight_bytes=channels * th * tw * cin, param_bytes=16 * channels)
    whole = np.pad(kernel.weights, ((0, 0), (0, -kh % rows), (0, -kw % columns), (0, 0)))
    phases = whole.reshape(cout, th, rows, tw, columns, cin)[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5)
    return Filter(phases.reshape(channels, th, tw, cin), np.tile(kernel.params, (rows * columns, 1)))


def fully_connected(context: Context) -> View:
    view, weights = context.view(), context.constant(1, "int8")
    require(weights.ndim == 2 and weights.size, "its weights are not a matrix")
    require(view.index.size % weights.shape[1] == 0, "its weights do not fit its input")
    require(context.operator.option("WeightsFormat") == 0, "its weights are shuffled")
    if view.shape[-1:] != weights.shape[1:]:
        context.program.note("its input is read as flat rows")
    kernel = _filter(context, weights[:, None, None], channel_axis=0)
    return multiply(context.program, view.reshaped(-1, weights.shape[1]), kernel, context.target())


def max_pool_2d(context: Context) -> View:
    return _pool(context, Opcode.MAX_POOL)


def average_pool_2d(context: Context) -> View:
    return _pool(context, Opcode.AVERAGE_POOL)


def _filter(context: Context, weights: NDArray[np.int8], *, channel_axis: int, source: int = 0) -> Filter:
    """`source` is the position of the input. The bias follows it and the weights."""
    tensor, channels = context.operator.operand(1), len(weights)
    scales = tensor.scales
    if len(scales) not in (1, channels) or (len(scales) > 1 and tensor.quantized_dimension != channel_axis):
        raise ObstacleError("its weights have neither one scale nor one per output channel", QUANTIZE_FULLY)
    if tensor.zero_points[:channels].any():
        raise ObstacleError("its weights have a zero point", QUANTIZE_FULLY)
    require(np.isfinite(scales).all() and (scales >= 0).all(), "a weight scale is negative or not finite")
    context.program.check_room(weight_bytes=weights.size, param_bytes=16 * channels)
    input_scale, output_scale = context.view(source).quantization.scale, context.quantization.scale
    params = np.zeros((channels, 3), np.int64)
    params[:, 1:] = [gain(input_scale * scale / output_scale) for scale in scales.tolist()]
    if context.operator.optional(position := max(source, 1) + 1):
        bias = context.constant(position, "int32")
        require(bias.size == channels, "its bias does not have one value per output channel")
        params[:, 0] = bias.reshape(-1)
    else:
        context.program.note("the missing bias is zero")
    kernel = Filter(weights.astype(np.int16), params)
    _warn_of_overflow(context, kernel, context.view(source).quantization.zero_point)
    return kernel


def _warn_of_overflow(context: Context, kernel: Filter, zero: int) -> None:
    reach = np.abs(kernel.weights).sum(axis=(1, 2, 3), dtype=np.int64) * max(127 - zero, zero + 128)
    bias, _, shift = kernel.params.T
    if (np.abs(bias) + reach >= (1 << 31) >> np.maximum(shift, 0)).any():
        context.program.warn("an extreme input can overflow 32 bits, which the NPU reports as fault 7")


def _sweep(context: Context, size: int, kernel: int, stride: int) -> Slide:
    same = context.operator.option("Padding") == tflite.Padding.SAME
    total = max(0, (size - 1) // stride * stride + kernel - size) if same else 0
    require(kernel <= size + total, "its window is larger than its input")
    return Slide(kernel, min(stride, max(size, 2)), (total // 2, total - total // 2))


def _sweeps(context: Context, view: View, reach: tuple[int, int]) -> tuple[Slide, Slide]:
    require(len(view.shape) == 4, "its input does not have four dimensions")
    operator = context.operator
    strides = operator.option("StrideH"), operator.option("StrideW")
    require(min(*strides, *reach) > 0, "a stride, dilation or window size is not positive")
    rows, columns = map(partial(_sweep, context), view.shape[1:3], reach, strides)
    expected = rows.count(view.shape[1]), columns.count(view.shape[2])
    fits = operator.output.shape[1:-1] == expected or operator.output.dynamic_axes[-1:] > (0,)
    require(fits, "the shape of its output does not follow from its input")
    return rows, columns


def _convolution(context: Context, view: View, kernel: Filter) -> View:
    (cout, kh, kw, cin), operator = kernel.weights.shape, context.operator
    dilations = operator.option("DilationHFactor", 1), operator.option("DilationWFactor", 1)
    require(min(dilations) > 0, "a dilation is not positive")
    rows, columns = _sweeps(context, view, ((kh - 1) * dilations[0] + 1, (kw - 1) * dilations[1] + 1))
    channels = view.shape[3]
    require(channels % cin == 0 and cout % (channels // cin) == 0, "its weights do not fit its input")
    padded, target = view.padded((0, 0), rows.pads, columns.pads), context.target()
    strides = rows.stride, columns.stride
    context.program.spend(padded.index.size - view.index.size)

    def run(image: View) -> View:
        return convolve(context.program, image, kernel, strides, dilations, target)

    if (blocks := context.blocks.get(operator.operand(0))) and strides == (1, 1):
        context.program.note("the batch that SPACE_TO_BATCH_ND made is run as one dilated convolution")
        dilations = dilations[0] * blocks[0], dilations[1] * blocks[1]
        result = _over_batch(context, padded.at(to_space(padded.index, blocks)), rows, columns, run)
        return result.at(to_batch(result.index, blocks))
    return _over_batch(context, padded, rows, columns, run)


def _pool(context: Context, opcode: Opcode) -> View:
    view, operator = context.view(), context.operator
    context.require_same_quantization(view.quantization)
    rows, columns = _sweeps(context, view, (operator.option("FilterHeight"), operator.option("FilterWidth")))
    target = context.target()
    return _over_batch(
        context, view, rows, columns, lambda i: pool(context.program, opcode, i, rows, columns, target)
    )


def _over_batch(
    context: Context, view: View, rows: Slide, columns: Slide, run: Callable[[View], View]
) -> View:
    """A batch above one arises inside a model, as from SPACE_TO_BATCH_ND or TimeDistributed."""
    batch, h, w, _ = view.shape
    if batch == 1:
        result = run(view.at(view.index[0]))
        return result.at(result.index[None])
    context.program.note(f"a batch of {batch} is run within the one job")
    if h == 1 and rows == Slide():
        result = run(view.at(view.index[:, 0]))
        return result.at(result.index[:, None])
    if w == 1 and columns == Slide():
        result = run(view.at(view.index[:, :, 0]).transposed(1, 0, 2)).transposed(1, 0, 2)
        return result.at(result.index[:, :, None])
    results = stack(context.program, [run(view.at(image)) for image in view.index])
    return results[0].at(np.stack([result.index for result in results]))
