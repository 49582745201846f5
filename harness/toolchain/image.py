"""A linked program: the bytes to load and the names of its addresses."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from elftools.elf import elffile

from harness.npu.descriptor import Span


@dataclass(frozen=True, kw_only=True)
class Image:
    id: str
    path: Path
    toolchain: str
    entry: int
    segments: tuple[tuple[int, bytes], ...]
    symbols: dict[str, Span]
    fresh: bool  # built now, not taken from the cache

    @classmethod
    def from_elf(cls, data: bytes, *, id: str, path: Path, toolchain: str, fresh: bool) -> Self:
        reader: Any = elffile.ELFFile
        elf = reader(io.BytesIO(data))
        segments = tuple(
            (segment["p_paddr"], segment.data())
            for segment in elf.iter_segments("PT_LOAD")
            if segment["p_filesz"]
        )
        return cls.of(elf, segments, id=id, path=path, toolchain=toolchain, fresh=fresh)

    @classmethod
    def of(
        cls,
        elf: Any,
        segments: Iterable[tuple[int, bytes]],
        *,
        id: str,
        path: Path,
        toolchain: str,
        fresh: bool,
    ) -> Self:
        table = next(elf.iter_sections("SHT_SYMTAB"), None)  # a user's file may be stripped
        symbols = {
            symbol.name: Span(symbol["st_value"], symbol["st_size"])
            for symbol in (table.iter_symbols() if table else ())
            if symbol.name and symbol["st_info"]["type"] != "STT_FILE" and symbol.name[0] not in "$."
        }
        return cls(
            id=id,
            path=path,
            toolchain=toolchain,
            entry=elf["e_entry"],
            segments=tuple(segments),
            symbols=symbols,
            fresh=fresh,
        )

    @property
    def size(self) -> int:
        return sum(len(data) for _, data in self.segments)

    def address(self, symbol: str) -> int:
        return self.symbols[symbol].address

    def between(self, first_symbol: str, last_symbol: str) -> Span:
        return Span(self.address(first_symbol), self.address(last_symbol) - self.address(first_symbol))

    def read(self, span: Span) -> bytes:
        for address, data in self.segments:
            if Span(address, len(data)).contains(span):
                return data[span.address - address : span.end - address]
        raise ValueError(f"{span} is not in the image")

    def locate(self, address: int) -> str | None:
        """`function+0x12` for an address, or None outside the image."""
        holders = [(span, name) for name, span in self.symbols.items() if span.address <= address < span.end]
        if not holders and any(base <= address < base + len(data) for base, data in self.segments):
            # Assembly often gives its labels no size.
            holders = [(span, name) for name, span in self.symbols.items() if span.address <= address]
        if not holders:
            return None
        span, name = max(holders)
        return f"{name}+{address - span.address:#x}"
