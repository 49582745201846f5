"""A uint8 matrix product on a board's NPU, tile by tile, each judged as a raw job."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from harness.diagnosis.job_findings import diagnose_job
from harness.diagnosis.sweep import sweep
from harness.jobs.raw import RawJob
from harness.npu.result import NO_COUNTS
from harness.results.records import Case, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.counters import unchecked_counters
from harness.run.jobs import BoardJobs, JobOutcome
from harness.run.session import BoardSession
from harness.run.workload import Workload
from harness.workloads.matmul.product import Product
from harness.workloads.matmul.tiles import Tile, Tiling, choose_tiling


@dataclass(frozen=True)
class MatmulRun:
    result: WorkloadResult
    y: NDArray[np.uint8]
    cycles: int  # the NPU's active ones, over all jobs
    macs_per_cycle: float  # M · N · K over those, so repeated and padded work does not count
    tile: tuple[int, int]
    jobs: int


class MatmulWorkload(Workload):
    kind = Kind("matmul", pooled=True)
    needs = frozenset({"npu"})

    def __init__(self, product: Product, tile_m: int | None, tile_n: int | None, name: str | None) -> None:
        self.name = name or _name(product, tile_m, tile_n)
        self._product = product
        self._tile = (tile_m, tile_n)

    def run(self, session: BoardSession) -> MatmulRun:
        product, spec = self._product, session.board.spec
        with session.running(self) as result:
            tiling = choose_tiling(product, spec, *self._tile)
            result.not_checked += unchecked_counters(spec)
            tiles = _Tiles(session, result, product)
            try:
                session.connect(result)
                tiles.run(tiling)
            finally:
                result.cases.append(tiles.case)
        cycles = (tiles.case.counters or NO_COUNTS).active_cycles
        rate = result.metrics.get("macs_per_cycle", 0)
        return MatmulRun(result, tiles.y, cycles, rate, (tiling.tile_m, tiling.tile_n), tiling.jobs)


def _name(product: Product, tile_m: int | None, tile_n: int | None) -> str:
    """The weights' zero point decides how many columns are repeated, and so the cycles."""
    given = "".join(f", {key}={size}" for key, size in (("tile_m", tile_m), ("tile_n", tile_n)) if size)
    return f"matmul(M={product.m}, K={product.k}, N={product.n}, weight_zero={product.weight_zero}{given})"


class _Tiles:
    """The whole product is one case, which ends at the first tile that does not pass."""

    def __init__(self, session: BoardSession, result: WorkloadResult, product: Product) -> None:
        self._session, self._result, self._product = session, result, product
        self.case = Case(name=result.name, verdict=Verdict.NOT_RUN)
        self.y = np.zeros_like(product.expected)
        self._jobs = BoardJobs(session.scoreboard)
        self._forget_board()

    def run(self, tiling: Tiling) -> None:
        session, result = self._session, self._result
        measured = golden = NO_COUNTS
        earlier: list[RawJob] = []
        with session.run.options.progress(result.name, tiling.jobs) as advance:
            for tile in tiling:
                outcome = self._run_tile(tile)
                self.case.waived = sorted({*self.case.waived, *outcome.case.waived})
                if outcome.case.verdict is not Verdict.PASS:
                    return self._stop(tile, outcome, earlier)
                measured = measured.plus(outcome.result.counters)
                golden = golden.plus(outcome.case.golden_counters or NO_COUNTS)
                earlier = [tile.job]
                advance()
                if self._jobs.sweep_due:
                    sweep(session, result, self._jobs)
        sweep(session, result, self._jobs)
        rate = self._product.m * self._product.n * self._product.k / measured.active_cycles
        result.metrics["macs_per_cycle"] = rate
        self.case.counters, self.case.golden_counters = measured, golden
        self.case.output, self.case.verdict = self.y.ravel().tolist(), Verdict.PASS
        return None

    def _run_tile(self, tile: Tile) -> JobOutcome:
        with self._session.counting_traffic(self._result) as link:
            outcome = self._session.recovering(self._result, lambda: self._check(tile), self._forget_board)
        link.payload_bytes += outcome.payload_bytes
        if outcome.blocks:
            self.y[tile.rows, tile.columns] = tile.decode(outcome.blocks[0])
        return outcome

    def _check(self, tile: Tile) -> JobOutcome:
        missing = tuple(block for block in tile.job.memory if self._held.get(block.address) != block.data)
        outcome = self._jobs.check(replace(tile.job, memory=missing))
        self._held |= dict(tile.operands)
        return outcome

    def _forget_board(self) -> None:
        self._held: dict[int, bytes] = {}

    def _stop(self, tile: Tile, outcome: JobOutcome, earlier: list[RawJob]) -> None:
        case = outcome.case
        if outcome.blocks:
            case.problems[:0] = self._wrong_elements(tile)
        self.case.verdict = case.verdict
        self.case.problems = [f"{case.name}: {text}" for text in case.problems]
        if case.verdict is Verdict.NOT_RUN:
            self._result.not_checked += self.case.problems
            return
        if outcome.result.hung:
            self._session.clear_hang(self._result)
        job = replace(tile.job, name=f"{self._result.name}, {tile.job.name}")
        diagnose_job(self._session, self._result, job, case, earlier)

    def _wrong_elements(self, tile: Tile) -> list[str]:
        expected, actual = self._product.expected[tile.rows, tile.columns], self.y[tile.rows, tile.columns]
        if not len(wrong := np.argwhere(expected != actual)):
            return []
        row, column = wrong[0]
        return [
            f"{len(wrong):,} of {expected.size:,} elements differ; at [{tile.rows.start + row}, "
            f"{tile.columns.start + column}], expected {expected[row, column]}, got {actual[row, column]}"
        ]
