"""One descriptor's counters. Nothing in the NPU overlaps, so its time is the sum of its steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType

from harness.npu.descriptor import (
    DESCRIPTOR_BYTES,
    LANES,
    MAX_K_SLICE,
    WEIGHTED_OPCODES,
    Descriptor,
    Opcode,
)
from harness.npu.result import Counters, Latency, MemoryTiming
from harness.sim.tiling import pass_sizes
from harness.sim.timing.bus import LINE_BYTES, Cost, param_read, plain_read, store
from harness.sim.timing.gather import gather_once
from harness.sim.timing.grid import Command, GridAxis, grid_cost

PHASES = ("setup", "weights", "gather", "pack", "multiply", "drain", "store")

_VALIDATE_CYCLES = 17
_SETUP_CYCLES = 33
RESIDENT_WEIGHT_BYTES = 16384
WINDOW_BYTES = 8192  # of weights in one command, and of parameters held at once
_DENSE_DRAIN_CYCLES = 67
_DIVIDE_CYCLES = 32


@dataclass(frozen=True)
class LayerTiming:
    counters: Counters
    phases: Mapping[str, int]  # by the names in PHASES; they add up to the active cycles


@lru_cache(maxsize=4096)
def time_layer(
    layer: Descriptor, latency: MemoryTiming, fetch: Latency, limit: int, skips_setup: bool
) -> LayerTiming:
    """`fetch` is of the memory that holds the descriptor itself."""
    sequencer = _Sequencer(layer, latency, limit)
    sequencer.set_up(fetch, skips_setup)
    sequencer.load_constants()
    sequencer.compute()
    sequencer.store_positions()
    return sequencer.timing()


def _pieces(total: int, size: int) -> list[tuple[int, int]]:
    """`total` cut into pieces of `size` and a remainder: each length, and how many have it."""
    whole, rest = divmod(total, size)
    return [(length, count) for length, count in ((size, whole), (rest, 1)) if length and count]


class _Sequencer:
    def __init__(self, layer: Descriptor, latency: MemoryTiming, limit: int) -> None:
        self.layer = layer
        self.latency = latency
        self.limit = limit
        self.pass_sizes = pass_sizes(layer, limit)
        self.passes = self.pass_sizes.total()
        self.positions = layer.oh * layer.ow
        self.phases = dict.fromkeys(PHASES, 0)
        self.read_bytes = self.stall_cycles = self.packs = 0

    def timing(self) -> LayerTiming:
        layer = self.layer
        weighted = layer.opcode in WEIGHTED_OPCODES
        counters = Counters(
            active_cycles=sum(self.phases.values()),
            useful_macs=self.positions * layer.cout * layer.full_k if weighted else 0,
            pack_cycles=self.phases["pack"] - self.packs,
            dma_read_bytes=self.read_bytes,
            dma_write_bytes=layer.output_span.size,
            dma_stall_cycles=self.stall_cycles,
            retired_descriptors=1,
        )
        return LayerTiming(counters, MappingProxyType(self.phases))

    def set_up(self, fetch: Latency, skipped: bool) -> None:
        self._read("setup", fetch, plain_read(0, DESCRIPTOR_BYTES), DESCRIPTOR_BYTES)
        self.phases["setup"] += _VALIDATE_CYCLES + (1 if skipped else _SETUP_CYCLES) + 1

    def load_constants(self) -> None:
        layer = self.layer
        weights, params = self.latency.at(layer.weight_base), self.latency.at(layer.param_base)
        if layer.weight_bytes > RESIDENT_WEIGHT_BYTES:
            self._stream_weights(weights)
        else:
            for size, count in _pieces(layer.weight_bytes, WINDOW_BYTES):
                self._read("weights", weights, plain_read(layer.weight_base % LINE_BYTES, size), size, count)
        windows = -(-layer.param_bytes // WINDOW_BYTES)
        times = self.passes if windows > 1 else 1
        self._read("weights", params, param_read(layer.param_bytes), layer.param_bytes, times)
        if windows > 1:
            self.phases["weights"] += windows * self.passes - 1

    def _stream_weights(self, memory: Latency) -> None:
        """Each pass reads them again, one multiplication's worth at a time."""
        layer = self.layer
        address, groups = layer.weight_base, GridAxis(LANES * layer.full_k, layer.groups)
        for length, count in self._multiplications():
            size = LANES * length
            cost = grid_cost((Command(plain_read, 0, size),), address, groups, GridAxis(size, count))
            self._read("weights", memory, cost, size * count * layer.groups, self.passes)
            address += size * count

    def _multiplications(self) -> list[tuple[int, int]]:
        full_k = self.layer.full_k
        return _pieces(full_k, self.layer.k_slice if full_k > MAX_K_SLICE else full_k)

    def compute(self) -> None:
        layer = self.layer
        dense = layer.opcode in (Opcode.CONV2D, Opcode.FULLY_CONNECTED)
        # A reduction too long for the packed buffer is gathered again for every group.
        rounds = layer.groups if dense and layer.full_k > MAX_K_SLICE else 1
        gather = gather_once(layer, self.limit)
        self._read("gather", self.latency.at(layer.input0_base), gather.cost, gather.size, rounds)
        self._read("gather", self.latency.at(layer.input1_base), gather.of_second_input, 0, rounds)
        if dense:
            self._dense(rounds)
        elif layer.opcode == Opcode.DEPTHWISE3X3:
            self._depthwise()
        else:
            self.phases["multiply"] += self._vector_cycles(gather.taps_inside)

    def _pack(self, rows: int, size: int, packs: int) -> None:
        """The packer moves `size` bytes one a cycle, and pays two more for each row and each start."""
        self.packs = packs
        self.phases["pack"] = size + 2 * rows + 2 * packs

    def _dense(self, rounds: int) -> None:
        layer = self.layer
        length, slices = rounds * layer.full_k, rounds * -(-layer.full_k // layer.k_slice)
        self._pack(length * self.passes, length * self.positions, slices * self.passes)
        for lanes, groups in _pieces(layer.cout, LANES):
            self.phases["setup"] += groups * self.passes
            for length, count in self._multiplications():
                times = groups * count * self.passes
                self.phases["weights"] += times * (8 * lanes + 1)
                self.phases["multiply"] += times * (length + (6 if length > 1 else 5))
            for size, passes in self.pass_sizes.items():
                self.phases["drain"] += groups * passes * max(_DENSE_DRAIN_CYCLES, LANES * size + lanes)

    def _depthwise(self) -> None:
        rows = self.layer.full_k * self.layer.groups * self.positions
        self._pack(rows, LANES * rows, self.layer.groups * self.passes)
        for lanes, groups in _pieces(self.layer.cout, LANES):
            self.phases["setup"] += groups * self.passes
            self.phases["weights"] += groups * self.passes * (8 * lanes + 1)
            self.phases["multiply"] += groups * self.positions * 12
            self.phases["drain"] += groups * self.positions * max(10, lanes + 7)

    def _vector_cycles(self, taps_inside: int) -> int:
        layer = self.layer
        groups, channels, full_k = layer.groups, layer.cout, layer.full_k
        if layer.opcode == Opcode.ADD:
            return 4 * self.positions * channels + 12 * groups * self.passes
        if layer.opcode == Opcode.CLAMP:
            return groups * (2 * LANES * self.positions + 3 * self.passes)
        if layer.opcode == Opcode.GLOBAL_AVERAGE_POOL:
            chunks = -(-full_k // MAX_K_SLICE)
            return 2 * chunks * groups + channels * (2 * full_k + 12 * chunks + _DIVIDE_CYCLES + 2)
        finish = 14 + (_DIVIDE_CYCLES if layer.opcode == Opcode.AVERAGE_POOL else 0)
        return self.positions * (2 * groups + channels * (full_k + finish)) + channels * taps_inside

    def store_positions(self) -> None:
        layer = self.layer
        gap = layer.output_row_bytes - layer.ow * layer.cout
        last_column = (layer.ow - 1) * layer.cout
        self._store(0, layer.cout, layer.oh, layer.ow - 1)
        self._store(last_column, layer.cout + gap, layer.oh - 1, 1)
        self._store(layer.output_span.size - layer.cout, layer.cout, 1, 1)

    def _store(self, offset: int, size: int, rows: int, columns: int) -> None:
        layer = self.layer
        axes = GridAxis(layer.output_row_bytes, rows), GridAxis(layer.cout, columns)
        cost = grid_cost((Command(store, 0, size),), layer.output_base + offset, *axes)
        memory = self.latency.at(layer.output_base)
        self._transfer("store", cost, memory.write, memory.write_gap, 1)

    def _read(self, phase: str, memory: Latency, cost: Cost, size: int, times: int = 1) -> None:
        self._transfer(phase, cost, memory.read, memory.read_gap, times)
        self.read_bytes += size * times

    def _transfer(self, phase: str, cost: Cost, latency: int, gap: int, times: int) -> None:
        stall = (latency - 1) * cost.bursts + gap * (cost.beats - cost.bursts)
        self.stall_cycles += stall * times
        self.phases[phase] += (cost.cycles - (cost.overlap if gap else 0) + stall) * times
