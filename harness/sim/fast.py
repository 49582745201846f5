"""Exact layers at speed, for a batch of inputs, wherever the constants prove that nothing can overflow.

Products are summed in float32, which is exact while every partial sum stays within 2^24. The bias is added
afterwards as an integer.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.npu.descriptor import WEIGHTED_OPCODES, Descriptor, Opcode
from harness.sim.arithmetic import INT32_MAX, compute, malformed_channels
from harness.sim.jit import jit
from harness.sim.layer import Int8s, Int64s, Layer
from harness.sim.scratch import WorkingArray
from harness.sim.windows import blocks, divide_rounding_away, pool, pool_counts

# Given each input, [N, H, W, Cin], it fills the output, [N, OH, OW, Cout]. Only rows may lie apart.
FastLayer = Callable[[Sequence[Int8s], Int8s], None]

_EXACT_IN_FLOAT32 = 1 << 24
_VECTOR_RUN = 256
_BATCH_PATCHES = 1 << 19  # elements; up to here a whole batch is one product
_IMAGE, _PATCHES, _SUMS = WorkingArray(), WorkingArray(), WorkingArray()


def fast_layer(descriptor: Descriptor, weights: Int8s, params: Int64s) -> FastLayer | None:
    """None if some input might make the layer fault, or its sums might be inexact."""
    if descriptor.opcode in WEIGHTED_OPCODES:
        return _Weighted(descriptor, weights, params) if _is_bounded(descriptor, weights, params) else None
    if descriptor.opcode == Opcode.ADD:
        table = _add_table(descriptor, weights, params)
        return None if table is None else partial(_add, table)
    return partial(_pool, descriptor, pool_counts(descriptor))


def _is_bounded(descriptor: Descriptor, weights: Int8s, params: Int64s) -> bool:
    if malformed_channels(weights, params).any():
        return False
    bias, _, shift, _ = params.T
    mass = np.abs(weights).sum(axis=1, dtype=np.int64)
    largest = np.abs(bias) + (128 + abs(descriptor.input0_zero)) * mass
    return bool(
        128 * mass.max() <= _EXACT_IN_FLOAT32 and (largest <= INT32_MAX >> np.maximum(shift, 0)).all()
    )


class _Weighted:
    def __init__(self, descriptor: Descriptor, weights: Int8s, params: Int64s) -> None:
        self.descriptor = descriptor
        bias, multiplier, shift, _ = params.T
        left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
        # A power of two costs float32 no precision, so the left shift is done on the weights.
        self.weights = np.ascontiguousarray(weights.T * 2.0**left, np.float32)
        if descriptor.opcode == Opcode.DEPTHWISE3X3:
            # With stride 1 a tap meets a whole row of outputs at once.
            self.weights = np.tile(self.weights, descriptor.ow if descriptor.stride_w == 1 else 1)
        bias = bias - descriptor.input0_zero * weights.sum(axis=1, dtype=np.int64)
        channels = np.stack([bias << left, multiplier, 1 << right >> 1, right]).astype(np.int32)
        self.channels = np.tile(channels, -(-_VECTOR_RUN // descriptor.cout))

    def __call__(self, inputs: Sequence[Int8s], output: Int8s) -> None:
        layer = self.descriptor
        image = self._padded(inputs[0])
        sums = _SUMS.empty((len(image), layer.oh, layer.ow, layer.cout), np.float32)
        steps = (layer.stride_h, layer.stride_w * layer.cin)
        if layer.opcode == Opcode.DEPTHWISE3X3:
            runs = sums.reshape(len(image), layer.oh, -1, self.weights.shape[1])
            _depthwise(image, self.weights, *steps, layer.cin, runs)
        elif (layer.kh, layer.kw, layer.stride_h, layer.stride_w) == (1, 1, 1, 1):
            self._multiply(image, sums)
        elif sums.size * layer.full_k <= _BATCH_PATCHES * layer.cout:
            patches = _PATCHES.empty((*sums.shape[:3], layer.kh, layer.kw * layer.cin), np.float32)
            for n in range(len(image)):
                _gather(image[n], 0, 0, *steps, patches[n])
            self._multiply(patches, sums)
        else:
            for n, (down, across) in product(range(len(image)), blocks(layer.oh, layer.ow, layer.full_k)):
                block = sums[n, down, across]
                patches = _PATCHES.empty((*block.shape[:2], layer.kh, layer.kw * layer.cin), np.float32)
                _gather(image[n], down.start, across.start, *steps, patches)
                self._multiply(patches, block)
        _requantize(
            _rows(sums), self.channels, layer.output_zero, layer.act_min, layer.act_max, _rows(output)
        )

    def _padded(self, tensors: Int8s) -> NDArray[np.float32]:
        layer = self.descriptor
        height, width = layer.pad_top + layer.h + layer.pad_bottom, layer.pad_left + layer.w + layer.pad_right
        image = _IMAGE.empty((len(tensors), height, width * layer.cin), np.float32)
        _pad(_rows(tensors), layer.pad_top, layer.pad_left * layer.cin, layer.input0_zero, image)
        return image

    def _multiply(self, patches: NDArray[np.float32], sums: NDArray[np.float32]) -> None:
        full_k, cout = self.weights.shape
        np.matmul(patches.reshape(-1, full_k), self.weights, out=sums.reshape(-1, cout))


def _rows(tensors: NDArray[Any]) -> NDArray[Any]:
    """A view, [N, H, W x C]."""
    return tensors.reshape(*tensors.shape[:2], -1)


# Unsigned indices spare numba its test for negative ones, so that the inner loops are vectorized.


@jit
def _pad(rows: Any, top: int, left: int, value: int, image: Any) -> None:
    """Both are [N, H, W x C]."""
    for n in range(image.shape[0]):
        for y in range(image.shape[1]):
            if not top <= y < top + rows.shape[1]:
                image[n, y] = value
                continue
            image[n, y, :left] = image[n, y, left + rows.shape[2] :] = value
            row, line = rows[n, y - top], image[n, y, left:]
            for i in range(np.uint64(len(row))):
                line[i] = row[i]


@jit
def _gather(image: Any, top: int, left: int, stride: int, step: int, patches: Any) -> None:
    """`patches` is [rows, columns, Kh, Kw x Cin], for the outputs from (`top`, `left`) on."""
    for y in range(patches.shape[0]):
        for x in range(patches.shape[1]):
            start = np.uint64((left + x) * step)
            for row in range(patches.shape[2]):
                for i in range(np.uint64(patches.shape[3])):
                    patches[y, x, row, i] = image[np.uint64((top + y) * stride + row), start + i]


@jit
def _depthwise(image: Any, weights: Any, stride: int, step: int, channels: int, sums: Any) -> None:
    """`sums` is [N, OH, runs, run]: each run's inputs are contiguous, and start `step` after the last's."""
    for n in range(sums.shape[0]):
        for y in range(sums.shape[1]):
            top = y * stride
            for run in range(sums.shape[2]):
                left, pixel = np.uint64(run * step), np.uint64(channels)
                for i in range(np.uint64(sums.shape[3])):
                    total = np.float32(0)
                    for tap in range(9):
                        total += (
                            image[n, top + tap // 3, left + np.uint64(tap % 3) * pixel + i] * weights[tap, i]
                        )
                    sums[n, y, run, i] = total


@jit
def _requantize(sums: Any, channels: Any, zero: int, lowest: int, highest: int, output: Any) -> None:
    """`channels` holds the parameters, repeated to make a run that is worth vectorizing."""
    run = channels.shape[1]
    low, high = np.int32(lowest - zero), np.int32(highest - zero)
    for n, y in np.ndindex(sums.shape[:2]):
        row, line = sums[n, y], output[n, y]
        for start in range(0, len(row), run):
            first = np.uint64(start)
            for i in range(np.uint64(min(run, len(row) - start))):
                value = np.int32(np.int32(row[first + i]) + channels[0, i])
                value = np.int32(np.uint64(np.int64(value) * np.int64(channels[1, i]) + (1 << 30)) >> 31)
                # Halves go away from zero, so it is the magnitude that is rounded. Unsigned, it has room.
                size = np.uint32(np.uint32(abs(value)) + np.uint32(channels[2, i]))
                rounded = np.int32(size >> np.uint32(channels[3, i] & 31))
                value = np.int32(-rounded) if value < 0 else rounded
                line[first + i] = np.int32(min(max(value, low), high) + zero)


def _add_table(descriptor: Descriptor, weights: Int8s, params: Int64s) -> Int8s | None:
    """The checked result for every pair of bytes."""
    every_byte = np.arange(256, dtype=np.uint8).view(np.int8)
    square = replace(descriptor, h=256, w=256, cin=1, oh=256, ow=256, cout=1)
    pairs = [every_byte[:, None, None], every_byte[None, :, None]]
    table, failure = compute(Layer(square, pairs, weights, params))
    return None if failure else table.ravel()


def _add(table: Int8s, inputs: Sequence[Int8s], output: Int8s) -> None:
    pairs = inputs[0].view(np.uint8).astype(np.uint16)
    pairs <<= 8
    pairs |= inputs[1].view(np.uint8)
    output[...] = table.take(pairs, mode="wrap")


def _pool(descriptor: Descriptor, counts: Int64s, inputs: Sequence[Int8s], output: Int8s) -> None:
    values = pool(inputs[0], descriptor)
    if descriptor.opcode in (Opcode.AVERAGE_POOL, Opcode.GLOBAL_AVERAGE_POOL):
        values = divide_rounding_away(values.astype(np.int64), counts)
    output[...] = values.clip(descriptor.act_min, descriptor.act_max)
