"""Watches what a simulated NPU writes, and keeps the rules that it has broken."""

from bisect import bisect_right
from contextlib import suppress
from itertools import islice, takewhile

from harness.boards.rtl import BusLog, BusWrite
from harness.jobs.memory import merged
from harness.npu.descriptor import DESCRIPTOR_BYTES, Span, unpack_descriptors
from harness.npu.registers import Status
from harness.sim.memory import BusError
from harness.virtual.soc.memories import Dma, Memories

MOST_VIOLATIONS = 4
_QUOTED_BYTES = 8


class Monitor:
    """A stray write is reported and not stored, as it might hit the firmware that must report it."""

    def __init__(self, memories: Memories) -> None:
        self._memories = memories
        self._outputs: list[Span] = []
        self._violations: list[str] = []
        self.log: BusLog | None = None  # while there is a waveform

    def expect_job(self, cycle: int, status: int, base: int, count: int) -> bool:
        """Let the job that is about to start write its outputs. False if another is running."""
        if status & (Status.BUSY | Status.DRAINING):
            return False
        self.log = self.log and BusLog(cycle)
        outputs = set()
        with suppress(BusError):
            for address in range(base, base + count * DESCRIPTOR_BYTES, DESCRIPTOR_BYTES):
                (layer,) = unpack_descriptors(self._memories.space.read(address, DESCRIPTOR_BYTES))
                outputs.add(layer.output_span)
        self._outputs = merged(span for span in outputs if span.size > 0)
        return True

    def forbid_writes(self) -> None:
        self._outputs = []

    def write(self, cycle: int, address: int, data: bytes) -> None:
        if self.log:
            self.log.writes.append(BusWrite(cycle, address, data))
        written, next_byte = Span(address, len(data)), address
        first = bisect_right(self._outputs, address, key=lambda span: span.end)
        for output in takewhile(written.overlaps, islice(self._outputs, first, None)):
            start, end = max(output.address, next_byte), min(output.end, written.end)
            if start < end:
                self._stray(cycle, next_byte, data[next_byte - address : start - address])
                with suppress(BusError):  # the NPU has been told
                    Dma(self._memories).write(start, data[start - address : end - address])
                next_byte = end
        self._stray(cycle, next_byte, data[next_byte - address :])

    def note(self, cycle: int, text: str) -> None:
        if len(self._violations) < MOST_VIOLATIONS and text not in self._violations:
            self._violations.append(text)
            if self.log:
                self.log.violations.append((cycle, text))

    def take_violations(self) -> list[str]:
        taken, self._violations = self._violations, []
        return taken

    def _stray(self, cycle: int, address: int, data: bytes) -> None:
        if data:
            quoted = data[:_QUOTED_BYTES].hex(" ") + " ..." * (len(data) > _QUOTED_BYTES)
            self.note(cycle, f"stray write at {address:#010x}, outside the job's outputs: {quoted}")
