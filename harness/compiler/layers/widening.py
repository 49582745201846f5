"""Storing the padding around each pixel's channels, in one layer whatever the number of pixels."""

import numpy as np

from harness.compiler.layers.primitives import (
    Filter,
    add_window,
    select_channels,
    stores_safely,
    window_descriptor,
)
from harness.compiler.program import Program, Target
from harness.compiler.views import PADDING, Pair, Raster, View
from harness.npu.descriptor import MAX_DIMENSION, Opcode

# Selecting channels costs their square for each pixel. Up to here it is still the quicker way.
_WIDEST_SELECTED = 128
_REACH = 2  # the positions that a 3x3 window can add to a row


def widened(program: Program, pixels: Raster) -> View:
    """A column of pixels as [H, 1, C], with all or more of its padded channels stored."""
    program.note("the padded channels are stored by a layer that passes the others through")
    real = np.flatnonzero(pixels.channels != PADDING)
    pads = int(real[0]), len(pixels.channels) - 1 - int(real[-1])
    in_order = np.array_equal(pixels.channels[real[0] : real[-1] + 1], np.arange(len(real)))
    lengths = range(4, min(len(real), MAX_DIMENSION) + 1)
    runs = [run for run in lengths if len(real) % run == 0 and stores_safely(run)]
    if (
        len(pixels.channels) <= _WIDEST_SELECTED
        or len(real) < _WIDEST_SELECTED // 4
        or not (in_order and runs)
    ):
        return select_channels(program, pixels, pixels.channels)
    run = next((run for run in runs if sum(-(-pad // run) for pad in pads) <= _REACH), runs[-1])
    return _bordered(program, pixels._replace(w=len(real) // run, pitch=run), pads)


def _bordered(program: Program, image: Raster, pads: Pair) -> View:
    """Each row of `image` is one pixel, in runs. A window with a single weight moves on into its border."""
    right = min(-(-pads[1] // image.pitch), _REACH)
    left = min(-(-pads[0] // image.pitch), _REACH - right)
    image = image._replace(row_pads=(1, 1), column_pads=(left + right, _REACH))
    weights, target = np.zeros((image.pitch, 3, 3, 1), np.int16), Target(image.quantization)
    weights[:, 1, right] = 1
    descriptor = window_descriptor(Opcode.DEPTHWISE3X3, image, (3, 3), (1, 1), image.pitch, target)
    stored = add_window(program, descriptor, image, target, Filter.uniform(weights)).reshaped(image.h, 1, -1)
    places = np.arange(len(image.channels)) - pads[0] + left * image.pitch
    inside = (places >= 0) & (places < stored.shape[2])
    return stored.at(np.where(inside, stored.index[..., places * inside], np.int32(PADDING)))
