"""The host's end of the UART: a raw pseudo-terminal that outlasts the board's power."""

import contextlib
import fcntl
import os
import struct
import sys
import termios
import tty

MAX_UNREAD_BYTES = 1 << 20  # beyond this a host that does not read loses bytes, as with an adapter
_TCGETS2 = 0x802C_542A  # Linux's tcgetattr cannot report a rate that has no name
_TERMIOS2 = struct.Struct("40xI")


class SerialPort:
    def __init__(self) -> None:
        # The host's end stays open here too, so that ours never hangs up.
        self.fd, self._host_end = os.openpty()
        self.path = os.ttyname(self._host_end)
        self._unread = bytearray()
        os.set_blocking(self.fd, False)
        tty.setraw(self._host_end)
        settings = termios.tcgetattr(self._host_end)
        settings[tty.ISPEED] = settings[tty.OSPEED] = getattr(termios, "B921600", termios.B115200)
        termios.tcsetattr(self._host_end, termios.TCSANOW, settings)

    @property
    def host_baud(self) -> int:
        if sys.platform == "linux":
            (baud,) = _TERMIOS2.unpack(fcntl.ioctl(self._host_end, _TCGETS2, bytes(_TERMIOS2.size)))
        else:
            baud = termios.tcgetattr(self._host_end)[tty.OSPEED]
        return max(int(baud), 50)  # 0 means "hang up"

    @property
    def host_stop_bits(self) -> int:
        """A pseudo-terminal keeps no other part of the framing: it always has 8 bits and no parity."""
        return 2 if termios.tcgetattr(self._host_end)[tty.CFLAG] & termios.CSTOPB else 1

    @property
    def has_backlog(self) -> bool:
        return bool(self._unread)

    def read(self, limit: int) -> bytes:
        data = b""
        with contextlib.suppress(BlockingIOError):
            while len(data) < limit and (more := os.read(self.fd, limit - len(data))):
                data += more
        return data

    def write(self, data: bytes) -> None:
        self._unread += data[: MAX_UNREAD_BYTES - len(self._unread)]
        if self._unread:
            with contextlib.suppress(BlockingIOError):
                del self._unread[: os.write(self.fd, self._unread)]

    def drop_backlog(self) -> None:
        self._unread.clear()

    def close(self) -> None:
        os.close(self.fd)
        os.close(self._host_end)
