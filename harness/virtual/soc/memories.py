"""The retroSoC's memories, and the way the NPU's DMA sees them."""

import numpy as np

from harness.npu.descriptor import Span
from harness.sim.cpu.address_space import AddressSpace
from harness.sim.cpu.state import CACHED, CONTENDED, PAGE_BYTES, READABLE, WORD, WRITABLE

FLASH_BYTES = 16 << 20
FLASH_WINDOWS = Span(0x0000_0000, FLASH_BYTES), Span(0x5000_0000, FLASH_BYTES)
SRAM = Span(0x3000_0000, 32 << 10)
SDRAM = Span(0x3800_0000, 64 << 20)
PSRAM = Span(0x4000_0000, 32 << 20)
NAMED_SPANS = {"sram": (SRAM,), "sdram": (SDRAM,), "psram": (PSRAM,), "flash": FLASH_WINDOWS}
WAIT_STATE_KEYS = ((SDRAM, "sdram"), (SRAM, "sram"), (PSRAM, "sdram"), *((w, "flash") for w in FLASH_WINDOWS))

_GARBAGE_WORDS = 65_521  # a prime, so that no two addresses a power of two apart hold the same


class Memories:
    """They outlast a reset. The SDRAM's `*_lines` have a bit clear for each line that is stuck low."""

    def __init__(
        self, cached: bool = False, psram: bool = False, data_lines: int = WORD, address_lines: int = WORD
    ) -> None:
        self.has_psram = psram
        self.data_lines = data_lines
        rams = (SRAM, SDRAM, PSRAM) if psram else (SRAM, SDRAM)
        self.space = space = AddressSpace(FLASH_BYTES + PAGE_BYTES + sum(ram.size for ram in rams))
        self._flash_at, self._floating_at = space.allocate(FLASH_BYTES), space.allocate(PAGE_BYTES)
        space.bytes[self._flash_at : self._floating_at + PAGE_BYTES] = 0xFF
        self.flash = space.bytes[self._flash_at : self._floating_at]
        self._ram_at = {ram: space.allocate(ram.size) for ram in rams}
        self._ram_flags = READABLE | WRITABLE | (CACHED if cached else 0)
        space.map(SRAM, self._ram_at[SRAM], self._ram_flags)
        space.map(SDRAM, self._ram_at[SDRAM], self._ram_flags | CONTENDED, address_lines)

    def fill_with_garbage(self, random: np.random.Generator) -> None:
        garbage = random.integers(1 << 32, size=_GARBAGE_WORDS, dtype=np.uint32) & self.data_lines
        for ram, offset in self._ram_at.items():
            words = self.space.words[offset // 4 : (offset + ram.size) // 4]
            for start in range(0, len(words), _GARBAGE_WORDS):
                words[start : start + _GARBAGE_WORDS] = garbage[: len(words) - start]

    def takes_writes(self, address: int) -> bool:
        return bool(self.space.pages[address // PAGE_BYTES] & WRITABLE)

    def show_psram(self, shown: bool) -> None:
        if shown:
            self.space.map(PSRAM, self._ram_at[PSRAM], self._ram_flags)
        else:
            self.space.unmap(PSRAM)

    def show_flash(self, enabled: bool, answering: bool) -> None:
        """A part that does not answer leaves the data lines high."""
        for window in FLASH_WINDOWS:
            if not enabled:
                self.space.unmap(window)
            elif answering:
                self.space.map(window, self._flash_at, READABLE)
            else:
                self.space.map(window, self._floating_at, READABLE, address_lines=0)


class Dma:
    """One job's memory accesses, which go past the cache. Its writes can be taken back and made later."""

    def __init__(self, memories: Memories) -> None:
        self._space = memories.space
        self._data_lines = memories.data_lines
        self._writes: list[tuple[int, bytes, bytes]] = []
        self._bytes = self._sdram_bytes = 0

    @property
    def sdram_share(self) -> float:
        """Of the bytes that the job has read and written."""
        return self._sdram_bytes / self._bytes if self._bytes else 1

    def _count(self, span: Span) -> None:
        self._bytes += span.size
        self._sdram_bytes += span.size * SDRAM.contains(span)

    def read(self, address: int, size: int) -> bytes:
        self._count(Span(address, size))
        return self._space.read(address, size)

    def write(self, address: int, data: bytes) -> None:
        self._count(Span(address, len(data)))
        if self._data_lines != WORD and SDRAM.contains(Span(address, len(data))):
            lines = self._data_lines.to_bytes(4, "little")
            data = bytes(byte & lines[at % 4] for at, byte in enumerate(data, address))
        before, after = self._space.read(address, len(data)), bytes(data)
        self._space.write(address, after)
        self._writes.append((address, before, after))

    def take_back(self) -> None:
        for address, before, _ in reversed(self._writes):
            self._space.write(address, before)

    def deliver(self) -> None:
        for address, _, after in self._writes:
            self._space.write(address, after)
