"""What it costs to bring a layer's input into the gather buffer."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from harness.npu.descriptor import LANES, Descriptor, Opcode
from harness.sim.tiling import places
from harness.sim.timing.bus import BEAT_BYTES, WORD_BYTES, Cost, fetch, fill
from harness.sim.timing.grid import Command, GridAxis, grid_cost


class Gather(NamedTuple):
    cost: Cost
    of_second_input: Cost  # apart, as it may lie in another memory
    size: int  # of both
    taps_inside: int


class _Tap(NamedTuple):
    """How one pixel under one kernel tap is gathered."""

    fetches: tuple[Command, ...]
    cycles_inside: int  # beyond the fetches
    cycles_outside: int


def gather_once(layer: Descriptor, limit: int) -> Gather:
    """Every window of the layer, gathered once."""
    fetched, filling, taps_inside = [Cost(), Cost()], 0, 0
    for index, (tap, windows, start, rows, columns) in enumerate(_grids(layer, limit)):
        inside = rows.points * columns.points
        which = index if layer.opcode == Opcode.ADD else 0
        fetched[which] = fetched[which].plus(grid_cost(tap.fetches, start, rows, columns))
        filling += inside * tap.cycles_inside + (windows - inside) * tap.cycles_outside
        taps_inside += inside
    return Gather(fetched[0].plus(Cost(filling)), fetched[1], taps_inside * layer.cin, taps_inside)


def _grids(layer: Descriptor, limit: int) -> Iterator[tuple[_Tap, int, int, GridAxis, GridAxis]]:
    """A tap, how many windows use it, and the first address and axes of those pixels that are no padding."""
    if layer.opcode in (Opcode.ADD, Opcode.CLAMP, Opcode.GLOBAL_AVERAGE_POOL):
        inputs = [(layer.input0_base, layer.input0_row_bytes)]
        if layer.opcode == Opcode.ADD:
            inputs.append((layer.input1_base, layer.input1_row_bytes))
        for base, step in inputs:
            yield (
                _units(layer.cin),
                layer.h * layer.w,
                base,
                GridAxis(step, layer.h),
                GridAxis(layer.cin, layer.w),
            )
        return

    dense = layer.opcode in (Opcode.CONV2D, Opcode.FULLY_CONNECTED)
    full_k = layer.full_k
    # A position's place in its pass matters only where it moves runs off the buffer's word grid.
    by_place = dense and (layer.k_slice % WORD_BYTES or full_k % WORD_BYTES)
    grids = list(places(layer, limit)) if by_place else [(range(layer.oh), range(layer.ow), 0)]
    for y, x in product(range(layer.kh), range(layer.kw)):
        for rows, columns, place in grids:
            top, down = _inside(rows, layer.stride_h, y - layer.pad_top, layer.h, layer.input0_row_bytes)
            left, along = _inside(columns, layer.stride_w, x - layer.pad_left, layer.w, layer.cin)
            if dense:
                tap = _runs(y * layer.kw + x, layer.cin, layer.k_slice, full_k, place % WORD_BYTES)
            else:
                tap = _units(layer.cin)
            yield tap, len(rows) * len(columns), layer.input0_base + top + left, down, along


def _inside(outputs: range, stride: int, shift: int, extent: int, pitch: int) -> tuple[int, GridAxis]:
    """Along one axis: the byte offset of the first tap inside the input, and the axis of all of them."""
    first, step = outputs.start * stride + shift, outputs.step * stride
    skipped = max(0, -(first // step))
    points = min(len(outputs), -((first - extent) // step)) - skipped
    return (first + skipped * step) * pitch, GridAxis(step * pitch, max(0, points))


@lru_cache(maxsize=256)
def _units(channels: int) -> _Tap:
    """Eight channels at a time, the last group filled up to eight."""
    whole, tail = divmod(channels, LANES)
    groups = [(size, times) for size, times in ((LANES, whole), (tail, 1)) if size and times]
    fill_up = fill(LANES - tail, tail) if tail else 0
    fetches = tuple(Command(fetch, 0, size, (0,), times) for size, times in groups)
    return _Tap(fetches, fill_up, fill_up + sum(times * fill(size, 0) for size, times in groups))


@lru_cache(maxsize=2048)
def _runs(tap: int, channels: int, k_slice: int, full_k: int, place: int) -> _Tap:
    """The tap's channels, cut where a slice ends, for the position at `place` in its pass."""
    runs: Counter[tuple[int, int, int]] = Counter()
    first, end = tap * channels, (tap + 1) * channels
    for slice_start in range(first - first % k_slice, end, k_slice):
        length = min(k_slice, full_k - slice_start)
        start = max(first, slice_start)
        size = min(end, slice_start + length) - start
        # No line can cut a run of less than two beats, so its alignment is all that counts.
        skip = start - first if size >= 2 * BEAT_BYTES else (start - first) % BEAT_BYTES
        runs[skip, size, (place * length + start - slice_start) % WORD_BYTES] += 1
    fetches = tuple(Command(fetch, skip, size, (offset,), n) for (skip, size, offset), n in runs.items())
    return _Tap(fetches, 0, sum(n * fill(size, offset) for (_, size, offset), n in runs.items()))
