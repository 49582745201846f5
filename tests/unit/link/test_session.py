"""The host's half of the protocol, against a board that says what each test scripts."""

import time

import pytest

from harness.errors import BenchError
from harness.link.frames import FrameDecoder
from harness.link.protocol import REPLY, REPLY_BIT, FrameKind, ReplyStatus
from harness.link.reports import JOB_REPORT, HalStatus, JobReport
from harness.link.session import RestartedError, Session
from harness.link.wire import Wire
from harness.npu.registers import Status as NpuStatus


class ScriptedBoard:
    baud = 921_600

    def __init__(self, answer):
        self._answer, self._decoder, self._waiting = answer, FrameDecoder(), b""

    def write(self, data):
        for frame in self._decoder.feed(data):
            self._waiting += b"".join(b"\0" + reply.encode() for reply in self._answer(frame))

    def read(self, seconds):
        data, self._waiting = self._waiting, b""
        time.sleep(0 if data else seconds)
        return data


def reply_to(request, data=b"", status=ReplyStatus.OK, **changes):
    body = REPLY.pack(len(data), 0) + data if data else b""
    return request._replace(kind=request.kind | REPLY_BIT, detail=status, body=body)._replace(**changes)


def ask(answer, timeout=0.3):
    return Session(Wire(ScriptedBoard(answer)), 1536, timeout).request(FrameKind.PEEK)


STALE = {
    "another run": lambda request: reply_to(request, b"old!", token=request.token ^ 1),
    "an earlier request": lambda request: reply_to(request, b"old!", sequence=request.sequence - 1),
    "another command": lambda request: reply_to(request, b"old!", kind=FrameKind.READ | REPLY_BIT),
    "an echo": lambda request: request,
}


@pytest.mark.parametrize("stale", STALE.values(), ids=STALE)
def test_an_old_reply_is_never_taken(stale):
    """After https://github.com/zephyrproject-rtos/zephyr/pull/57447"""
    assert ask(lambda request: [reply_to(request, b"new!"), stale(request)]).data == b"new!"
    with pytest.raises(BenchError, match="awaited the reply to PEEK"):
        ask(lambda request: [stale(request)])


def test_silence_ends_in_an_error_that_says_what_was_awaited():
    with pytest.raises(BenchError, match=r"PEEK for 0.3 s; nothing came"):
        ask(lambda request: [])


def test_a_board_that_forgot_the_session_was_reset():
    with pytest.raises(RestartedError):
        ask(lambda request: [reply_to(request, status=ReplyStatus.NO_SESSION)])


def test_a_board_that_never_gets_its_data_is_given_up_on():
    with pytest.raises(BenchError):
        ask(lambda request: [reply_to(request, b"\1\0\0\0", ReplyStatus.MISSING)])


def test_an_absurd_reply_size_is_refused():
    with pytest.raises(BenchError, match="announced"):
        ask(lambda request: [reply_to(request)._replace(body=REPLY.pack(2**32 - 1, 0) + b"x")])


def test_time_outs_follow_the_baud_rate():
    board = ScriptedBoard(None)
    board.baud = 115_200
    assert Wire(board).seconds_for(27_648) == pytest.approx(2.64)


def job_report(outcome=0, flags=NpuStatus.RESULT_VALID, result_id=5, counters_id=5, cycles=1):
    return JobReport.parse(
        JOB_REPORT.pack(outcome, flags, result_id, 1, 1, 0, *[0] * 4, counters_id, 0, cycles, *[0] * 9), 5
    )


def test_the_result_or_counters_of_another_job_are_no_answer():
    assert job_report().result.done and not job_report().irregularity
    assert not job_report(result_id=4).result.done
    assert "job 0x4" in job_report(counters_id=4).irregularity
    assert job_report(HalStatus.RS_ETIMEOUT, NpuStatus.BUSY).result.hung


def test_counters_keep_all_64_bits():
    """After https://github.com/google/CFU-Playground/pull/165"""
    assert job_report(cycles=2**33 + 7).result.counters.active_cycles == 2**33 + 7
