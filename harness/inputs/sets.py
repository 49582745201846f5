"""A model's inputs, made one at a time as they are asked for."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_INPUTS = 1_000_000


class Sample(NamedTuple):
    name: str
    data: NDArray[np.int8]  # flat
    label: int | None
    real: NDArray[np.float32] | None = None  # the values before they were quantized, if they were floats
    clip: str | None = None  # the recording of which this is a window


class InputSet(ABC):
    class_names: Sequence[str] = ()
    needs_class_names = False  # they were asked for, or gave the labels

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _sample(self, position: int) -> Sample: ...

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """How inputs are converted, and warnings about those read so far."""

    @property
    def labels(self) -> Counter[int]:
        """How many inputs have each."""
        return Counter(sample.label for sample in self if sample.label is not None)

    @property
    def labelled(self) -> int:
        return self.labels.total()

    def __getitem__(self, position: int) -> Sample:
        return self._sample(range(len(self))[position])

    def __iter__(self) -> Iterator[Sample]:
        return map(self._sample, range(len(self)))


class RandomInputs(InputSet):
    """Input n depends on the seed and on n alone, so a longer run repeats a shorter one."""

    def __init__(self, size: int, count: int, seed: int, remark: str) -> None:
        self._size, self._count, self._seed, self._remark = size, count, seed, remark

    def __len__(self) -> int:
        return self._count

    @property
    def labels(self) -> Counter[int]:
        return Counter()

    def _sample(self, position: int) -> Sample:
        data = np.random.default_rng([self._seed, position]).integers(-128, 128, self._size, dtype=np.int8)
        return Sample(f"random-{position}", data, None)

    @property
    def notes(self) -> list[str]:
        return [f"random int8 inputs, seed {self._seed}" + (f": {self._remark}" if self._remark else "")]
