"""The numbers and layouts of the UART protocol (firmware/runner, docs/reference/link.md)."""

import struct
from enum import IntEnum

VERSION = 1
SLOTS = 32
BITS_PER_BYTE = 11  # at the most: the host sends two stop bits
REPLY_UNIT = 16

HEADER = struct.Struct("<IHBB")  # token, sequence, kind, detail
REQUEST = struct.Struct("<II")  # the slots it needs, the offset into the reply
REPLY = struct.Struct("<II")  # the whole reply's size, this part's offset
REPLY_BIT = 0x80


class FrameKind(IntEnum):
    DATA = 0
    HELLO = 1
    WRITE = 2
    READ = 3
    PEEK = 4
    POKE = 5
    CLOCKS = 6
    FILL = 7
    DIGEST = 8
    JOB = 9
    CALL = 10


class ReplyStatus(IntEnum):
    OK = 0
    ACCEPTED = 1
    MISSING = 2
    NO_SESSION = 3
    TRAP = 4
    REFUSED = 5


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def unpack_words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 4}I", data)
