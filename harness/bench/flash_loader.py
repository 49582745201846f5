"""A board's SPI NOR flash, through firmware/flash/loader.c. Addresses count from the start of the part."""

import os
import re
import tempfile
import time
import zlib
from collections.abc import Sequence
from pathlib import Path

from harness.bench.board import Board
from harness.errors import BenchError
from harness.folders import state_folder
from harness.link.protocol import unpack_words
from harness.link.session import Write
from harness.npu.descriptor import Span
from harness.steps import step
from harness.toolchain.firmware import build_flash_loader
from harness.toolchain.flash_image import SECTOR_BYTES, whole_sectors

PARTS = {"EF 40 18": "W25Q128, 3.3 V", "EF 60 18": "W25Q128, 1.8 V"}
BLANK_SECTOR = b"\xff" * SECTOR_BYTES
COMMAND_SECONDS = 20

_IDENTIFY, _DIGEST, _READ, _WRITE, _ENABLE_QUAD = range(5)
_MAX_DIGESTS = 64
# Status registers 1 and 2, as one number.
_BLOCK_PROTECT, _QUAD_ENABLE, _COMPLEMENT_PROTECT = 0x1C, 0x200, 0x4000


class FlashLoader:
    """Loads the loader, and refuses a part whose commands it does not know."""

    def __init__(self, board: Board) -> None:
        assert board.spec.flash
        self._board, self._mapped_at = board, board.spec.flash.base
        self._image = build_flash_loader(board.spec)
        board.load(self._image)
        self._identify(_IDENTIFY)

    @property
    def quad_enabled(self) -> bool:
        return bool(self._status & _QUAD_ENABLE)

    @property
    def description(self) -> str:
        protected = ", block protection set" if self._is_protected else ""
        quad = "set" if self.quad_enabled else "clear"
        return f"JEDEC id {self._jedec_id} ({PARTS[self._jedec_id]}), QE {quad}{protected}"

    def enable_quad(self) -> None:
        self._identify(_ENABLE_QUAD)
        if not self.quad_enabled:
            raise BenchError(
                "flash",
                f"the quad-enable bit stays clear, expected it set, as booting needs it; {self._advice}",
            )

    def digests(self, span: Span) -> list[int]:
        """The CRC-32 of each sector."""
        found: list[int] = []
        for address in range(span.address, span.end, _MAX_DIGESTS * SECTOR_BYTES):
            count = min(_MAX_DIGESTS, (span.end - address) // SECTOR_BYTES)
            found += unpack_words(self._call([_DIGEST, address, count]))
        return found

    def read(self, span: Span) -> bytes:
        """Whole sectors."""
        sectors = zip(range(span.address, span.end, SECTOR_BYTES), self.digests(span), strict=True)
        blank = zlib.crc32(BLANK_SECTOR)
        return b"".join(BLANK_SECTOR if digest == blank else self.read_sector(at) for at, digest in sectors)

    def read_sector(self, address: int) -> bytes:
        return self._call([_READ, address])

    def write_sector(self, address: int, data: bytes) -> None:
        """Erase, program and verify."""
        buffer = self._image.address("hil_sector")
        if data == BLANK_SECTOR:
            self._board.fill(Span(buffer, SECTOR_BYTES), 0xFFFF_FFFF)
        reply = self._call([_WRITE, address], [] if data == BLANK_SECTOR else [(buffer, data)])
        if unpack_words(reply)[0] != zlib.crc32(data):
            raise _mismatch(address, data, self.read_sector(address), f"after writing it; {self._advice}")
        self.check_mapped(address, data)

    def check_mapped(self, address: int, data: bytes) -> None:
        """The board boots through the memory map, which reads on four lanes and not on one."""
        if self._board.digests([Span(self._mapped_at + address, len(data))]) != [zlib.crc32(data)]:
            seen = self._board.read(self._mapped_at + address, len(data))
            why = "through the memory map, though one lane reads it rightly; check the lines IO2 and IO3"
            raise _mismatch(address, data, seen, why)

    def check_unprotected(self) -> None:
        if self._is_protected:
            raise BenchError("flash", f"read {self.description}, expected no protection; {self._advice}")

    @property
    def _is_protected(self) -> bool:
        nothing = _BLOCK_PROTECT if self._status & _COMPLEMENT_PROTECT else 0
        return self._status & _BLOCK_PROTECT != nothing

    @property
    def _advice(self) -> str:
        if not self._is_protected:
            return "check the part's supply and its /WP pin, or replace a worn part"
        return (
            f"the part is write-protected (status registers {self._status & 0xFF:#04x} and "
            f"{self._status >> 8:#04x}): raise /WP and clear the block-protect bits with a flash programmer"
        )

    def _identify(self, action: int) -> None:
        identity, first, second = unpack_words(self._call([action]))
        self._jedec_id = identity.to_bytes(3, "little").hex(" ").upper()
        self._status = first | second << 8
        if self._jedec_id not in PARTS:
            raise BenchError(
                "flash",
                f"read JEDEC id {self._jedec_id}, expected {' or '.join(PARTS)}; "
                "check that a W25Q128 is fitted, and its supply, select, clock and data lines",
            )

    def _call(self, arguments: Sequence[int], writes: Sequence[Write] = ()) -> bytes:
        if reply := self._board.call(arguments, seconds=COMMAND_SECONDS, writes=writes, uses_npu=False):
            return reply
        raise BenchError(
            "flash",
            "a command did not finish: the controller is absent or failed, or the part stays busy; "
            "cycle the board's power and try again, or state `memories: {flash: null}` if it has no flash",
        )


def _mismatch(address: int, expected: bytes, seen: bytes, circumstances: str) -> BenchError:
    for at, (right, byte) in enumerate(zip(expected, seen, strict=True), address):
        if byte != right:
            return BenchError(
                "flash", f"read {byte:#04x} at {at:#010x}, expected {right:#04x}, {circumstances}"
            )
    return BenchError(
        "flash", f"two reads from {address:#010x} on gave different bytes; check the part's wiring"
    )


def store_in_flash(board: Board, mapped_at: int, data: bytes) -> list[str]:
    """Write those sectors that differ, and return what a user should be told. It may replace the module."""
    assert board.spec.flash
    if board.digests([Span(mapped_at, len(data))]) == [zlib.crc32(data)]:
        return []
    with step("write the flash"):
        loader, start, data = FlashLoader(board), mapped_at - board.spec.flash.base, whole_sectors(data)
        notes, present = [], loader.read(Span(start, len(data)))
        if not loader.quad_enabled:
            loader.enable_quad()
            notes.append("the quad-enable bit was clear, and has been set")
        if present != data and present.strip(b"\xff"):
            copy = keep_copy(f"{board.name}-from-{start:#x}", present)
            notes.append(f"what the flash held from {start:#x} on is in {copy}")
        sectors = (slice(at, at + SECTOR_BYTES) for at in range(0, len(data), SECTOR_BYTES))
        changed = [sector for sector in sectors if data[sector] != present[sector]]
        for sector in changed:
            loader.write_sector(start + sector.start, data[sector])
        loader.check_mapped(start, data)
    return [*notes, f"wrote {len(changed)} of the flash's sectors from {start:#x} on"]


def keep_copy(name: str, data: bytes) -> Path:
    """On the disk before the first erase, and never in the place of an earlier copy."""
    folder = state_folder() / "flash"
    prefix = re.sub(r"[^\w.-]", "_", name[-80:]) + time.strftime("-%Y%m%d-%H%M%S-")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, prefix=prefix, suffix=".partial", delete=False) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        return Path(file.name).rename(Path(file.name).with_suffix(".bin"))
    except OSError as error:
        raise BenchError(
            "flash", f"no copy can be kept in {folder}: {error.strerror}; nothing was written"
        ) from None
