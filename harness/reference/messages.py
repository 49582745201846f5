"""What goes to a runtime's process, and what comes back."""

import contextlib
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

Tensors = list[NDArray[Any]]  # a model's inputs or outputs, in its own order, types and shapes


class Slice(NamedTuple):
    """Consecutive elements of one of the model's tensors."""

    tensor: int
    offset: int
    size: int


class Request(NamedTuple):
    model: bytes
    arena_bytes: int
    steps: list[Tensors]  # run in order from the model's initial state, with no reset between them
    slices: list[Slice]
    outputs: int  # how many the model has


class StepResult(NamedTuple):
    outputs: Tensors
    digests: list[int]  # the CRC-32 of each slice


class FloatRequest(NamedTuple):
    """Tensors are given by their indices."""

    model: bytes
    inputs: list[int]
    outputs: list[int]
    layers: list[int]
    layer_steps: int  # for how many of the first steps `layers` are wanted


def unpickled(path: Path) -> Iterator[Any]:
    """The records of a file, up to one that a crash cut short."""
    with path.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(file)
