"""One input set, shared among several boards. Each takes its next inputs when it is ready for them."""

import contextlib
import heapq
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection, wait

from harness.bench.access import say_on_stderr
from harness.bench.benchfile import BenchFile
from harness.errors import InputError
from harness.inputs.sets import InputSet, Sample
from harness.results.records import BoardInfo, Case, Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.run.run import Run, no_progress
from harness.workloads.models import soak
from harness.workloads.models.split_worker import Order, SplitModel

__all__ = ["SplitModel", "run_split"]

# For a board's process to give its board back.
EXIT_SECONDS = 90


def run_split(
    run: Run,
    bench: BenchFile,
    names: Sequence[str],
    model: SplitModel,
    inputs: InputSet,
    min_top1: float | None = None,
    say: Callable[[str], None] = say_on_stderr,
) -> list[WorkloadResult]:
    """Records a result for each board, with the cases that it ran."""
    options = replace(run.options, progress=no_progress)
    path, settings = bench.path.absolute(), bench.environment.config.data
    shares: list[_Share] = []
    with soak.progress(model.name, inputs, run.options) as advance:
        try:
            for name in names:
                info = BoardInfo(name=name, kind=bench.boards[name].kind)
                shares.append(_Share(Order(path, settings, name, model, options, run.id), info))
            dealer = _Dealer(shares, enumerate(soak.passes(inputs, options)), advance, say)
            dealer.deal()
        finally:
            for share in shares:
                share.dismiss()
            for share in shares:
                share.join()
    results = [share.result for share in shares if not share.spare]
    dealer.list_the_rest(results, len(inputs))
    _conclude(results, inputs, min_top1)
    for result in results:
        result.notes += [f"{share.result.board.name} was not free in time" for share in shares if share.spare]
        soak.report_error_rate(result, options)
        run.record(result)
    return results


def _conclude(results: list[WorkloadResult], inputs: InputSet, min_top1: float | None) -> None:
    correct = sum(result.cases.correct for result in results)
    labelled = sum(result.cases.labelled for result in results)
    top1 = f"top-1 of the whole set is {correct} of {labelled}"
    for result in results:
        shared = f"{len(inputs):,} inputs were split among {len(results)} of the boards"
        result.notes += [*inputs.notes, f"{shared}; {top1}" if labelled else shared]
    whole = not any(result.cases.verdicts[Verdict.NOT_RUN] for result in results)
    if whole and min_top1 is not None and correct < min_top1 * labelled - 1e-9:
        first = next(result for result in results if result.cases.labelled)
        first.findings.append(Finding(summary=f"{top1}, below the {min_top1:.0%} asked for"))


class _Share:
    """A board's process, since labgrid's steps are not thread-safe, and what it has been dealt."""

    def __init__(self, order: Order, board: BoardInfo) -> None:
        self.result = WorkloadResult(name=order.model.name, kind="model", board=board)
        self.taken: deque[tuple[int, Sample]] = deque()  # and not yet judged
        self.queuing = False  # for a board that another run has
        self.idle = False
        self.spare = False  # it was still queuing when the others were done
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "harness.workloads.models.split_worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                # The bench file's imports must be found there as they were here.
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )
        self.line = Connection(ours.detach())
        self.send(order)

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # the next read shows that it has ended
            self.line.send(message)

    def dismiss(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self.line.close()

    def join(self) -> int:
        try:
            return self._process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()


class _Dealer:
    def __init__(
        self,
        shares: list[_Share],
        samples: Iterator[tuple[int, Sample]],
        advance: Callable[[], None],
        say: Callable[[str], None],
    ) -> None:
        self._live, self._samples, self._advance, self._say = list(shares), samples, advance, say
        # Never empty while a sample is left: those that a dead board had taken, and the next fresh one.
        self._queue: list[tuple[int, Sample]] = []
        self._draw()
        # Cases wait here for those before them, so that each board's are in the order of the inputs.
        self._judged: dict[int, tuple[WorkloadResult, Case]] = {}
        self._filed = 0

    def deal(self) -> None:
        """Every wait here ends, as a board's process bounds its own."""
        while self._live:
            speaking = wait([share.line for share in self._live])
            for share in [share for share in self._live if share.line in speaking]:
                self._hear(share)
            finished = not self._queue and not any(share.taken for share in self._live)
            for share in list(self._live):
                if share.idle and (self._queue or finished):
                    share.idle = False
                    share.send(not finished)
                elif share.queuing and finished:
                    share.spare = True
                    share.dismiss()
                    self._live.remove(share)

    def list_the_rest(self, results: list[WorkloadResult], count: int) -> None:
        """The inputs that no board was left for go to one that failed, so that the run is no pass."""
        failed = max(results, key=lambda result: (bool(result.bench_error), bool(result.unavailable)))
        while self._queue:
            position, sample = self._next()
            if position >= count:  # a soak's later passes
                break
            self._file(position, failed, Case(name=sample.name, verdict=Verdict.NOT_RUN))
        for _, (result, case) in sorted(self._judged.items()):
            result.cases.append(case)

    def _hear(self, share: _Share) -> None:
        try:
            word, content = share.line.recv()
        except (EOFError, OSError):
            share.result.bench_error = f"process: the board's process ended with status {share.join()}"
            return self._retire(share)
        match word:
            case "waiting":
                share.queuing = True
                self._say(content)
            case "remark":
                self._say(content)
            case "opened":
                share.queuing, share.result.board = False, content
            case "next" if self._queue:
                share.taken.append(self._next())
                share.send(share.taken[-1][1])
            case "next":
                share.send(None)
            case "answered":
                self._advance()
            case "case":
                self._file(share.taken.popleft()[0], share.result, content)
            case "idle":
                share.idle = True
            case "result":
                vars(share.result).update(vars(content), cases=share.result.cases)
                self._retire(share)
            case "refused":
                raise InputError(content)
        return None

    def _retire(self, share: _Share) -> None:
        self._live.remove(share)
        if share.taken:
            failure = share.result.bench_error or "process: inputs were taken and not judged"
            share.result.bench_error = f"{failure}; {len(share.taken)} inputs went back to the queue"
        while share.taken:
            heapq.heappush(self._queue, share.taken.pop())

    def _next(self) -> tuple[int, Sample]:
        entry = heapq.heappop(self._queue)
        if not self._queue:
            self._draw()
        return entry

    def _draw(self) -> None:
        if entry := next(self._samples, None):
            self._queue.append(entry)

    def _file(self, position: int, result: WorkloadResult, case: Case) -> None:
        case.position = position
        self._judged[position] = result, case
        while self._filed in self._judged:
            result, case = self._judged.pop(self._filed)
            result.cases.append(case)
            self._filed += 1
