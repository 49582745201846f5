"""A labgrid console as the link's serial line."""

import contextlib
import os
import termios
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import serial
import serial.rfc2217
from labgrid.exceptions import NoResourceFoundError
from pexpect import TIMEOUT

from harness.boards.spec import BoardSpec
from harness.errors import BenchError
from harness.link.protocol import BITS_PER_BYTE

READ_BYTES = 8192
_PORT_ERRORS = (OSError, termios.error, NoResourceFoundError)
_REMEDIES = {
    "Permission denied": "join the port's group (`sudo usermod -aG dialout $USER`) and log in again",
    "busy": "close the terminal or ModemManager that holds it; `fuser -v PORT` names it",
    "No such file": "check the cable; `hil discover` lists the ports",
}


class _LocalPort(serial.Serial):
    """A port whose timeouts change without a call to its driver.

    labgrid sets a timeout for every read, and pyserial then applies all settings anew. Some USB adapters
    lose bytes at that. On POSIX the timeouts only go to select().
    """

    timeout = property(lambda port: port._timeout, lambda port, value: setattr(port, "_timeout", value))
    write_timeout = property(
        lambda port: port._write_timeout, lambda port, value: setattr(port, "_write_timeout", value)
    )

    def open(self) -> None:
        super().open()
        # Linux then cuts an FTDI adapter's latency timer from 16 ms to 1. Not every driver has the flag.
        with contextlib.suppress(ValueError, NotImplementedError):
            self.set_low_latency_mode(True)


class LabgridConsole:
    def __init__(self, driver: Any, spec: BoardSpec) -> None:
        self._driver = driver
        self._timeout = spec.reply_timeout
        self.baud = spec.baud
        self.stop_bits: int = spec.stop_bits
        if type(port := getattr(driver, "serial", None)) is serial.Serial:
            port.__class__ = _LocalPort

    def open(self) -> None:
        """Wait for the port, as a USB adapter comes back some time after its board."""
        deadline = time.monotonic() + self._timeout
        # The firmware is built for the board's baud rate, so the port must not have another.
        if hasattr(port := getattr(self._driver, "port", None), "speed"):
            port.speed = self.baud  # type: ignore[union-attr]
        while True:
            try:
                with _port_errors():
                    if (line := getattr(self._driver, "serial", None)) and line.stopbits != self.stop_bits:
                        line.stopbits = self.stop_bits
                    return self._driver.target.activate(self._driver)  # type: ignore[no-any-return]
            except BenchError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.1)

    def close(self) -> None:
        with contextlib.suppress(*_PORT_ERRORS):
            self._driver.target.deactivate(self._driver)

    def set_baud(self, baud: int) -> None:
        """On the open port, as closing it drops DTR, which resets some boards."""
        self.baud = baud
        if port := getattr(self._driver, "serial", None):
            try:
                with _port_errors():
                    port.baudrate = baud
            except ValueError as error:
                raise BenchError("uart", f"the port does not take {baud:,} baud: {error}") from None

    def check_free(self) -> None:
        """Two readers of one port each get some of its bytes, and nothing stops them from opening it."""
        path = getattr(getattr(self._driver, "port", None), "port", None)
        if isinstance(path, str) and (holders := _other_holders(os.path.realpath(path))):
            raise BenchError("uart", f"{path} is busy: {', '.join(holders)} has it open; {_REMEDIES['busy']}")

    def write(self, data: bytes) -> None:
        with _port_errors():
            port = getattr(self._driver, "serial", None)
            # RFC 2217 has no write time-out to set; its socket has one of its own.
            if port and not isinstance(port, serial.rfc2217.Serial):
                port.write_timeout = len(data) * BITS_PER_BYTE / self.baud + self._timeout
            self._driver.write(data)

    def read(self, seconds: float) -> bytes:
        data = b""
        with _port_errors(), contextlib.suppress(TIMEOUT):
            data = self._driver.read(size=1, timeout=seconds, max_size=READ_BYTES)
            if len(data) == 1:  # a raw TCP port never tells how much more is waiting
                data += self._driver.read(size=READ_BYTES, timeout=0, max_size=READ_BYTES)
        return data


def _other_holders(device: str) -> list[str]:
    """As far as Linux shows them to this user."""
    holders = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            files = set(_open_files(process))
            # Whoever serves a pseudo-terminal, as socat or a simulator does, keeps both of its ends open.
            serves = device.startswith("/dev/pts/") and any(file.endswith("/ptmx") for file in files)
            if device in files and not serves and int(process.name) != os.getpid():
                name = (process / "comm").read_text(errors="replace").strip()
                holders.append(f"process {process.name} ({name!a})")
    return holders


def _open_files(process: Path) -> Iterator[str]:
    for descriptor in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield str(descriptor.readlink())


@contextlib.contextmanager
def _port_errors() -> Iterator[None]:
    try:
        yield
    except _PORT_ERRORS as error:
        remedies = [f"; {remedy}" for symptom, remedy in _REMEDIES.items() if symptom in str(error)]
        raise BenchError("uart", f"{error}{''.join(remedies)}") from None
