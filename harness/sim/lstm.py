"""An LSTM with int8 results and an int16 cell, as TensorFlow Lite Micro computes it."""

import numpy as np
from numpy.typing import NDArray

from harness.npu.fixed_point import Raw, product, shift_rounding
from harness.package.lstm import GATES, LstmTable

Int8s = NDArray[np.int8]
_LAST_ENTRY = 255


def lstm(values: tuple[int, ...], data: bytes, steps: Int8s, state: Int8s) -> Int8s:
    """From [N, steps, features] and each state, to the result of every step and then the last cell."""
    units, zero, cell_low, cell_high, cell_factor, cell_shift = values
    table, features = LstmTable.unpack(data, units), steps.shape[-1]
    sigmoid, gains, biases = (part.astype(np.int64) for part in table[:3])
    # Exact, as no sum comes near 2^53.
    weights = table.weights.reshape(units * GATES, -1).T.astype(np.float64)

    def gates(operand: Int8s, side: int) -> Raw:
        sums = (operand @ (weights[features:] if side else weights[:features])).astype(np.int64)
        sums = sums.reshape(*operand.shape[:-1], units, GATES) + biases[..., side]
        return _int16(_scaled(sums, gains[side : 2 * GATES : 2]))

    hidden, cell = state[:, 0, :units], state[:, 0, units:].copy().view("<i2").astype(np.int64)
    results = []
    for from_input in gates(steps, 0).swapaxes(0, 1):
        admit, keep, update, show = np.moveaxis(3 * _int16(from_input + gates(hidden, 1)), -1, 0)
        kept = _int16(_scaled(_logistic(sigmoid, keep) * cell, gains[-3]))
        added = _int16(_scaled(_logistic(sigmoid, admit) * _tanh(sigmoid, update), gains[-2]))
        cell = np.clip(kept + added, cell_low, cell_high)
        squashed = _tanh(sigmoid, (cell * cell_factor + (1 << cell_shift >> 1)) >> cell_shift)
        result = _scaled(squashed * _logistic(sigmoid, show), gains[-1]) + zero
        results.append(hidden := np.clip(result, -128, 127).astype(np.int8))
    return np.concatenate([*results, np.ascontiguousarray(cell, "<i2").view(np.int8)], axis=1)


def _scaled(values: Raw, gain: Raw) -> Raw:
    """What passes 32 bits wraps around, as in the runtime."""
    multiplier, shift = gain.T
    raised = (values << np.maximum(shift, 0)).astype(np.int32)
    return shift_rounding(product(raised, multiplier), np.maximum(-shift, 0))


def _int16(values: Raw) -> Raw:
    return np.clip(values, -(1 << 15), (1 << 15) - 1)


def _interpolated(sigmoid: Raw, x: Raw, bits: int, limit: int) -> Raw:
    entry, rest = np.divmod(np.abs(x), 1 << bits)
    low, high = sigmoid.take(entry, mode="clip"), sigmoid.take(entry + 1, mode="clip")
    return np.where(entry < _LAST_ENTRY, (low << bits) + rest * (high - low), limit)


def _logistic(sigmoid: Raw, x: Raw) -> Raw:
    """In Q15, of a number with 12 fraction bits times 3."""
    value = _interpolated(sigmoid, x, 9, 0x7FFF << 10)
    return np.asarray((np.where(x < 0, (1 << 25) - 1 - value, value) + (1 << 9)) >> 10)


def _tanh(sigmoid: Raw, x: Raw) -> Raw:
    value = _interpolated(sigmoid, x, 8, 0xFFFF << 8) - (1 << 23)
    return np.asarray((np.where(x < 0, -1 - value, value) + (1 << 7)) >> 8)
