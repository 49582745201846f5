"""Rows times a matrix, of any size, and the sums that are built on that."""

from dataclasses import replace

import numpy as np

from harness.compiler.layers.copies import copied_image, image_of, stack
from harness.compiler.layers.primitives import (
    MAX_WEIGHT,
    Filter,
    add_convolution,
    add_window,
    safe_channels,
    select_channels,
    spread,
    window_descriptor,
)
from harness.compiler.program import Program, Target
from harness.compiler.views import Buffer, Pair, Raster, View, as_image
from harness.npu.descriptor import LANES, MAX_DIMENSION, MAX_KERNEL, Opcode, align_up

# Scaling a sum up first leaves the first of the NPU's two roundings too small to move a quotient.
RAW_WEIGHT = 4


def narrowed(program: Program, view: View, kernel: Filter) -> tuple[View, Filter]:
    """The NPU's weights end at 127, so share larger ones among copies of the [H, W, C] input."""
    if not kernel.is_wide:
        return view, kernel
    program.note("weights beyond 127 in size are shared among copies of the input")
    shares, rest = [], kernel.weights
    while rest.any():
        shares.append(np.clip(rest, -MAX_WEIGHT, MAX_WEIGHT))
        rest = rest - shares[-1]
    image = image_of(program, view)
    if len(shares) * image.pitch > MAX_DIMENSION:
        copies = stack(program, [view] * len(shares))
        repeated = copies[0].at(np.concatenate([copied.index for copied in copies], axis=2))
    else:
        repeated = select_channels(program, image, np.tile(image.channels, len(shares)))
        repeated = repeated.padded(image.row_pads, image.column_pads)
    return repeated, kernel.with_weights(np.concatenate(shares, axis=3))


def multiply(program: Program, rows: View, kernel: Filter, target: Target) -> View:
    """From [N, K] to [N, Cout], with weights of shape [Cout, 1, 1, K]."""
    count, channels = rows.shape[0], len(kernel.weights)
    view, kernel = narrowed(program, rows.reshaped(count, 1, -1), kernel)
    image = image_of(program, view)
    if image.is_padded:
        image = copied_image(program, view)
    kernel = spread(program, kernel, image)
    fewest = -(-image.pitch // MAX_DIMENSION)
    taps = next((n for n in range(fewest, MAX_KERNEL + 1) if image.pitch % n == 0), None)
    if count > 1 and taps and channels <= MAX_DIMENSION:
        program.note(f"{count} rows are multiplied as a 1x{taps} convolution")
        image = image._replace(w=taps, pitch=image.pitch // taps)
        kernel = kernel.with_weights(kernel.weights.reshape(channels, 1, taps, -1))
        return add_convolution(program, image, kernel, (1, 1), target).reshaped(count, channels)
    stored = safe_channels(program, channels, count)
    result = View.of(Buffer(count * stored), (count, stored), target.quantization)
    window, kernel = _as_window(program, image, kernel.with_channels(stored))
    opcode = Opcode.FULLY_CONNECTED if kernel.kernel == (1, 1) else Opcode.CONV2D
    for row in range(count):
        source = window._replace(offset=image.offset + row * image.row_bytes)
        for first in range(0, stored, MAX_DIMENSION):
            part = Filter(kernel.weights[first:][:MAX_DIMENSION], kernel.params[first:][:MAX_DIMENSION])
            descriptor = window_descriptor(opcode, source, part.kernel, (1, 1), len(part.weights), target)
            descriptor = replace(descriptor, output_base=row * stored + first)
            add_window(program, descriptor, source, target, part, result.buffer)
    return result.at(result.index[:, :channels])


def _as_window(program: Program, image: Raster, kernel: Filter) -> tuple[Raster, Filter]:
    """One row as an image that a kernel covers whole. Bytes past the row's end meet zero weights."""
    taps = -(-image.pitch // MAX_DIMENSION)
    kh = min(-(-taps // MAX_KERNEL), MAX_KERNEL)
    kw = min(-(-taps // kh), MAX_KERNEL)
    pitch = image.pitch if taps == 1 else align_up(-(-image.pitch // (kh * kw)), LANES)
    if taps > 1:
        program.note(f"a row of {image.pitch:,} is read as a {kh}x{kw} convolution over {pitch} channels")
    weights = np.pad(kernel.weights, (*[(0, 0)] * 3, (0, kh * kw * pitch - image.pitch)))
    window = image._replace(h=kh, w=kw, pitch=pitch, row_bytes=kw * pitch)
    return window, kernel.with_weights(weights.reshape(-1, kh, kw, pitch))


def add_up(program: Program, view: View, gain: Pair, target: Target, *, raw: bool = False) -> View:
    """From [N, length, C] to [N, C]: the sums, scaled by `gain`.

    A `raw` sum is of RAW_WEIGHT times each byte, with no zero point taken off before or added after.
    """
    count, length, channels = view.shape
    program.spend(view.index.size)
    view = replace(view, quantization=view.quantization._replace(zero_point=0)) if raw else view
    inner = target._replace(quantization=target.quantization._replace(zero_point=0)) if raw else target
    # Eight channels at a time fill the lanes; the last group may overlap the one before.
    lanes = min(channels, LANES)
    groups = np.minimum(np.arange(0, channels, lanes), channels - lanes)
    grouped = view.at(view.index[:, :, np.add.outer(groups, np.arange(lanes))])
    diagonal = np.eye(lanes, dtype=np.int16) * np.int16(RAW_WEIGHT if raw else 1)
    ones = np.broadcast_to(diagonal[:, None, None], (lanes, length, 1, lanes))
    image = as_image(grouped.reshaped(-1, len(groups), lanes))
    if length <= MAX_KERNEL and len(groups) > 1 and image and not image.is_padded:
        kernel = spread(program, Filter.uniform(ones, gain), image)
        sums = add_convolution(program, image, kernel, (length, 1), inner)
    else:
        rows = grouped.transposed(0, 2, 1, 3).reshaped(-1, length * lanes)
        sums = multiply(program, rows, Filter.uniform(ones.reshape(lanes, 1, 1, -1), gain), inner)
    places = np.arange(channels)
    places[groups[-1] :] += len(groups) * lanes - channels
    return View(sums.buffer, sums.index.reshape(count, -1)[:, places], target.quantization)
