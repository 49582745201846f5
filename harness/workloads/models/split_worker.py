"""The process of one board among those that share an input set. It ends when its input closes."""

import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from labgrid import Environment

from harness.bench.access import open_board
from harness.bench.benchfile import read_bench_file
from harness.errors import BenchError, InputError
from harness.results.cases import CaseLog
from harness.results.records import BoardInfo, Case
from harness.results.workload import WorkloadResult
from harness.run.run import Run, RunOptions
from harness.run.session import BoardSession
from harness.workloads.models.packages import PlanKind, obtain_package
from harness.workloads.models.run import ModelStream


@dataclass(frozen=True)
class SplitModel:
    """Each board obtains the package for itself, as that depends on its cache."""

    name: str
    target: Path
    arena: PlanKind = "separate"


@dataclass(frozen=True)
class Order:
    bench_path: Path
    bench_settings: dict[str, Any]  # with what the command line has changed
    board: str
    model: SplitModel
    options: RunOptions
    run_id: str


class _Dealer:
    """The line to the process that deals the inputs."""

    def __init__(self, line: Connection) -> None:
        self._line = line

    def tell(self, word: str, content: object = None) -> None:
        self._line.send((word, content))

    def ask(self, word: str) -> Any:
        self.tell(word)
        return self._line.recv()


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
        """The dealer records it, once the whole set is judged."""


def _work(order: Order, dealer: _Dealer) -> WorkloadResult:
    environment = Environment(str(order.bench_path))
    environment.config.data = order.bench_settings
    bench = read_bench_file(order.bench_path, environment=environment)
    opened = False

    def say(text: str) -> None:
        dealer.tell("remark" if opened else "waiting", text)

    try:
        with (
            contextlib.closing(_JoinedRun("", order.options, order.run_id)) as run,
            open_board(bench, order.board, say) as board,
        ):
            opened = True
            dealer.tell("opened", board.info)
            return _stream(BoardSession(board, run), order.model, dealer)
    except BenchError as error:
        info = BoardInfo(name=order.board, kind=bench.boards[order.board].kind)
        return WorkloadResult(name=order.model.name, kind="model", board=info, bench_error=str(error))


def _stream(session: BoardSession, model: SplitModel, dealer: _Dealer) -> WorkloadResult:
    package = obtain_package(model.target, model.arena, session.board.spec.cache)
    with session.workload(model.name, "model") as result:
        result.cases = _ToldCases(functools.partial(dealer.tell, "case"))
        # Once the queue is empty, a board stands by for the inputs of one that may yet die.
        while True:
            samples = iter(functools.partial(dealer.ask, "next"), None)
            ModelStream(session, result, package).run(samples, functools.partial(dealer.tell, "answered"))
            if result.unavailable or not dealer.ask("idle"):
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

    dealer = _Dealer(line)
    with contextlib.suppress(KeyboardInterrupt, EOFError, ConnectionError):
        signal.signal(signal.SIGTERM, interrupt)
        threading.Thread(target=_interrupt_when_input_closes, daemon=True).start()
        try:
            word, content = "result", _work(line.recv(), dealer)
        except InputError as error:
            word, content = "refused", str(error)  # type: ignore[assignment]
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        dealer.tell(word, content)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
