"""Y = X · Wᵀ in uint8: the operands, checked, and the bytes that the NPU must give."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.errors import InputError
from harness.npu.encoding import quantize_multiplier
from harness.npu.fixed_point import rescale
from harness.sim.blas import one_thread

# With three shares of every weight this fits one descriptor, and without a bias no sum can overflow.
MAX_K = 16_384
MAX_OUTPUTS = 1 << 26

_INT32 = np.iinfo(np.int32)
# From here on every sum but 0 saturates, so a larger ratio changes nothing.
_SATURATING_RATIO = 256.0
_BLOCK = 1024


class Product:
    """A product's operands. Each scale is one number, or for weights and output one per output channel."""

    def __init__(
        self,
        x: ArrayLike,
        w: ArrayLike,
        bias: ArrayLike | None,
        zeros: tuple[int, int, int],
        scales: tuple[float, ArrayLike, ArrayLike],
    ) -> None:
        self.x, self.w = _matrix("x", x), _matrix("w", w)
        self.m, self.k, self.n = len(self.x), len(self.x[0]), len(self.w)
        self._check_sizes()
        names = ("input_zero", "weight_zero", "output_zero")
        self.input_zero, self.weight_zero, self.output_zero = map(_zero_point, names, zeros)
        self.bias = np.zeros(self.n, np.int64) if bias is None else _bias(bias, self.n)
        input_scale = _scales("input_scale", scales[0], 1)
        with np.errstate(over="ignore", under="ignore"):
            ratios = input_scale * _scales("weight_scale", scales[1], self.n)
            ratios = np.minimum(ratios / _scales("output_scale", scales[2], self.n), _SATURATING_RATIO)
        self.multipliers, self.shifts = np.array([quantize_multiplier(ratio) for ratio in ratios.tolist()]).T
        self.expected = np.empty((self.m, self.n), np.uint8)
        for columns in cut(self.n, _BLOCK):
            for rows in cut(self.m, _BLOCK):
                self.expected[rows, columns] = self._requantized(self._sums(rows, columns), columns)

    def _check_sizes(self) -> None:
        if self.w.shape[1] != self.k:
            raise InputError(
                f"matmul: x is [M, K] and w is [N, K], but they are {self.x.shape} and {self.w.shape}"
            )
        if self.k > MAX_K:
            raise InputError(f"matmul: K is {self.k:,}, above the limit of {MAX_K:,}")
        if self.m * self.n > MAX_OUTPUTS:
            raise InputError(f"matmul: M x N is {self.m * self.n:,}, above the limit of {MAX_OUTPUTS:,}")

    def _sums(self, rows: slice, columns: slice) -> NDArray[np.int64]:
        """The sums of products, in float64, which is quick, and exact below 2^53."""
        x, w = self.x[rows] - np.float64(self.input_zero), self.w[columns] - np.float64(self.weight_zero)
        with one_thread():
            bias, terms, sizes = self.bias[columns], x @ w.T, np.abs(x) @ np.abs(w).T
        highest, lowest = bias + (terms + sizes) / 2, bias + (terms - sizes) / 2
        _refuse(
            (highest > _INT32.max) | (lowest < _INT32.min), columns, "its bias and terms may pass 32 bits"
        )
        sums: NDArray[np.int64] = terms.astype(np.int64) + bias
        shifted = np.abs(sums) << np.maximum(self.shifts[columns], 0)
        _refuse((self.shifts[columns] > 0) & (shifted > _INT32.max), columns, "its scaled sum passes 32 bits")
        return sums

    def _requantized(self, sums: NDArray[np.int64], columns: slice) -> NDArray[np.int64]:
        gains = zip(sums.T, self.multipliers[columns].tolist(), self.shifts[columns].tolist(), strict=True)
        scaled = np.stack([rescale(*gain) for gain in gains], axis=1) + self.output_zero
        _refuse(np.abs(scaled) > _INT32.max - 256, columns, "its scaled sum passes 32 bits")
        return np.clip(scaled, 0, 255)


def cut(length: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, length)) for first in range(0, length, size))


def _refuse(overflows: NDArray[np.bool_], columns: slice, cause: str) -> None:
    if overflows.any():
        channel = columns.start + int(overflows.any(axis=0).argmax())
        raise InputError(f"matmul: the NPU would fault on output channel {channel}, as {cause}")


def _array(name: str, values: object) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"matmul: the rows of {name} differ in length") from None


def _holds(array: NDArray[Any], lowest: int, highest: int) -> bool:
    return array.dtype.kind in "iu" and bool(lowest <= array.min() and array.max() <= highest)


def _matrix(name: str, values: ArrayLike) -> NDArray[np.uint8]:
    array = _array(name, values)
    if array.ndim != 2 or not array.size:
        raise InputError(f"matmul: {name} must be a matrix that is not empty, not of shape {array.shape}")
    if not _holds(array, 0, 255):
        raise InputError(f"matmul: {name} must hold integers from 0 to 255")
    return array.astype(np.uint8, copy=False)


def _zero_point(name: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value <= 255:
        raise InputError(f"matmul: {name} must be an integer from 0 to 255, not {value!r:.40}")
    return int(value)


def _bias(values: ArrayLike, count: int) -> NDArray[np.int64]:
    array = _array("bias", values)
    if array.shape != (count,) or not _holds(array, _INT32.min, _INT32.max):
        raise InputError(f"matmul: bias must be {count} integers of 32 bits, one for each row of w")
    return array.astype(np.int64)


def _scales(name: str, values: ArrayLike, count: int) -> NDArray[np.float64]:
    array = _array(name, values)
    numbers = array.dtype.kind in "iuf" and array.shape in ((), (1,), (count,))
    if not numbers or not (np.isfinite(array) & (array > 0)).all():
        others = f", or {count} of them, one for each row of w" if count > 1 else ""
        raise InputError(f"matmul: {name} must be a finite number above 0{others}")
    return np.broadcast_to(array.astype(np.float64), count)
