"""What the numbers in a file mean to a model, and turning them into its int8 bytes."""

import math
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.inputs.options import Encoding, option
from harness.package.edges import quantize_input
from harness.package.model import EdgeTensor

Values = NDArray[Any]

# Calibration seldom meets the very ends of a pixel range, so a model's range may miss them by this share.
RANGE_TOLERANCE = 0.02
PIXEL_RANGES: dict[Encoding, tuple[float, float]] = {"unit": (0, 1), "real": (0, 255), "symmetric": (-1, 1)}
MEANINGS: dict[Encoding, str] = {
    "int8": "already quantized",
    "uint8": "value - 128",
    "real": "real values",
    "unit": "value / 255",
    "symmetric": "value / 127.5 - 1",
}


class DataKind(Enum):
    """What a file itself says about its numbers."""

    BYTES = "raw bytes"
    INT8 = "int8 values"
    PIXELS = "8-bit pixels"
    WHOLE = "whole numbers"
    FLOATS = "floats"


def real_range(edge: EdgeTensor) -> tuple[float, float]:
    return (-128 - edge.zero_point) * edge.scale, (127 - edge.zero_point) * edge.scale


def image_shape(edge: EdgeTensor) -> tuple[int, int, int] | None:
    """Height, width and channels, if the model's input can be a picture."""
    sides = [side for side in edge.shape if side != 1]
    if len(sides) == 2:
        return sides[0], sides[1], 1
    return (sides[0], sides[1], 3) if len(sides) == 3 and sides[2] == 3 else None


def pixel_encoding(edge: EdgeTensor) -> Encoding | None:
    """How the model takes pixels, where its quantization shows that."""
    if edge.dtype == "uint8":
        return "uint8"
    low, high = real_range(edge)
    for encoding, (start, end) in PIXEL_RANGES.items():
        if max(abs(low - start), abs(high - end)) <= RANGE_TOLERANCE * (end - start):
            one_step_per_level = math.isclose(high - low, end - start, rel_tol=1e-4)
            return "uint8" if one_step_per_level else encoding
    return None


def choose_encoding(kind: DataKind, edge: EdgeTensor, samples: Iterable[Values]) -> Encoding:
    """The one encoding that makes sense, or a ValueError. `samples` is read only where the values decide."""
    if kind is DataKind.FLOATS:
        return "real"
    if kind is DataKind.INT8:
        return "int8"
    if kind is DataKind.BYTES:
        fitting = _encodings_of_bytes(edge, samples)
    elif kind is DataKind.WHOLE:
        fitting = _encodings_of_whole_numbers(edge, samples)
    else:
        pixels = pixel_encoding(edge)
        fitting = [pixels] if pixels else ["uint8", "real", "unit", "symmetric"]
    if len(fitting) == 1:
        return fitting[0]
    low, high = real_range(edge)
    choices = " or ".join(f"{name} ({MEANINGS[name]})" for name in fitting or MEANINGS)
    raise ValueError(
        f"cannot tell what these {kind.value} mean to a model whose input runs from {low:.4g} to {high:.4g}; "
        f"give {option('encoding', 'NAME')}, where NAME is {choices}"
    )


def _encodings_of_bytes(edge: EdgeTensor, samples: Iterable[Values]) -> list[Encoding]:
    shape, pixels = image_shape(edge), pixel_encoding(edge)
    if edge.dtype == "uint8":
        return ["uint8"]
    if shape and pixels:
        # One channel may as well be a spectrogram, which is usually stored quantized.
        is_photo = shape[2] == 3 and not _smoother_when_signed(samples)
        return [pixels] if is_photo else ["int8", pixels]
    return ["int8"] if edge.dtype == "int8" else ["int8", "uint8"]


def _smoother_when_signed(samples: Iterable[Values]) -> bool:
    """RGB bytes read with the wrong sign jump by 255 wherever the picture crosses mid-grey."""
    signed = unsigned = 0
    for _, sample in zip(range(16), samples, strict=False):
        signed += int(np.abs(np.diff(sample.view(np.int8).reshape(-1, 3).astype(int), axis=0)).sum())
        unsigned += int(np.abs(np.diff(sample.reshape(-1, 3).astype(int), axis=0)).sum())
    return signed < 0.75 * unsigned


def _encodings_of_whole_numbers(edge: EdgeTensor, samples: Iterable[Values]) -> list[Encoding]:
    """Those under which every value is in range, counting once any that give the same bytes."""
    least, most = math.inf, -math.inf
    for sample in samples:
        least, most = min(least, float(sample.min())), max(most, float(sample.max()))
    low, high = real_range(edge)
    pixels = pixel_encoding(edge)
    fitting: list[Encoding] = []
    if edge.dtype == "int8" and least >= -128 and most <= 127:
        fitting.append("int8")
    if pixels and least >= 0 and most <= 255:
        fitting.append(pixels)
    if edge.dtype != "uint8" and low - edge.scale <= least and most <= high + edge.scale:
        fitting.append("real")
    ends = np.array([least, most])
    return list({convert(ends, name, edge)[0].tobytes(): name for name in reversed(fitting)}.values())[::-1]


def convert(values: Values, encoding: Encoding, edge: EdgeTensor) -> tuple[NDArray[np.int8], int]:
    """Flat int8 bytes for the model, and how many values lay outside its range."""
    flat = values.ravel()
    edge = replace(edge, shape=flat.shape)
    if encoding == "int8":
        return _exactly(flat, np.dtype(np.int8)), 0
    if encoding == "uint8":
        unsigned = _exactly(flat, np.dtype(np.uint8))
        if edge.dtype == "uint8":
            return quantize_input(edge, unsigned).ravel(), 0
        return (unsigned ^ 0x80).view(np.int8), 0
    with np.errstate(over="ignore"):
        real: Values = flat.astype(np.float32)
    if not np.isfinite(real).all():
        raise ValueError("holds a NaN or an infinite value")
    if encoding != "real":
        real = real / 255 if encoding == "unit" else real / 127.5 - 1
    low, high = real_range(edge)
    clipped = np.count_nonzero((real < low - edge.scale) | (real > high + edge.scale))
    return quantize_input(replace(edge, dtype="float32"), real).ravel(), int(clipped)


def _exactly(values: Values, dtype: np.dtype[Any]) -> Values:
    if values.dtype != dtype:
        limits = np.iinfo(dtype)
        wrong = values[(values < limits.min) | (values > limits.max) | (values != np.round(values))]
        if wrong.size:
            raise ValueError(f"{wrong[0]:g} is no {dtype} value; check {option('encoding', 'NAME')}")
    return values.astype(dtype)


def describe(kind: DataKind, encoding: Encoding, edge: EdgeTensor) -> str:
    if encoding == "int8":
        how = "used unchanged"
    elif encoding == "uint8":
        how = "given to the model's uint8 input" if edge.dtype == "uint8" else MEANINGS[encoding]
    else:
        how = f"{MEANINGS[encoding]}, quantized with scale {edge.scale:.7g} and zero point {edge.zero_point}"
    return f"{kind.value} read with --encoding {encoding}: {how}"
