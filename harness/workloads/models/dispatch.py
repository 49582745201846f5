"""The queue of a split input set, and each board's share of it."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator

from harness.inputs.sets import Sample
from harness.results.records import BoardInfo, Case, Verdict
from harness.results.workload import WorkloadResult


class Dispatcher:
    def __init__(
        self, samples: Iterator[Sample], advance: Callable[[], None], say: Callable[[str], None]
    ) -> None:
        self.advance, self.say = advance, say
        self._samples = enumerate(samples)
        # Never empty while a sample is left: those that a dead board had taken, and the next fresh one.
        self.queue: list[tuple[int, Sample]] = []
        self._draw()
        self.unjudged = 0
        # Cases wait here for those before them, so that each board's are in the order of the inputs.
        self._judged: dict[int, tuple[WorkloadResult, Case]] = {}
        self._filed = 0

    @property
    def finished(self) -> bool:
        return not self.queue and not self.unjudged

    def take(self) -> tuple[int, Sample]:
        entry = heapq.heappop(self.queue)
        self.unjudged += 1
        if not self.queue:
            self._draw()
        return entry

    def give_back(self, entry: tuple[int, Sample]) -> None:
        self.unjudged -= 1
        heapq.heappush(self.queue, entry)

    def file(self, position: int, result: WorkloadResult, case: Case) -> None:
        self.unjudged -= 1
        case.position = position
        self._judged[position] = result, case
        while self._filed in self._judged:
            result, case = self._judged.pop(self._filed)
            result.cases.append(case)
            self._filed += 1

    def list_the_rest(self, results: list[WorkloadResult], count: int) -> None:
        """The inputs that no board was left for go to one that failed, so that the run fails."""
        failed = max(results, key=lambda result: (bool(result.bench_error), bool(result.unavailable)))
        while self.queue and self.queue[0][0] < count:  # beyond that lie a soak's later passes
            position, sample = self.take()
            self.file(position, failed, Case(name=sample.name, verdict=Verdict.NOT_RUN))
        self.file_waiting()

    def file_waiting(self) -> None:
        """At the end, when the cases before them will not come."""
        for position in sorted(self._judged):
            result, case = self._judged.pop(position)
            result.cases.append(case)

    def _draw(self) -> None:
        if entry := next(self._samples, None):
            self.queue.append(entry)


class Share:
    """One board's part of the work. Its process calls these methods through a proxy."""

    def __init__(self, dispatcher: Dispatcher, result: WorkloadResult) -> None:
        self._dispatcher, self.result = dispatcher, result
        self._taken: deque[tuple[int, Sample]] = deque()  # and not yet judged
        self._opened = False
        self.queuing = False  # for a board that another run has
        self.ended = False

    def say(self, text: str) -> None:
        self.queuing = not self._opened
        self._dispatcher.say(text)

    def opened(self, board: BoardInfo) -> None:
        self._opened, self.queuing, self.result.board = True, False, board

    def take(self) -> Sample | None:
        if not self._dispatcher.queue:
            return None
        self._taken.append(self._dispatcher.take())
        return self._taken[-1][1]

    def answered(self) -> None:
        self._dispatcher.advance()

    def judged(self, case: Case) -> None:
        self._dispatcher.file(self._taken.popleft()[0], self.result, case)

    def must_stand_by(self) -> bool:
        """Nothing is left to take, but another board may yet die with inputs in hand."""
        return not self._dispatcher.queue and not self._dispatcher.finished

    def has_work(self) -> bool:
        return not self._dispatcher.finished

    def end(self, result: WorkloadResult) -> None:
        """`result` has all but the cases, which are here already."""
        vars(self.result).update(vars(result), cases=self.result.cases)
        self.ended = True
        if self._taken:
            failure = result.bench_error or "process: inputs were taken and not judged"
            self.result.bench_error = f"{failure}; {len(self._taken)} inputs went back to the queue"
        while self._taken:
            self._dispatcher.give_back(self._taken.pop())

    def fail(self, error: Exception) -> None:
        raise error
