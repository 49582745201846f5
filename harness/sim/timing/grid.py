"""The cost of the same commands at every point of a grid of addresses.

A command's cost depends only on its address within a 4 KiB line. So a large grid is reduced to a count for
each such address, and the work stays bounded whatever the tensor's size.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.sim.timing.bus import BEAT_BYTES, LINE_BYTES, Cost

_WALKED_COMMANDS = 96


class Command(NamedTuple):
    cost: Callable[..., Cost]  # of an address, the size and the details
    skip: int  # from the grid's point to the command's address
    size: int
    details: tuple[int, ...] = ()
    times: int = 1


class GridAxis(NamedTuple):
    step: int
    points: int


def grid_cost(commands: tuple[Command, ...], start: int, rows: GridAxis, columns: GridAxis) -> Cost:
    if rows.points * columns.points * len(commands) > _WALKED_COMMANDS:
        offsets, visits = _visits(rows, columns)
        costs = _point_costs(commands).take(offsets + start % LINE_BYTES, 0, mode="wrap")
        return Cost(*(visits @ costs).tolist())
    cycles = bursts = beats = overlap = 0
    for cost, skip, size, details, times in commands:
        for row in range(rows.points):
            for column in range(columns.points):
                address = (start + row * rows.step + column * columns.step + skip) % LINE_BYTES
                one = cost(address if address + size > LINE_BYTES else address % BEAT_BYTES, size, *details)
                cycles += times * one.cycles
                bursts += times * one.bursts
                beats += times * one.beats
                overlap += times * one.overlap
    return Cost(cycles, bursts, beats, overlap)


@lru_cache(maxsize=256)
def _visits(rows: GridAxis, columns: GridAxis) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The offsets within a line that the grid meets, and how often."""
    # A cyclic convolution. Counts stay below 2^30, so rounding gives them exactly.
    counts = np.rint(np.fft.irfft(_spectrum(rows) * _spectrum(columns))).astype(np.int64)
    offsets = np.flatnonzero(counts)
    return offsets, counts[offsets]


@lru_cache(maxsize=64)
def _spectrum(axis: GridAxis) -> NDArray[np.complex128]:
    return np.fft.rfft(np.bincount(np.arange(axis.points) * axis.step % LINE_BYTES, minlength=LINE_BYTES))


@lru_cache(maxsize=128)
def _point_costs(commands: tuple[Command, ...]) -> NDArray[np.int32]:
    table = np.zeros((LINE_BYTES, len(Cost._fields)), np.int32)
    for cost, skip, size, details, times in commands:
        table += times * np.roll(_command_costs(cost, size, details), -skip, axis=0)
    return table


@lru_cache(maxsize=256)
def _command_costs(cost: Callable[..., Cost], size: int, details: tuple[int, ...]) -> NDArray[np.int32]:
    """The cost at each address of a line. Only alignment matters until the command crosses it."""
    aligned = np.array([cost(address, size, *details) for address in range(BEAT_BYTES)], np.int32)
    table = np.tile(aligned, (LINE_BYTES // BEAT_BYTES, 1))
    first = max(0, LINE_BYTES - size)
    table[first:] = [cost(address, size, *details) for address in range(first, LINE_BYTES)]
    return table
