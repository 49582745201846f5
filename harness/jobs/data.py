"""Seeded operands for a layer, scaled so that its outputs vary and seldom saturate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.jobs.spec import OPERANDS, LayerSpec
from harness.npu.descriptor import WEIGHTED_OPCODES, Opcode
from harness.npu.encoding import ADD_LEFT_SHIFT, quantize_multiplier
from harness.sim.windows import padded, windows

# A sum of typical size moves the output by this share of the activation range.
_SPREAD = 0.2
_BYTE_RMS = 74


def with_data(layer: LayerSpec) -> LayerSpec:
    """The layer with every operand that it reads spelled out, in full shape."""

    # A stream for each operand, so that giving one leaves the others as they were.
    def stream(operand: str) -> np.random.Generator:
        return np.random.default_rng([layer.seed, OPERANDS.index(operand)])

    def values(operand: str, shape: tuple[int, ...], lowest: int = -128) -> NDArray[np.int8]:
        if (given := getattr(layer, f"{operand}_data")) is None:
            return stream(operand).integers(lowest, 128, shape, np.int8)
        return np.broadcast_to(given, shape).astype(np.int8)

    first = values("input0", layer.input_shape)
    second = weights = params = None
    if layer.opcode == Opcode.ADD:
        second = first if layer.aliased else values("input1", layer.input_shape)
        params = _add_params(layer, stream("param")) if layer.param_data is None else layer.param_data
    elif layer.opcode in WEIGHTED_OPCODES:
        weights, params = values("weight", layer.weight_shape, -127), layer.param_data
        if params is None:
            params = _channel_params(layer, products(layer, first, weights), stream("param"))
        params = np.broadcast_to(params, (layer.cout, 4))
    return layer.changed(input0_data=first, input1_data=second, weight_data=weights, param_data=params)


def products(layer: LayerSpec, tensor: NDArray[Any], weights: NDArray[Any]) -> NDArray[np.int64]:
    """[OH, OW, Cout]: the sums of a layer with weights, before the bias."""
    descriptor = layer.descriptor(dict.fromkeys(OPERANDS, 0))
    taps = windows(padded(tensor, descriptor, layer.input0_zero, np.int64) - layer.input0_zero, descriptor)
    if layer.opcode == Opcode.DEPTHWISE3X3:
        return np.asarray(np.einsum("yxijc,cij->yxc", taps, weights[..., 0]))
    return np.asarray(np.einsum("yxijc,oijc->yxo", taps, weights))


def _channel_params(
    layer: LayerSpec, sums: NDArray[np.int64], random: np.random.Generator
) -> NDArray[np.int64]:
    squares = np.square(sums, dtype=np.float64)
    typical = 1 + np.sqrt((squares.mean(axis=(0, 1)) + squares.mean()) / 2)
    scale = _SPREAD * (layer.act_max - layer.act_min + 1) * random.uniform(0.6, 1.2, layer.cout) / typical
    centre = (layer.act_min + layer.act_max) / 2 - layer.output_zero
    bias = (centre / scale + typical * random.uniform(-0.5, 0.5, layer.cout)).clip(-(1 << 30), 1 << 30)
    mantissa, shift = np.frexp(scale)
    return np.stack([bias, mantissa * 2**31, shift, 0 * shift], axis=1).astype(np.int64)


def _add_params(layer: LayerSpec, random: np.random.Generator) -> NDArray[np.int64]:
    first, second = random.permutation([0.5, random.uniform(0.1, 0.5)])
    typical = _BYTE_RMS * np.hypot(first, second)
    typical += abs(first * layer.input0_zero + second * layer.input1_zero)
    reach = _SPREAD * 256 * random.uniform(0.6, 1.2)
    scales = (first, second, reach / typical / (1 << ADD_LEFT_SHIFT))
    return np.array([ADD_LEFT_SHIFT, *(word for real in scales for word in quantize_multiplier(real)), 0])
