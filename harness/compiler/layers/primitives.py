"""Single layers: a window over an image, or an operation on each byte of a run."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from harness.compiler.graph import ObstacleError
from harness.compiler.program import Operand, Program, Target
from harness.compiler.views import PADDING, Buffer, Index, Pair, Raster, View
from harness.npu.descriptor import LANES, MAX_DIMENSION, Descriptor, Opcode, align_up
from harness.npu.encoding import pack_channel_params, pack_weights
from harness.sim.hazards import hazards

MAX_WEIGHT = 127
UNIT_GAIN = (1 << 30, 1)


@dataclass(frozen=True)
class Filter:
    """Weights of shape [Cout, Kh, Kw, Cin], and a row of bias, multiplier and shift per output channel."""

    weights: NDArray[np.int16]
    params: NDArray[np.int64]

    @classmethod
    def uniform(cls, weights: NDArray[np.int16], gain: Pair = UNIT_GAIN) -> Self:
        return cls(weights, np.tile(np.array([0, *gain], np.int64), (len(weights), 1)))

    @property
    def kernel(self) -> Pair:
        return self.weights.shape[1], self.weights.shape[2]

    @property
    def is_wide(self) -> bool:
        return int(np.abs(self.weights).max()) > MAX_WEIGHT

    def with_weights(self, weights: NDArray[np.int16]) -> Self:
        return replace(self, weights=weights)

    def with_channels(self, count: int) -> Self:
        """With idle output channels after the real ones."""
        spare = (0, count - len(self.weights))
        return type(self)(np.pad(self.weights, (spare, *[(0, 0)] * 3)), np.pad(self.params, (spare, (0, 0))))


def stores_safely(channels: int) -> bool:
    """Whether the measured RTL can store neighbouring positions of this many channels."""
    probe = run_descriptor(Opcode.CLAMP, (LANES, 1, channels), -128, 127)
    return not hazards(replace(probe, tile_h=1, tile_w=1), None)


def safe_channels(program: Program, channels: int, positions: int) -> int:
    if program.upstream or positions == 1 or stores_safely(channels):
        return channels
    program.note("idle output channels keep stores aligned, which avoids a defect of the measured RTL")
    return align_up(channels, LANES)


def run_descriptor(opcode: Opcode, shape: tuple[int, int, int], low: int, high: int) -> Descriptor:
    h, w, channels = shape
    return Descriptor(
        opcode=opcode,
        **dict.fromkeys(("h", "oh"), h),
        **dict.fromkeys(("w", "ow"), w),
        **dict.fromkeys(("cin", "cout"), channels),
        **dict.fromkeys(("kh", "kw", "stride_h", "stride_w"), 1),
        input0_row_bytes=w * channels,
        input1_row_bytes=w * channels if opcode == Opcode.ADD else 0,
        output_row_bytes=w * channels,
        act_min=low,
        act_max=high,
    )


def window_descriptor(
    opcode: Opcode, image: Raster, kernel: Pair, strides: Pair, channels: int, target: Target
) -> Descriptor:
    if max(image.pitch, channels) > MAX_DIMENSION:
        raise ObstacleError(
            f"it needs {max(image.pitch, channels):,} channels and the NPU takes {MAX_DIMENSION:,}",
            "use fewer channels",
        )
    oh, bottom = _steps(image.h, image.row_pads, kernel[0], strides[0])
    ow, right = _steps(image.w, image.column_pads, kernel[1], strides[1])
    return Descriptor(
        opcode=opcode,
        input0_base=image.offset,
        h=image.h,
        w=image.w,
        cin=image.pitch,
        cout=channels,
        oh=oh,
        ow=ow,
        input0_row_bytes=image.row_bytes,
        output_row_bytes=ow * channels,
        kh=kernel[0],
        kw=kernel[1],
        stride_h=strides[0],
        stride_w=strides[1],
        pad_top=image.row_pads[0],
        pad_bottom=bottom,
        pad_left=image.column_pads[0],
        pad_right=right,
        input0_zero=image.quantization.zero_point,
        output_zero=target.quantization.zero_point,
        act_min=target.low,
        act_max=target.high,
    )


def _steps(size: int, pads: Pair, kernel: int, stride: int) -> Pair:
    """The number of windows, and the padding that the last one reaches into."""
    count = (size + sum(pads) - kernel) // stride + 1
    return count, max(0, (count - 1) * stride + kernel - pads[0] - size)


def add_window(
    program: Program,
    descriptor: Descriptor,
    image: Raster,
    target: Target,
    kernel: Filter | None = None,
    into: Buffer | None = None,
) -> View:
    """Add the layer, and give all that it writes as a view of shape [OH, OW, Cout]."""
    output = Operand(into or Buffer(descriptor.output_span.size), target.quantization)
    weights = params = b""
    if kernel:
        weights = pack_weights(kernel.weights.reshape(descriptor.cout, -1).astype(np.int8))
        params = pack_channel_params(*kernel.params.T)
    program.add(descriptor, (Operand(image.buffer, image.quantization),), output, weights, params)
    return View.of(output.buffer, (descriptor.oh, descriptor.ow, descriptor.cout), target.quantization)


def spread(program: Program, kernel: Filter, image: Raster) -> Filter:
    """The filter over the bytes of the image's pixels, with zeros for those that its channels skip."""
    if np.array_equal(image.channels, np.arange(image.pitch)):
        return kernel
    program.note("the order of its input's channels is folded into the weights")
    program.check_room(weight_bytes=kernel.weights[..., 0].size * image.pitch)
    weights = np.zeros((*kernel.weights.shape[:3], image.pitch), np.int16)
    real = image.channels != PADDING
    weights[..., image.channels[real]] = kernel.weights[..., real]
    return kernel.with_weights(weights)


def has_distinct_channels(image: Raster) -> bool:
    return int(np.bincount(image.channels[image.channels != PADDING]).max()) == 1


def add_convolution(program: Program, image: Raster, kernel: Filter, strides: Pair, target: Target) -> View:
    """`kernel` is over the bytes of a pixel, and is wider than the image's padding."""
    channels = len(kernel.weights)
    descriptor = window_descriptor(Opcode.CONV2D, image, kernel.kernel, strides, channels, target)
    stored = safe_channels(program, channels, descriptor.oh * descriptor.ow)
    descriptor = replace(descriptor, cout=stored, output_row_bytes=descriptor.ow * stored)
    result = add_window(program, descriptor, image, target, kernel.with_channels(stored))
    return result.at(result.index[..., :channels])


def selection(program: Program, sources: Index, kernel: Pair, pitch: int) -> Filter:
    """A filter whose output channel c is byte `sources[c]` of the window, or the zero point."""
    window_bytes = kernel[0] * kernel[1] * pitch
    program.check_room(weight_bytes=len(sources) * window_bytes)
    weights = np.equal.outer(sources, np.arange(window_bytes)).astype(np.int16)
    return Filter.uniform(weights.reshape(len(sources), *kernel, pitch))


def select_channels(program: Program, image: Raster, sources: Index) -> View:
    """A copy of the image, without its border, with these bytes of each pixel as its channels."""
    kernel = selection(program, sources, (1, 1), image.pitch)
    bare = image._replace(row_pads=(0, 0), column_pads=(0, 0))
    return add_convolution(program, bare, kernel, (1, 1), Target(image.quantization))
