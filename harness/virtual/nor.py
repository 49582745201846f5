"""A W25Q128 serial NOR flash. Programming only clears bits, and erasing only sets them."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.boards.virtual import FlashPart
from harness.errors import as_input_error
from harness.userfiles import read_bytes

Cells = NDArray[np.uint8]

JEDEC_IDS = {"W25Q128JV": bytes.fromhex("ef4018"), "W25Q128JW": bytes.fromhex("ef6018")}
PAGE_BYTES = 256

WRITE_STATUS_1, PAGE_PROGRAM, WRITE_DISABLE, READ_STATUS_1, WRITE_ENABLE = 0x01, 0x02, 0x04, 0x05, 0x06
WRITE_STATUS_2, READ_STATUS_2, READ_ID, QUAD_READ = 0x31, 0x35, 0x9F, 0xEB
READ_HEADER_BYTES = {0x03: 4, 0x0B: 5, QUAD_READ: 5}
# Bytes, and typical seconds.
ERASES = {0x20: (4 << 10, 0.045), 0x52: (32 << 10, 0.12), 0xD8: (64 << 10, 0.15)}
CHIP_ERASES, CHIP_ERASE_SECONDS = (0x60, 0xC7), 40.0
PROGRAM_SECONDS, WRITE_STATUS_SECONDS = 0.0004, 0.01

# Status registers 1 and 2, as one number.
BUSY, WRITE_ENABLED, BLOCK_PROTECT, BOTTOM, SECTORS, STATUS_PROTECT = 0x01, 0x02, 0x1C, 0x20, 0x40, 0x80
QUAD_ENABLE, COMPLEMENT = 0x200, 0x4000
WRITABLE_STATUS = BLOCK_PROTECT | BOTTOM | SECTORS | STATUS_PROTECT | QUAD_ENABLE | COMPLEMENT


class _Change(NamedTuple):
    address: int
    target: Cells
    started: float


class NorFlash:
    """`write_protected` is a part with every block and its status register locked, and /WP tied low."""

    def __init__(
        self,
        cells: Cells,
        part: FlashPart = "W25Q128JV",
        quad_enabled: bool = True,
        write_protected: bool = False,
    ) -> None:
        self.busy_seconds = 0.0
        self._cells = cells
        self._jedec_id = JEDEC_IDS[part]
        self._locked = write_protected
        self._status = QUAD_ENABLE * quad_enabled | (BLOCK_PROTECT | STATUS_PROTECT) * write_protected
        self._change: _Change | None = None
        self._file: int | None = None

    def keep_in(self, path: Path) -> None:
        """Take the contents from a raw file, made if need be, and write every change through to it."""
        with as_input_error(path):
            self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            known = self._take(path)
            self._save(known, len(self._cells) - known)

    def load_image(self, path: Path) -> None:
        self._save(0, self._take(path))

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)

    @property
    def quad_enabled(self) -> bool:
        return bool(self._status & QUAD_ENABLE)

    def transfer(self, sent: bytes, count: int, lanes: int, now: float) -> bytes:
        """One command, from select to deselect. What the part ignores reads as all ones."""
        answer = b"\xff"
        command = sent[0] if sent else None
        if command is None or lanes != (4 if command == QUAD_READ else 1):
            pass
        elif command in (READ_STATUS_1, READ_STATUS_2):
            status = self._status | (BUSY if self.busy_seconds else 0)
            answer = bytes([status & 0xFF if command == READ_STATUS_1 else status >> 8])
        elif self.busy_seconds or (command == QUAD_READ and not self.quad_enabled):
            pass
        elif command == READ_ID:
            answer = self._jedec_id
        elif len(sent) == READ_HEADER_BYTES.get(command):
            return self._cells.take(_address(sent) + np.arange(count), mode="wrap").tobytes()
        elif sent == bytes([WRITE_ENABLE]):
            self._status |= WRITE_ENABLED
        elif sent == bytes([WRITE_DISABLE]):
            self._status &= ~WRITE_ENABLED
        elif self._status & WRITE_ENABLED and count == 0:
            self._write(command, sent, now)
        return (answer * count)[:count]

    def finish(self) -> None:
        if self._change:
            self._store(self._change.address, self._change.target)
        if self.busy_seconds:
            self._forget()

    def lose_power(self, now: float, random: np.random.Generator) -> None:
        """Of the bits that were changing, a share that grows with the time spent has changed."""
        if self._change:
            address, target, started = self._change
            share = min(max((now - started) / self.busy_seconds, 0.05), 0.95)
            reached = np.packbits(random.integers(256, size=8 * len(target), dtype=np.uint8) < 256 * share)
            self._store(address, self._cells[address : address + len(target)] & ~reached | target & reached)
        self._forget()

    def _forget(self) -> None:
        self._change, self.busy_seconds = None, 0.0
        self._status &= ~WRITE_ENABLED

    def _write(self, command: int, sent: bytes, now: float) -> None:
        if command == PAGE_PROGRAM and len(sent) > 4:
            page, column = divmod(_address(sent), PAGE_BYTES)
            latch = np.full(PAGE_BYTES, 0xFF, np.uint8)
            for at, byte in enumerate(sent[4:], column):
                latch[at % PAGE_BYTES] = byte
            start = page * PAGE_BYTES
            self._begin(start, self._cells[start : start + PAGE_BYTES] & latch, now, PROGRAM_SECONDS)
        elif command in ERASES and len(sent) == 4:
            size, seconds = ERASES[command]
            self._begin(_address(sent) & -size, np.full(size, 0xFF, np.uint8), now, seconds)
        elif command in CHIP_ERASES and len(sent) == 1:
            self._begin(0, np.full_like(self._cells, 0xFF), now, CHIP_ERASE_SECONDS)
        elif (command, len(sent)) in ((WRITE_STATUS_1, 2), (WRITE_STATUS_1, 3), (WRITE_STATUS_2, 2)):
            shift = 8 if command == WRITE_STATUS_2 else 0
            changing = 0 if self._locked else WRITABLE_STATUS & (256 ** (len(sent) - 1) - 1) << shift
            self._status = self._status & ~changing | int.from_bytes(sent[1:], "little") << shift & changing
            self.busy_seconds = WRITE_STATUS_SECONDS

    def _begin(self, address: int, target: Cells, now: float, seconds: float) -> None:
        if not (self._is_protected(address) or self._is_protected(address + len(target) - 1)):
            self._change, self.busy_seconds = _Change(address, target, now), seconds

    def _is_protected(self, address: int) -> bool:
        level, whole = (self._status & BLOCK_PROTECT) >> 2, len(self._cells)
        if level in (0, 7):
            size = whole * bool(level)
        else:
            size = min(2 << 10 << level, 32 << 10) if self._status & SECTORS else whole >> (7 - level)
        inside = address < size if self._status & BOTTOM else address >= whole - size
        return inside != bool(self._status & COMPLEMENT)

    def _take(self, path: Path) -> int:
        data = read_bytes(path, len(self._cells))
        self._cells[: len(data)] = np.frombuffer(data, np.uint8)
        return len(data)

    def _store(self, address: int, data: Cells) -> None:
        self._cells[address : address + len(data)] = data
        self._save(address, len(data))

    def _save(self, address: int, size: int) -> None:
        if self._file is not None:
            os.pwrite(self._file, self._cells[address : address + size].data, address)


def _address(sent: bytes) -> int:
    return int.from_bytes(sent[1:4], "big")
