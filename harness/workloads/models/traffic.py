"""The core's competing traffic during a job. firmware/module/traffic.c is its other half."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from harness.bench.board import Board
from harness.boards.spec import BoardSpec
from harness.link.protocol import unpack_words, words
from harness.npu.descriptor import Descriptor, Span
from harness.npu.result import IDEAL_MEMORY, Counters
from harness.results.workload import WorkloadResult
from harness.run.counters import nearest_in_band
from harness.sim.timing import band_width, predict, total

SOURCE, LINKER_FLAG = "module/traffic.c", "-Wl,--wrap=rs_npu_wait"
COMPARED_PAIRS = 3  # of one input, without traffic and with it

_WORDS, _WORDS_PER_ROUND, _STEP, _WORD_VALUES = 64, 4, 0x9E37_79B9, 1 << 32
_ROUNDS_PER_LAP = _WORDS // _WORDS_PER_ROUND


class Burden(NamedTuple):
    """What the core did while it waited."""

    accesses: int = 0  # loads and stores
    problem: str | None = None


NO_BURDEN = Burden()


class Traffic:
    def __init__(self, buffer: Span) -> None:
        self.buffer = buffer
        self._rounds = 0

    def start(self, board: Board) -> None:
        self._rounds = 0
        board.write(self.buffer.address, words(*self._expected(), 0, 0))

    def pause(self, board: Board, paused: bool) -> None:
        board.write(self.buffer.address + 4 * (_WORDS + 1), words(paused))

    def take(self, board: Board) -> Burden:
        """Since the last call."""
        *held, counted = unpack_words(board.read(self.buffer.address, 4 * (_WORDS + 1)))
        rounds = (counted - self._rounds) % _WORD_VALUES
        self._rounds += rounds
        problem = None
        for index, (word, right) in enumerate(zip(held, self._expected(), strict=True)):
            if word != right and not problem:
                address = self.buffer.address + 4 * index
                problem = f"the core's traffic left {word:#010x} at {address:#010x}, expected {right:#010x}"
        if problem:
            self.start(board)
        return Burden(2 * _WORDS_PER_ROUND * rounds, problem)

    def _expected(self) -> list[int]:
        laps, rest = divmod(self._rounds, _ROUNDS_PER_LAP)
        visits = (laps + (index // _WORDS_PER_ROUND < rest) for index in range(_WORDS))
        return [(index * 0x0101_0101 + count * _STEP) % _WORD_VALUES for index, count in enumerate(visits)]


def nearest_under_traffic(
    measured: Counters, golden: Counters, descriptors: Sequence[Descriptor], spec: BoardSpec
) -> Counters:
    """Traffic may add stalls. Those between read beats hide compute cycles, unless a gap did so already."""
    if not spec.has_known_stalls:
        return nearest_in_band(measured, golden, descriptors, spec)
    ideal, stated = (total(predict(descriptors, one)) for one in (IDEAL_MEMORY, spec.latency or IDEAL_MEMORY))
    width = band_width(descriptors) - (ideal.compute_cycles - stated.compute_cycles)
    added = max(measured.dma_stall_cycles - golden.dma_stall_cycles, 0)
    hidden = min(max(golden.compute_cycles - measured.compute_cycles, 0), width, added)
    return golden.plus(Counters(active_cycles=added - hidden, dma_stall_cycles=added))


def report_cost(result: WorkloadResult, memory: str, quiet: Sequence[int], busy: Sequence[int]) -> None:
    """From the NPU's active cycles for one input."""
    accesses = result.cases.measured["traffic_accesses"].median
    if not accesses:
        result.not_checked.append("competing traffic: the jobs had ended before the core could begin it")
        return
    alone = statistics.median(quiet)
    cycles = result.metrics["traffic_cost_cycles"] = statistics.median(busy) - alone
    percent = result.metrics["traffic_cost_percent"] = 100 * cycles / alone if alone else 0
    result.notes.append(
        f"the core's traffic in {memory}, {accesses:,.0f} loads and stores an inference, "
        f"costs the NPU {cycles:,.0f} cycles ({percent:.2f} %)"
    )
    result.not_checked.append("stall cycles that the traffic adds: they are only measured")
