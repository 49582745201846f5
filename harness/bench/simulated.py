"""A simulation of a whole SoC as a board: its power switch starts and ends the simulator's command."""

import contextlib
import errno
import os
import socket
import subprocess
import time
from typing import Any, ClassVar

import attr
from labgrid.driver import Driver
from labgrid.factory import target_factory
from labgrid.protocol import PowerProtocol
from labgrid.resource.serialport import NetworkSerialPort

from harness.bench.resources import base_folder
from harness.children import Child
from harness.errors import BenchError, BoardGoneError
from harness.folders import PINS_INCLUDE

LOOPBACK = "127.0.0.1"
LONGEST_START = 86_400


def _must_be(wanted: str, holds: Any) -> Any:
    def check(_resource: object, key: "attr.Attribute[Any]", value: object) -> None:
        if not holds(value):
            raise ValueError(f"SimulatedBoard: `{key.name}` must be {wanted}, not {value!r}")

    return check


_PORT = _must_be("a port number", lambda value: value is None or (type(value) is int and 0 < value < 65_536))


@target_factory.reg_resource
@attr.s(eq=False)
class SimulatedBoard(NetworkSerialPort):
    """A simulator's command, and the ports on loopback at which it serves the UART and JTAG."""

    host: str = attr.ib(default=LOOPBACK, init=False)
    port: int | None = attr.ib(default=None, init=False)
    speed: int = attr.ib(default=115_200, init=False)
    command: str = attr.ib(
        default=None,
        validator=_must_be("a shell command", lambda text: isinstance(text, str) and text.strip()),
    )
    protocol: str = attr.ib(
        default="rfc2217", validator=_must_be("rfc2217 or raw", lambda name: name in ("rfc2217", "raw"))
    )
    uart_port: int | None = attr.ib(default=None, validator=_PORT)
    jtag_port: int | None = attr.ib(default=None, validator=_PORT)
    start_timeout: float = attr.ib(
        default=300,
        validator=_must_be(
            f"above 0 and at most {LONGEST_START:,} seconds",
            lambda value: type(value) in (int, float) and 0 < value <= LONGEST_START,
        ),
    )
    bitbang: tuple[str, int] | None = attr.ib(default=None, init=False)


@target_factory.reg_driver
@attr.s(eq=False)
class SimulatorPowerDriver(Driver, PowerProtocol):
    bindings: ClassVar = {"board": SimulatedBoard}
    board: SimulatedBoard
    process: Child | None = attr.ib(default=None, init=False)

    @property
    def extra_timeout(self) -> float:
        """What NpuStrategy allows beyond its `power_timeout`."""
        return self.board.start_timeout

    def on_deactivate(self) -> None:
        self._end()

    def on(self) -> None:
        if self.get():
            return
        self.off()
        board = self.board
        uart, jtag = _claim(board.uart_port, board.jtag_port)
        board.port, board.bitbang = uart, (LOOPBACK, jtag)
        settings = {"HIL_UART_PORT": str(uart), "HIL_JTAG_PORT": str(jtag), "HIL_INCLUDE": str(PINS_INCLUDE)}
        self.process = Child(
            ["sh", "-c", f"exec >&2; {board.command}"],  # simulators report errors on their standard output
            lambda how: BoardGoneError("power", f"the simulator {how}"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            cwd=base_folder(self.target),
            env=os.environ | settings,
        )
        # JTAG is awaited only if a driver will use it.
        has_jtag = any(getattr(client, "virtual", None) is board for client in board.clients)
        try:
            self._await(self.process, {"UART": uart} | ({"JTAG": jtag} if has_jtag else {}))
        except BaseException:
            self._end()
            raise

    def off(self) -> None:
        for console in self._open_consoles():
            self.target.deactivate(console)
        self._end()

    def cycle(self) -> None:
        # A cable outlasts a power cycle, but a connection must be made again.
        consoles = self._open_consoles()
        self.off()
        self.on()
        for console in consoles:
            self.target.activate(console)

    def get(self) -> bool:
        return bool(self.process and not self.process.has_ended())

    def raise_if_ended(self) -> None:
        if self.process:
            self.process.raise_if_ended(within=0.2)  # its ports close before it has ended

    def _open_consoles(self) -> list[Driver]:
        return [
            client for client in self.board.clients if getattr(getattr(client, "serial", None), "is_open", 0)
        ]

    def _await(self, process: Child, ports: dict[str, int]) -> None:
        deadline = time.monotonic() + self.board.start_timeout
        while closed := [f"{name} port {port}" for name, port in ports.items() if not _is_served(port)]:
            process.raise_if_ended(within=0.05)
            if time.monotonic() > deadline:
                raise BoardGoneError(
                    "power",
                    f"the simulator runs, but did not open {' and '.join(closed)} within "
                    f"{self.board.start_timeout:g} s; it must listen on $HIL_UART_PORT and $HIL_JTAG_PORT, "
                    "and `start_timeout` allows it longer",
                )

    def _end(self) -> None:
        if not self.process:
            return
        self.process.close(grace=0)
        self.process = None
        # Only the shell was waited for, and the simulator that it started may take a moment longer.
        fixed, deadline = (self.board.uart_port, self.board.jtag_port), time.monotonic() + 5
        while any(port and _is_served(port) for port in fixed) and time.monotonic() < deadline:
            time.sleep(0.02)


def _claim(*ports: int | None) -> list[int]:
    """Free ports. One that is served already is refused, or another program would be tested."""
    with contextlib.ExitStack() as stack:
        try:
            return [
                stack.enter_context(socket.create_server((LOOPBACK, p or 0))).getsockname()[1] for p in ports
            ]
        except OSError as error:
            raise BenchError(
                "power",
                f"the simulator's ports are not free: {error.strerror}; end the program that has them, "
                "or leave out `uart_port` and `jtag_port`",
            ) from None


def _is_served(port: int) -> bool:
    """Found without connecting, as some simulators take one client only, or end when it leaves."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # then only a listener is in the way
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False
