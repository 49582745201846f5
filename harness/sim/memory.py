"""Memory as the NPU's DMA sees it."""

from collections.abc import Iterator
from typing import Protocol

ADDRESS_SPACE = 1 << 32
_PAGE_BYTES = 4096
_BLANK_PAGE = bytes(_PAGE_BYTES)


class BusError(Exception):
    """Nothing answers at `address`, or it cannot be written."""

    def __init__(self, address: int) -> None:
        super().__init__(address)
        self.address = address

    def __str__(self) -> str:
        return f"bus error at {self.address:#010x}"


class Memory(Protocol):
    """Either call may raise BusError with the first address that failed."""

    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, data: bytes) -> None: ...


class SparseMemory:
    """4 GiB in which untouched bytes read 0."""

    def __init__(self) -> None:
        # Pages are immutable, so copies share them.
        self._pages: dict[int, bytes] = {}

    def read(self, address: int, size: int) -> bytes:
        page, start = divmod(address, _PAGE_BYTES)
        if start + size <= _PAGE_BYTES and size >= 0 and page in self._pages:  # as most reads are
            return self._pages[page][start : start + size]
        return b"".join(
            self._pages.get(page, _BLANK_PAGE)[start:end] for page, start, end in _pieces(address, size)
        )

    def write(self, address: int, data: bytes) -> None:
        taken = 0
        for page, start, end in _pieces(address, len(data)):
            old = self._pages.get(page, _BLANK_PAGE)
            self._pages[page] = b"".join((old[:start], data[taken : taken + end - start], old[end:]))
            taken += end - start

    def copy(self) -> "SparseMemory":
        twin = SparseMemory()
        twin._pages = self._pages.copy()
        return twin


def _pieces(address: int, size: int) -> Iterator[tuple[int, int, int]]:
    """Each page that the range touches, with the range's start and end within it."""
    end = address + size
    if address < 0 or end > ADDRESS_SPACE:
        raise BusError(address % ADDRESS_SPACE if address < 0 else 0)
    for page in range(address // _PAGE_BYTES, -(-end // _PAGE_BYTES)):
        first = page * _PAGE_BYTES
        yield page, max(address - first, 0), min(end - first, _PAGE_BYTES)
