"""Runs of jobs that each start from a reset, and so give the same results on any of several like boards."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from harness.bench.board import Board
from harness.results.records import Finding
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from harness.workloads.fuzz.stream import FuzzJob
from harness.workloads.fuzz.trials import Steering, TrialRunner

# Long batches let state build up in the NPU. Short ones at the start show the first findings soon,
# and at the end they keep all workers busy.
FEWEST_JOBS, MOST_JOBS = 16, 256
_SHARE_OF_THE_REST = 1 / 5
_SEEDS_PER_STREAM = 100_000


class Batch(NamedTuple):
    jobs: list[FuzzJob]
    seed: int | None  # for the board, if it takes one


@dataclass
class BatchOutcome:
    batch: Batch
    runner: TrialRunner  # with a result and a scoreboard of its own
    error: BaseException | None = None  # that ended it early


def in_batches(
    jobs: Iterable[FuzzJob], count: int, stream_seed: int, board_seed: int | None
) -> Iterator[Batch]:
    for number, some in enumerate(_cut(jobs, count), stream_seed * _SEEDS_PER_STREAM):
        yield Batch(some, None if board_seed is None else (board_seed + number) % (1 << 32))


def _cut(jobs: Iterable[FuzzJob], count: int) -> Iterator[list[FuzzJob]]:
    some: list[FuzzJob] = []
    done = 0
    for job in jobs:
        size = max(FEWEST_JOBS, min(MOST_JOBS, done, (count - done) * _SHARE_OF_THE_REST))
        if some and (job.from_reset or len(some) >= size):
            yield some
            some, done = [], done + len(some)
        some.append(job)
    yield some


def restart(board: Board, seed: int | None) -> None:
    if seed is not None:
        board.restart_npu(seed)
    elif not board.npu_age.fresh:
        board.reset()


def run_batch(
    session: BoardSession, like: WorkloadResult, batch: Batch, steering: Steering, goes_on: Callable[[], bool]
) -> BatchOutcome | None:
    """`goes_on` is asked after each job. None if it has said no."""
    board = session.board
    session = BoardSession(board, session.run)
    result = WorkloadResult(name=like.name, kind=like.kind, board=like.board)
    outcome = BatchOutcome(batch, runner := TrialRunner(session, result))
    try:
        session.connect(result)
        board.take_violations()  # of a diagnosis, or of a batch that was given up
        session.recovering(result, lambda: restart(board, batch.seed))
        for job in batch.jobs:
            runner.run(job, steering)
            if not goes_on():
                return None
        runner.finish()
        result.findings += [Finding(summary=text) for text in board.take_violations()]
    except BaseException as error:  # the failures before it must be reported first
        outcome.error = error
    return outcome
