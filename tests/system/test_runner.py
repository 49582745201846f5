"""The firmware's command loop and start-up, on the virtual board."""

import random
import zlib

import pytest

from harness.errors import BenchError, InputError
from harness.link.frames import Frame, FrameDecoder
from harness.link.protocol import REQUEST, FrameKind, ReplyStatus, words
from harness.link.reports import TrapError
from harness.npu.descriptor import Span
from harness.toolchain.firmware import build_module
from testkit.benches import session_on

RAM = 0x3800_0000
UART_ERRORS, OVERRUN = 0x1000_1030, 1
HP_RELEASE, NPU_OWNER, CLOCK_SELECT = 0x1000_B0A4, 0x2000_A220, 0x1000_B0B8
MODULE = b"""#include <hil/module.h>
static uint32_t calls;
__attribute__((noinline)) void goes_wrong(void) { __asm__ volatile(".word 0x0250000b"); }
hil_reply_t hil_module_main(const uint32_t a[HIL_MODULE_ARGUMENTS])
{
    if (a[0] == 1) goes_wrong();
    if (a[0] == 2) for (;;) {}
    ++calls;
    return (hil_reply_t){&calls, sizeof calls};
}
"""


@pytest.fixture(scope="module")
def connected(tmp_path_factory):
    with session_on(tmp_path_factory.mktemp("runner")) as session:
        session.board.connect()
        yield session.board


@pytest.fixture
def board(connected):
    connected.load(build_module(connected.spec, {"main.c": MODULE}))
    return connected


def send_raw(board, *frames):
    """The replies to frames that the host's session would never send."""
    wire, decoder, replies = board.strategy.wire, FrameDecoder(), []
    for frame in frames:
        wire.write(b"\0" + frame.encode())
    while data := wire.read(0.5 if replies else 10):
        replies += decoder.feed(data)
    return [reply for reply in replies if reply.detail != ReplyStatus.ACCEPTED]


def test_bytes_arrive_at_any_size_and_alignment_with_no_overrun(board):
    rng = random.Random(1)
    for size in (1, 3, 241, 242, 243, 254, 1535, 1536, 1537, 60_001):
        address = RAM + rng.randrange(64)
        data = rng.choice([rng.randbytes(size), bytes(size), b"\xff" * size])
        board.write(address, data)
        assert board.read(address, size) == data
        assert board.digests([Span(address, size)]) == [zlib.crc32(data)]
    assert not board.strategy.runner.peek(UART_ERRORS) & OVERRUN


def test_fill_keeps_to_its_span(board):
    board.write(RAM, bytes(16))
    board.fill(Span(RAM + 1, 10), 0x04030201)
    assert board.read(RAM, 12) == bytes([0, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 0])


def test_the_runners_own_memory_is_not_written(board):
    for address in (board.spec.layout.runner.base, board.spec.layout.fast.base - 1, 0x1000_1000):
        with pytest.raises(InputError, match="not RAM that the runner leaves free"):
            board.write(address, b"ab")


def test_a_trap_gives_cause_address_and_symbol_and_leaves_the_board_usable(board):
    address = board.strategy.module.address("goes_wrong")
    with pytest.raises(TrapError, match=rf"illegal instruction at {address:#010x} \(goes_wrong\+0x0\)"):
        board.call([1], seconds=1)
    assert board.call([1], seconds=1, skip_thead=True) == words(1)


def test_a_module_that_never_returns_is_stopped(board):
    with pytest.raises(TrapError, match="time limit reached"):
        board.call([2], seconds=0.05)
    assert board.call([0], seconds=1) == words(1)


def test_a_request_runs_once_and_only_with_its_data_and_its_token(board):
    call = board.strategy.module.id.encode()[:4] + words(10**6, 0, 0, 0, 0, 0, 0)
    request = Frame(42, 2, FrameKind.CALL, 96, REQUEST.pack(0b1, 0) + call)
    data = Frame(42, 2, FrameKind.DATA, 0, words(RAM) + b"new")
    assert [reply.detail for reply in send_raw(board, request)] == [ReplyStatus.NO_SESSION]
    send_raw(board, Frame(42, 1, FrameKind.HELLO, 96, REQUEST.pack(0, 0)))
    assert [reply.detail for reply in send_raw(board, data._replace(token=43), request)] == [
        ReplyStatus.MISSING
    ]
    assert send_raw(board, data, request)[0].body.endswith(words(1))
    assert send_raw(board, data._replace(body=words(RAM) + b"old"), request)[0].body.endswith(words(1))
    board.strategy.resynchronize()
    assert board.read(RAM, 3) == b"new"


def test_another_module_than_the_one_named_is_not_called(board):
    board.write(board.spec.layout.module.base, b"zzzz")
    with pytest.raises(BenchError, match="another one"):
        board.call([0], seconds=1)


@pytest.mark.parametrize(
    ("register", "problem"), [(HP_RELEASE, "HP core is running"), (NPU_OWNER, "owned by")]
)
def test_start_up_notices_what_another_image_left(connected, register, problem):
    connected.strategy.runner.poke(register, 1)
    with pytest.raises(BenchError, match=f"start-up: .*{problem}"):
        connected.strategy.reload()
    connected.reset()
    assert connected.strategy.runner.peek(register) & 1 == 0


def test_start_up_puts_the_clock_back(connected):
    with connected.strategy.debugger() as port:
        port.halt()
        port.write(CLOCK_SELECT, words(1))
        assert port.read(CLOCK_SELECT, 4) == words(1)
    connected.strategy.reload()
    assert connected.strategy.runner.peek(CLOCK_SELECT) == 0
