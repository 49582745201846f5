"""A user's function linked into a module. firmware/module/kernel.c is its other half."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.boards.spec import BoardSpec
from harness.errors import BenchError, InputError
from harness.npu.descriptor import Span
from harness.toolchain.firmware import build_module, firmware_files
from harness.toolchain.gcc import BuildError
from harness.workloads.kernels.sources import gather_sources, search_folders

REPORT = struct.Struct("<32I4IQI4x")  # hil_call
_COUNTER_WRAP = 1 << 32

_SHIM_INSTRUCTIONS = 6
_LANGUAGE = ("-std=gnu11", "-O2", "-ffreestanding", "-w")
_PREPROCESSOR_FLAG = re.compile(r"-[DUI].+")
_COMPILER_FLAG = re.compile(r"-(O.*|[fm].+|std=.+)")


@dataclass(frozen=True)
class Returned:
    """The registers and counts that the shim recorded when the call returned."""

    registers: tuple[int, ...]  # by number; only the callee-saved ones and a0, a1 are filled in
    instructions: int
    cycles: int
    layout: int

    @classmethod
    def parse(cls, data: bytes) -> Self:
        if len(data) != REPORT.size:
            raise BenchError("firmware", f"the report of a call has {len(data)} bytes, not {REPORT.size}")
        *registers, first, last, start, end, outer_cycles, layout = REPORT.unpack(data)
        cycles = (end - start) % _COUNTER_WRAP
        cycles += max(outer_cycles - cycles, 0) // _COUNTER_WRAP * _COUNTER_WRAP
        return cls(tuple(registers), (last - first) % _COUNTER_WRAP - _SHIM_INSTRUCTIONS, cycles, layout)


class KernelModule:
    def __init__(self, sources: Sequence[Path], function: str, flags: Sequence[str], spec: BoardSpec) -> None:
        self.function = function
        self.where = ", ".join(map(str, sources))
        _check_request(self.where, function, flags, spec)
        try:
            target = [f"-march={spec.march}", f"-mabi={spec.mabi}", "-mcmodel=medany"]
            files = gather_sources(sources, [*target, *_LANGUAGE, *flags])
            search = list(dict.fromkeys(folder for path in sources for folder in search_folders(path, flags)))
            self.image = build_module(spec, _shim(function) | files, _build_flags(function, flags), search)
        except BuildError as error:
            if f"required symbol `{function}' not defined" in error.message:
                cause = f"there is no function '{function}'; it must not be static, and assembly needs .globl"
                raise InputError(f"{self.where}: {cause}") from None
            raise InputError(f"{self.where} does not build:\n{error.message}") from None
        self.entry = self.image.address(function)

    @property
    def constants(self) -> Span:
        return self.image.between("hil_module", "hil_constants_end")

    @property
    def span(self) -> Span:
        """Code, constants and variables."""
        ends = [address + len(data) for address, data in self.image.segments]
        start = self.image.address("hil_module")
        return Span(start, max(self.image.address("hil_bss_end"), *ends) - start)


def _check_request(where: str, function: str, flags: Sequence[str], spec: BoardSpec) -> None:
    if spec.xlen != 32:
        raise InputError(f'{where}: kernels run on RV32 boards; mark the test with needs("rv32")')
    if not where:
        raise InputError(f"no source file is given for '{function}'")
    if not re.fullmatch(r"(?!hil_)[A-Za-z_]\w*", function, re.ASCII):
        raise InputError(f"{where}: '{function}' must be a C identifier that does not start with hil_")
    for flag in flags:
        if not (_PREPROCESSOR_FLAG.fullmatch(flag) or _COMPILER_FLAG.fullmatch(flag)):
            raise InputError(
                f"{where}: a flag is one word with -D, -U, -I, -O, -f, -m or -std=, not '{flag}'"
            )


def _shim(function: str) -> dict[str, bytes]:
    files = firmware_files("module/kernel.c", "module/kernel_call.S", "hal/string.c")
    if function in ("memcpy", "memset"):
        # Ours must not stand in for one that the user's file lacks.
        files["hal/string.c"] = f"#define {function} hil_unused\n".encode() + files["hal/string.c"]
    return files


def _build_flags(function: str, flags: Sequence[str]) -> list[str]:
    own = [f"-DHIL_LAYOUT_SYMBOL={function}_layout", f"-Wl,--require-defined={function}"]
    # Link-time optimization would drop the symbols that the host looks up.
    return [*_LANGUAGE, *own, *map(_with_counters, filter(_COMPILER_FLAG.fullmatch, flags)), "-fno-lto"]


def _with_counters(flag: str) -> str:
    """The flags with CSR instructions enabled, which the shim needs whatever the kernel is built for."""
    if not flag.startswith("-march="):
        return flag
    base, *extensions = flag.split("_")
    return "_".join([base, *sorted({*extensions, "zicsr"})])
