"""Serves harness/bench/simulation.py: the board's memory and NPU, without its core and UART."""

import selectors
import zlib
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from harness.boards.rtl import BusLog
from harness.link.reports import JobReport
from harness.npu.descriptor import Span
from harness.sim.memory import BusError
from harness.virtual import rtl_jobs
from harness.virtual.board import BoardModel
from harness.virtual.soc.memories import Dma


class DirectServer:
    """A request is a method's name and arguments. The answer is None where there is no such memory."""

    def __init__(self, selector: selectors.BaseSelector, descriptor: int, board: BoardModel) -> None:
        self._selector, self._connection, self._board = selector, Connection(descriptor), board
        self._space = board.memories.space
        selector.register(self._connection, selectors.EVENT_READ, self._serve)

    def read(self, span: Span) -> bytes:
        return self._space.read(*span)

    def read_each(self, spans: Sequence[Span]) -> list[bytes]:
        return list(map(self.read, spans))

    def digests(self, spans: Sequence[Span]) -> list[int]:
        return [zlib.crc32(self.read(span)) for span in spans]

    def write(self, writes: Sequence[tuple[int, bytes]]) -> bool:
        for write in writes:
            self._space.write(*write)
        return True

    def fill(self, span: Span, pattern: int) -> bool:
        lane, words = span.address % 4, pattern.to_bytes(4, "little") * (span.size // 4 + 2)
        return self.write([(span.address, words[lane : lane + span.size])])

    def run_job(
        self, base: int, count: int, job_id: int, max_cycles: int, writes: Sequence[tuple[int, bytes]]
    ) -> tuple[JobReport, list[str]]:
        self.write(writes)
        board = self._board
        if not board.rtl:
            return JobReport(board.engine.run(Dma(board.memories), base, count)), []
        report = rtl_jobs.run_job(board.rtl, base, count, job_id, max_cycles)
        if board.chip and board.chip.npu:
            board.chip.npu.reset()
            board.chip.forget_registers()
        return report, self.take_violations()

    def restart_npu(self, seed: int | None) -> None:
        if self._board.rtl and seed is not None:
            self._board.rtl.seed = seed
        self._board.reset_npu()

    def take_violations(self) -> list[str]:
        return self._board.rtl.monitor.take_violations() if self._board.rtl else []

    def trace(self, file: Path | None) -> None:
        assert self._board.rtl
        self._board.rtl.trace(file)

    def take_log(self) -> BusLog | None:
        """Of the last job, while there is a waveform."""
        assert self._board.rtl
        return self._board.rtl.monitor.log

    def _serve(self) -> None:
        try:
            name, arguments = self._connection.recv()
            try:
                answer = getattr(self, name)(*arguments)
            except BusError:
                answer = None
            self._connection.send(answer)
        except (EOFError, ConnectionError):
            self._selector.unregister(self._connection)
