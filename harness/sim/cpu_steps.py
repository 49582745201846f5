"""What each step on the CPU computes, as TensorFlow Lite Micro's kernels do."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.npu.fixed_point import Raw, logarithm, rescale, shift_rounding
from harness.package.cpu_steps import RESIZE_ENTRY_WORDS, RESIZE_FRACTION_BITS, CpuOp, CpuStep
from harness.sim.lstm import lstm
from harness.sim.softmax import distances, probabilities, sum_of_exponentials

Int8s = NDArray[np.int8]


def run_cpu_step(step: CpuStep, params: bytes, arenas: Int8s) -> Int8s:
    """Writes the output into each of the arenas, [N, bytes], and returns that part of them."""
    operands: list[Int8s] = [
        np.ndarray((len(arenas), *shape), np.int8, params, source.offset, (0, *source.strides))
        if source.constant
        else np.ndarray(
            (len(arenas), *shape), np.int8, arenas, source.offset, (arenas.shape[1], *source.strides)
        )
        for source, shape in step.operands
    ]
    table = params[step.table_span.address : step.table_span.end]
    result = np.ascontiguousarray(_KERNELS[step.op](step.values, table, *operands))
    stored = arenas[:, step.output_span.address : step.output_span.end]
    stored[...] = result.view(np.int8).reshape(len(arenas), -1)
    return stored


def _words(table: bytes) -> Raw:
    return np.frombuffer(table, "<i4").astype(np.int64)


def _look_up(_: tuple[int, ...], table: bytes, source: Int8s) -> Int8s:
    return np.frombuffer(table, np.int8).take(source.view(np.uint8) ^ 0x80)


def _multiply(values: tuple[int, ...], _: bytes, first: Int8s, second: Int8s) -> Int8s:
    first_zero, second_zero, multiplier, shift, zero, low, high = values
    products = (first.astype(np.int64) - first_zero) * (second.astype(np.int64) - second_zero)
    return np.asarray(np.clip(rescale(products, multiplier, shift) + zero, low, high), np.int8)


def _log_softmax(values: tuple[int, ...], table: bytes, logits: Int8s) -> Int8s:
    multiplier, left_shift, reach, reverse_multiplier, reverse_right_shift = values
    below = distances(logits)
    log = logarithm(sum_of_exponentials(_words(table)[below]))
    # Further down, the difference from the logarithm would not fit in 32 bits.
    counted = below < np.minimum(
        reach + 1, -rescale(log - (1 << 31), reverse_multiplier, -reverse_right_shift)
    )
    steps = shift_rounding(rescale(-below * counted, multiplier, left_shift) - log, 22)
    return np.where(counted, np.clip(steps + 127, -128, 127), -128).astype(np.int8)


def _resize(values: tuple[int, ...], table: bytes, image: Int8s) -> Int8s:
    rows, columns = np.split(_words(table).reshape(-1, RESIZE_ENTRY_WORDS), [values[0]])
    sums = image.astype(np.int64)
    for axis, (first, second, weight) in ((2, rows.T), (3, columns.T)):
        weight = weight.reshape(-1, *[1] * (4 - axis))
        sums = (
            sums.take(first, axis) * ((1 << RESIZE_FRACTION_BITS) - weight) + sums.take(second, axis) * weight
        )
    return shift_rounding(sums, 2 * RESIZE_FRACTION_BITS).astype(np.int8)


_KERNELS: dict[CpuOp, Callable[..., NDArray[Any]]] = {
    CpuOp.COPY: lambda _, __, source: source,
    CpuOp.LOOKUP: _look_up,
    CpuOp.MUL: _multiply,
    CpuOp.MAXIMUM: lambda _, __, first, second: np.maximum(first, second),
    CpuOp.MINIMUM: lambda _, __, first, second: np.minimum(first, second),
    CpuOp.SOFTMAX: lambda _, table, logits: probabilities(_words(table)[distances(logits)]),
    CpuOp.LOG_SOFTMAX: _log_softmax,
    CpuOp.ARG_MAX: lambda _, __, source: source.argmax(-1).astype("<i4"),
    CpuOp.ARG_MIN: lambda _, __, source: source.argmin(-1).astype("<i4"),
    CpuOp.RESIZE_BILINEAR: _resize,
    CpuOp.LSTM: lstm,
}
