"""The process of one board among those that share an input set. It ends when its input closes."""

import contextlib
import operator
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

from labgrid import Environment

from harness.bench.access import open_board
from harness.bench.benchfile import read_bench_file
from harness.boards.placement import Placement
from harness.errors import BenchError, InputError
from harness.results.cases import CaseLog
from harness.results.records import BoardInfo, Case
from harness.results.workload import WorkloadResult
from harness.run.run import Run, RunOptions
from harness.run.session import BoardSession
from harness.workloads.models import MODEL
from harness.workloads.models.dispatch import Share
from harness.workloads.models.packages import PlanKind, obtain_placed
from harness.workloads.models.run import ModelStream

STAND_BY_SECONDS = 0.05


@dataclass(frozen=True)
class SplitModel:
    """Each board obtains the package for itself, as that depends on its cache."""

    name: str
    target: Path
    arena: PlanKind = "separate"
    source: Path | None = None  # as for a Workload
    reference: Path | None = None
    placement: Placement = field(default_factory=Placement)


@dataclass(frozen=True)
class Order:
    bench_path: Path
    bench_settings: dict[str, Any]  # with what the command line has changed
    board: str
    model: SplitModel
    options: RunOptions
    run_id: str


class _Proxy:
    """Stands for an object at the other end of a pipe, which makes each call and returns its result."""

    def __init__(self, line: Connection) -> None:
        self._line = line

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: object) -> Any:
            self._line.send(operator.methodcaller(method, *arguments))
            return self._line.recv()

        return call


class _ToldCases(CaseLog):
    """Each case is handed over at once, so that a failure stands even if this process is killed."""

    def __init__(self, tell: Callable[[Case], None]) -> None:
        super().__init__()
        self._tell = tell

    def append(self, case: Case) -> None:
        super().append(case)
        self._tell(case)


class _JoinedRun(Run):
    def record(self, result: WorkloadResult) -> None:
        """The dispatcher records it, once the whole set is judged."""


def _work(order: Order, share: Share) -> WorkloadResult:
    environment = Environment(str(order.bench_path))
    environment.config.data = order.bench_settings
    bench = read_bench_file(order.bench_path, environment=environment)
    try:
        with (
            contextlib.closing(_JoinedRun("", order.options, order.run_id)) as run,
            open_board(bench, order.board, share.say) as board,
        ):
            share.opened(board.info)
            return _stream(BoardSession(board, run), order.model, share)
    except BenchError as error:
        info = BoardInfo(name=order.board, kind=bench.boards[order.board].kind)
        return WorkloadResult(name=order.model.name, kind=MODEL, board=info, bench_error=str(error))


def _stream(session: BoardSession, model: SplitModel, share: Share) -> WorkloadResult:
    package = obtain_placed(model.target, model.arena, session.board.spec, None, model.placement)
    with session.workload(model.name, MODEL) as result:
        result.cases = _ToldCases(share.judged)
        while True:
            ModelStream(session, result, package).run(iter(share.take, None), share.answered)
            while not result.unavailable and share.must_stand_by():
                time.sleep(STAND_BY_SECONDS)
            if result.unavailable or not share.has_work():
                break
    return replace(
        result,
        cases=CaseLog(),
        notes=list(dict.fromkeys([*result.notes, *package.warnings])),
        not_checked=list(dict.fromkeys(result.not_checked)),
    )


def _interrupt_when_input_closes() -> None:
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def main(line: Connection) -> None:
    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # once, so that the board is given back in peace
        raise KeyboardInterrupt

    share = cast(Share, _Proxy(line))
    with contextlib.suppress(KeyboardInterrupt, EOFError, ConnectionError):
        signal.signal(signal.SIGTERM, interrupt)
        threading.Thread(target=_interrupt_when_input_closes, daemon=True).start()
        try:
            share.end(_work(line.recv(), share))
        except InputError as error:
            share.fail(error)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
