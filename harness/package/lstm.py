"""The constants of an LSTM step on the CPU, as `struct lstm` of the C plan holds them."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

GATES = 4  # input, forget, cell and output
SIGMOID_ENTRIES = 256
# Two for each gate, then those of the forgotten cell, the new cell and the result.
GAINS = 2 * GATES + 3
STATE_BYTES_PER_UNIT = 3  # the last result, and later the cell as int16


class LstmTable(NamedTuple):
    sigmoid: NDArray[np.int32]  # in 1/65,536, at steps of 1/24
    gains: NDArray[np.int32]  # [GAINS, 2]: a multiplier and a shift
    biases: NDArray[np.int32]  # [units, GATES, 2]: for the input and the last result, with their zero points
    weights: NDArray[np.int8]  # [units, GATES, features + units]

    @staticmethod
    def size(features: int, units: int) -> int:
        return 4 * (SIGMOID_ENTRIES + 2 * GAINS + 2 * GATES * units) + GATES * units * (features + units)

    @classmethod
    def unpack(cls, data: bytes, units: int) -> Self:
        ends = np.cumsum([SIGMOID_ENTRIES, 2 * GAINS, 2 * GATES * units])
        sigmoid, gains, biases, weights = np.split(np.frombuffer(data, "<i4"), ends)
        return cls(
            sigmoid,
            gains.reshape(-1, 2),
            biases.reshape(units, GATES, 2),
            weights.view(np.int8).reshape(units, GATES, -1),
        )

    def pack(self) -> bytes:
        words = (self.sigmoid, self.gains, self.biases)
        return b"".join([*(part.astype("<i4").tobytes() for part in words), self.weights.tobytes()])

    @property
    def is_valid(self) -> bool:
        multipliers, shifts = self.gains.T
        rises = (
            self.sigmoid[0] == 1 << 15
            and self.sigmoid.max() < 1 << 16
            and (self.sigmoid[1:] >= self.sigmoid[:-1]).all()
        )
        return bool(rises and multipliers.min() >= 0 and -31 <= shifts.min() <= shifts.max() <= 30)
