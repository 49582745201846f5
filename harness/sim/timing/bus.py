"""What one DMA command costs, burst by burst.

Costs are for a memory with latency 1. A slower one adds its extra delay once per burst and changes nothing
else, because every queue has run empty before the next burst's first beat can arrive. A gap between beats
is a stall too. But a reader that needs two cycles for a beat does its work during that stall, so those cycles
no longer count as compute cycles. One cycle of gap is enough for that.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

LINE_BYTES = 4096
BEAT_BYTES = 8
WORD_BYTES = 4
_BURST_BEATS = 8
_CHUNK_BEATS = 16
_PARAM_COMMAND_BYTES = 128
_QUEUE_ACCEPTS_UP_TO = 8
# From one burst's last beat leaving the DMA to the next one's first: plan, address, the memory's answer.
_BURST_GAP = 3


class Cost(NamedTuple):
    cycles: int = 0
    bursts: int = 0
    beats: int = 0
    overlap: int = 0  # those of the cycles that a gap between beats would hide

    def plus(self, other: "Cost") -> "Cost":
        return Cost(*[mine + theirs for mine, theirs in zip(self, other, strict=True)])


def _read_bursts(address: int, size: int) -> Iterator[tuple[int, int, int]]:
    """Beats, bytes per beat, and how many such bursts follow one another."""
    while size:
        if address % BEAT_BYTES == 0 and size >= BEAT_BYTES:
            in_line = min(size, LINE_BYTES - address % LINE_BYTES) // BEAT_BYTES
            beats = min(in_line, _BURST_BEATS)
            width, repeats = BEAT_BYTES, in_line // beats
        else:
            width = next(width for width in (4, 2, 1) if address % width == 0 and width <= size)
            beats = repeats = 1
        yield beats, width, repeats
        address += beats * width * repeats
        size -= beats * width * repeats


@lru_cache(maxsize=4096)
def plain_read(address: int, size: int) -> Cost:
    """A descriptor or weights: the reader takes a beat every cycle."""
    bursts = sum(repeats for _, _, repeats in _read_bursts(address, size))
    beats = size // BEAT_BYTES
    return Cost(1 + _BURST_GAP * bursts + beats, bursts, beats)


def param_read(size: int) -> Cost:
    """Parameters, whose reader takes two cycles a beat. They are aligned, so no line cuts a burst."""
    commands = -(-size // _PARAM_COMMAND_BYTES)
    bursts = -(-size // (_BURST_BEATS * BEAT_BYTES))
    beats = size // BEAT_BYTES
    return Cost(2 * commands + (_BURST_GAP - 1) * bursts + 2 * beats, bursts, beats, beats - bursts)


@cache
def _through_queue(beats: int, width: int, offset: int) -> tuple[int, int]:
    """Follow a burst into the gather buffer: cycles until its last beat is taken, and from then to empty."""
    held = cycles = taken = 0
    while beats or held:
        leaving = min(held, WORD_BYTES - offset % WORD_BYTES)
        held -= leaving
        offset += leaving
        cycles += 1
        if beats and held <= _QUEUE_ACCEPTS_UP_TO:
            held += width
            beats -= 1
            taken = cycles
    return taken, cycles - taken


@lru_cache(maxsize=1 << 15)
def fetch(address: int, size: int, offset: int) -> Cost:
    """A run of input bytes that lands at `offset` in the gather buffer."""
    cycles = bursts = all_beats = emptying = emptying_after_gaps = 0
    for beats, width, repeats in _read_bursts(address, size):
        taken, emptying = _through_queue(beats, width, offset % WORD_BYTES)
        cycles += repeats * (_BURST_GAP + taken)
        bursts += repeats
        all_beats += beats * repeats
        # Behind gaps the queue is ready for every beat, and only the last one is left to empty.
        emptying_after_gaps = _through_queue(1, width, offset % WORD_BYTES)[1]
        offset += beats * width * repeats
    after_gaps = _BURST_GAP * bursts + all_beats + emptying_after_gaps
    return Cost(3 + cycles + emptying + 1, bursts, all_beats, cycles + emptying - after_gaps)


def fill(size: int, offset: int) -> int:
    """Cycles to put padding into the gather buffer, a word at a time."""
    return 3 + -(-(offset % WORD_BYTES + size) // WORD_BYTES)


def write_burst_ends(address: int, size: int) -> Iterator[int]:
    """The address of the last beat of each burst that stores one output position."""
    beat, end = address // BEAT_BYTES, -(-(address + size) // BEAT_BYTES)
    line_beats = LINE_BYTES // BEAT_BYTES
    chunk_end = beat
    while beat < end:
        line_end = beat - beat % line_beats + line_beats
        if beat == chunk_end:
            chunk_end = beat + _CHUNK_BEATS if end - beat > _CHUNK_BEATS else min(end, line_end)
        beat = min(beat + _BURST_BEATS, line_end, chunk_end)
        yield (beat - 1) * BEAT_BYTES


@lru_cache(maxsize=1 << 14)
def store(address: int, size: int) -> Cost:
    """One output position, with the row gap if one follows it."""
    beat = address // BEAT_BYTES
    beats = -(-(address % BEAT_BYTES + size) // BEAT_BYTES)
    line_beats = LINE_BYTES // BEAT_BYTES

    # Whole chunks ignore lines, so one that straddles a line off the burst grid needs a third burst.
    chunks = (beats - 1) // _CHUNK_BEATS
    rest = beat + chunks * _CHUNK_BEATS
    bursts = chunks * _CHUNK_BEATS // _BURST_BEATS
    if beat % _BURST_BEATS:
        bursts += rest // line_beats - beat // line_beats

    left = beat + beats - rest
    before_line = min(left, line_beats - rest % line_beats)
    for piece in (before_line, left - before_line):
        chunks += piece > 0
        bursts += -(-piece // _BURST_BEATS)
    return Cost(1 + 6 * beats + 5 * chunks, bursts, beats)
