"""Requests that run exactly once, over a line that loses and damages bytes.

The data for a request goes first, as a burst of frames that the board keeps as they arrive. The request
names the slots of that burst, and the board runs it only when it has them all. The host sends nothing
new until the reply, so the board's FIFO never fills while it computes.
"""

import contextlib
import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from harness.errors import BenchError
from harness.link.frames import MAX_ENCODED_BYTES, Frame, FrameDecoder, Noise
from harness.link.protocol import REPLY, REPLY_BIT, REPLY_UNIT, REQUEST, SLOTS, FrameKind, ReplyStatus, words
from harness.link.wire import Wire

# With this much data a frame fits the 64-byte buffer of the smallest USB adapters.
SMALL_FRAME_BYTES = 32
# Rounds with no progress before frames are taken to be too long for the line.
ROUNDS_BEFORE_SMALL_FRAMES = 6
# Rounds in a row in which the board answers to no avail, before giving up.
MAX_ROUNDS = 40
MAX_REPLY_BYTES = 1 << 28
# Host scheduling and a USB adapter's latency timer, on top of the time on the wire.
TURNAROUND_SECONDS = 0.25
# A request is first sent again when this share of the timeout has passed in silence.
RESEND_SHARE = 0.1
# What a USB adapter or a network adds to an exchange, whatever its size.
LATENCY_SECONDS = 0.02
FRAME_OVERHEAD_BYTES = 48

Write = tuple[int, bytes]


class LinkError(BenchError):
    """The port works, but the runner gave no usable answer."""

    def __init__(self, message: str) -> None:
        super().__init__("link", message)


class RestartedError(LinkError):
    def __init__(self) -> None:
        super().__init__("the runner no longer knows this run's token: the board was reset")


@dataclass(frozen=True)
class Reply:
    status: int
    data: bytes
    total: int = 0
    offset: int = 0


@dataclass
class _Round:
    """One sending of a request, and what came back."""

    started: float
    resend_at: float
    give_up: float
    first_byte_at: float | None = None
    answered: bool = False  # a reply came, or at least the beginning of one
    reply: Reply | None = None


class _BurstsAreLostError(Exception):
    pass


def resend_seconds(timeout: float) -> float:
    """The silence after which a board with this timeout is asked again."""
    return max(TURNAROUND_SECONDS, RESEND_SHARE * timeout)


