"""Running batches on one board or on several at once. Either way their outcomes come in order."""

import contextlib
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from harness.bench.board import Board
from harness.bench.patches import let_threads_take_steps
from harness.children import EXIT_SECONDS
from harness.jobs.build import refused_job
from harness.results.workload import WorkloadResult
from harness.run.counters import HANG_MARGIN_CYCLES
from harness.run.session import BoardSession
from harness.workloads.fuzz.batches import Batch, BatchOutcome, run_batch
from harness.workloads.fuzz.trials import Steering

# With Python's own 5 ms, a simulation would stand idle that long whenever another thread is computing.
_SWITCH_SECONDS = 0.0002
_BATCHES_AHEAD_PER_WORKER = 2
_JOBS_WORTH_KEEPING = 4


@contextlib.contextmanager
def _quick_switches() -> Iterator[None]:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _bring_up(twin: Board) -> None:
    """Only the first board's first job is the first after power-on, so a twin is sent one that it refuses."""
    twin.connect()
    job = refused_job(twin.spec)
    twin.run_job(job.job_base, job.job_count, HANG_MARGIN_CYCLES, job.memory)


class OneWorker(contextlib.ExitStack):
    """The session's board. The next batch is generated while the simulation runs this one."""

    def __init__(self, session: BoardSession, result: WorkloadResult) -> None:
        super().__init__()
        self._session, self._result = session, result

    def outcomes(
        self, batches: Iterator[Batch], steering: Callable[[], Steering], advance: Callable[[], None]
    ) -> Iterator[BatchOutcome]:
        def goes_on() -> bool:
            advance()
            return True

        self.enter_context(_quick_switches())
        generator = self.enter_context(ThreadPoolExecutor(1))
        coming = generator.submit(next, batches, None)
        while batch := coming.result():
            coming = generator.submit(next, batches, None)
            outcome = run_batch(self._session, self._result, batch, steering(), goes_on)
            assert outcome
            yield outcome

    def lend_first_board(self) -> None:
        """It is idle between two outcomes."""


@dataclass(eq=False)
class _Task:
    batch: Batch
    steering: Steering
    outcome: Future[BatchOutcome] = field(default_factory=Future)
    jobs_run: int = 0


class Workers(contextlib.ExitStack):
    """The session's board and its twins, with a thread for each.

    They run ahead of the diagnosis. When a finding changes the steering, what they ran ahead is run again.
    """

    def __init__(self, session: BoardSession, result: WorkloadResult, count: int) -> None:
        super().__init__()
        self._session, self._result, self._count = session, result, count
        self._changed = threading.Condition()
        self._unread: deque[_Task] = deque()
        self._waiting: list[_Task] = []
        self._busy: set[Board] = set()
        self._begun = self._lent = self._closed = False

    def outcomes(
        self, batches: Iterator[Batch], steering: Callable[[], Steering], advance: Callable[[], None]
    ) -> Iterator[BatchOutcome]:
        self._start()
        while True:
            with self._changed:
                if self._unread and self._unread[0].steering != (current := steering()):
                    self._waiting = [_Task(task.batch, current) for task in self._unread]
                    self._unread = deque(self._waiting)
                self._lent = False
                self._changed.notify_all()
            for batch in islice(batches, _BATCHES_AHEAD_PER_WORKER * self._count - len(self._unread)):
                with self._changed:
                    self._unread.append(task := _Task(batch, steering()))
                    self._waiting.append(task)
                    self._changed.notify_all()
            if not self._unread:
                return
            outcome = self._unread[0].outcome.result()
            with self._changed:
                self._unread.popleft()
            for _ in outcome.runner.trials:
                advance()
            yield outcome

    def lend_first_board(self) -> None:
        """For diagnosis, until the next outcome is asked for."""
        with self._changed:
            self._lent = True
            self._changed.wait_for(lambda: self._session.board not in self._busy)

    def _start(self) -> None:
        first = self._session.board
        assert first.open_twin
        let_threads_take_steps()
        self.enter_context(_quick_switches())
        boards = [first, *(self.enter_context(first.open_twin()) for _ in range(self._count - 1))]
        threads = [threading.Thread(target=self._work, args=[board], daemon=True) for board in boards]
        for thread in threads:
            thread.start()
            self.callback(thread.join, EXIT_SECONDS)  # one that is in a long job ends with its board
        self.callback(self._close)

    def _close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _work(self, board: Board) -> None:
        session, is_first = BoardSession(board, self._session.run), board is self._session.board
        if not is_first:
            with contextlib.suppress(Exception):  # its first batch will meet the same, and report it
                _bring_up(board)
        while task := self._take(board, is_first):
            outcome = None
            try:
                goes_on = partial(self._goes_on, task, is_first)
                outcome = run_batch(session, self._result, task.batch, task.steering, goes_on)
            except BaseException as error:
                task.outcome.set_exception(error)
            with self._changed:
                if outcome:
                    task.outcome.set_result(outcome)
                elif task in self._unread and not task.outcome.done():
                    self._waiting.insert(0, task)
                self._busy.remove(board)
                self._changed.notify_all()

    def _take(self, board: Board, is_first: bool) -> _Task | None:
        """The first batch is the first board's, as it would be without twins."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or (self._waiting and (not self._lent if is_first else self._begun))
            )
            if self._closed:
                return None
            self._begun = True
            self._busy.add(board)
            self._changed.notify_all()
            return self._waiting.pop(0)

    def _goes_on(self, task: _Task, is_first: bool) -> bool:
        with self._changed:
            task.jobs_run += 1
            gives_way = is_first and self._lent and task.jobs_run < _JOBS_WORTH_KEEPING
            return task in self._unread and not (self._closed or gives_way)
