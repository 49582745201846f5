"""The checks. Each says what it saw, or raises BenchError. Nothing here recovers, as that hides causes."""

import contextlib
import random
from collections.abc import Callable
from functools import cached_property

from harness.bench.board import Board
from harness.bench.strategy import UnfitRunnerError
from harness.bringup.calibration.clocks import Stretch, keeps_real_time, measure_clocks
from harness.bringup.doctor.clocks import SLACK, judge_clocks, judge_cycle_counter
from harness.bringup.doctor.ram import PATTERNS, WORD, check_ram
from harness.bringup.doctor.serial_line import find_runner
from harness.bringup.flash import check_flash
from harness.debug.port import DebugPort, check_idcode
from harness.errors import BenchError
from harness.link.protocol import words
from harness.link.runner import MODULE_ARGUMENTS
from harness.toolchain.firmware import build_module, firmware_files

ECHO_BYTES = 2048
_NO_JTAG = "not fitted: the bench has no JTAG"
_NO_RUNNER = "not tested: without JTAG it takes a working runner"
_NO_NPU = "not fitted: the board has no NPU"


class NotRunError(Exception):
    """The check is neither sound nor broken."""


class Checks:
    def __init__(self, board: Board, write_flash: bool) -> None:
        self._board, self._spec = board, board.spec
        self._write_flash = write_flash
        self._debugging = contextlib.ExitStack()
        self._port: DebugPort | None = None

    def in_order(self) -> dict[str, Callable[[], str]]:
        return {
            "toolchain": self._toolchain,
            "power": self._power,
            "probe": self._probe,
            "jtag-idcode": self._idcode,
            "halt": self._halt,
            "ram": self._ram,
            "load": self._load,
            "uart": self._uart,
            "baud-clock": self._baud_clock,
            "cycle-counter": lambda: judge_cycle_counter(self._stretch, self._spec),
            "npu-identity": self._npu_identity,
            "opcodes": self._opcodes,
            "flash": self._flash,
        }

    def close(self) -> None:
        self._debugging.close()

    def _toolchain(self) -> str:
        image = self._board.runner_image
        return f"{image.toolchain} builds the runner for {self._spec.march}"

    def _power(self) -> str:
        self._board.check_power()
        switch, bitstream = self._board.power_driver_name, self._board.info.bitstream_sha256
        design = bitstream and f"loaded the bitstream with SHA-256 {bitstream}"
        if not switch:
            raise NotRunError("not fitted: the bench has no power switch" + (f"; {design}" if design else ""))
        return f"{switch} switched off and on" + (f", and {design}" if design else "")

    def _probe(self) -> str:
        if not self._board.has_jtag:
            raise NotRunError(_NO_JTAG)
        self._port = self._debugging.enter_context(self._board.debugger())
        return f"{self._board.debug_driver_name} reaches its adapter"

    @property
    def _jtag(self) -> DebugPort:
        if not self._port:
            raise NotRunError(_NO_JTAG)
        return self._port

    def _idcode(self) -> str:
        seen = check_idcode(self._jtag.idcode(), self._spec.idcode)
        return f"{seen:#010x}" + ("" if self._spec.idcode else "; the board states no `idcode` to expect")

    def _halt(self) -> str:
        port = self._jtag
        port.reset(halt=True)
        for pattern in PATTERNS[:4]:
            port.write_register("a0", pattern)
            if (seen := port.read_register("a0") & WORD) != pattern:
                raise BenchError(
                    "halt",
                    f"read {seen:#010x} from register a0, expected {pattern:#010x}. "
                    "Try a lower JTAG `frequency` and shorter wires",
                )
        return f"the core resets and halts at {port.read_register('pc'):#010x}, and its registers work"

    def _ram(self) -> str:
        if self._port:
            return check_ram(self._port, self._spec)
        if self._trouble:
            raise NotRunError(_NO_RUNNER)
        return f"{check_ram(self._board, self._spec)}, through the resident runner"

    def _load(self) -> str:
        if self._board.has_jtag:
            self._debugging.close()
            self._board.restart_runner()
            return (
                f"{self._board.runner_image.size:,} bytes of runner written over JTAG, read back and started"
            )
        if isinstance(self._trouble, UnfitRunnerError):
            raise self._trouble
        if self._trouble:
            raise NotRunError(_NO_RUNNER)
        self._board.load(build_module(self._spec, firmware_files("module/echo.c")))
        arguments = PATTERNS[:MODULE_ARGUMENTS]
        seen = self._board.call(arguments, seconds=1, uses_npu=False)
        if seen != (expected := words(*(argument ^ WORD for argument in arguments))):
            raise BenchError(
                "load",
                f"a module answered {seen.hex()}, expected {expected.hex()}. Check `cache` and `layout`",
            )
        return "the resident runner fits these settings, and ran a module sent over the UART"

    @cached_property
    def _trouble(self) -> BenchError | None:
        """What keeps us from the runner. A board with no JTAG needs it before the `uart` check is reached."""
        try:
            find_runner(self._board)
            self._board.resynchronize()
        except BenchError as error:
            return error
        return None

    def _uart(self) -> str:
        if self._trouble:
            raise self._trouble
        address, sent = self._spec.layout.module.base, random.Random(0).randbytes(ECHO_BYTES)
        self._board.write(address, sent)
        if self._board.read(address, ECHO_BYTES) != sent:
            raise BenchError(
                "uart",
                f"other bytes came back from {address:#010x} than the {ECHO_BYTES:,} sent, in intact "
                "frames. Check the RAM's timing, and `cache`",
            )
        frame_bytes = self._board.runner.session.frame_bytes
        short = f"; long frames get lost, so set `frame_bytes: {frame_bytes}`"
        seen = f"{ECHO_BYTES:,} bytes each way at {self._board.line.baud:,} baud"
        return seen + (short if frame_bytes < self._spec.frame_bytes else "")

    @cached_property
    def _stretch(self) -> Stretch:
        return measure_clocks(self._board.runner, self._spec, SLACK)

    def _baud_clock(self) -> str:
        baud = self._board.line.baud
        if not keeps_real_time(self._spec) and baud == self._spec.baud:
            raise NotRunError(f"not fitted: the {self._spec.kind} board has no clock that follows the host's")
        return judge_clocks(self._stretch, baud, self._spec)

    def _npu_identity(self) -> str:
        if not self._spec.has_npu:
            raise NotRunError(_NO_NPU)
        self._board.check_npu()
        return f"version {self._board.info.npu_version} at {self._spec.npu_base:#010x}, ready"

    def _opcodes(self) -> str:
        if not self._spec.has_npu:
            raise NotRunError(_NO_NPU)
        from harness.bringup.doctor.opcodes import check_opcodes  # loads numba

        return check_opcodes(self._board)

    def _flash(self) -> str:
        if not self._spec.flash:
            raise NotRunError("not fitted: the board has no flash that can be programmed")
        return check_flash(self._board, self._write_flash)
