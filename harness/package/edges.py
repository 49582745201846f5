"""The host's conversions at a model's input and output, rounded as TensorFlow Lite Micro rounds them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.npu.encoding import quantize_multiplier
from harness.npu.fixed_point import rescale
from harness.package.model import EdgeTensor, Package


def quantize_input(edge: EdgeTensor, values: NDArray[Any]) -> NDArray[np.int8]:
    """The plan's int8 input, in the shape of `values`, which are of the model's own type."""
    if edge.dtype == "float32":
        return quantize(values, edge.scale, edge.zero_point)
    if edge.dtype == "uint8":
        requantized = _requantize(values, _outer(edge), (edge.scale, edge.zero_point))
        return np.clip(requantized, -128, 127).astype(np.int8)
    return values.astype(np.int8, copy=False)


def model_output(edge: EdgeTensor, values: NDArray[np.int8]) -> NDArray[Any]:
    """The plan's int8 result, flat and in the model's own type."""
    flat = values.reshape(-1)
    if edge.holds_indices:
        return np.frombuffer(flat.tobytes(), "<i4").astype(edge.dtype)
    if edge.dtype == "float32":
        return (edge.scale * (flat.astype(np.float64) - edge.zero_point)).astype(np.float32)
    if edge.dtype == "uint8":
        requantized = _requantize(flat, (edge.scale, edge.zero_point), _outer(edge))
        return np.clip(requantized, 0, 255).astype(np.uint8)
    return flat


def model_outputs(package: Package, values: NDArray[np.int8]) -> list[NDArray[Any]]:
    """The same for all of a plan's results, which it gives end to end."""
    outputs, start = [], 0
    for edge in package.outputs:
        outputs.append(model_output(edge, values[start : start + edge.span.size]))
        start += edge.span.size
    return outputs


def quantize(values: ArrayLike, scale: float, zero_point: int) -> NDArray[np.int8]:
    """Divide in single precision and round ties away from zero."""
    with np.errstate(over="ignore"):
        steps = (np.asarray(values, np.float32) / np.float32(scale)).astype(np.float64)
    rounded = np.trunc(steps + np.copysign(0.5, steps))
    return np.asarray(np.clip(rounded + zero_point, -128, 127), np.int8)


def _outer(edge: EdgeTensor) -> tuple[float, int]:
    assert edge.outer_scale is not None and edge.outer_zero_point is not None
    return edge.outer_scale, edge.outer_zero_point


def _requantize(
    values: NDArray[Any], source: tuple[float, int], target: tuple[float, int]
) -> NDArray[np.int64]:
    multiplier, shift = quantize_multiplier(source[0] / target[0])
    # From a gain of 256 up every value but the zero point saturates, so a larger shift changes nothing.
    return rescale(values.astype(np.int64) - source[1], multiplier, min(shift, 10)) + target[1]
