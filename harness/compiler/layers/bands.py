"""Depthwise and grouped convolutions, a band of channels at a time, so that their cost is linear.

The NPU sums more than 3x3 taps only in a dense convolution, which reads every channel of a pixel. So each
band is copied to a plane of its own and convolved there, and the results are shuffled back into pixels.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.compiler.layers.copies import copy, copy_into, stack
from harness.compiler.layers.primitives import Filter, add_convolution, selection
from harness.compiler.program import LoweredLayer, Program, Target
from harness.compiler.views import PADDING, Buffer, View, as_image
from harness.npu.descriptor import LANES

# Below either, one dense kernel with zeros between the groups takes fewer cycles.
_FEWEST_BANDS, _FEWEST_PRODUCTS = 4, 512
_WIDEST_SHUFFLE = 64


def _groups_per_band(kernel: Filter, channels: int) -> int:
    """The fewest whose outputs fill whole lanes."""
    outputs_per_group = len(kernel.weights) * kernel.weights.shape[3] // channels
    return LANES // math.gcd(LANES, outputs_per_group)


def gains_from_bands(kernel: Filter, channels: int) -> bool:
    _, kh, kw, cin = kernel.weights.shape
    bands = channels // cin / _groups_per_band(kernel, channels)
    return bool(bands >= _FEWEST_BANDS and kh * kw * channels >= _FEWEST_PRODUCTS)


def in_bands(program: Program, view: View, kernel: Filter, convolve: Callable[[View, Filter], View]) -> View:
    """From [H, W, C] to [OH, OW, Cout]. `convolve` computes one band from a dense kernel."""
    (cout, kh, kw, cin), channels = kernel.weights.shape, view.shape[2]
    width = _groups_per_band(kernel, channels) * cin
    outputs = width * cout // channels
    program.note(f"the kernel is applied to bands of {width} channels, whose results are shuffled together")
    # The last band may overlap the one before.
    firsts = np.minimum(np.arange(0, channels, width), channels - width).tolist()
    radices = _radices(len(firsts), outputs)
    planes = None
    for number, (first, band) in enumerate(zip(firsts, _bands(program, view, firsts, width), strict=True)):
        own = np.arange(number * outputs, min((number + 1) * outputs, cout))
        weights = np.zeros((len(own), kh, kw, width // cin, cin), np.int16)
        weights[np.arange(len(own)), :, :, own * (channels // cin) // cout - first // cin] = kernel.weights[
            own
        ]
        dense = Filter(weights.reshape(len(own), kh, kw, width), kernel.params[own]).with_channels(outputs)
        result = convolve(band, dense)
        size = result.index.size
        if size == outputs:  # at one position, the planes are the pixel
            radices = []
        planes = planes or Buffer(size * max(len(firsts), math.prod(radices)))
        _move(program, result, planes, number * size)
    assert planes
    program.spend(planes.size * (1 + len(radices)))
    if idle := planes.size - len(firsts) * size:
        copy_into(program, band.at(np.full(idle, PADDING, np.int32)), planes, planes.size - idle)
    joined = View.of(planes, (planes.size,), result.quantization)
    for radix in radices:
        joined = _shuffled(program, joined, radix, outputs)
    return joined.at(joined.index.reshape(*result.shape[:2], -1)[..., :cout])


def _bands(program: Program, view: View, firsts: list[int], width: int) -> list[View]:
    (top, bottom), (left, right) = pads = view.margins(0), view.margins(1)
    core = view.at(view.index[top : view.shape[0] - bottom, left : view.shape[1] - right])
    pixels = as_image(core.reshaped(-1, 1, view.shape[2]))
    if pixels is None or pixels.is_padded or not np.array_equal(pixels.channels, np.arange(view.shape[2])):
        core = copy(program, core)
    bands = [core.at(core.index[..., first : first + width]) for first in firsts]
    # The rows of an image may lie apart, so a single column is read where it lies.
    return [band.padded(*pads) for band in (bands if core.shape[1] == 1 else stack(program, bands))]


def _move(program: Program, result: View, buffer: Buffer, offset: int) -> None:
    """Has the layer that just computed `result` write it there, if that needs no copy."""
    *_, last = program.layers
    if (
        isinstance(last, LoweredLayer)
        and result.is_dense
        and last.descriptor.output_span == (0, result.index.size)
    ):
        descriptor, output = replace(last.descriptor, output_base=offset), last.output._replace(buffer=buffer)
        program.layers[-1] = replace(last, descriptor=descriptor, output=output)
    else:
        copy_into(program, result, buffer, offset)


def _radices(planes: int, run: int) -> list[int]:
    """Small factors whose product is at least `planes`, and little more."""
    largest = max(2, _WIDEST_SHUFFLE // run)
    stages = next(count for count in range(planes) if largest**count >= planes)
    radices = []
    for left in range(stages, 0, -1):
        radices.append(next(radix for radix in range(1, largest + 1) if radix**left >= planes))
        planes = -(-planes // radices[-1])
    return radices


def _shuffled(program: Program, view: View, radix: int, run: int) -> View:
    """From [radix, N, run] to [N, radix, run]."""
    image = as_image(view.reshaped(radix, -1, run))
    assert image
    kernel = selection(program, np.arange(radix * run, dtype=np.int32), (radix, 1), run)
    return add_convolution(program, image, kernel, (1, 1), Target(view.quantization))
