"""The two loopback ports of the virtual board's JTAG header."""

import random
import selectors
import socket
from collections.abc import Callable

from harness.boards.virtual import VirtualSettings
from harness.sim.cpu.hart import Hart
from harness.virtual.jtag.bitbang import Bitbang
from harness.virtual.jtag.dap_probe import DapProbe
from harness.virtual.jtag.debug_module import DebugModule
from harness.virtual.jtag.tap import NoTap, Tap
from harness.virtual.jtag.timing import timing_of

IDCODE = 0xDEADBEEF
WRONG_IDCODE = 0x13727093  # a Zynq-7020's own TAP: the cable is on the FPGA's header
JAM_ODDS = 2 / 24  # of a power-on, as measured on the RTL from random states
_SEND_TIMEOUT_S = 5


class _Server:
    """Serves one host at a time, as a USB adapter does; a second one is turned away."""

    def __init__(
        self, selector: selectors.BaseSelector, port: int, start: Callable[[], DapProbe | Bitbang]
    ) -> None:
        self._selector = selector
        self._start = start
        self._client: tuple[socket.socket, DapProbe | Bitbang] | None = None
        self._listener = socket.create_server(("127.0.0.1", port))
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        while self._serve():  # the last host may have left without our having seen it yet
            pass
        if self._client:
            connection.close()
            return
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client = connection, self._start()
        self._selector.register(connection, selectors.EVENT_READ, self._serve)

    def _serve(self) -> bool:
        """Answer what has arrived; false if there was nothing."""
        if not self._client:
            return False
        connection, protocol = self._client
        try:
            if data := connection.recv(1 << 16):
                if hasattr(socket, "TCP_QUICKACK"):  # Linux forgets it after every read
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                _send(connection, protocol.feed(data))
                return True
        except BlockingIOError:
            return False
        except OSError:
            pass
        self._drop()
        return False

    def _drop(self) -> None:
        if self._client:
            self._selector.unregister(self._client[0])
            self._client[0].close()
            self._client = None

    def close(self) -> None:
        self._drop()
        self._selector.unregister(self._listener)
        self._listener.close()


def _send(connection: socket.socket, data: bytes) -> None:
    if data:
        connection.settimeout(_SEND_TIMEOUT_S)
        connection.sendall(data)
        connection.setblocking(False)


class JtagServers:
    """A CMSIS-DAP probe and a remote_bitbang port on one TAP. `hart` gives None without power."""

    def __init__(
        self,
        selector: selectors.BaseSelector,
        hart: Callable[[], Hart | None],
        settings: VirtualSettings,
        run_briefly: Callable[[], None],
    ) -> None:
        self._hart = hart
        self._defects = settings.defects
        self._run_briefly = run_briefly
        self._powered: tuple[Hart, Tap] | None = None
        self._was_off = True
        self._random = random.Random(settings.seed)
        self._dap = _Server(
            selector, settings.dap_port, lambda: DapProbe(self._tap, settings.dap_packet_bytes)
        )
        self._bitbang = _Server(selector, settings.bitbang_port, lambda: Bitbang(self._tap))
        self.dap_port = self._dap.port
        self.bitbang_port = self._bitbang.port

    def _tap(self) -> Tap | NoTap:
        hart = self._hart()
        if hart is None or "jtag-open" in self._defects:
            return NoTap()
        if self._powered is None or self._powered[0] is not hart:
            timing = timing_of(self._defects)
            module = DebugModule(hart, timing.command, self._run_briefly)
            idcode = WRONG_IDCODE if "wrong-idcode" in self._defects else IDCODE
            self._powered = hart, Tap(idcode, module, timing.access)
            if self._was_off and (self._random.random() < JAM_ODDS or "jtag-needs-trst" in self._defects):
                self._powered[1].jam()
            self._was_off = False
        return self._powered[1]

    def power_on_reset(self) -> None:
        self._powered = None
        self._was_off |= self._hart() is None

    def close(self) -> None:
        self._dap.close()
        self._bitbang.close()
