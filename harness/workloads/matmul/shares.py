"""The exact form of a product for an NPU whose weights end at ±127 and have no zero point.

A weight less its zero point lies in -255..255. Where a column holds such a weight, the input's column is
repeated and the weight is shared among the copies: 255 x = 127 x + 127 x + 1 x.
"""

import numpy as np
from numpy.typing import NDArray

from harness.compiler.layers.primitives import MAX_WEIGHT
from harness.npu.descriptor import LANES, MAX_DIMENSION, align_up
from harness.workloads.matmul.product import Product


class Shares:
    """A row of the input becomes `taps` pixels of `channels`, which one window covers."""

    def __init__(self, product: Product) -> None:
        self._product = product
        extremes = np.stack([product.w.min(axis=0), product.w.max(axis=0)]).astype(np.int16)
        copies = np.maximum(-(-np.abs(extremes - product.weight_zero).max(axis=0) // MAX_WEIGHT), 1)
        self._source = np.repeat(np.arange(product.k), copies)
        earlier_copies = np.arange(len(self._source)) - np.searchsorted(self._source, self._source)
        self._given_before = (MAX_WEIGHT * earlier_copies).astype(np.int16)
        self.taps = -(-len(self._source) // MAX_DIMENSION)
        # Rows on 8-byte lines are fetched in whole bursts.
        self.channels = align_up(-(-len(self._source) // self.taps), LANES)
        self.length = self.taps * self.channels

    def inputs(self, rows: slice) -> NDArray[np.int8]:
        """The input rows less 128, which is also taken off their zero point."""
        return self._padded((self._product.x[rows][:, self._source] ^ 0x80).view(np.int8))

    def weights(self, columns: slice) -> NDArray[np.int8]:
        whole = self._product.w[columns][:, self._source].astype(np.int16) - self._product.weight_zero
        share = np.clip(np.abs(whole) - self._given_before, 0, MAX_WEIGHT)
        return self._padded((np.sign(whole) * share).astype(np.int8))

    def _padded(self, rows: NDArray[np.int8]) -> NDArray[np.int8]:
        return np.pad(rows, ((0, 0), (0, self.length - rows.shape[1])))
