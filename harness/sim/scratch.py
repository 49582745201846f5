"""Working arrays that are kept between uses. Fresh pages from the system cost more than filling them."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class WorkingArray(threading.local):
    """One array at a time for each thread: asking for the next gives up the last."""

    _bytes = np.empty(0, np.uint8)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(self._bytes):
            self._bytes = np.empty(size, np.uint8)
        return np.ndarray(shape, dtype, self._bytes)
