"""What the harness needs from a debugger, whichever adapter it runs on."""

from typing import Protocol

from harness.errors import BenchError, InputError

_ABI_NAMES = (
    "zero ra sp gp tp t0 t1 t2 fp s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6"
)
GPR_NAMES = _ABI_NAMES.split()
CSR_NUMBERS = {"mtvec": 0x305, "mepc": 0x341, "mcause": 0x342, "mtval": 0x343}
_GPR_NUMBERS = {"s0": 8} | {name: n for n, abi in enumerate(GPR_NAMES) for name in (abi, f"x{n}")}
WIRING_ADVICE = (
    "Check the board's power, and the TCK, TMS, TDI, TDO, TRST_n, ground and reference wires; "
    "then try a lower frequency, or a longer `boot_timeout`"
)


class DebugPort(Protocol):
    """Opening a port touches only the probe. Memory and registers need a halted core.

    Failures are BenchErrors at the stage `probe`, `jtag-idcode`, `halt` or `load`.
    """

    def idcode(self) -> int:
        """The TAP's IDCODE. It is an error if no TAP answers."""

    def halt(self) -> None: ...

    def resume(self, address: int | None = None) -> None:
        """Run on, or from `address`, after a fence.i. An ebreak then traps to the firmware."""

    def reset(self, halt: bool) -> None:
        """A debug reset. On retroSoC it resets the core alone: the NPU and UART keep their state.

        The core is halted first either way: the reset waits for an idle bus, which a tight loop never leaves.
        """

    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, data: bytes) -> None: ...

    def read_register(self, name: str) -> int:
        """`name` is "pc", one of CSR_NUMBERS, or a general register, as "a0" or "x10"."""

    def write_register(self, name: str, value: int) -> None: ...

    def close(self) -> None: ...


def gpr_number(name: str) -> int:
    if name not in _GPR_NUMBERS:
        raise InputError(f"unknown register {name!r}: expected pc, x0 to x31 or a name such as a0")
    return _GPR_NUMBERS[name]


def check_address_range(address: int, size: int) -> None:
    if not 0 <= address <= address + size <= 1 << 32:
        raise InputError(f"{size} bytes at {address:#x} do not lie in a 32-bit address space")


def check_idcode(seen: int, expected: int | None = None) -> int:
    """`seen`, if a TAP sent it and it is the expected one."""
    wanted = "an IDCODE" if expected is None else f"0x{expected:08x}"
    if seen == 0xFFFF_FFFF or not seen & 1:
        raise BenchError(
            "jtag-idcode", f"no TAP answers: read 0x{seen:08x}, expected {wanted}. {WIRING_ADVICE}"
        )
    if expected is not None and seen != expected:
        raise BenchError(
            "jtag-idcode",
            f"read IDCODE 0x{seen:08x}, expected {wanted}. Check that the probe is on this board's SoC and "
            "not on its FPGA's own header; if the SoC was built with this IDCODE, set `idcode` to it",
        )
    return seen
