"""A RISC-V Debug 0.13 client for one RV32 hart, on pyOCD's CMSIS-DAP driver."""

import time
from collections.abc import Iterator

import numpy as np

from harness.debug.abstract import ABSTRACTCS, ALLHALTED, DMCONTROL, DMSTATUS, TIMEOUT_S, AbstractCommands
from harness.debug.cable import Cable
from harness.debug.dmi import Dmi, reading, writing
from harness.debug.port import CSR_NUMBERS, check_address_range, gpr_number
from harness.debug.probes import open_link
from harness.errors import BenchError

_HALTREQ, _RESUMEREQ, _ACKHAVERESET, _NDMRESET, _DMACTIVE = 1 << 31, 1 << 30, 1 << 28, 2, 1
_ALLRESUMEACK, _ALLHAVERESET, _IMPEBREAK = 1 << 17, 1 << 19, 1 << 22
_AUTHENTICATED, _VERSION_0_13 = 1 << 7, 2
_DCSR, _DPC = 0x7B0, 0x7B1
_CSRS = {"pc": _DPC, **CSR_NUMBERS}
_EBREAKS_AND_STEP = 1 << 15 | 1 << 13 | 1 << 12 | 1 << 2
_FENCE_I = 0x0000_100F


def open_probe(probe_id: str | None, frequency_hz: int = 10_000_000) -> "CmsisDapPort":
    """`probe_id` is a whole USB serial number, tcp:HOST:PORT, or None for the only probe attached."""
    return CmsisDapPort(Cable(open_link(probe_id), frequency_hz))


def _pieces(address: int, size: int) -> Iterator[tuple[int, int, int]]:
    """Naturally aligned accesses that cover exactly these bytes, as (offset, width, count)."""
    check_address_range(address, size)
    offset = 0
    while offset < size:
        width = next(w for w in (4, 2, 1) if (address + offset) % w == 0 and w <= size - offset)
        count = (size - offset) // 4 if width == 4 else 1
        yield offset, width, count
        offset += width * count


class CmsisDapPort:
    """A DebugPort. `halt` and `reset` attach afresh, so a port outlasts a power cycle."""

    def __init__(self, cable: Cable) -> None:
        self._cable = cable
        self._dmi = Dmi(cable)
        self._commands = AbstractCommands(self._dmi)

    @property
    def round_trips(self) -> int:
        """Packets exchanged with the probe so far."""
        return self._cable.round_trips

    def idcode(self) -> int:
        return self._dmi.idcode()

    def _attach(self) -> None:
        self._dmi.attach()
        self._control(0)
        self._await(DMCONTROL, _DMACTIVE, "the debug module to become active")
        dmstatus, abstractcs = self._dmi.run([reading(DMSTATUS), reading(ABSTRACTCS)]).tolist()
        program_words = (abstractcs >> 24 & 31) + bool(dmstatus & _IMPEBREAK)
        if dmstatus & 15 != _VERSION_0_13 or not dmstatus & _AUTHENTICATED or program_words < 3:
            raise BenchError(
                "halt",
                f"dmstatus is 0x{dmstatus:08x} and abstractcs 0x{abstractcs:08x}, expected an unlocked 0.13 "
                "debug module whose program buffer holds two instructions. Try OpenOCD",
            )
        self._commands.clear()

    def _control(self, requests: int) -> None:
        self._dmi.run([writing(DMCONTROL, requests | _DMACTIVE)])

    def _await(self, register: int, bits: int, what: str) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            late = time.monotonic() > deadline
            value = int(self._dmi.run([reading(register)])[0])
            if value & bits == bits:
                return
            if late:
                raise BenchError(
                    "halt",
                    f"waited {TIMEOUT_S:g} s for {what}: debug register 0x{register:02x} is 0x{value:08x}, "
                    f"expected the bits 0x{bits:08x}. Check its clock and reset, or power-cycle the board",
                )
            time.sleep(0.001)

    def halt(self) -> None:
        self._attach()
        self._control(_HALTREQ)
        self._await(DMSTATUS, ALLHALTED, "the core to halt")
        self._control(0)

    def resume(self, address: int | None = None) -> None:
        if address is not None:
            self._commands.write_csr(_DPC, address)
        self._commands.write_csr(_DCSR, self._commands.read_csr(_DCSR) & ~_EBREAKS_AND_STEP)
        self._commands.execute(_FENCE_I)
        self._control(_RESUMEREQ)
        self._await(DMSTATUS, _ALLRESUMEACK, "the core to resume")
        self._control(0)

    def reset(self, halt: bool) -> None:
        self._attach()
        self._control(_ACKHAVERESET)
        self._control(_HALTREQ | _NDMRESET)
        self._control(_HALTREQ)
        self._await(DMSTATUS, _ALLHAVERESET | ALLHALTED, "the core to leave reset")
        self._control(_ACKHAVERESET)
        if not halt:
            self.resume()

    def read(self, address: int, size: int) -> bytes:
        return b"".join(
            self._commands.read_memory(address + offset, width, count).astype(f"<u{width}").tobytes()
            for offset, width, count in _pieces(address, size)
        )

    def write(self, address: int, data: bytes) -> None:
        for offset, width, count in _pieces(address, len(data)):
            values = np.frombuffer(data, f"<u{width}", count, offset).astype(np.uint64)
            self._commands.write_memory(address + offset, width, values)

    def read_register(self, name: str) -> int:
        if name in _CSRS:
            return self._commands.read_csr(_CSRS[name])
        return self._commands.read_gpr(gpr_number(name))

    def write_register(self, name: str, value: int) -> None:
        if name in _CSRS:
            self._commands.write_csr(_CSRS[name], value)
        else:
            self._commands.write_gpr(gpr_number(name), value)

    def close(self) -> None:
        self._cable.close()
