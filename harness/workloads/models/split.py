"""One input set, shared among several boards. Each takes its next inputs when it is ready for them."""

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from multiprocessing.connection import Pipe, wait

from harness.bench.access import say_on_stderr
from harness.bench.benchfile import BenchFile
from harness.children import Child, python_module
from harness.errors import BenchError
from harness.inputs.sets import InputSet
from harness.reference.check import check_reference
from harness.results.records import BoardInfo
from harness.results.workload import WorkloadResult
from harness.run.run import Run, no_progress
from harness.workloads.models import MODEL, soak
from harness.workloads.models.accuracy import Scoring
from harness.workloads.models.budgets import NO_BUDGETS, Budgets
from harness.workloads.models.dispatch import Dispatcher, Share
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.split_worker import Order, SplitModel
from harness.workloads.models.state import with_state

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
    min_auc: float | None = None,
    budgets: Budgets = NO_BUDGETS,
) -> list[WorkloadResult]:
    """Records a result for each board, with the cases that it ran."""
    package = obtain_package(model.target, model.arena, bench.boards[names[0]].cache, model.reference)
    scoring = Scoring(package, inputs, min_top1, min_auc)
    checked = check_reference(package, inputs)
    options = replace(run.options, progress=no_progress, announce=say_on_stderr)
    path, settings = bench.path.absolute(), bench.environment.config.data
    with soak.progress(model.name, inputs, run.options) as advance, contextlib.ExitStack() as stack:
        samples = with_state(package, soak.passes(inputs, options))
        dispatcher, workers = Dispatcher(samples, advance, say), []
        for name in names:
            info = BoardInfo(name=name, kind=bench.boards[name].kind)
            share = Share(dispatcher, WorkloadResult(name=model.name, kind=MODEL, board=info))
            order = Order(path, settings, name, model, options, run.id)
            workers.append(stack.enter_context(contextlib.closing(_BoardProcess(order, share))))
        try:
            _serve(workers, dispatcher)
        except BaseException as error:
            dispatcher.file_waiting()
            begun = [worker.share.result for worker in workers if len(worker.share.result.cases)]
            checked.tell(*begun)
            for result in begun:
                result.stop(error)
                run.record(result)
            raise
    results = [worker.share.result for worker in workers if worker.share.ended]
    late = [worker.share.result.board.name for worker in workers if not worker.share.ended]
    dispatcher.list_the_rest(results, len(inputs))
    checked.tell(*results)
    _note_the_split(results, inputs)
    scoring.tell(*results)
    for result in results:
        result.source = os.path.relpath(model.source) if model.source else None
        result.notes += [f"{name} was not free in time" for name in late]
        soak.report_error_rate(result, options)
        budgets.judge(result, is_test_plan=bool(package.guard_bytes))
        run.record(result)
    return results


def _note_the_split(results: list[WorkloadResult], inputs: InputSet) -> None:
    correct = sum(result.cases.correct for result in results)
    labelled = sum(result.cases.labelled for result in results)
    top1 = f"top-1 of the whole set is {correct} of {labelled}"
    for result in results:
        shared = f"{len(inputs):,} inputs were split among {len(results)} of the boards"
        result.notes += [*inputs.notes, f"{shared}; {top1}" if labelled else shared]


def _serve(workers: list["_BoardProcess"], dispatcher: Dispatcher) -> None:
    """Every wait here ends, as a board's process bounds its own."""
    while live := {
        worker.line: worker
        for worker in workers
        if not (worker.share.ended or (worker.share.queuing and dispatcher.finished))
    }:
        calling = wait(list(live))
        for line, worker in live.items():
            if line in calling:
                worker.answer_call()


class _BoardProcess:
    """A board's process, since labgrid's steps are not thread-safe."""

    def __init__(self, order: Order, share: Share) -> None:
        self.share = share
        self.line, theirs = Pipe()
        with theirs:
            self._child = Child(
                python_module("harness.workloads.models.split_worker", str(theirs.fileno())),
                lambda how: BenchError("process", f"the board's process {how}"),
                ends_with_input=True,
                pass_fds=[theirs.fileno()],
                stdout=None,
                stderr=None,
                # The bench file's imports must be found there as they were here.
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self._send(order)

    def answer_call(self) -> None:
        try:
            call = self.line.recv()
        except (EOFError, OSError):
            failure = f"process: the board's process ended with status {self._child.close(EXIT_SECONDS)}"
            self.share.end(replace(self.share.result, bench_error=failure))
        else:
            self._send(call(self.share))

    def close(self) -> None:
        self.line.close()
        self._child.close(EXIT_SECONDS)

    def _send(self, value: object) -> None:
        with contextlib.suppress(OSError):  # the next read shows that it has ended
            self.line.send(value)
