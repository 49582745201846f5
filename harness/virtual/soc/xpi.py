"""The XPI flash controller: programmable sequences, indirect commands, status polling, mapped reads."""

from collections import deque
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, Protocol

from harness.virtual.soc.memories import Memories
from harness.virtual.soc.timeline import Timeline

XPI_BASE = 0x1000_9000
CONTROLLER_HZ = 36e6
FIFO_WORDS = 64

ID, VERSION, CTRL, STATUS, COMMAND, INTR_STATE = 0x00, 0x04, 0x0C, 0x10, 0x14, 0x24
FIFO_CTRL, FIFO_STATUS, TXDATA, RXDATA, ADDRESS, COUNT, CONFIG = range(0x38, 0x54, 4)
POLL_CONFIG, POLL_MASK, POLL_MATCH, POLL_INTERVAL, POLL_TIMEOUT = range(0x54, 0x68, 4)
LUT = range(0x200, 0x300, 4)

START, POLL, ABORT = 1, 2, 4
INDIRECT_BUSY, POLL_BUSY = 4, 8
DONE, MATCHED, SEQUENCE_ERROR, TIMED_OUT, ABORTED = 0x01, 0x02, 0x20, 0x40, 0x80
FLUSH_TX, FLUSH_RX = 1 << 16, 1 << 17
BOOT_READ = (0x2818_10EB, 0x4004_38F0, 0x0000_6800, 0)


class PhaseKind(IntEnum):
    STOP, COMMAND, ADDRESS, MODE, DUMMY, SEND, RECEIVE = range(7)


class Phase(NamedTuple):
    step: int
    lanes: int
    operand: int


class SerialFlash(Protocol):
    busy_seconds: float  # that the last command keeps the part busy for; 0 once `finish` is called

    @property
    def quad_enabled(self) -> bool: ...

    def transfer(self, sent: bytes, count: int, lanes: int, now: float) -> bytes: ...

    def finish(self) -> None: ...


