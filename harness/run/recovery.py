"""Getting a board back after a bench fault, by ever stronger means."""

from collections.abc import Callable
from typing import TypeVar

from harness.bench.board import Board
from harness.errors import BenchError, UnrecoverableError

Answer = TypeVar("Answer")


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
    for means, step in board.ladder().items():
        board.wire.note(f"{latest}; trying {means}")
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
    if isinstance(error, UnrecoverableError):
        raise error from None
    return error
