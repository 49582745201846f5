"""Firmware that runs: waiting for its text or its verdict, and writing to it."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn, TypeVar

from harness.bench.board import Board
from harness.errors import BenchError, InputError, UnrecoverableError, without_controls
from harness.link.frames import Frame, FrameDecoder
from harness.link.protocol import REPLY, REPLY_BIT, FrameKind, ReplyStatus, unpack_words
from harness.link.reports import Trap
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.workloads.firmware.console import Transcript, compile_pattern
from harness.workloads.firmware.core import TEST_DONE, TEST_PASSED, CoreState, read_core
from harness.workloads.firmware.program import UserProgram
from harness.workloads.firmware.unity import UnityReader

Answer = TypeVar("Answer")

DEFAULT_TIMEOUT, LONGEST_TIMEOUT = 30.0, 7 * 86_400
SETTLE_SECONDS = 0.1
# At the end, for a later suite or a late trap.
LINGER_SECONDS = 0.5
# Reading the core halts it for a moment, so that is done only in a silence, and ever more rarely.
FIRST_POLL_SECONDS, RAREST_POLL_SECONDS = 0.5, 8


class FirmwareFailedError(Exception):
    """The result holds the failure, and nothing more is to be expected of the firmware."""


def checked_timeout(seconds: float) -> float:
    if not 0 < seconds <= LONGEST_TIMEOUT:
        raise InputError(f"a timeout is more than 0 and at most {LONGEST_TIMEOUT:,} seconds, not {seconds}")
    return seconds


class RunningFirmware:
    def __init__(
        self,
        board: Board,
        program: UserProgram,
        result: WorkloadResult,
        transcript: Transcript,
        timeout: float,
    ) -> None:
        self._board, self._program, self._result, self._transcript = board, program, result, transcript
        self._timeout = timeout
        self.polls = True
        self.trap_loop: int | None = None
        self.status_register: int | None = None
        self.echo: Callable[[str], None] = lambda line: None
        self._unity, self._frames, self._core = UnityReader(), FrameDecoder(), CoreState()
        self._verdicts_taken = 0
        self._failed = False

    def expect(self, pattern: str | re.Pattern[str], timeout: float | None = None) -> re.Match[str]:
        compiled = compile_pattern(pattern)
        name = f"expect '{without_controls(compiled.pattern[:200])}'"
        match = self._wait(name, lambda settled: self._transcript.search(compiled, settled=settled), timeout)
        self._result.cases.append(Case(name=name, verdict=Verdict.PASS))
        return match

    def expect_verdict(self, timeout: float | None = None) -> None:
        """Unity's next summary, or TEST_STATUS."""
        self._wait(
            "expect Unity's summary" + " or TEST_STATUS" * bool(self.status_register),
            lambda _: self._unity.summaries + self._status_is_set > self._verdicts_taken,
            timeout,
        )
        self._verdicts_taken += 1
        if self._result.verdict is Verdict.FAIL:
            self.finish()
            raise FirmwareFailedError

    def send(self, data: str | bytes) -> None:
        self._board.wire.write(data.encode(errors="surrogateescape") if isinstance(data, str) else data)

    def finish(self) -> None:
        """Whatever was expected, a failed test, a failed TEST_STATUS or a trap fails the result."""
        if self._failed:
            return
        try:
            self._read_to_the_end()
        except FirmwareFailedError:
            return
        self._failed = True
        if not len(self._result.cases):
            self._result.cases.append(Case(name="start", verdict=Verdict.PASS))

    def _read_to_the_end(self) -> None:
        deadline, summaries = time.monotonic() + self._timeout, -1
        while summaries != self._unity.summaries and time.monotonic() < deadline:
            summaries, until = self._unity.summaries, time.monotonic() + LINGER_SECONDS
            while (left := until - time.monotonic()) > 0:
                self._listen(left)
            if self._unity.mid_suite:
                self._wait("expect Unity's summary", lambda _: not self._unity.mid_suite, None)
        self._take_lines(self._transcript.end_line())
        self._look_at_core()
        if self._core.trapped and not (self._core.ended_itself and len(self._result.cases)):
            self._fail("run without a trap", None)

    def _wait(self, name: str, found: Callable[[bool], Answer | None], timeout: float | None) -> Answer:
        seconds = self._timeout if timeout is None else checked_timeout(timeout)
        heard_at, interval = time.monotonic(), FIRST_POLL_SECONDS
        deadline, poll_at = heard_at + seconds, heard_at + interval
        while not (answer := found(time.monotonic() - heard_at >= SETTLE_SECONDS)):
            stopped = self._core.trapped or (self._status_is_set and not self._core.test_status & TEST_PASSED)
            if stopped or time.monotonic() >= deadline:
                self._poll()
                self._listen(SETTLE_SECONDS)
                if answer := found(True):
                    break
                self._fail(name, None if stopped or self._core.trapped else seconds)
            if self._listen(min(SETTLE_SECONDS, max(0, deadline - time.monotonic()))):
                heard_at = time.monotonic()
                poll_at = heard_at + interval
            elif self.polls and time.monotonic() >= poll_at:
                self._poll()
                interval = min(2 * interval, RAREST_POLL_SECONDS)
                poll_at = time.monotonic() + interval
        return answer

    def _poll(self) -> None:
        """Firmware can hang the bus or take JTAG away. Its text still comes, or fails to."""
        try:
            self._look_at_core()
        except BenchError as error:
            if isinstance(cause := self._board.explain(error), UnrecoverableError):
                raise cause from None
            self._core = replace(self._core, pc=None, why_unknown=f"the core cannot be read ({error})")

    def _listen(self, seconds: float) -> bool:
        if data := self._board.wire.read(seconds):
            self.take(data)
        return bool(data)

    def take(self, data: bytes) -> None:
        if not self._board.has_jtag:
            data = self._without_runner_frames(data)
        self._take_lines(self._transcript.add(data))

    def _without_runner_frames(self, data: bytes) -> bytes:
        """The runner's handler still takes the traps, unless the firmware has set its own."""
        if self._core.trapped:
            return b""
        for frame in self._frames.feed(data):
            if isinstance(frame, Frame) and frame[2:4] == (FrameKind.CALL | REPLY_BIT, ReplyStatus.TRAP):
                self._core = CoreState(last_trap=Trap(*unpack_words(frame.body[REPLY.size :])), trapped=True)
                return data.partition(b"\0")[0] if data.count(0) > 1 else b""
        return data

    def _take_lines(self, lines: list[str]) -> None:
        for line in lines:
            self.echo(without_controls(re.sub(r"\x1b\[[\d;]*m", "", line), keep="\t"))
            if case := self._unity.read(without_controls(line, keep="\x1b")):
                case.name, case.problems = (
                    without_controls(case.name),
                    [*map(without_controls, case.problems)],
                )
                self._record(case)

    @property
    def _status_is_set(self) -> bool:
        return bool(self._core.test_status & TEST_DONE)

    def _look_at_core(self) -> None:
        if not self._board.has_jtag:
            return
        was_set = self._status_is_set
        self._core = read_core(self._board, self._program.image.entry, self.trap_loop, self.status_register)
        if self._status_is_set and not was_set:
            status = self._core.test_status
            problems = [] if status & TEST_PASSED else [f"failed, with code {status >> 8 & 0xFF}"]
            verdict = Verdict.FAIL if problems else Verdict.PASS
            self._record(Case(name="TEST_STATUS", verdict=verdict, problems=problems))

    def _record(self, case: Case, details: list[str] | None = None) -> None:
        self._result.cases.append(case)
        if case.verdict is Verdict.FAIL and (details or case in self._result.cases.failures):
            summary = f"{case.name}: {case.problems[0]}"
            self._result.findings.append(Finding(summary=summary, details=details or []))

    def _fail(self, name: str, waited: float | None) -> NoReturn:
        self._failed = True
        self._take_lines(self._transcript.end_line())
        problem = self._core.describe(self._program)
        if waited:
            problem = f"it did not come within {waited:g} s; {problem}"
        elif not self._core.trapped:
            problem = f"it did not come before TEST_STATUS; {problem}"
        self._record(Case(name=name, verdict=Verdict.FAIL, problems=[problem]), self._transcript.tail())
        raise FirmwareFailedError
