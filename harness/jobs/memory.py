"""Room for a job's operands in the RAM that a board's runner leaves free."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from harness.boards.spec import BoardSpec
from harness.jobs.spec import Place
from harness.npu.descriptor import Span, align_up


class UnbuildableError(ValueError):
    """The layers break a rule of the ABI, or do not fit the board's memory."""


def free_stretches(spec: BoardSpec) -> dict[str, list[Span]]:
    """What the layout leaves of each RAM."""
    taken = sorted(area.span for _, area in spec.layout)
    stretches = {}
    for name, memory in spec.memories.items():
        inside = [span for span in taken if span.overlaps(memory.span)]
        starts = [memory.base, *(span.end for span in inside)]
        ends = [*(span.address for span in inside), memory.span.end]
        if memory.kind == "ram":
            stretches[name] = [Span(a, b - a) for a, b in zip(starts, ends, strict=True) if b > a]
    return stretches


def free_ram(spec: BoardSpec) -> dict[str, Span]:
    """The longest free stretch of each RAM that has one, the longest first."""
    longest = {
        name: max(spans, key=lambda span: (span.size, span.address))
        for name, spans in free_stretches(spec).items()
        if spans
    }
    return dict(sorted(longest.items(), key=lambda item: -item[1].size))


def merged(spans: Iterable[Span]) -> list[Span]:
    """In rising order, with those that touch made one."""
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.address <= joined[-1].end:
            last = joined.pop()
            span = Span(last.address, max(last.end, span.end) - last.address)
        joined.append(span)
    return joined


def runs_of(mask: NDArray[np.bool_]) -> list[Span]:
    """The stretches where it is true."""
    padded = np.zeros(len(mask) + 2, np.bool_)  # np.diff takes several times as long
    padded[1:-1] = mask
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return [Span(start, end - start) for start, end in zip(edges[::2], edges[1::2], strict=True)]


class Allocator:
    """Hands out rising addresses, `margin` bytes clear of each other and of the spans that are `pinned`."""

    def __init__(self, spec: BoardSpec, margin: int, pinned: Iterable[Span]) -> None:
        self._free = free_ram(spec)
        self._margin = margin
        self._pinned = sorted(pinned)
        self._next = {name: span.address for name, span in self._free.items()}

    def take(self, place: Place, size: int, *, margin_before: bool = True) -> int:
        if place.address is not None:
            return place.address
        name = place.memory or next(iter(self._free), "")
        if name not in self._free:
            raise UnbuildableError(f"the board has no free RAM {name}".strip())
        address = self._first_from(self._next[name] + self._margin * margin_before, place)
        for span in self._pinned:
            if span.overlaps(Span(address - self._margin, size + 2 * self._margin)):
                address = self._first_from(span.end + self._margin, place)
        if address + size + self._margin > self._free[name].end:
            raise UnbuildableError(f"{size:,} more bytes do not fit the free part of {name}")
        self._next[name] = address + size
        return address

    @staticmethod
    def _first_from(lowest: int, place: Place) -> int:
        return align_up(lowest - place.offset, place.align) + place.offset
