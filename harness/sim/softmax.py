"""TensorFlow Lite's integer softmax, with output scale 1/256 and zero point -128."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from harness.npu.fixed_point import Q31_ONE, Raw, exp_of_negative, product, reciprocal, shift_rounding
from harness.package.model import Softmax

_INTEGER_BITS = 5
_SUM_HEADROOM = 12


def softmax(logits: NDArray[np.int8], step: Softmax) -> NDArray[np.int8]:
    """Each run of `step.classes` logits is one row. The result has the shape of `logits`."""
    return probabilities(exponentials(step)[distances(logits.reshape(-1, step.classes))]).reshape(
        logits.shape
    )


def distances(rows: NDArray[np.int8]) -> Raw:
    """How far each value is below its row's largest."""
    return np.asarray(rows.max(axis=-1, keepdims=True).astype(np.int64) - rows)


def sum_of_exponentials(exps: Raw) -> Raw:
    """With 12 integer bits. Past them, with thousands of equal classes, every share rounds to nothing."""
    return np.asarray(np.minimum(shift_rounding(exps, _SUM_HEADROOM).sum(axis=-1, keepdims=True), Q31_ONE))


def probabilities(exps: Raw) -> NDArray[np.int8]:
    total = sum_of_exponentials(exps)
    bits = np.frexp(total)[1].astype(np.int64)
    scale = np.minimum(2 * reciprocal(total << (31 - bits)), Q31_ONE)
    return np.asarray(np.minimum(shift_rounding(product(scale, exps), bits + 3) - 128, 127), np.int8)


@lru_cache(maxsize=16)
def exponentials(step: Softmax) -> Raw:
    """In Q31, for each distance below the row's largest logit."""
    distance = -np.arange(256, dtype=np.int64)
    counted = distance >= step.diff_min
    exponent = product((distance * counted) << step.input_left_shift, step.input_multiplier)
    return np.asarray(exp_of_negative(exponent, _INTEGER_BITS) * counted)