class Xpi:
    def __init__(self, timeline: Timeline, memories: Memories, flash: SerialFlash) -> None:
        self._timeline = timeline
        self._memories = memories
        self._flash = flash
        self._values = dict.fromkeys((FIFO_CTRL, *range(ADDRESS, POLL_TIMEOUT + 4, 4), *LUT), 0)
        self._values.update(zip(LUT, BOOT_READ, strict=False))
        self._enabled = 1
        self._busy = self._events = 0
        self._to_send = bytearray()
        self._received: deque[int] = deque()
        self._awaited: int | None = None  # bytes that a started command needs from the FIFO
        self._answer = b""
        self._on_the_wire = False
        self._shown: tuple[bool, bool] | None = None
        self._show_flash()

    def read(self, offset: int) -> int | None:
        if offset == RXDATA and self._received:
            word = self._received.popleft()
            self._end_if_drained()
            return word
        sending, received = min(len(self._to_send) // 4, FIFO_WORDS), min(len(self._received), FIFO_WORDS)
        tx_full = sending == FIFO_WORDS and self._awaited is None
        return {
            ID: 0x5850_4932,
            VERSION: 0x0002_0000,
            CTRL: self._enabled,
            STATUS: self._enabled | self._busy,
            INTR_STATE: self._events,
            FIFO_STATUS: tx_full | (not sending) << 1 | (received == FIFO_WORDS) << 2 | (not received) << 3,
        }.get(offset, self._values.get(offset))

    def write(self, offset: int, value: int) -> bool:
        if offset == TXDATA and (len(self._to_send) < 4 * FIFO_WORDS or self._awaited is not None):
            self._to_send += value.to_bytes(4, "little")
            self._send_if_supplied()
        elif offset == INTR_STATE:
            self._events &= ~value
        elif offset == COMMAND:
            return self._command(value)
        elif self._busy or (offset in LUT and self._enabled):
            return False
        elif offset == CTRL:
            self._enabled = value & 1
            self._show_flash()
        elif offset == FIFO_CTRL:
            self._values[offset] = value & ~(FLUSH_TX | FLUSH_RX)
            if value & FLUSH_TX:
                self._to_send.clear()
            if value & FLUSH_RX:
                self._received.clear()
        elif offset in self._values:
            self._values[offset] = value & 0xFFFF if offset == COUNT else value
        else:
            return False
        return True

    def _command(self, value: int) -> bool:
        if value == ABORT:
            self._end(ABORTED)
        elif self._busy or not self._enabled or value not in (START, POLL):
            return False
        elif any(phase.step > PhaseKind.RECEIVE or phase.lanes > 4 for phase in self._phases(value == POLL)):
            self._end(SEQUENCE_ERROR)
        elif value == POLL:
            self._busy = POLL_BUSY
            if self._values[POLL_TIMEOUT]:
                self._timeline.after(self._values[POLL_TIMEOUT] / CONTROLLER_HZ, self._time_out)
            self._poll()
        else:
            self._busy, self._awaited = INDIRECT_BUSY, self._length(PhaseKind.SEND, polling=False)
            self._send_if_supplied()
        return True

    def _phases(self, polling: bool) -> Iterator[Phase]:
        first = LUT[4 * (self._values[POLL_CONFIG if polling else CONFIG] >> 4 & 15)]
        for index in range(8):
            code = self._values[first + index // 2 * 4] >> index % 2 * 16 & 0xFFFF
            if code >> 12 == PhaseKind.STOP:
                return
            yield Phase(code >> 12, 1 << (code >> 10 & 3), code & 0xFF)

    def _length(self, step: PhaseKind, polling: bool) -> int:
        return sum(p.operand or self._values[COUNT] for p in self._phases(polling) if p.step == step)

    def _transfer(self, polling: bool, data: bytes) -> bytes:
        sent, lanes = b"", 1
        for step, width, operand in self._phases(polling):
            lanes = max(lanes, width)
            if step in (PhaseKind.COMMAND, PhaseKind.MODE):
                sent += bytes([operand])
            elif step == PhaseKind.ADDRESS:
                sent += self._values[ADDRESS].to_bytes(4, "big")[4 - operand // 8 :]
            elif step == PhaseKind.DUMMY:
                sent += bytes(operand // 8)
            elif step == PhaseKind.SEND:
                sent, data = sent + data, b""
        count = self._length(PhaseKind.RECEIVE, polling)
        if self._values[POLL_CONFIG if polling else CONFIG] & 3:  # no part at the other selects
            return b"\xff" * count
        was_busy = self._flash.busy_seconds
        answer = self._flash.transfer(sent, count, lanes, self._timeline.seconds)
        if self._flash.busy_seconds and not was_busy:
            self._timeline.after(self._flash.busy_seconds, self._flash_finished)
            self._show_flash()
        return answer

    def _send_if_supplied(self) -> None:
        if self._awaited is None or len(self._to_send) < self._awaited:
            return
        data, self._awaited = bytes(self._to_send[: self._awaited]), None
        del self._to_send[: -(-len(data) // 4) * 4]
        self._answer = self._transfer(False, data)
        self._on_the_wire = True
        self._timeline.after(16 * (4 + len(data) + len(self._answer)) / CONTROLLER_HZ, self._arrive)

    def _arrive(self) -> None:
        answer, self._on_the_wire = self._answer, False
        self._received.extend(
            int.from_bytes(answer[at : at + 4], "little") for at in range(0, len(answer), 4)
        )
        self._end_if_drained()

    def _end_if_drained(self) -> None:
        waiting = self._on_the_wire or self._awaited is not None or len(self._received) > FIFO_WORDS
        if self._busy == INDIRECT_BUSY and not waiting:
            self._end(DONE)

    def _poll(self) -> None:
        """The part's status changes only when it finishes, so that is when to look again."""
        status = int.from_bytes(self._transfer(True, b"")[:4], "little")
        if (status ^ self._values[POLL_MATCH]) & self._values[POLL_MASK] == 0:
            self._end(MATCHED)

    def _time_out(self) -> None:
        self._end(TIMED_OUT)

    def _end(self, event: int) -> None:
        self._timeline.cancel(self._time_out)
        self._timeline.cancel(self._arrive)
        self._busy, self._awaited, self._on_the_wire = 0, None, False
        self._events |= event

    def _flash_finished(self) -> None:
        self._flash.finish()
        self._show_flash()
        if self._busy == POLL_BUSY:
            self._poll()

    def _show_flash(self) -> None:
        boot_read = tuple(self._values[offset] for offset in LUT[:4]) == BOOT_READ
        shown = bool(self._enabled), boot_read and self._flash.quad_enabled and not self._flash.busy_seconds
        if shown != self._shown:
            self._shown = shown
            self._memories.show_flash(*shown)
