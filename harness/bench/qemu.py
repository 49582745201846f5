"""QEMU as a board: its power switch starts it, with the runner in RAM and its UART on a pty."""

import os
import select
import termios
import time
import tty
from typing import ClassVar

import attr
from labgrid.driver import Driver
from labgrid.factory import target_factory
from labgrid.protocol import PowerProtocol
from labgrid.resource.base import SerialPort

from harness.bench.debug_drivers import TEXTS
from harness.bench.resources import NpuBoard, base_folder
from harness.children import Child
from harness.errors import BoardGoneError
from harness.toolchain.firmware import build_runner

# No network, monitor or display; and one cycle an instruction, so that counts repeat.
_ARGUMENTS = ("-nodefaults", "-display", "none", "-bios", "none", "-icount", "shift=0", "-serial", "stdio")


@target_factory.reg_resource
@attr.s(eq=False)
class QemuBoard(SerialPort):
    """QemuPowerDriver fills in the serial port."""

    machine: str = attr.ib(default="virt", validator=attr.validators.instance_of(str))
    arguments: list[str] = attr.ib(factory=list, validator=TEXTS)


def _failure(how: str) -> BoardGoneError:
    remedy = "; install it (Debian: qemu-system-misc)" if how.startswith("cannot be started") else ""
    return BoardGoneError("power", f"QEMU {' '.join(how.split())}{remedy}")


@target_factory.reg_driver
@attr.s(eq=False)
class QemuPowerDriver(Driver, PowerProtocol):
    bindings: ClassVar = {"qemu": QemuBoard, "board": NpuBoard}
    qemu: QemuBoard
    board: NpuBoard
    process: Child | None = attr.ib(default=None, init=False)

    def on_activate(self) -> None:
        # Both ends stay open here, so the port outlasts a power cycle, as a cable does.
        self._board_end, self._host_end = os.openpty()
        tty.setraw(self._host_end)
        settings = termios.tcgetattr(self._host_end)
        settings[tty.OFLAG] = 0  # QEMU turns output processing on, which must then have nothing to do
        termios.tcsetattr(self._host_end, termios.TCSANOW, settings)
        self.qemu.port = os.ttyname(self._host_end)

    def on_deactivate(self) -> None:
        self.off()
        os.close(self._board_end)
        os.close(self._host_end)

    def on(self) -> None:
        if self.get():
            return
        self.off()
        spec = self.board.spec()
        runner = str(build_runner(spec).path).replace(",", ",,")
        program = f"qemu-system-riscv{spec.xlen}"
        command = [
            self.target.env.config.get_tool(program) if self.target.env else program,
            *("-machine", self.qemu.machine, *_ARGUMENTS, "-device", f"loader,file={runner},cpu-num=0"),
            *self.qemu.arguments,
        ]
        termios.tcflush(self._host_end, termios.TCIOFLUSH)
        self.process = Child(
            command, _failure, stdin=self._board_end, stdout=self._board_end, cwd=base_folder(self.target)
        )
        self._await_banner(spec.reply_timeout)

    def off(self) -> None:
        if self.process:
            self.process.close(grace=0)
        self.process = None

    def cycle(self) -> None:
        self.off()
        self.on()

    def get(self) -> bool:
        return bool(self.process and not self.process.has_ended())

    def raise_if_ended(self) -> None:
        if self.process:
            self.process.raise_if_ended()

    def _await_banner(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not select.select([self._host_end], [], [], 0.05)[0]:
            self.raise_if_ended()
            if time.monotonic() > deadline:
                raise BoardGoneError(
                    "start-up",
                    f"QEMU runs, but the runner sent no banner within {seconds:g} s; "
                    f"does the port fit the machine '{self.qemu.machine}'?",
                )
