"""A RISC-V 0.13.2 debug module with the limits of retroSoC's.

One hart, one data register, two words of program buffer, abstract access to the GPRs alone, and
no system bus. A command takes effect at once, but the module stays busy for its duration.
A reset waits for the core's bus to fall idle, which that of a running core is taken never to do.
"""

from collections.abc import Callable, Iterator

from harness.sim.cpu.hart import Hart

DATA0, DMCONTROL, DMSTATUS, ABSTRACTCS, COMMAND, ABSTRACTAUTO = 0x04, 0x10, 0x11, 0x16, 0x17, 0x18
PROGBUF0, PROGBUF1, HALTSUM0 = 0x20, 0x21, 0x40

_HALTREQ, _RESUMEREQ, _HARTRESET, _ACKHAVERESET = 1 << 31, 1 << 30, 1 << 29, 1 << 28
_HARTSEL, _SETRESETHALTREQ, _CLRRESETHALTREQ, _NDMRESET, _DMACTIVE = 1 << 16, 8, 4, 2, 1
_HALTED, _RUNNING, _UNAVAILABLE, _NONEXISTENT, _RESUMEACK, _HAVERESET = (3 << n for n in range(8, 20, 2))
_FIXED_STATUS = 1 << 22 | 1 << 7 | 1 << 5 | 2  # implicit ebreak, authenticated, halt on reset, 0.13
_POSTEXEC, _TRANSFER, _WRITE = 1 << 18, 1 << 17, 1 << 16
_BUSY, _UNSUPPORTED, _EXCEPTION, _NOT_HALTED = 1, 2, 3, 4
_AUTO_BIT = {DATA0: 1, PROGBUF0: 1 << 16, PROGBUF1: 1 << 17}
_GUARDED = frozenset({*_AUTO_BIT, ABSTRACTCS, COMMAND, ABSTRACTAUTO})


def _is_supported(command: int) -> bool:
    if command & 0xFF08_0000:  # anything but Access Register, or post-increment
        return False
    return not command & _TRANSFER or command & 0x0070_FFE0 == 0x0020_1000  # 32 bits of a GPR


class DebugModule:
    def __init__(self, hart: Hart, durations: Iterator[int], run_briefly: Callable[[], None]) -> None:
        self._hart = hart
        self._durations = durations
        self._run_briefly = run_briefly
        self._control = 0
        self._reset_pending = False
        self._deactivate()

    def _deactivate(self) -> None:
        self._data = self._data_while_busy = self._auto = self._error = self._busy_until = self._sticky = 0
        self._program = (0, 0)
        self._command = 0xFFFF_FFFF
        self._command_supported = self._halt_on_reset = False

    def read(self, address: int, now: int) -> int:
        if address in _AUTO_BIT:
            value = self._data if address == DATA0 else self._program[address - PROGBUF0]
            if now < self._busy_until:
                self._error = self._error or _BUSY
                return self._data_while_busy if address == DATA0 else value
            if self._auto & _AUTO_BIT[address]:
                self._execute(now)
            return value
        if address == ABSTRACTCS:
            return 2 << 24 | (now < self._busy_until) << 12 | self._error << 8 | 1
        if address == DMSTATUS:
            return _FIXED_STATUS | self._hart_status()
        return {DMCONTROL: self._control, ABSTRACTAUTO: self._auto, HALTSUM0: int(self._hart.halted)}.get(
            address, 0
        )

    def write(self, address: int, value: int, now: int) -> None:
        if address == DMCONTROL:
            self._write_control(value)
        elif address in _GUARDED and self._control & _DMACTIVE:
            if address == DATA0:
                self._data = value  # as in Hazard3, even while busy
            if now < self._busy_until:
                self._error = self._error or _BUSY
            elif address != DATA0:
                self._write_when_idle(address, value, now)
            elif self._auto & 1:
                self._execute(now)

    def _write_when_idle(self, address: int, value: int, now: int) -> None:
        if address == ABSTRACTCS:
            self._error &= ~(value >> 8)
        elif address == ABSTRACTAUTO:
            self._auto = value & sum(_AUTO_BIT.values())
        elif address == COMMAND:
            if not self._error:
                self._command, self._command_supported = value, _is_supported(value)
                self._execute(now)
        else:
            self._program = (value, self._program[1]) if address == PROGBUF0 else (self._program[0], value)
            if self._auto & _AUTO_BIT[address]:
                self._execute(now)

    def _execute(self, now: int) -> None:
        if self._error:
            return
        hart, command = self._hart, self._command
        if self._control != _DMACTIVE or not hart.halted:  # also in reset, or another hart selected
            self._error = _NOT_HALTED
        elif not self._command_supported:
            self._error = _UNSUPPORTED
        else:
            self._busy_until = now + next(self._durations)
            self._data_while_busy = self._data
            if command & _TRANSFER:
                if command & _WRITE:
                    hart.write_register(command & 31, self._data)
                else:
                    self._data = hart.read_register(command & 31)
            if command & _POSTEXEC and not hart.execute_program_buffer(self._program):
                self._error = _EXCEPTION

    @property
    def _in_reset(self) -> bool:
        return bool(self._control & (_NDMRESET | _HARTRESET))

    def _hart_status(self) -> int:
        if self._control & _HARTSEL:
            return _NONEXISTENT | _UNAVAILABLE
        if self._in_reset or self._reset_pending:
            return self._sticky | _UNAVAILABLE
        return self._sticky | (_HALTED if self._hart.halted else _RUNNING)

    def _write_control(self, value: int) -> None:
        if not value & _DMACTIVE:
            value = 0
            self._deactivate()
        elif not self._control & _DMACTIVE:
            value = _DMACTIVE  # the other fields are held in reset until this write is over
        if value & _HARTSEL:
            value &= _HARTSEL | _NDMRESET | _DMACTIVE
        if value & (_SETRESETHALTREQ | _CLRRESETHALTREQ):
            self._halt_on_reset = not value & _CLRRESETHALTREQ
        if value & _ACKHAVERESET:
            self._sticky &= ~_HAVERESET
        was_in_reset = self._in_reset
        self._control = value & (_HARTRESET | _HARTSEL | _NDMRESET | _DMACTIVE)
        self._reset_pending |= self._in_reset or was_in_reset
        if value & _HALTREQ and not self._hart.halted:
            self._hart.halt()
        if self._reset_pending:
            if self._hart.halted or self._hart.state.waiting:
                self._hart.reset(halt=self._in_reset or self._halt_on_reset or bool(value & _HALTREQ))
                self._sticky |= _HAVERESET
                self._reset_pending = False
        elif value & _RESUMEREQ and not value & _HALTREQ:
            self._resume()

    def _resume(self) -> None:
        self._sticky &= ~_RESUMEACK
        if self._hart.halted:
            self._hart.resume()
            self._sticky |= _RESUMEACK
            self._run_briefly()
