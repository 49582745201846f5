"""What `hil console` makes of a UART's bytes."""

import random

from harness.bringup.report import UartLines
from harness.link.frames import Frame
from harness.link.protocol import REPLY, REPLY_BIT, FrameKind, ReplyStatus, words

PEEK = Frame(
    0xABC, 7, FrameKind.PEEK | REPLY_BIT, ReplyStatus.OK, REPLY.pack(4, 0) + words(0x12345678)
).encode()


def lines_of(*pieces):
    lines = UartLines()
    return [line for piece in (*pieces, b"") for line in lines.feed(piece)]


def test_text_and_frames_come_out_the_same_wherever_the_reads_end():
    stream = b"boot\r\nready\r\n\0" + PEEK + b"bye"
    for cut in range(1, len(stream)):
        assert lines_of(stream[:cut], stream[cut:]) == [
            "text   boot",
            "text   ready",
            "frame  00000abc #7 PEEK reply OK, 4 bytes: 78563412",
            "text   bye",
        ]


def test_a_whole_line_is_shown_at_once():
    assert list(UartLines().feed(b"hello\n")) == ["text   hello"]


def test_control_characters_stay_text():
    assert lines_of(b"\x1b[2J\x07a\rb\xff\xc2\x9b[bold]\n") == [r"text   \x1b[2J\x07a\rb\xff\x9b[bold]"]
    noise = random.Random(0).randbytes(20_000)
    frames = [Frame(1, 1, kind, 200, noise[:100]).encode() for kind in range(256)]
    assert all(line.replace("\t", "").isprintable() for line in lines_of(noise, b"\0", *frames))
