"""A product cut into tiles, each an NPU job that brings all that it needs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.jobs.memory import free_ram
from harness.jobs.raw import RawJob, Segment
from harness.jobs.spec import LINE_BYTES, LayerSpec
from harness.npu.descriptor import (
    DESCRIPTOR_BYTES,
    LANES,
    MAX_DIMENSION,
    MAX_TILE_POSITIONS,
    Descriptor,
    Opcode,
    Span,
    align_up,
    pack_descriptors,
)
from harness.npu.encoding import CHANNEL_PARAM_BYTES, pack_channel_params, pack_weights
from harness.npu.result import IDEAL_MEMORY, Fault, ResultCode
from harness.sim.hazards import TILE_EXTENT_WRAP
from harness.sim.timing import predict, total
from harness.workloads.matmul.product import Product, cut
from harness.workloads.matmul.shares import Shares

GUARD = bytes(range(0x90, 0xD0))
# The most rows of one descriptor: whole passes, short of the count at which the RTL goes wrong.
DESCRIPTOR_ROWS = TILE_EXTENT_WRAP - MAX_TILE_POSITIONS
# In NPU cycles, the round trips of one more job.
JOB_COST = 200_000
MAX_JOBS = 100_000

_WIDTHS = [LANES << power for power in range(10)]
_HEIGHTS = [MAX_TILE_POSITIONS, DESCRIPTOR_ROWS, 8 * DESCRIPTOR_ROWS]


@dataclass(frozen=True)
class Tile:
    rows: slice
    columns: slice
    job: RawJob
    operands: tuple[Segment, ...]  # those of the job's blocks that it only reads

    def decode(self, output: bytes) -> NDArray[np.uint8]:
        stored = np.frombuffer(output[len(GUARD) : -len(GUARD)], np.uint8).reshape(_length(self.rows), -1)
        return stored[:, : _length(self.columns)] ^ np.uint8(0x80)


class Tiling:
    """A product's tiles. They go down each panel of columns in turn, so its weights serve them all.

    Channels are padded to a multiple of 8, which keeps every store aligned.
    """

    def __init__(self, product: Product, shares: Shares, ram: Span, tile_m: int, tile_n: int) -> None:
        self._product, self._shares = product, shares
        self.tile_m, self.tile_n = tile_m, tile_n
        self.jobs = -(-product.m // self.tile_m) * -(-product.n // self.tile_n)
        width = align_up(self.tile_n, LANES)
        descriptors = -(-self.tile_m // DESCRIPTOR_ROWS)
        self._job_base = align_up(ram.address, LINE_BYTES)
        self._params = align_up(self._job_base + descriptors * DESCRIPTOR_BYTES, LINE_BYTES)
        self._weights = align_up(self._params + width * CHANNEL_PARAM_BYTES, LINE_BYTES)
        self._output = align_up(self._weights + width * shares.length + len(GUARD), LINE_BYTES)
        self._inputs = align_up(self._output + self.tile_m * width + len(GUARD), LINE_BYTES)
        self._band_bytes = align_up(self.tile_m * shares.length)
        # As many bands of the input as fit stay on the board for the next panel.
        self._bands = (ram.end - self._inputs) // self._band_bytes

    @property
    def fits(self) -> bool:
        return self._bands > 0

    def cost(self, spec: BoardSpec) -> float:
        """NPU cycles, as if every tile took as long for its size as the first."""
        first = self._descriptors(self._inputs, self.tile_m, align_up(self.tile_n, LANES))
        cycles = total(predict(first, spec.latency or IDEAL_MEMORY)).active_cycles
        return cycles * self._product.m * self._product.n / (self.tile_m * self.tile_n) + JOB_COST * self.jobs

    def __iter__(self) -> Iterator[Tile]:
        for columns in cut(self._product.n, self.tile_n):
            constants = self._constants(columns)
            for band, rows in enumerate(cut(self._product.m, self.tile_m)):
                address = self._inputs + min(band, self._bands - 1) * self._band_bytes
                yield self._tile(
                    rows, columns, Segment(address, self._shares.inputs(rows).tobytes()), constants
                )

    def _constants(self, columns: slice) -> tuple[Segment, Segment]:
        product, spare = self._product, -_length(columns) % LANES
        params = (
            np.pad(part[columns], (0, spare)) for part in (product.bias, product.multipliers, product.shifts)
        )
        weights = pack_weights(self._shares.weights(columns))
        return Segment(self._weights, weights), Segment(self._params, pack_channel_params(*params))

    def _tile(self, rows: slice, columns: slice, inputs: Segment, constants: tuple[Segment, Segment]) -> Tile:
        product, width = self._product, align_up(_length(columns), LANES)
        descriptors = self._descriptors(inputs.address, _length(rows), width)
        stored = np.full((_length(rows), width), product.output_zero, np.uint8)
        stored[:, : _length(columns)] = product.expected[rows, columns]
        stored ^= 0x80
        start = self._output - len(GUARD)
        job = RawJob(
            name=f"rows {rows.start}-{rows.stop - 1}, columns {columns.start}-{columns.stop - 1}",
            memory=(
                Segment(self._job_base, pack_descriptors(descriptors)),
                Segment(start, GUARD + (~stored).tobytes() + GUARD),
                inputs,
                *constants,
            ),
            job_base=self._job_base,
            job_count=len(descriptors),
            expect=(Segment(start, GUARD + stored.tobytes() + GUARD),),
            result_code=ResultCode.DONE,
            fault_code=Fault.NONE,
            completed_descriptors=len(descriptors),
        )
        return Tile(rows, columns, job, (inputs, *constants))

    def _descriptors(self, inputs: int, height: int, width: int) -> list[Descriptor]:
        return [
            self._descriptor(
                inputs + rows.start * self._shares.length,
                self._output + rows.start * width,
                _length(rows),
                width,
            )
            for rows in cut(height, DESCRIPTOR_ROWS)
        ]

    def _descriptor(self, inputs: int, output: int, rows: int, channels: int) -> Descriptor:
        shares = self._shares
        layer = LayerSpec(
            Opcode.CONV2D,
            h=rows,
            w=shares.taps,
            cin=shares.channels,
            cout=channels,
            kw=shares.taps,
            tile_h=min(rows, MAX_TILE_POSITIONS),
            input0_zero=self._product.input_zero - 128,
            output_zero=self._product.output_zero - 128,
        )
        places = {"input0": inputs, "output": output, "weight": self._weights, "param": self._params}
        return layer.descriptor(places)


def choose_tiling(product: Product, spec: BoardSpec, tile_m: int | None, tile_n: int | None) -> Tiling:
    """The tiling. A size that is not given is the quickest that fits, by the timing model."""
    for name, size in (("tile_m", tile_m), ("tile_n", tile_n)):
        if size is not None and not (isinstance(size, int | np.integer) and size > 0):
            raise InputError(f"matmul: {name} must be a whole number above 0, not {size!r:.40}")
    shares, ram = Shares(product), next(iter(free_ram(spec).values()), Span(0, 0))
    heights = sorted({min(int(size), product.m) for size in ([tile_m] if tile_m else _HEIGHTS)})
    widths = sorted({min(int(size), product.n, MAX_DIMENSION) for size in ([tile_n] if tile_n else _WIDTHS)})
    tilings = [Tiling(product, shares, ram, height, width) for height in heights for width in widths]
    if not (fitting := [tiling for tiling in tilings if tiling.fits]):
        raise InputError(
            f"matmul: a tile of {heights[0]} x {widths[0]} does not fit {ram.size:,} bytes of free RAM"
        )
    best = min(fitting, key=lambda tiling: tiling.cost(spec))
    if best.jobs > MAX_JOBS:
        raise InputError(f"matmul: these tiles make {best.jobs:,} jobs, above the limit of {MAX_JOBS:,}")
    return best


def _length(part: slice) -> int:
    return int(part.stop - part.start)
