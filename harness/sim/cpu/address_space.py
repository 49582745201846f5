"""Memories in one backing store, and the page table through which the core finds them."""

import mmap

import numpy as np
from numpy.typing import NDArray

from harness.npu.descriptor import Span
from harness.sim.cpu.state import CACHE_LINES, LINE_WORDS, PAGE_BYTES, PAGE_FLAGS, READABLE, WORD, WRITABLE
from harness.sim.memory import BusError

CACHE_BYTES = 4 * LINE_WORDS * CACHE_LINES
PROGRAM_BUFFER_OFFSET = CACHE_BYTES
_RESERVED_BYTES = CACHE_BYTES + PAGE_BYTES


def _zeros(size: int) -> NDArray[np.uint8]:
    """Takes real memory only where it is touched."""
    return np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), dtype=np.uint8)


def whole_pages(span: Span) -> range:
    start, size = span
    return range(start // PAGE_BYTES, -(-(start + size) // PAGE_BYTES))


class AddressSpace:
    def __init__(self, capacity: int) -> None:
        # One page more, as a fetch reads a word ahead.
        self.bytes = _zeros(_RESERVED_BYTES + capacity + PAGE_BYTES)
        self.words = self.bytes.view(np.uint32)
        self.pages = _zeros(4 << 20).view(np.uint32)
        self._byte_view, self._page_view = self.bytes.data, self.pages.data  # quicker to index
        self._used = _RESERVED_BYTES

    def allocate(self, size: int) -> int:
        """The offset of `size` fresh bytes, a whole number of pages, in the backing store."""
        self._used += size
        return self._used - size

    def map(self, span: Span, offset: int, flags: int, address_lines: int = -1) -> None:
        """Make the bytes at `offset` appear at `span`. An address bit not in `address_lines` is stuck low."""
        pages = whole_pages(span)
        offsets = offset + (np.arange(len(pages)) * PAGE_BYTES & address_lines)
        self.pages[pages.start : pages.stop] = offsets // 4 | flags

    def unmap(self, span: Span) -> None:
        pages = whole_pages(span)
        self.pages[pages.start : pages.stop] = 0

    def read(self, address: int, size: int) -> bytes:
        """Past any cache, as is `write`. Both raise BusError and do nothing if a page refuses."""
        return b"".join(self._pieces(address, size, READABLE))

    def write(self, address: int, data: bytes, needing: int = WRITABLE) -> None:
        taken = 0
        for piece in self._pieces(address, len(data), needing):
            piece[:] = data[taken : taken + len(piece)]
            taken += len(piece)

    def _pieces(self, address: int, size: int, flags: int) -> list[memoryview]:
        pieces, end = [], address + size
        while address < end:
            page = self._page_view[address // PAGE_BYTES] if 0 <= address <= WORD else 0
            if not page & flags:
                raise BusError(address & WORD)
            within = address % PAGE_BYTES
            start, length = (page & ~PAGE_FLAGS) * 4 + within, min(end - address, PAGE_BYTES - within)
            pieces.append(self._byte_view[start : start + length])
            address += length
        return pieces
