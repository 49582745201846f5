"""Views in the form that the CPU can walk: nested loops, with a stride for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.compiler.views import PADDING, Index
from harness.package.cpu_steps import Source
from harness.package.limits import MAX_RANK


class Loops(NamedTuple):
    shape: tuple[int, ...]
    sources: tuple[Source, ...]


def strided(indices: Sequence[Index], kept: Sequence[int] = ()) -> Loops | None:
    """The fewest loops that visit these places in step, if any do. The innermost have the sizes `kept`."""
    places = np.stack([index.reshape(-1) for index in indices])
    if places.min() == PADDING:
        return None
    sizes, shape, strides = list(kept), list[int](), list[list[int]]()
    while sizes or places.shape[1] > 1 or not shape:
        size = sizes.pop() if sizes else _first_run(places)
        if places.shape[1] % size or len(shape) == MAX_RANK:
            return None
        runs = places.reshape(len(places), -1, size)
        stride = runs[:, 0, min(1, size - 1)] - runs[:, 0, 0]
        if (np.diff(runs) != stride[:, None, None]).any():
            return None
        places = runs[:, :, 0]
        shape.insert(0, size)
        strides.insert(0, stride.tolist())
    firsts = map(int, places[:, 0])
    return Loops(tuple(shape), tuple(map(Source, firsts, zip(*strides, strict=True))))


def _first_run(places: Index) -> int:
    steps = np.diff(places)
    changes = (steps != steps[:, :1]).any(axis=0)
    return int(changes.argmax()) + 1 if changes.any() else places.shape[1]
