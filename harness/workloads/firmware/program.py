"""A user's ELF file, checked against a board."""

import hashlib
import io
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from elftools.common.exceptions import ELFError
from elftools.elf import elffile

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.jobs.raw import Segment
from harness.npu.descriptor import Span
from harness.toolchain.build import ID_LENGTH
from harness.toolchain.image import Image
from harness.userfiles import read_bytes

MAX_ELF_BYTES = 1 << 28


@dataclass(frozen=True)
class UserProgram:
    image: Image
    in_ram: list[Segment]
    in_flash: list[Segment]
    occupied: list[Span]  # where its sections lie once it runs, the zeroed ones too

    @classmethod
    def read(cls, path: Path, spec: BoardSpec) -> Self:
        data = read_bytes(path, MAX_ELF_BYTES)
        if not data.startswith(b"\x7fELF"):
            raise InputError(f"{path}: not an ELF file; give what the linker wrote, not a .bin or .hex")
        try:
            reader: Any = elffile.ELFFile
            elf = reader(io.BytesIO(data))
            _check_header(path, elf, spec)
            segments = _segments(path, elf, len(data))
            occupied = [Span(each["p_vaddr"], each["p_memsz"]) for each in elf.iter_segments("PT_LOAD")]
            image_id = hashlib.sha256(data).hexdigest()[:ID_LENGTH]
            image = Image.of(elf, segments, id=image_id, path=path, toolchain="", fresh=False)
        except (ELFError, ValueError, OverflowError) as error:
            raise InputError(f"{path}: the ELF file is damaged or cut short: {error}") from None
        in_flash = [each for each in segments if spec.flash and spec.flash.span.contains(each.span)]
        in_ram = [each for each in segments if each not in in_flash]
        _check_places(image, in_ram, spec)
        return cls(image, in_ram, in_flash, [*occupied, *(each.span for each in segments)])

    def name_address(self, address: int) -> str:
        symbol = self.image.locate(address)
        return f"{address:#010x}" + (f" ({symbol})" if symbol else "")


def _check_header(path: Path, elf: Any, spec: BoardSpec) -> None:
    if elf["e_machine"] != "EM_RISCV":
        raise InputError(f"{path}: built for {str(elf['e_machine']).removeprefix('EM_')}, not for RISC-V")
    if elf.elfclass != spec.xlen:
        raise InputError(
            f"{path}: built for RV{elf.elfclass}, and the board's core is RV{spec.xlen}; "
            f"build it with -march={spec.march} -mabi={spec.mabi}"
        )
    if elf["e_type"] != "ET_EXEC":
        raise InputError(f"{path}: an object file or a shared one, not a program linked for fixed addresses")


def _segments(path: Path, elf: Any, file_size: int) -> list[Segment]:
    """Without the file's own headers, which a default linker script puts in the page before the code."""
    starts = [
        section["sh_offset"]
        for section in elf.iter_sections()
        if section["sh_flags"] & 2 and section["sh_size"] and section["sh_type"] != "SHT_NOBITS"  # SHF_ALLOC
    ]
    loaded = [segment for segment in elf.iter_segments("PT_LOAD") if segment["p_filesz"]]
    if sum(segment["p_filesz"] for segment in loaded) > 2 * file_size:
        raise InputError(f"{path}: the ELF file is damaged: its segments are larger than the file")
    segments = []
    for segment in loaded:
        if len(data := segment.data()) != segment["p_filesz"]:
            raise InputError(f"{path}: the ELF file is cut short")
        headers = min(starts, default=0) if segment["p_offset"] == 0 else 0
        if data[headers:]:
            segments.append(Segment(segment["p_paddr"] + headers, data[headers:]))
    return sorted(segments)


def _check_places(image: Image, in_ram: list[Segment], spec: BoardSpec) -> None:
    for span in (segment.span for segment in in_ram):
        if not spec.in_ram(span):
            memories = ", ".join(
                f"{name} {memory.base:#010x} to {memory.span.end:#010x}"
                for name, memory in spec.memories.items()
                if memory.kind == "ram" or memory is spec.flash
            )
            raise InputError(
                f"{image.path}: {span.address:#010x} to {span.end:#010x} is outside the board's memories "
                f"({memories}); link it for one of them"
            )
    spans = [Segment(*each).span for each in image.segments]
    if any(first.overlaps(second) for first, second in pairwise(spans)):
        raise InputError(f"{image.path}: two of its segments overlap")
    if not any(span.address <= image.entry < span.end for span in spans):
        raise InputError(f"{image.path}: its entry point, {image.entry:#010x}, is not in what it loads")
