"""Timeouts and resends, on a clock that only the test moves."""

from collections import deque
from types import SimpleNamespace

import pytest

from harness.link import session as session_module
from harness.link.frames import FrameDecoder
from harness.link.protocol import REPLY, REPLY_BIT, FrameKind, ReplyStatus
from harness.link.session import LinkError, Session
from harness.link.wire import Wire

DATA = bytes(range(256)) * 6


class SlowBoard:
    """Takes and sends `rate` bytes a second, whatever the port's baud rate."""

    baud = 921_600

    def __init__(self, monkeypatch, rate, damage=bytes, data=DATA):
        self.now, self.requests_at, self.coming = 1.0, [], deque()
        self._rate, self._damage, self._data, self._busy_until = rate, damage, data, 0
        monkeypatch.setattr(session_module, "time", SimpleNamespace(monotonic=lambda: self.now))

    def write(self, data):
        self.requests_at.append(self.now - 1)
        self._busy_until = max(self._busy_until, self.now) + len(data) / self._rate
        *_, request = FrameDecoder().feed(data)
        body = REPLY.pack(len(self._data), 0) + self._data
        reply = request._replace(kind=request.kind | REPLY_BIT, detail=ReplyStatus.OK, body=body)
        self.send(self._damage(b"\0" + reply.encode()))

    def send(self, data):
        for byte in data:
            self._busy_until = max(self._busy_until, self.now) + 1 / self._rate
            self.coming.append((self._busy_until, byte))

    def read(self, seconds):
        if self.coming and self.coming[0][0] <= self.now + seconds:
            at, byte = self.coming.popleft()
            self.now = max(self.now, at)
            return bytes([byte])
        self.now += seconds
        return b""


def session_with(board, timeout):
    return Session(Wire(board), 1536, timeout)


@pytest.mark.parametrize(("rate", "timeout"), [(100, 5), (100, 600), (2, 600)])
def test_a_slow_reply_needs_no_resend(monkeypatch, rate, timeout):
    board = SlowBoard(monkeypatch, rate)
    assert session_with(board, timeout).request(FrameKind.READ).data == DATA
    assert len(board.requests_at) == 1


def test_a_burst_is_given_the_time_that_earlier_requests_needed(monkeypatch):
    board = SlowBoard(monkeypatch, 100, data=b"ok")
    session = session_with(board, 600)
    session.request(FrameKind.HELLO)
    session.request(FrameKind.WRITE, writes=[(0, bytes(32 * 1536))])
    assert len(board.requests_at) == 2 and board.now > 490


@pytest.mark.parametrize("timeout", [5, 600])
def test_resends_follow_the_timeout(monkeypatch, timeout):
    board = SlowBoard(monkeypatch, 1e5, lambda reply: b"")
    with pytest.raises(LinkError, match=f"for {timeout}.0 s; nothing came"):
        session_with(board, timeout).request(FrameKind.READ)
    assert [at / timeout for at in board.requests_at] == pytest.approx([0, 0.1, 0.3, 0.7], abs=0.02)
    assert board.now - 1 == pytest.approx(timeout, abs=0.1)


def test_a_reply_that_breaks_off_is_asked_for_again(monkeypatch):
    cuts = iter([100, None])
    board = SlowBoard(monkeypatch, 100, lambda reply: reply[: next(cuts)])
    assert session_with(board, 5).request(FrameKind.READ).data == DATA
    assert len(board.requests_at) == 2


def test_replies_that_are_always_damaged_are_named(monkeypatch):
    board = SlowBoard(monkeypatch, 100, lambda reply: reply[:-3] + b"\0", b"short")
    with pytest.raises(LinkError, match="40 times, and each time the reply was damaged"):
        session_with(board, 600).request(FrameKind.READ)


@pytest.mark.parametrize("text", [b"tick\r\n", b"tick\0"])
def test_endless_other_output_neither_shortens_nor_lengthens_the_wait(monkeypatch, text):
    board = SlowBoard(monkeypatch, 10, lambda reply: b"")
    board.send(text * 2000)
    with pytest.raises(LinkError, match="only bytes that are no valid reply"):
        session_with(board, 600).request(FrameKind.READ)
    assert board.now - 1 == pytest.approx(600, abs=1)
