"""Biases, multipliers and shifts at their edges, chosen so that nothing overflows and little saturates."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from harness.jobs.data import products, with_data
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.npu.encoding import ADD_LEFT_SHIFT, MAX_SHIFT, MIN_SHIFT
from harness.workloads.fuzz.shapes import Requests

SCALINGS = ("fitted", "ties", "any shift", "edge multipliers", "large bias", "edge sums", "saturating")
INT32_MAX = 2**31 - 1
HALF = 1 << 30
EDGE_MULTIPLIERS = (0, 1, HALF - 1, HALF, HALF + 1, 0x5555_5555, 0x7FFF_0000, INT32_MAX - 1, INT32_MAX)
# ADD's inputs have 28 bits before their own shift.
LARGEST_ADD_SHIFT = 3

Int64s = NDArray[np.int64]


def scaled(draw: Generator, layer: LayerSpec, scaling: str, requests: Requests) -> LayerSpec:
    """The scaling "any shift" takes a request named shift, and for ADD one named shift word."""
    if scaling == "fitted":
        return layer
    if layer.opcode == Opcode.ADD:
        return layer.changed(param_data=_add_words(draw, layer, scaling, requests))
    shift = requests.get("shift", draw.integers(MIN_SHIFT, MAX_SHIFT + 1)) if scaling == "any shift" else 0
    if scaling == "ties" or shift > 4:
        layer = _with_small_sums(draw, layer, 1 if shift > 20 else 15)
    layer = with_data(layer)
    assert layer.param_data is not None and layer.input0_data is not None and layer.weight_data is not None
    params = layer.param_data.copy()
    sums = products(layer, layer.input0_data, layer.weight_data)
    _bend(draw, params, sums, scaling, shift)
    return layer.changed(param_data=params)


def _with_small_sums(draw: Generator, layer: LayerSpec, largest: int) -> LayerSpec:
    """One weight of each channel is left, so no sum is above the square of `largest`."""
    weights = np.zeros((layer.cout, layer.full_k), np.int64)
    taps = draw.integers(layer.full_k, size=layer.cout)
    weights[np.arange(layer.cout), taps] = draw.choice((-largest, -1, 1, largest), layer.cout)
    tensor = (layer.input0_zero + draw.integers(-largest, largest + 1, layer.input_shape)).clip(-128, 127)
    return layer.changed(input0_data=tensor, weight_data=weights.reshape(layer.weight_shape))


def _bend(draw: Generator, params: Int64s, sums: Int64s, scaling: str, requested_shift: int) -> None:
    bias, multiplier, shift, _ = params.T
    channels, reach = len(params), np.abs(sums).max(axis=(0, 1))
    signs = draw.choice((-1, 1), channels)
    if scaling == "ties":
        bias[:] = draw.integers(-9, 10, channels)
        multiplier[:] = HALF
        shift[:] = draw.integers(-4, 2, channels)
    elif scaling == "edge multipliers":
        multiplier[:] = draw.choice(EDGE_MULTIPLIERS, channels)
    elif scaling == "saturating":
        shift += draw.integers(2, 13, channels)
    elif scaling == "any shift":
        # A long right shift leaves something only of a large bias; a left shift needs a small multiplier.
        shift[:] = requested_shift
        room = np.maximum(np.minimum(2.0 ** (6 - requested_shift), INT32_MAX * 0.9) - reach, 0)
        bias[:] = room * draw.uniform(-1, 1, channels)
        fitting = 2.0 ** (37 - requested_shift) / (1 + reach + np.abs(bias))
        multiplier[:] = np.minimum(fitting, INT32_MAX) * draw.uniform(0.5, 1, channels)
    else:
        bits = draw.integers(7, 32, channels)
        if scaling == "large bias":
            bias[:] = signs * np.minimum(2.0**bits * draw.uniform(0.5, 1.2, channels), INT32_MAX - 8 * reach)
        else:
            edges = signs * (1 << np.minimum(bits, 30)) * draw.choice((0, 1, 1, 1), channels)
            bias[:] = edges + draw.integers(-1, 2, channels) - sums[0, 0]
        shift[:] = 6 - np.ceil(np.log2(1 + reach + np.abs(bias)))


def _add_words(draw: Generator, layer: LayerSpec, scaling: str, requests: Requests) -> Int64s:
    fitted = with_data(layer).param_data
    assert fitted is not None
    words = fitted.copy()
    multipliers, shifts = words[1:7:2], words[2:7:2]
    if scaling == "ties":
        # A long shift of the inputs makes their own rounding show.
        early = draw.choice((0, 0, ADD_LEFT_SHIFT))
        multipliers[:], shifts[:] = HALF, (-early, -early - draw.integers(2), early - draw.integers(18, 22))
    elif scaling == "edge multipliers":
        multipliers[draw.integers(3)] = draw.choice(EDGE_MULTIPLIERS)
    elif scaling == "saturating":
        shifts[2] += draw.integers(2, 13)
    elif scaling == "any shift":
        word = requests.get("shift word", draw.integers(3))
        shift = requests.get(
            "shift", draw.integers(MIN_SHIFT, 1 + (MAX_SHIFT if word == 2 else LARGEST_ADD_SHIFT))
        )
        # The other side makes up for it, as far as it can.
        if word == 2:
            shifts[:2] = np.clip(shifts[:2] + shifts[2] - shift, MIN_SHIFT, 2)
        else:
            shifts[1 - word], shifts[2] = (
                np.clip(shift + draw.integers(-2, 1), MIN_SHIFT, 0),
                shifts[2] - shift,
            )
        shifts[word] = shift
    else:
        multipliers[:2] = draw.integers(HALF, INT32_MAX, 2)
        shifts += (2, 2, -3) if scaling == "large bias" else (0, 0, -1)
    return words
