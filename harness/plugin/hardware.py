"""The `board` fixture's hold on the hardware itself: firmware, memory, registers and power."""

import contextlib
from collections.abc import Iterator
from operator import index
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.bench.board import Board
from harness.debug.port import DebugPort, check_address_range
from harness.errors import BenchError, InputError
from harness.link.protocol import words
from harness.npu.descriptor import Span
from harness.npu.registers import Register
from harness.plugin.verdicts import passed
from harness.results.records import Case, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.session import BoardSession
from harness.userfiles import unknown_name

if TYPE_CHECKING:
    from harness.plugin.firmware import Firmware

AnyPath = str | PathLike[str]
BRING_UP = Kind("bring-up", gated=False)


class HardwareAccess:
    def __init__(self, session: BoardSession, test_name: str) -> None:
        self._shared_session, self._test_name = session, test_name
        self._firmware: Firmware | None = None
        self._lent_target = False

    @property
    def _session(self) -> BoardSession:
        """With the runner on the board again."""
        if self._firmware:
            self._firmware.close()
        return self._shared_session

    def run_firmware(
        self, elf: AnyPath, *, timeout: float = 30, poll: bool = True, name: str | None = None
    ) -> "Firmware":
        """Load an ELF file into RAM or flash, and start it. `timeout` is that of each wait for it."""
        from harness.plugin.firmware import Firmware
        from harness.workloads.firmware.program import UserProgram
        from harness.workloads.firmware.run import FirmwareWorkload

        session, path = self._session, Path(elf)
        program = UserProgram.read(path, session.board.spec)
        # Several tests may each expect something else of one image, and the history must tell them apart.
        title = name or f"{path.stem} in {self._test_name.partition('[')[0]}"
        self._firmware = Firmware(FirmwareWorkload(title, program, None, timeout, poll, echo=print), session)
        return self._firmware

    def read_memory(self, address: int, size: int) -> bytes:
        span = self._in_memory(address, size)
        if self._firmware_runs:
            with self._halted() as port:
                return port.read(*span)
        with self._board() as board:
            return board.read(*span)

    def write_memory(self, address: int, data: bytes) -> None:
        """Into RAM, and read back. `data` may also be a NumPy array."""
        data = memoryview(data).tobytes()
        span = self._in_memory(address, len(data))
        if self._firmware_runs:
            with self._halted() as port:
                port.write(span.address, data)
                seen = port.read(*span)
        else:
            with self._board() as board:
                board.doubt_npu()
                board.write(span.address, data)
                seen = board.read(*span)
        if seen != data:
            raise BenchError("load", f"{span.address:#010x} does not hold what was written; try `hil doctor`")

    def read_register(self, register: int | str) -> int:
        """32 bits, at an address or in the NPU's register of that name."""
        address = self._address_of(register)
        if self._firmware_runs:
            with self._halted() as port:
                return int.from_bytes(port.read(address, 4), "little")
        with self._board() as board:
            return board.runner.peek(address)

    def write_register(self, register: int | str, value: int) -> None:
        address, value = self._address_of(register), index(value)
        if not 0 <= value < 1 << 32:
            raise InputError(f"write_register: {value:#x} does not fit 32 bits")
        if self._firmware_runs:
            with self._halted() as port:
                port.write(address, words(value))
            return
        with self._board() as board:
            if board.spec.in_ram(Span(address, 4)):
                board.write(address, words(value))  # which keeps it off the runner
            else:
                board.runner.poke(address, value)
            board.doubt_npu()

    def reset(self) -> None:
        """By the reset line, else the power switch, else a reset of the core alone."""
        with self._board() as board:
            if not board.fitted_resets:
                raise InputError(f"{board.name} cannot be reset: {board.missing_wires}")
            board.reset_chip()

    def power_cycle(self) -> None:
        with self._board() as board:
            if not (cycle := board.power_switch):
                raise InputError(f"{board.name} has no power switch")
            cycle()

    @property
    def target(self) -> Any:
        """The labgrid `Target`, with the board up. Afterwards nothing is assumed of the board's state."""
        if not self._firmware_runs:
            with self._board():
                self._lent_target = True
        return self._shared_session.board.target

    @property
    def _firmware_runs(self) -> bool:
        return bool(self._firmware and self._firmware._running)

    @contextlib.contextmanager
    def _halted(self) -> Iterator[DebugPort]:
        from harness.workloads.firmware.core import halted

        if not (board := self._shared_session.board).has_jtag:
            raise InputError(f"while firmware runs, memory is reached over JTAG, and {board.name} has none")
        with halted(board) as port:
            yield port

    @contextlib.contextmanager
    def _board(self) -> Iterator[Board]:
        """An access is never tried again, as a recovery would undo what the test has set up."""
        session = self._session
        session.connect(passed(session.shared(_bring_up)), uses_npu=False)
        try:
            yield session.board
        except BenchError as error:
            session.board.forget_state()
            raise session.board.explain(error) from None

    def _in_memory(self, address: int, size: int) -> Span:
        span, board = Span(index(address), index(size)), self._shared_session.board
        if span.size < 0 or not any(each.span.contains(span) for each in board.spec.memories.values()):
            raise InputError(
                f"{span.address:#010x} to {span.end:#010x} is not within one memory of {board.name} "
                f"({', '.join(board.spec.memories)}); registers take read_register and write_register"
            )
        return span

    def _address_of(self, register: int | str) -> int:
        board = self._shared_session.board
        if isinstance(register, str):
            if register.upper() not in Register.__members__:
                raise InputError(unknown_name("NPU register", register, Register.__members__))
            if board.spec.npu_base is None:
                raise InputError(f"board {board.name} has no NPU, and so no register {register}")
            return board.spec.npu_base + Register[register.upper()]
        check_address_range(address := index(register), 4)
        if address % 4:
            raise InputError(f"a register's address is a multiple of 4, and {address:#010x} is not")
        return address

    def _conclude(self) -> None:
        """After a test that has passed so far."""
        if self._firmware:
            self._firmware.close()

    def _halt_if_asked(self) -> None:
        """After a failed assertion of the test's own."""
        session = self._shared_session
        if (evidence := session.run.evidence).halts and not evidence.halted_by:
            evidence.halted_by = WorkloadResult(name=self._test_name, kind=BRING_UP, board=session.board.info)
            evidence.halted_by.elf = self._firmware.result.elf if self._firmware else None

    def _release(self) -> None:
        if self._firmware:
            self._firmware._end()
        if self._lent_target:
            self._shared_session.board.doubt_npu()
            self._shared_session.board.forget_state()


def _bring_up(session: BoardSession) -> WorkloadResult:
    """A run whose tests only read and write has no other result to show that it reached a board."""
    with session.workload(BRING_UP.name, BRING_UP) as result:
        session.connect(result, uses_npu=False)
        result.cases.append(Case(name="the runner answers", verdict=Verdict.PASS))
    return result
