"""The two loopback ports of the virtual board's JTAG header."""

import random
import selectors
from collections.abc import Callable
from functools import partial

from harness.boards.virtual import VirtualSettings
from harness.sim.cpu.hart import Hart
from harness.virtual.jtag.bitbang import Bitbang
from harness.virtual.jtag.dap_probe import DapProbe
from harness.virtual.jtag.debug_module import DebugModule
from harness.virtual.jtag.tap import NoTap, Tap
from harness.virtual.jtag.timing import timing_of
from harness.virtual.server import Server

IDCODE = 0xDEADBEEF
WRONG_IDCODE = 0x13727093  # a Zynq-7020's own TAP: the cable is on the FPGA's header
JAM_ODDS = 2 / 24  # of a power-on, as measured on the RTL from random states
_SEND_TIMEOUT_S = 5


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
        # One host at a time, as on a USB adapter.
        serve = partial(Server, selector, most=1, send_seconds=_SEND_TIMEOUT_S)
        self._dap = serve(settings.dap_port, lambda: DapProbe(self._tap, settings.dap_packet_bytes).feed)
        self._bitbang = serve(settings.bitbang_port, lambda: Bitbang(self._tap).feed)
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
