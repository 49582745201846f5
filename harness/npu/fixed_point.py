"""TensorFlow Lite's fixed-point functions, on arrays of raw 32-bit values held in 64 bits."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Raw = NDArray[np.int64]

Q31_ONE = (1 << 31) - 1

_TAYLOR_CENTRE = 1895147668  # e^-1/8
_ONE_THIRD = 715827883
_LOG_2, _ROOT_HALF, _FOURTH_ROOT_HALF = 1488522236, 1518500250, 1805811301
_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)  # e^-1/4, e^-1/2, ...


def product(first: ArrayLike, second: ArrayLike) -> Raw:
    """Of two Q31 numbers, with ties rounded up."""
    return np.asarray((np.multiply(first, second, dtype=np.int64) + (1 << 30)) >> 31)


def shift_rounding(values: Raw, bits: int | Raw) -> Raw:
    """Divide by 2^bits, with ties away from zero."""
    return np.asarray(np.sign(values) * ((np.abs(values) + ((1 << bits) >> 1)) >> bits))


def rescale(values: ArrayLike, multiplier: int, shift: int) -> Raw:
    """Apply a Q31 multiplier and its shift, rounding after each as the NPU does."""
    return shift_rounding(product(np.asarray(values, np.int64) << max(shift, 0), multiplier), max(-shift, 0))


def exp_of_negative(x: Raw, integer_bits: int) -> Raw:
    """In Q31: a Taylor series takes the last quarter, and one factor each bit of the whole quarters."""
    quarter_bit = 29 - integer_bits
    quarters, rest = np.divmod(x, 1 << quarter_bit)
    t = (rest << integer_bits) - (1 << 28)
    t2 = product(t, t)
    higher = product(shift_rounding(product(t2, t2), 2) + product(t2, t), _ONE_THIRD)
    result = _TAYLOR_CENTRE + product(_TAYLOR_CENTRE, t + shift_rounding(higher + t2, 1))
    for bit, power in enumerate(_POWERS):
        result = np.where(~quarters >> bit & 1, product(result, power), result)
    return np.where(x == 0, Q31_ONE, result)


def reciprocal(half: Raw) -> Raw:
    """With two integer bits, of a Q31 number from 1/2 to 1: Newton's method from 48/17 - 32/17 x."""
    estimate = 1515870810 + product(half, -1010580540)
    for _ in range(3):
        estimate = estimate + 4 * product(estimate, (1 << 29) - product(half, estimate))
    return estimate


def logarithm(x: Raw) -> Raw:
    """With 5 integer bits, of a number from 1 up that has 12: a rational function around 2^-1/4."""
    bits, lowered_bits = (np.frexp(value)[1].astype(np.int64) for value in (x, product(x, _ROOT_HALF)))
    r = np.minimum(np.minimum(2 * product(x << (31 - bits), _ROOT_HALF), x << (31 - lowered_bits)), Q31_ONE)
    quarters = np.maximum(4 * (bits - 20) + 1, 4 * (lowered_bits - 19) - 1)
    p, q = (r + _FOURTH_ROOT_HALF + 1) >> 1, 2 * (r - _FOURTH_ROOT_HALF)
    square = product(q, q)
    numerator = product(q, r) + product(product(q, square), 117049297)
    above_one = product(p, 1057819769 + q + product(127690142, square)) + product(638450708, q)
    inverse = np.minimum(2 * reciprocal((above_one + Q31_ONE + 1) >> 1), Q31_ONE)
    return 2 * (product(quarters << 23, _LOG_2) + product(shift_rounding(numerator, 6), inverse))
