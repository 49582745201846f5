"""Tensors as maps into buffers, so that padding, slicing and transposing cost nothing until they must."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from harness.compiler.graph import ObstacleError, Quantization
from harness.compiler.limits import MAX_ACTIVATION_ELEMENTS
from harness.npu.descriptor import LANES, align_up

# In an index: no byte of the buffer, but the tensor's zero point.
PADDING = -1

Index = NDArray[np.int32]
Pair = tuple[int, int]


def check_elements(count: int) -> None:
    if not 0 < count <= MAX_ACTIVATION_ELEMENTS:
        raise ObstacleError(
            f"a tensor of {count:,} elements is outside the limits of 1 to {MAX_ACTIVATION_ELEMENTS:,}",
            "use a smaller input or fewer channels",
        )


@dataclass(eq=False)
class Buffer:
    """Bytes of the arena, every one of them written before any is read."""

    size: int
    tensor_index: int | None = None  # the TFLite tensor that these bytes are, if any

    def __post_init__(self) -> None:
        check_elements(self.size)


@dataclass(frozen=True, eq=False)
class View:
    buffer: Buffer
    index: Index  # has the tensor's shape, and holds each element's place in the buffer
    quantization: Quantization

    @classmethod
    def of(cls, buffer: Buffer, shape: Sequence[int], quantization: Quantization) -> Self:
        return cls(buffer, np.arange(math.prod(shape), dtype=np.int32).reshape(shape), quantization)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def is_dense(self) -> bool:
        """Whether the tensor lies in order at the start of its buffer."""
        return np.array_equal(self.index.reshape(-1), np.arange(self.index.size, dtype=np.int32))

    def at(self, index: Index) -> Self:
        check_elements(index.size)
        return replace(self, index=np.asarray(index))

    def reshaped(self, *shape: int) -> Self:
        return self.at(self.index.reshape(shape))

    def transposed(self, *axes: int) -> Self:
        return self.at(self.index.transpose(axes))

    def padded(self, *pads: Pair) -> Self:
        """With `pads` before and after the leading axes."""
        widths = [*pads, *[(0, 0)] * (self.index.ndim - len(pads))]
        check_elements(math.prod(size + sum(pad) for size, pad in zip(self.shape, widths, strict=True)))
        return self.at(np.pad(self.index, widths, constant_values=PADDING)) if any(map(any, pads)) else self

    def with_width(self, width: int) -> Self:
        """Axis 1 cut or padded at its end."""
        return self.at(self.index[:, :width]).padded((0, 0), (0, max(0, width - self.shape[1])))

    def margins(self, axis: int) -> Pair:
        """How many slices at each end of an axis are nothing but padding."""
        others = tuple(other for other in range(self.index.ndim) if other != axis)
        real = np.asarray((self.index != PADDING).any(axis=others))
        return int(real.argmax()), int(real[::-1].argmax())


class Raster(NamedTuple):
    """A view in the one form that the NPU can walk: rows of pixels, inside a border of padding."""

    buffer: Buffer
    offset: int
    h: int
    w: int
    pitch: int  # bytes per pixel, which are the channels that the NPU sees
    row_bytes: int
    channels: Index  # each of the view's channels within a pixel, or PADDING
    quantization: Quantization
    row_pads: Pair = (0, 0)
    column_pads: Pair = (0, 0)

    @property
    def is_padded(self) -> bool:
        return any(self.row_pads + self.column_pads)

    @property
    def end(self) -> int:
        return self.offset + (self.h - 1) * self.row_bytes + self.w * self.pitch


def as_image(view: View) -> Raster | None:
    """The image that a view of shape [H, W, C] is, if it is one."""
    (top, bottom), (left, right) = row_pads, column_pads = view.margins(0), view.margins(1)
    core = view.index[top : view.shape[0] - bottom, left : view.shape[1] - right]
    h, w, _ = core.shape
    real = core[0, 0] != PADDING
    if not real.any():
        return None
    offset, corner = int(core[0, 0, real].min()), core[:2, :2, real.argmax()]
    channels = np.where(real, core[0, 0] - offset, PADDING).astype(np.int32)
    extent = int(channels.max()) + 1
    pitch = int(corner[0, 1] - corner[0, 0]) if w > 1 else extent
    row_bytes = int(corner[1, 0] - corner[0, 0]) if h > 1 else w * pitch
    if w == 1 and row_bytes == align_up(extent, LANES):
        pitch = row_bytes  # keep the spare channels that the producer added
    if pitch < extent or row_bytes < w * pitch:
        return None
    pixels = offset + np.add.outer(np.arange(h) * row_bytes, np.arange(w) * pitch)
    if not np.array_equal(core, np.where(real, pixels[:, :, None] + channels, PADDING)):
        return None
    return Raster(
        view.buffer, offset, h, w, pitch, row_bytes, channels, view.quantization, row_pads, column_pads
    )


def lies_transposed(view: View) -> bool:
    """Whether an [H, W, C] view is better walked with its rows and columns exchanged."""
    if as_image(view):
        return False
    swapped = view.transposed(1, 0, 2)
    return as_image(swapped) is not None or _breaks(swapped) < _breaks(view)


def _breaks(view: View) -> int:
    return int(np.count_nonzero(np.diff(view.index.reshape(-1)) != 1))
