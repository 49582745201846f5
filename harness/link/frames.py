"""Frames on the wire: a header, a body and a CRC-32, COBS-encoded and ended by a zero byte."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from cobs import cobs

from harness.link.protocol import HEADER

MAX_ENCODED_BYTES = 2048


class Frame(NamedTuple):
    token: int
    sequence: int
    kind: int
    detail: int
    body: bytes = b""

    def encode(self) -> bytes:
        content = HEADER.pack(*self[:4]) + self.body
        return bytes(cobs.encode(content + zlib.crc32(content).to_bytes(4, "little"))) + b"\0"


class Noise(NamedTuple):
    """Bytes that are no frame: a banner, another image's output, a damaged frame."""

    data: bytes


class FrameDecoder:
    def __init__(self) -> None:
        self._pending = b""

    @property
    def mid_frame(self) -> bool:
        return bool(self._pending)

    def may_be(self, token: int, sequence: int, kind: int) -> bool:
        """Whether the unfinished frame begins as one with this header does."""
        # COBS puts one byte in front, and changes only the zeros.
        pairs = zip(self._pending[1:], HEADER.pack(token, sequence, kind, 0), strict=False)
        return len(self._pending) > 1 and all(wanted in (0, byte) for byte, wanted in pairs)

    def feed(self, data: bytes) -> Iterator[Frame | Noise]:
        *ended, self._pending = (self._pending + data).split(b"\0")
        if len(self._pending) > MAX_ENCODED_BYTES:
            ended.append(self.flush().data)
        return (_decode(chunk) for chunk in ended if chunk)

    def flush(self) -> Noise:
        """Give up on the bytes that no delimiter has ended."""
        pending, self._pending = self._pending, b""
        return Noise(pending)


def _decode(chunk: bytes) -> Frame | Noise:
    try:
        decoded = cobs.decode(chunk)
    except cobs.DecodeError:
        return Noise(chunk)
    content, crc = decoded[:-4], decoded[-4:]
    if len(content) < HEADER.size or zlib.crc32(content) != int.from_bytes(crc, "little"):
        return Noise(chunk)
    token, sequence, kind, detail = HEADER.unpack_from(content)
    return Frame(token, sequence, kind, detail, content[HEADER.size :])
