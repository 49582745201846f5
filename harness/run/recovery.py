"""Getting a board back after a bench fault, by ever stronger means."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from harness.bench.board import Board
from harness.bench.virtual_drivers import BoardGoneError
from harness.errors import BenchError
from harness.link.reports import TrapError

Answer = TypeVar("Answer")

# Trying again would only repeat these, or hide them.
_FINAL_ERRORS = (TrapError, BoardGoneError)
_FINAL_STAGES = ("toolchain", "npu-identity")


def recovering(
    board: Board,
    recoveries: list[str],
    action: Callable[[], Answer],
    restore: Callable[[], object] = lambda: None,
) -> Answer:
    """Do `action`, again after each recovery and `restore`, until it gives an answer.

    It is repeated only when it gave none, so a wrong answer is never retried into a right one.
    """
    try:
        return action()
    except BenchError as error:
        first = latest = _unless_final(board, error)
    tried = []
    for means, step in _steps(board):
        board.strategy.wire.note(f"{latest}; trying {means}")
        tried.append(means)
        try:
            board.doubt_npu()
            step()
            board.check_npu()
            restore()
            answer = action()
        except BenchError as error:
            latest = _unless_final(board, error)
        else:
            recoveries.append(f"{first}; recovered by {means}")
            return answer
    since = "" if str(latest) == str(first) else f"; in the end: {latest}"
    raise BenchError(first.stage, f"{first.message} (tried {', '.join(tried)}{since})")


def _unless_final(board: Board, error: BenchError) -> BenchError:
    error = board.explain(error)
    if isinstance(error, _FINAL_ERRORS) or error.stage in _FINAL_STAGES:
        raise error from None
    return error


def _steps(board: Board) -> Iterator[tuple[str, Callable[[], None]]]:
    """Resending is the link's own first step. Each reset here also loads the runner again."""
    strategy = board.strategy
    yield "resynchronizing", strategy.resynchronize
    if strategy.debug:
        yield "a debug reset", strategy.reload
    if strategy.reset:
        yield "the reset line", strategy.pull_reset
    if strategy.power:
        yield "a power cycle", strategy.power_cycle
