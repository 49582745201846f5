"""A user's firmware as a workload."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from harness.errors import BenchError, InputError
from harness.results.workload import Kind, WorkloadResult
from harness.run.session import BoardSession
from harness.run.workload import Workload
from harness.workloads.firmware.console import Transcript, compile_pattern
from harness.workloads.firmware.core import TEST_DONE
from harness.workloads.firmware.loading import FirmwareLoader
from harness.workloads.firmware.program import UserProgram
from harness.workloads.firmware.running import (
    DEFAULT_TIMEOUT,
    FirmwareFailedError,
    RunningFirmware,
    checked_timeout,
)


@dataclass
class FirmwareWorkload(Workload):
    name: str
    program: UserProgram
    source: Path | None = None
    timeout: float = DEFAULT_TIMEOUT  # of each wait
    polls: bool = True  # whether the core may be halted and read while the firmware is awaited
    expects: Sequence[str] = ()
    sends: Sequence[str] = ()  # each a line, after the text in the same place of `expects`
    awaits_verdict: bool = False
    echo: Callable[[str], None] = lambda line: None
    kind = Kind("firmware", gated=False)

    def __post_init__(self) -> None:
        checked_timeout(self.timeout)
        for pattern in self.expects:
            compile_pattern(pattern)
        if len(self.sends) > len(self.expects):
            raise InputError("each --send follows an --expect of its own, which tells that the board listens")

    def run(self, session: BoardSession) -> WorkloadResult:
        with self.started(session) as (result, firmware):
            if firmware:
                for pattern, line in zip_longest(self.expects, self.sends):
                    firmware.expect(pattern)
                    if line is not None:
                        firmware.send(f"{line}\n")
                if self.awaits_verdict or not self.expects:
                    firmware.expect_verdict()
        return result

    @contextlib.contextmanager
    def started(self, session: BoardSession) -> Iterator[tuple[WorkloadResult, RunningFirmware | None]]:
        """The firmware runs for as long as the block. It is None if the bench failed to start it."""
        loader, firmware = FirmwareLoader(session.board, self.program), None
        with session.running(self) as result:
            result.image_id, result.elf = self.program.image.id, str(self.program.image.path)
            session.connect(result, uses_npu=False)
            with _giving_back(session, result, loader):
                firmware = self._start(session, result, loader)
                with contextlib.suppress(FirmwareFailedError):
                    yield result, firmware
                firmware.finish()
        if not firmware:
            yield result, None

    def _start(
        self, session: BoardSession, result: WorkloadResult, loader: FirmwareLoader
    ) -> RunningFirmware:
        board, register = session.board, session.board.spec.test_status_register
        if not board.can_reset:
            result.notes.append(f"only the core was reset first: {board.missing_wires}")
        elif not board.npu_age.fresh or (register and board.runner.peek(register) & TEST_DONE):
            session.recovering(result, board.reset_chip)
        transcript = Transcript(session.path_for(f"{len(session.run.results) + 1}-{self.name}.log"))
        firmware = RunningFirmware(board, self.program, result, transcript, self.timeout)
        firmware.polls, firmware.echo = self.polls, self.echo
        if register and not board.has_jtag:
            result.not_checked.append("TEST_STATUS: reading it needs JTAG")
        elif register and board.runner.peek(register) & TEST_DONE and not loader.boots_from_reset:
            result.not_checked.append("TEST_STATUS: earlier firmware has set it, and no reset cleared it")
        else:
            firmware.status_register = register
        first_output = loader.start()
        firmware.trap_loop = loader.trap_loop
        firmware.take(first_output)
        return firmware


@contextlib.contextmanager
def _giving_back(session: BoardSession, result: WorkloadResult, loader: FirmwareLoader) -> Iterator[None]:
    try:
        try:
            yield
        except BaseException:
            with contextlib.suppress(BenchError):  # the first error is the one to report
                loader.give_back()
            raise
        session.recovering(result, loader.give_back)
    finally:
        result.notes += loader.leftovers
