"""The host's copy of the RAM that raw jobs use, which shows what the NPU wrote where it should not."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.bench.board import Board
from harness.jobs.memory import free_stretches, merged, runs_of
from harness.jobs.raw import Segment
from harness.npu.descriptor import Span
from harness.sim.memory import Memory

# How far to either side of a tensor each job is checked.
REACH_BYTES = 4096
# The area that jobs use is made of the aligned chunks that those spans touch.
CHUNK_BYTES = 1 << 16
# Four different bytes, none of them a likely value.
BACKGROUND = 0xB7D2_9C6E

# What is known of a byte. UNCOMPARED is an output that no line looked at: a later job reads it as it is.
_NOT_OURS, _KNOWN, _UNCOMPARED, _UNKNOWN = range(4)
_READ_BYTES, _SHOWN_BYTES = 256, 8


class StrayWrite(NamedTuple):
    """The first bytes that were found changed."""

    address: int
    expected: bytes
    actual: bytes

    @property
    def span(self) -> Span:
        return Span(self.address, len(self.actual))

    def describe(self, tensors: Iterable[tuple[str, Span]]) -> str:
        """By the nearest of the named spans."""

        def distance(span: Span) -> int:
            return max(span.address - self.address, self.address - span.end + 1, 0)

        name, span = min(((n, s) for n, s in tensors if s.size), key=lambda pair: distance(pair[1]))
        side = "before" if self.address < span.address else "past"
        offset = span.address - self.address if side == "before" else self.address - span.end
        where = f"{offset:,} bytes {side}" if offset > 0 else "just past" if distance(span) else "in"
        return (
            f"stray write at {self.address:#010x}, {where} {name}: "
            f"{self.expected[:_SHOWN_BYTES].hex(' ')} became {self.actual[:_SHOWN_BYTES].hex(' ')}"
        )


def filled(span: Span, pattern: int) -> Segment:
    """As the runner fills it: each byte takes the lane of its address."""
    lane = span.address % 4
    return Segment(
        span.address, (pattern.to_bytes(4, "little") * (span.size // 4 + 2))[lane : lane + span.size]
    )


def first_stray(board: Board, blocks: Sequence[Segment]) -> StrayWrite | None:
    """Where the board first differs from `blocks`. Digests narrow that down, so little is read."""
    for block, digest in zip(blocks, board.digests([block.span for block in blocks]), strict=True):
        if digest != zlib.crc32(block.data):
            return _narrowed(board, block)
    return None


def _narrowed(board: Board, whole: Segment) -> StrayWrite:
    block = whole
    while len(block.data) > _READ_BYTES:
        half = Segment(block.address, block.data[: len(block.data) // 2])
        intact = board.digests([half.span]) == [zlib.crc32(half.data)]
        block = Segment(half.span.end, block.data[len(half.data) :]) if intact else half
    # A little more, as the write may straddle the last cut.
    block = Segment(
        block.address, whole.data[block.address - whole.address :][: len(block.data) + _SHOWN_BYTES]
    )
    actual = board.read(*block.span)
    wrong = runs_of(np.frombuffer(actual, np.uint8) != np.frombuffer(block.data, np.uint8))
    # A memory that reads differently each time has failed the digest all the same.
    part = slice(wrong[0].address, wrong[0].end) if wrong else slice(0, len(actual))
    return StrayWrite(block.address + part.start, block.data[part], actual[part])


class _Chunk(NamedTuple):
    data: NDArray[np.uint8]
    state: NDArray[np.uint8]


class ShadowMemory:
    """Only the RAM that the runner leaves free is followed."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._free = [span for spans in free_stretches(board.spec).values() for span in spans]
        self._chunks: dict[int, _Chunk] = {}

    @property
    def area(self) -> list[Span]:
        return merged(Span(address, CHUNK_BYTES) for address in self._chunks)

    def forget(self) -> None:
        self._chunks.clear()

    def cover(self, spans: Iterable[Span]) -> list[Span]:
        """The spans with their surroundings. What is new to the area is filled with the background."""
        near = merged(Span(s.address - REACH_BYTES, s.size + 2 * REACH_BYTES) for s in spans if s.size)
        near = list(self._free_parts(near))
        new = {address for span in near for address in _chunk_addresses(span)} - self._chunks.keys()
        filled = list(self._free_parts(merged(Span(address, CHUNK_BYTES) for address in new)))
        for span in filled:
            self._board.fill(span, BACKGROUND)
        for address in new:
            data = np.full(CHUNK_BYTES // 4, BACKGROUND, "<u4").view(np.uint8)
            self._chunks[address] = _Chunk(data, np.full(CHUNK_BYTES, _NOT_OURS, np.uint8))
        for span in filled:
            for _, chunk in self._parts(span):
                chunk.state[:] = _KNOWN
        return near

    def store(self, blocks: Iterable[Segment]) -> None:
        """These were written to the board, or read from it."""
        for block in blocks:
            for address, part in self._parts(block.span):
                part.data[:] = np.frombuffer(block.data, np.uint8, part.data.size, address - block.address)
                part.state[part.state != _NOT_OURS] = _KNOWN

    def release(self, spans: Iterable[Span], *, trusted: bool) -> None:
        """A job may have written these. Unless they are trusted, a job that reads them gets them afresh."""
        for span in spans:
            for _, part in self._parts(span):
                part.state[part.state != _NOT_OURS] = _UNCOMPARED if trusted else _UNKNOWN

    def missing(self, spans: Iterable[Span], wanted: Memory) -> Iterator[Segment]:
        """What must be written for the board to hold `wanted` in these spans."""
        for span in spans:
            for address, part in self._parts(span):
                data = wanted.read(address, part.data.size)
                differs = (part.state == _KNOWN) & (part.data != np.frombuffer(data, np.uint8))
                for run in runs_of(differs | (part.state == _UNKNOWN)):
                    yield Segment(address + run.address, data[run.address : run.end])

    def check(self, spans: Iterable[Span]) -> StrayWrite | None:
        known = [
            Segment(address + run.address, part.data[run.address : run.end].tobytes())
            for span in spans
            for address, part in self._parts(span)
            for run in runs_of(part.state == _KNOWN)
        ]
        return first_stray(self._board, known)

    def _parts(self, span: Span) -> Iterator[tuple[int, _Chunk]]:
        """Views of what the area has of the span, with their addresses."""
        for address in _chunk_addresses(span):
            if chunk := self._chunks.get(address):
                within = slice(max(span.address - address, 0), span.end - address)
                yield address + within.start, _Chunk(chunk.data[within], chunk.state[within])

    def _free_parts(self, spans: Iterable[Span]) -> Iterator[Span]:
        for span in spans:
            for free in self._free:
                if span.overlaps(free):
                    start = max(span.address, free.address)
                    yield Span(start, min(span.end, free.end) - start)


def _chunk_addresses(span: Span) -> range:
    return range(span.address - span.address % CHUNK_BYTES, span.end if span.size else 0, CHUNK_BYTES)
