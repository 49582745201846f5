"""What goes to the reference's process, and what comes back."""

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


class Step(NamedTuple):
    outputs: Tensors
    digests: list[int]  # the CRC-32 of each slice
