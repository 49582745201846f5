"""The commands of the firmware's runner."""

import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from harness.link import protocol
from harness.link.protocol import FrameKind, ReplyStatus, unpack_words, words
from harness.link.reports import JOB_REPORT, JobReport, Trap, TrapError
from harness.link.session import LinkError, Session, Write
from harness.npu.descriptor import Span

MODULE_ARGUMENTS = 5
DIGESTS_PER_REQUEST = 4
# Generous, for a core that has no cache and waits for SDRAM at every access.
CYCLES_PER_BYTE = 100

_HELLO = struct.Struct("<I16s16s")
_CLOCKS = struct.Struct("<QQ")


@dataclass(frozen=True)
class Hello:
    image_id: str
    source_id: str  # the same for every compiler
    problem: str  # what start-up found wrong with the board


class Runner:
    def __init__(self, session: Session, core_hz: int, locate: Callable[[int], str | None]) -> None:
        self.session = session
        self._core_hz = core_hz
        self._locate = locate

    def hello(self) -> Hello:
        data = self._ask(FrameKind.HELLO)
        if len(data) < _HELLO.size or _HELLO.unpack_from(data)[0] != protocol.VERSION:
            raise LinkError(f"the board does not speak version {protocol.VERSION} of the protocol")
        texts = (*_HELLO.unpack_from(data)[1:], data[_HELLO.size :])
        return Hello(*(text.decode("ascii", "replace") for text in texts))

    def write(self, writes: Iterable[Write]) -> None:
        self._ask(FrameKind.WRITE, words(0), writes)

    def read(self, span: Span) -> bytes:
        return self._ask(FrameKind.READ, words(*span), size=span.size)

    def fill(self, span: Span, pattern: int) -> None:
        self._ask(FrameKind.FILL, words(*span, pattern), seconds=self._seconds_for(span.size))

    def digests(self, spans: Sequence[Span]) -> list[int]:
        found: list[int] = []
        for start in range(0, len(spans), DIGESTS_PER_REQUEST):
            some = spans[start : start + DIGESTS_PER_REQUEST]
            seconds = self._seconds_for(sum(span.size for span in some))
            arguments = b"".join(words(*span) for span in some)
            found += unpack_words(self._ask(FrameKind.DIGEST, arguments, seconds=seconds, size=4 * len(some)))
        return found

    def peek(self, address: int) -> int:
        return unpack_words(self._ask(FrameKind.PEEK, words(address), size=4))[0]

    def poke(self, address: int, value: int) -> None:
        self._ask(FrameKind.POKE, words(address, value))

    def clocks(self) -> tuple[int, int]:
        """The core's cycle counter and the machine timer."""
        return _CLOCKS.unpack(self._ask(FrameKind.CLOCKS, size=_CLOCKS.size))

    def run_job(
        self, base: int, count: int, job_id: int, polls: int, seconds: float, writes: Iterable[Write] = ()
    ) -> JobReport:
        data = self._ask(FrameKind.JOB, words(base, count, job_id, polls), writes, seconds, JOB_REPORT.size)
        return JobReport.parse(data, job_id)

    def call(
        self,
        module_id: str,
        arguments: Sequence[int],
        *,
        ticks: int,
        seconds: float,
        writes: Iterable[Write] = (),
        skip_thead: bool = False,
    ) -> bytes:
        return self._ask(FrameKind.CALL, _call_of(module_id, arguments, ticks, skip_thead), writes, seconds)

    def hand_over(self, module_id: str, arguments: Sequence[int]) -> bytes:
        """Call a module that does not return. Gives the first bytes that it sent."""
        return self.session.hand_over(FrameKind.CALL, _call_of(module_id, arguments, 0xFFFF_FFFF, False))

    def _seconds_for(self, size: int) -> float:
        return size * CYCLES_PER_BYTE / self._core_hz

    def _ask(
        self,
        kind: FrameKind,
        arguments: bytes = b"",
        writes: Iterable[Write] = (),
        seconds: float = 0,
        size: int | None = None,
    ) -> bytes:
        reply = self.session.request(kind, arguments, writes, seconds)
        if reply.status == ReplyStatus.TRAP and len(reply.data) == 16:
            trap = Trap(*unpack_words(reply.data))
            raise TrapError(trap, self._locate(trap.pc))
        if reply.status != ReplyStatus.OK:
            why = ": the module on the board is another one" if kind == FrameKind.CALL else ""
            raise LinkError(f"the runner refused {kind.name}{why}")
        if size is not None and len(reply.data) != size:
            raise LinkError(f"the reply to {kind.name} has {len(reply.data)} bytes, not {size}")
        return reply.data


def _call_of(module_id: str, arguments: Sequence[int], ticks: int, skip_thead: bool) -> bytes:
    padded = [*arguments, *[0] * (MODULE_ARGUMENTS - len(arguments))]
    return module_id.encode()[:4] + words(ticks, skip_thead, *padded)
