"""What the core of a board says of the firmware that it runs."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from harness.bench.board import Board
from harness.debug.port import DebugPort
from harness.link.reports import Trap
from harness.workloads.firmware.program import UserProgram

TEST_DONE, TEST_PASSED = 1 << 31, 1
_INTERRUPT = 1 << 31
_BREAKPOINT, _ENVIRONMENT_CALL = 3, 11


@dataclass(frozen=True)
class CoreState:
    pc: int | None = None
    return_address: int = 0
    last_trap: Trap | None = None
    trapped: bool = False  # and the firmware has no handler
    test_status: int = 0
    why_unknown: str = "without JTAG, nothing tells where the core is"

    @property
    def ended_itself(self) -> bool:
        """Programs often end with `ebreak` or `ecall`."""
        return self.last_trap is not None and self.last_trap.cause in (_BREAKPOINT, _ENVIRONMENT_CALL)

    def describe(self, program: UserProgram) -> str:
        trap, name = self.last_trap, program.name_address
        caller = (
            f"; ra is {name(self.return_address)}"
            if self.return_address and program.image.locate(self.return_address)
            else ""
        )
        if trap and self.trapped:
            return f"trap: {trap.name} at {name(trap.pc)}, mtval {trap.value:#010x}{caller}"
        if self.pc is None:
            return self.why_unknown
        handled = trap and not trap.cause & _INTERRUPT
        last = f"; its last trap was {trap.name} at {name(trap.pc)}" if trap and handled else ""
        return f"the core is at {name(self.pc)}{caller}{last}"


@contextlib.contextmanager
def halted(board: Board) -> Iterator[DebugPort]:
    """The core runs on afterwards."""
    with board.debugger() as port:
        port.halt()
        try:
            yield port
        finally:
            port.resume()


def read_core(board: Board, entry: int, trap_loop: int | None, status_register: int | None) -> CoreState:
    with halted(board) as port:
        pc, ra, mtvec, *fields = map(
            port.read_register, ("pc", "ra", "mtvec", "mcause", "mepc", "mtval", "sp")
        )
        status = int.from_bytes(port.read(status_register, 4), "little") if status_register else 0
    trap = Trap(*fields)
    # After a reset, traps go to the reset vector, and so start the firmware again.
    trapped = pc == trap_loop or (mtvec == entry and bool(trap.cause or trap.pc))
    ra = 0 if trapped and pc != trap_loop else ra  # it has run on since
    return CoreState(pc, ra, trap if trapped or trap.cause or trap.pc else None, trapped, status)