class Session:
    def __init__(self, wire: Wire, frame_bytes: int, timeout: float) -> None:
        self.wire = wire
        self.frame_bytes = frame_bytes
        self.timeout = timeout
        self._decoder = FrameDecoder()
        self._token = secrets.randbits(32)
        self._sequence = 0
        # The least seconds for a byte in which the board has taken a request. A simulated one needs many.
        self._pace: float | None = None
        self._meanwhile: Callable[[], None] | None = None

    @contextlib.contextmanager
    def while_working(self, meanwhile: Callable[[], None] | None) -> Iterator[None]:
        """Call `meanwhile` each time that the board is seen at a request that it has accepted."""
        self._meanwhile = meanwhile
        try:
            yield
        finally:
            self._meanwhile = None

    def request(
        self, kind: FrameKind, arguments: bytes = b"", writes: Iterable[Write] = (), seconds: float = 0
    ) -> Reply:
        """Store `writes`, then run one command, which may take `seconds` on the board."""
        writes = list(writes)
        try:
            return self._request(kind, arguments, writes, seconds)
        except _BurstsAreLostError:
            return self._request(kind, arguments, writes, seconds)

    def hand_over(self, kind: FrameKind, arguments: bytes) -> bytes:
        """Start a command that never answers, and return what followed its acceptance.

        It is sent only once, as a second request would reach whatever the first has started.
        """
        self._sequence = (self._sequence + 1) & 0xFFFF
        self._send(kind, REQUEST.pack(0, 0) + arguments, [], 0)
        accepted = Frame(self._token, self._sequence, kind | REPLY_BIT, ReplyStatus.ACCEPTED).encode()
        heard, deadline = b"", time.monotonic() + self.timeout
        while accepted not in heard:
            if (left := deadline - time.monotonic()) <= 0:
                raise LinkError(f"the runner did not accept {kind.name} within {self.timeout:g} s")
            heard = heard[-len(accepted) :] + self.wire.read(left)
        return heard.partition(accepted)[2]

    def _request(self, kind: FrameKind, arguments: bytes, writes: list[Write], seconds: float) -> Reply:
        chunks = _chunks(writes, self.frame_bytes)
        if self.frame_bytes <= SMALL_FRAME_BYTES:
            for chunk in chunks:
                if (reply := self._exchange(FrameKind.WRITE, chunk, [], 0)).status != ReplyStatus.OK:
                    return reply
        burst = list(islice(chunks, SLOTS))
        while following := list(islice(chunks, SLOTS)):
            if (reply := self._exchange(FrameKind.WRITE, words(0), burst, 0)).status != ReplyStatus.OK:
                return reply
            burst = following
        return self._exchange(kind, arguments, burst, seconds)

    def _exchange(self, kind: FrameKind, arguments: bytes, burst: list[bytes], seconds: float) -> Reply:
        self._sequence = (self._sequence + 1) & 0xFFFF
        first = self._until_answered(kind, arguments, burst, seconds, 0)
        if first.total > MAX_REPLY_BYTES:
            raise LinkError(f"the board announced a reply of {first.total:,} bytes")
        data = bytearray(first.data)
        while len(data) < first.total:
            part = self._until_answered(kind, arguments, [], 0, len(data))
            if part.status != first.status:
                return part
            data += part.data
        return Reply(first.status, bytes(data))

    def _until_answered(
        self, kind: FrameKind, arguments: bytes, burst: list[bytes], seconds: float, offset: int
    ) -> Reply:
        needs = to_send = missing = (1 << len(burst)) - 1
        body = REQUEST.pack(needs, offset) + arguments
        began, backoff, give_up = time.monotonic(), self._resend_seconds, 0.0
        rounds = vain_answers = 0
        heard = False
        while True:
            started, first = time.monotonic(), not give_up
            size = self._send(kind, body, burst, to_send)
            on_wire = self._seconds_for(size) + self.wire.seconds_for(self.frame_bytes + FRAME_OVERHEAD_BYTES)
            if to_send or first:
                give_up = started + on_wire + seconds + self.timeout
            this = _Round(started, started + on_wire + backoff, give_up)
            self._await(this, kind, offset, eager=rounds < MAX_ROUNDS)
            reply, give_up = this.reply, this.give_up
            if reply and reply.status == ReplyStatus.NO_SESSION:
                raise RestartedError
            if reply and reply.status != ReplyStatus.MISSING:
                if first:
                    self._note_pace(this, size)
                return reply
            to_send = int.from_bytes(reply.data, "little") & needs if reply else 0
            progress = reply and to_send != missing
            rounds, vain_answers = (0, 0) if progress else (rounds + 1, vain_answers + this.answered)
            missing = to_send or missing
            heard |= this.first_byte_at is not None
            backoff = backoff * 2 if this.first_byte_at is None else self._resend_seconds
            if vain_answers >= MAX_ROUNDS:
                what = "its data did not arrive" if reply else "the reply was damaged"
                raise LinkError(f"sent {kind.name} {MAX_ROUNDS} times, and each time {what}")
            if not reply and time.monotonic() >= give_up:
                came = "only bytes that are no valid reply came" if heard else "nothing came"
                raise LinkError(f"awaited the reply to {kind.name} for {give_up - began:.1f} s; {came}")
            self.wire.traffic.retries += 1
            if rounds >= ROUNDS_BEFORE_SMALL_FRAMES and heard and self.frame_bytes > SMALL_FRAME_BYTES:
                self.wire.note("long frames do not get through; going on with short ones")
                self.frame_bytes = SMALL_FRAME_BYTES
            # A MISSING reply proves that the request has not run, so it may be made anew.
            if reply and burst and self.frame_bytes <= SMALL_FRAME_BYTES:
                raise _BurstsAreLostError

    @property
    def _resend_seconds(self) -> float:
        return resend_seconds(self.timeout)

    def _seconds_for(self, size: int) -> float:
        """How long the board may need to take `size` bytes."""
        return max(self.wire.seconds_for(size), min(2 * (self._pace or 0) * size, self.timeout))

    def _note_pace(self, this: _Round, size: int) -> None:
        assert this.first_byte_at
        pace = max(0, this.first_byte_at - this.started - LATENCY_SECONDS) / size
        self._pace = pace if self._pace is None else min(self._pace, pace)

    def _send(self, kind: FrameKind, body: bytes, burst: list[bytes], slots: int) -> int:
        """Returns the number of bytes sent."""
        frames = [
            Frame(self._token, self._sequence, FrameKind.DATA, slot, chunk).encode()
            for slot, chunk in enumerate(burst)
            if slots >> slot & 1
        ]
        request = Frame(self._token, self._sequence, kind, self.frame_bytes // REPLY_UNIT, body).encode()
        # The extra delimiters keep one damaged byte from taking the request with it.
        data = b"".join([b"\0", *frames, b"\0" if frames else b"", request])
        self.wire.write(data)
        return len(data)

    def _await(self, this: _Round, kind: FrameKind, offset: int, eager: bool) -> None:
        """Listen until the reply comes, or it is time to ask again or to give up."""
        size = 0
        while True:
            left = min(this.resend_at, this.give_up) - time.monotonic()
            meanwhile = self._meanwhile if this.resend_at == math.inf else None
            data = self.wire.read(0 if meanwhile else max(0, left))
            if meanwhile and not data and left > 0:
                meanwhile()
            now = time.monotonic()
            if data:
                this.first_byte_at = this.first_byte_at or now
                self._take(this, data, kind, offset, eager)
                if this.reply:
                    return
                size += len(data)
                if size <= 2 * MAX_ENCODED_BYTES and self._reply_is_arriving(kind):
                    this.answered = True
                    this.resend_at = now + self._resend_seconds
                    this.give_up = max(this.give_up, now + self.timeout)
                    continue
                if self._decoder.mid_frame:
                    this.resend_at = min(this.resend_at, now + self._resend_seconds)
            if left <= 0:
                # The rest of a reply may yet come, and the delimiter before the next one cuts it off.
                if self._decoder.mid_frame and not self._reply_is_arriving(kind):
                    self.wire.note_noise(self._decoder.flush().data)
                return

    def _reply_is_arriving(self, kind: FrameKind) -> bool:
        return self._decoder.may_be(self._token, self._sequence, kind | REPLY_BIT)

    def _take(self, this: _Round, data: bytes, kind: FrameKind, offset: int, eager: bool) -> None:
        assert this.first_byte_at
        for item in self._decoder.feed(data):
            if isinstance(item, Noise):
                self.wire.note_noise(item.data)
                if eager:
                    # Most likely a banner or our reply, damaged: ask again once the line falls silent.
                    # Where the noise came slowly, so does what follows it.
                    now = time.monotonic()
                    slowness = min(now - this.first_byte_at, self._resend_seconds)
                    quiet = LATENCY_SECONDS + self.wire.seconds_for(FRAME_OVERHEAD_BYTES) + slowness
                    this.resend_at = min(this.resend_at, now + quiet)
            elif reply := self._parse(item, kind, offset):
                this.answered = True
                if reply.status == ReplyStatus.ACCEPTED:
                    this.resend_at = math.inf
                else:
                    this.reply = reply

    def _parse(self, frame: Frame, kind: FrameKind, offset: int) -> Reply | None:
        """Only this run's token and this request's number count, so an old reply never does."""
        if (frame.token, frame.sequence, frame.kind) != (self._token, self._sequence, kind | REPLY_BIT):
            return None
        if len(frame.body) <= REPLY.size:
            return Reply(frame.detail, b"") if not (offset and frame.detail == ReplyStatus.OK) else None
        total, start = REPLY.unpack_from(frame.body)
        if frame.detail == ReplyStatus.OK and start != offset:
            return None
        return Reply(frame.detail, frame.body[REPLY.size :], total, start)


def _chunks(writes: list[Write], size: int) -> Iterator[bytes]:
    for address, data in writes:
        # A short first chunk aligns the others, which the board then copies by words.
        start = -address % 4 if len(data) > size else 0
        if start:
            yield words(address) + data[:start]
        for at in range(start, len(data), size):
            yield words(address + at) + data[at : at + size]
