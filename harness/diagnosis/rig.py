"""Jobs run on a board for diagnosis, and the effort that they take."""

import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from harness.diagnosis.symptoms import Observation, observe
from harness.jobs.raw import RawJob, Segment
from harness.run.jobs import BoardJobs, in_flash
from harness.run.scoreboard import Scoreboard

Answer = TypeVar("Answer")

# Effort is counted in small jobs and not in seconds, so that a busy host finds the same reproducer.
RESET_EFFORT = 20
BYTES_PER_EFFORT = 3000
HISTORY_BYTES = 1 << 25


class Bench(Protocol):
    """Recovery from a bench fault or a hang. Either call may raise BenchError."""

    def recovering(self, action: Callable[[], Answer]) -> Answer: ...

    def clear_hang(self) -> None: ...


class Scenario(NamedTuple):
    """Jobs to run in a row, `repeats` times over. The last one is expected to fail in some round."""

    jobs: tuple[RawJob, ...]
    repeats: int = 1


def bytes_of(job: RawJob) -> int:
    return sum(len(block.data) for block in (*job.memory, *job.expect))


class RecentJobs:
    """The latest jobs, up to a bound on their bytes."""

    def __init__(self) -> None:
        self._jobs: deque[RawJob] = deque()
        self._bytes = 0

    def append(self, job: RawJob) -> None:
        self._jobs.append(job)
        self._bytes += bytes_of(job)
        while self._bytes > HISTORY_BYTES and len(self._jobs) > 2:
            self._bytes -= bytes_of(self._jobs.popleft())

    @property
    def latest(self) -> list[RawJob]:
        return [self._jobs[-1]] if self._jobs else []

    def __iter__(self) -> Iterator[RawJob]:
        return iter(self._jobs)


class Rig:
    """Runs trial jobs on a board, and counts the effort."""

    def __init__(self, scoreboard: Scoreboard, bench: Bench) -> None:
        self.board, self.bench = scoreboard.board, bench
        self.effort = 0.0
        self.payload_bytes = 0
        self.history = RecentJobs()  # since the last reset
        self.jobs = BoardJobs(scoreboard)
        self._resets = self.board.npu_age.resets
        self._hung = self._only_reset_helps = False
        self.avoided: list[str] = []  # known defects that were found, which shrinking must not drift into
        self.primer: RawJob | None = None  # sent after each reset, where the first job has been seen to fault
        # For a failure that another board has shown: what to do before this one is used, and that one's seed.
        self.preparation: Callable[[], None] | None = None
        self.seed: int | None = None

    def run(self, job: RawJob) -> Observation:
        """Run one job. A hang is cleared before the next step, so that it is reported even if that fails."""
        self._prepare()
        self.clear_hang()
        if (primer := self.primer) and self.board.npu_age.fresh:
            self.bench.recovering(lambda: self.jobs.check(primer))
        outcome = self.bench.recovering(lambda: self.jobs.check(job))
        if self._resets != self.board.npu_age.resets:
            self._resets, self.history = self.board.npu_age.resets, RecentJobs()
        if outcome.payload_bytes:
            self.history.append(job)
        self.payload_bytes += outcome.payload_bytes
        self.effort += 1 + bytes_of(job) / BYTES_PER_EFFORT + job.job_count / 8
        seen = observe(job, outcome.case, self.board.spec)
        seen.result, self._hung = outcome.result, outcome.result.hung
        return seen

    def reset(self) -> None:
        """Reset the board, if the bench has a wire for it and the NPU has been used."""
        self._prepare()
        self.clear_hang()
        if self.board.can_reset and not self.board.npu_age.fresh:
            self.effort += RESET_EFFORT
            self.bench.recovering(self.board.reset)

    def _prepare(self) -> None:
        if preparation := self.preparation:
            self.preparation = None
            preparation()

    def clear_hang(self) -> None:
        if not self._hung:
            return
        self.effort += RESET_EFFORT
        if self._only_reset_helps:
            self.bench.recovering(self.board.reset)
        else:
            self.bench.clear_hang()
            self._only_reset_helps = self.board.npu_age.resets != self._resets
        self._hung = False

    def shows(self, scenario: Scenario, symptom: str, *, from_reset: bool = True) -> Observation | None:
        if from_reset and not scenario.jobs[0].power_cycle:
            self.reset()
        for _ in range(scenario.repeats):
            seen = [self.run(job) for job in scenario.jobs][-1]
            if symptom in seen.symptoms:
                return seen
        return None

    def altered(self, job: RawJob) -> Segment | None:
        """An operand of the job just run that differs in the board's memory, if there is one."""
        spans = [block.span for block in (*job.memory, *job.expect)]
        alone = [block for block in job.memory if sum(map(block.span.overlaps, spans)) == 1]
        alone = [block for block in alone if not in_flash(self.board.spec, block.span)]
        digests = self.bench.recovering(lambda: self.board.digests([block.span for block in alone]))
        return next(
            (block for block, crc in zip(alone, digests, strict=True) if zlib.crc32(block.data) != crc), None
        )

    def holds(self, block: Segment) -> bool:
        """Whether the memory keeps these bytes while no job runs."""
        self.bench.recovering(lambda: self.board.write(*block))
        return self.bench.recovering(lambda: self.board.digests([block.span])) == [zlib.crc32(block.data)]


class Allowance:
    """A budget of effort and of seconds. It is spent when either runs out."""

    def __init__(self, rig: Rig, effort: float, seconds: float) -> None:
        self._rig = rig
        self._last_effort, self._deadline = rig.effort + effort, time.monotonic() + seconds

    @property
    def spent(self) -> bool:
        return self._rig.effort >= self._last_effort or time.monotonic() >= self._deadline

    def share(self, part: float) -> "Allowance":
        """An allowance for a part of what is left."""
        effort, seconds = self._last_effort - self._rig.effort, self._deadline - time.monotonic()
        return Allowance(self._rig, part * effort, part * seconds)
