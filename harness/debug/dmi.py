"""The RISC-V JTAG debug transport: batches of accesses to the debug module, each done exactly once."""

from collections.abc import Sequence

import numpy as np

from harness.debug.cable import Cable, Words
from harness.debug.port import WIRING_ADVICE, check_idcode
from harness.errors import BenchError

_IR_BITS, _DTMCS, _DMI = 5, 0x10, 0x11
_DMIRESET = 1 << 16
_NOP, _READ, _WRITE = 0, 1, 2
_BUSY = 3
_MAX_IDLE = 4096
_MAX_ADDRESS_BITS = 29


def reading(register: int) -> int:
    return register << 34 | _READ


def writing(register: int, value: int) -> int:
    return register << 34 | (value & 0xFFFF_FFFF) << 2 | _WRITE


def writing_each(register: int, values: Words) -> Words:
    return values << np.uint64(2) | np.uint64(writing(register, 0))


class Dmi:
    def __init__(self, cable: Cable) -> None:
        self._cable = cable
        self._bits = 0
        self._idle = 1

    def idcode(self) -> int:
        self._bits = 0  # the reset takes the TAP off the DMI register
        self._cable.reset_tap()
        return check_idcode(self._cable.scan_one(0, 32))

    def attach(self) -> None:
        """Start afresh: the board may have lost power, or another debugger may have had it."""
        idcode = self.idcode()
        dtmcs = self._clear_status()
        address_bits = dtmcs >> 4 & 63
        if dtmcs & 15 != 1 or not 7 <= address_bits <= _MAX_ADDRESS_BITS:
            raise BenchError(
                "jtag-idcode",
                f"the TAP 0x{idcode:08x} has DTMCS 0x{dtmcs:08x}, expected a RISC-V 0.13 debug transport. "
                "Check TDI; for a chain of several TAPs, use OpenOCD",
            )
        self._bits = address_bits + 34
        self._idle = max(1, dtmcs >> 12 & 7)

    def _clear_status(self) -> int:
        self._cable.scan_one(_DTMCS, _IR_BITS, instruction=True)
        dtmcs = self._cable.scan_one(_DMIRESET, 32)
        self._cable.scan_one(_DMI, _IR_BITS, instruction=True)
        return dtmcs

    def slow_down(self) -> None:
        self._idle = min(_MAX_IDLE, self._idle + self._idle // 2 + 1)

    def run(self, accesses: Sequence[int] | Words) -> Words:
        """Do the accesses in order, and return the data of each (meaningless for a write)."""
        if not self._bits:
            self.attach()
        # A scan brings back the outcome of the one before it. One that finds the transport busy is
        # dropped with all that follow, while the one before it still completes: so go on from there.
        pending = np.append(np.asarray(accesses, np.uint64), np.uint64(_NOP))
        outcomes = []
        while True:
            seen = self._cable.scan(pending, self._bits, self._idle)
            refused = np.flatnonzero(seen & 3)
            accepted = int(refused[0]) if len(refused) else len(seen)
            outcomes.append(seen[:accepted])
            if accepted == len(seen):
                return np.asarray(np.concatenate(outcomes)[1:] >> 2 & 0xFFFF_FFFF, np.uint64)
            self._recover(int(seen[accepted]) & 3)
            pending = pending[accepted:]

    def _recover(self, status: int) -> None:
        dtmcs = self._clear_status()
        if dtmcs & 15 != 1 or dtmcs >> 10 & 3 != status:
            self._bits = 0
            raise BenchError(
                "jtag-idcode",
                f"the TAP stopped answering or was reset: DTMCS is 0x{dtmcs:08x}, expected it to show "
                f"DMI status {status}. {WIRING_ADVICE}",
            )
        if status != _BUSY or self._idle == _MAX_IDLE:
            raise BenchError(
                "halt",
                f"the debug module answers with DMI status {status} after {self._idle} idle cycles, "
                "expected 0. Check that the SoC has its clock and is out of reset, and that the probe drives "
                "TRST_n; or try a lower frequency",
            )
        self.slow_down()
