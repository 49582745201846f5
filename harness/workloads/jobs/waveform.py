"""A waveform of raw jobs, from power-on to the first that fails, and the moment to look at in it."""

from collections.abc import Iterator
from pathlib import Path

from harness.bench.board import Board
from harness.boards.rtl import NANOSECONDS_PER_CYCLE, BusLog
from harness.errors import InputError, as_input_error
from harness.jobs.raw import RawJob
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult
from harness.run.jobs import JobOutcome


class Waveform:
    def __init__(self, file: Path, board: Board, result: WorkloadResult) -> None:
        if not (board.simulation and board.simulation.has_ports):
            raise InputError(
                f"--waveform needs a board with `rtl` or `npu_protocol: 2`, and {board.name} has none"
            )
        with as_input_error(f"--waveform {file}"):
            file.touch()
        self._file, self._board, self._simulation, self._result = file, board, board.simulation, result
        self._ended = False

    def restart(self) -> None:
        """A simulation's time begins anew at each power-on, and so does the file."""
        if not self._ended:
            self._board.restart_npu()
            self._simulation.ask("trace", self._file.absolute())

    def follow(self, job: RawJob, outcome: JobOutcome) -> None:
        if not self._ended and outcome.case.verdict is Verdict.FAIL:
            log: BusLog = self._simulation.ask("take_log")
            self.end("; ".join([f"{job.name} starts at {_time(log.started)}", *_moments(job, outcome, log)]))

    def end(self, remark: str = "no job failed") -> None:
        if not self._ended:
            self._ended = True
            self._simulation.ask("trace", None)
            self._result.notes.append(f"waveform {self._file}: {remark}")


def _time(cycle: int) -> str:
    return f"{cycle * NANOSECONDS_PER_CYCLE} ns"


def _moments(job: RawJob, outcome: JobOutcome, log: BusLog) -> Iterator[str]:
    wrong = {
        address: (expected, actual)
        for block, found in zip(job.expect, outcome.blocks, strict=False)
        for address, (expected, actual) in enumerate(zip(block.data, found, strict=True), block.address)
        if expected != actual
    }
    written = (
        (cycle, address, value)
        for cycle, start, data in log.writes
        for address, value in enumerate(data, start)
        if address in wrong and value == wrong[address][1]
    )
    if first := next(written, None):
        cycle, address, value = first
        yield (
            f"the first wrong byte is written at {_time(cycle)}: "
            f"{value:#04x} at {address:#010x}, expected {wrong[address][0]:#04x}"
        )
    elif wrong:
        yield f"the byte at {min(wrong):#010x} is never written"
    elif not log.violations:
        yield "no wrong byte is seen" + (
            f", and the last write is at {_time(log.writes[-1].cycle)}" if log.writes else ""
        )
    yield from (f"at {_time(cycle)}, {text}" for cycle, text in log.violations[:1])
