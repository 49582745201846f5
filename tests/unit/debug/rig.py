"""A core, some RAM and the JTAG servers in a thread, so that a test can look behind the debugger's back."""

import selectors
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from harness.boards.virtual import VirtualSettings
from harness.npu.descriptor import Span
from harness.sim.cpu.address_space import AddressSpace
from harness.sim.cpu.hart import Hart
from harness.sim.cpu.state import READABLE, WRITABLE
from harness.virtual.jtag.servers import JtagServers

RAM = Span(0x3800_0000, 1 << 20)
SPIN = bytes.fromhex("6f000000")  # j .


def core_with_ram() -> tuple[AddressSpace, Hart]:
    memory = AddressSpace(RAM.size + 4096)
    memory.map(RAM, memory.allocate(RAM.size), READABLE | WRITABLE)
    memory.map(Span(0, 4096), memory.allocate(4096), READABLE)
    memory.write(0, SPIN, needing=READABLE)
    hart = Hart(memory)
    hart.state.bus_errors_trap = 1
    return memory, hart


class Rig:
    def __init__(self, selector: selectors.BaseSelector, settings: VirtualSettings) -> None:
        self.memory, self.hart = core_with_ram()
        self.powered = True
        self.servers = JtagServers(selector, lambda: self.hart if self.powered else None, settings, self.run)
        self.probe_id = f"tcp:127.0.0.1:{self.servers.dap_port}"
        self.bitbang = ("127.0.0.1", self.servers.bitbang_port)
        self.run()

    def run(self) -> None:
        self.hart.run(self.hart.state.time + 1000, 1000)

    def power_cycle(self) -> None:
        self.hart.reset(halt=False)
        self.servers.power_on_reset()


@contextmanager
def running_rig(**settings: object) -> Iterator[Rig]:
    stop = threading.Event()

    def serve() -> None:
        while not stop.is_set():
            for key, _ in selector.select(0.01):
                key.data()

    with selectors.DefaultSelector() as selector:
        rig = Rig(selector, VirtualSettings.model_validate(settings))
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield rig
        finally:
            stop.set()
            thread.join()
            rig.servers.close()


class PublicOnly:
    """pyOCD's driver as a release without the private packet interface would be."""

    def __init__(self, link: object) -> None:
        self.__link = link

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__link, name)
