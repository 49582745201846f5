"""Where in the arena each buffer lies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from harness.compiler.options import CompileOptions
from harness.compiler.program import LoweredStep, Work
from harness.compiler.views import Buffer
from harness.npu.descriptor import Span, align_up
from harness.package.limits import MAX_ARENA_BYTES

# A whole line, so that each burst meets the 4 KiB lines as it would without guards, and takes as long.
GAP_BYTES = 4096


class Life(NamedTuple):
    """The layers that need a buffer, and the room it takes."""

    first: int
    last: int
    size: int


Lives = dict[Buffer, Life]
Places = dict[Buffer, Span]


def lives_of(layers: Sequence[Work], sources: Sequence[Buffer], results: Sequence[Buffer]) -> Lives:
    """In order of first use. Room is kept for a layer that reads past a buffer's end with zero weights."""
    lives = {source: Life(0, 0, align_up(source.size)) for source in sources}
    for index, layer in enumerate(layers):
        if isinstance(layer, LoweredStep):
            read, written = layer.step.input_spans, layer.step.output_span
        else:
            own = layer.descriptor
            read, written = [own.input0_span, own.input1_span], own.output_span
        for operand, span in (*zip(layer.inputs, read, strict=False), (layer.output, written)):
            life = lives.get(operand.buffer, Life(index, index, 0))
            lives[operand.buffer] = Life(life.first, index, max(life.size, align_up(span.end)))
    for result in results:
        lives[result] = lives[result]._replace(last=len(layers))
    return lives


def placements(lives: Lives, options: CompileOptions) -> list[Places]:
    """The smallest first."""
    if options.arena == "separate":
        return [_separate(lives, GAP_BYTES if guard_bytes(lives, options) else 0)]
    if options.upstream:
        return [_first_fit(lives)]
    orders: list[Callable[[Buffer], int]] = [
        lambda buffer: -lives[buffer].size,
        lambda buffer: -lives[buffer].size * (lives[buffer].last - lives[buffer].first + 1),
        lambda buffer: lives[buffer].first,
    ]
    # The first of equals wins, and retroSoC's rule keeps the input.
    packed = [_first_fit(lives), *(_lowest_gaps(lives, sorted(lives, key=key)) for key in orders)]
    return sorted(packed, key=arena_size)


def arena_size(places: Places) -> int:
    return max(span.end for span in places.values())


def guard_bytes(lives: Lives, options: CompileOptions) -> int:
    """What the gaps before, between and after the buffers add. An arena with no room for them has none."""
    added = GAP_BYTES * (len(lives) + 1) if options.for_testing and options.arena == "separate" else 0
    return added if added + sum(life.size for life in lives.values()) <= MAX_ARENA_BYTES else 0


def _separate(lives: Lives, gap: int) -> Places:
    places, address = {}, gap
    for buffer, life in lives.items():
        places[buffer], address = Span(address, life.size), address + life.size + gap
    return places


def _first_fit(lives: Lives) -> Places:
    """retroSoC's rule: the input stays, and a free tail that is too small is not used."""
    places: Places = {}
    live: list[Buffer] = []
    source, end = next(iter(lives)), 0
    for buffer, life in lives.items():
        live = [other for other in live if other is source or lives[other].last >= life.first]
        address = _lowest_gap([places[other] for other in live], life.size)
        places[buffer] = Span(address if address + life.size <= end else end, life.size)
        live.append(buffer)
        end = max(end, places[buffer].end)
    return places


def _lowest_gaps(lives: Lives, order: list[Buffer]) -> Places:
    places: Places = {}
    firsts, lasts, _ = np.array([lives[buffer] for buffer in order]).T
    for index, buffer in enumerate(order):
        first, last, size = lives[buffer]
        rivals = np.flatnonzero((firsts[:index] <= last) & (first <= lasts[:index]))
        places[buffer] = Span(_lowest_gap([places[order[rival]] for rival in rivals], size), size)
    return places


def _lowest_gap(taken: list[Span], size: int) -> int:
    address = 0
    for span in sorted(taken):
        if span.address - address >= size:
            break
        address = max(address, span.end)
    return address
