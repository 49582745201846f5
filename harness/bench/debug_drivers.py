"""The two ways to a board's JTAG port."""

import abc
from pathlib import Path
from typing import Any, ClassVar

import attr
from labgrid.driver import Driver
from labgrid.factory import target_factory

from harness.bench.resources import CmsisDapProbe, NetworkCmsisDapProbe, NpuBoard, VirtualBoard, base_folder
from harness.bench.simulated import SimulatedBoard
from harness.debug.port import DebugPort

_INTEGER = attr.validators.instance_of(int)
OPTIONAL_TEXT = attr.validators.optional(attr.validators.instance_of(str))
TEXTS = attr.validators.deep_iterable(attr.validators.instance_of(str), attr.validators.instance_of(list))


class RiscvDebugProtocol(abc.ABC):
    @abc.abstractmethod
    def open(self, idcode: int | None) -> DebugPort:
        """Connect to the probe. The caller closes the port."""

    def openocd_script(self, idcode: int | None) -> list[str]:
        """With which OpenOCD serves GDB through this probe."""
        return [f"error {{{type(self).__name__} names no adapter: put its OpenOCD configuration here}}"]


@target_factory.reg_driver
@attr.s(eq=False)
class PyOCDDriver(Driver, RiscvDebugProtocol):
    """Our RISC-V debug client on pyOCD's CMSIS-DAP layer."""

    bindings: ClassVar = {"probe": {CmsisDapProbe, NetworkCmsisDapProbe, VirtualBoard}}
    probe: Any
    frequency: int = attr.ib(default=10_000_000, validator=_INTEGER)

    def open(self, idcode: int | None) -> DebugPort:
        from harness.debug.cmsis_dap import open_probe

        return open_probe(self.probe.probe_id, self.frequency)

    def openocd_script(self, idcode: int | None) -> list[str]:
        from harness.debug.openocd import script_for_gdb
        from harness.debug.openocd_process import quote

        if isinstance(self.probe, VirtualBoard):
            return script_for_gdb(remote_bitbang=self.probe.bitbang, idcode=idcode)
        adapter, serial = "adapter driver cmsis-dap", self.probe.probe_id
        if isinstance(self.probe, NetworkCmsisDapProbe):  # OpenOCD 0.12 does not have this back end yet
            host, _, port = serial.removeprefix("tcp:").rpartition(":")
            adapter += f"; cmsis-dap backend tcp; cmsis-dap tcp host {quote(host)}; cmsis-dap tcp port {port}"
            serial = None
        return script_for_gdb(
            commands=[adapter], adapter_serial=serial, idcode=idcode, frequency_hz=self.frequency
        )


@target_factory.reg_driver
@attr.s(eq=False)
class RiscvOpenOCDDriver(Driver, RiscvDebugProtocol):
    """OpenOCD, with the adapter that `config` and `commands` name, or on a `remote_bitbang` port."""

    bindings: ClassVar = {"board": {NpuBoard, None}, "virtual": {VirtualBoard, SimulatedBoard, None}}
    board: NpuBoard | None
    virtual: VirtualBoard | SimulatedBoard | None
    config: list[str] = attr.ib(factory=list, validator=TEXTS)
    commands: list[str] = attr.ib(factory=list, validator=TEXTS)
    adapter_serial: str | None = attr.ib(default=None, validator=OPTIONAL_TEXT)
    bitbang_host: str = attr.ib(default="127.0.0.1", validator=attr.validators.instance_of(str))
    bitbang_port: int | None = attr.ib(default=None, validator=attr.validators.optional(_INTEGER))
    frequency: int | None = attr.ib(default=None, validator=attr.validators.optional(_INTEGER))

    def open(self, idcode: int | None) -> DebugPort:
        from harness.debug.openocd import open_openocd

        spec = self.board.spec() if self.board else None
        return open_openocd(
            **self._adapter,
            idcode=idcode,
            executable=self.target.env.config.get_tool("openocd") if self.target.env else "openocd",
            extra_timeout=spec.reply_timeout if spec and spec.kind == "simulated" else 0,
        )

    def openocd_script(self, idcode: int | None) -> list[str]:
        from harness.debug.openocd import script_for_gdb

        return script_for_gdb(**self._adapter, idcode=idcode)

    @property
    def _adapter(self) -> dict[str, Any]:
        base = base_folder(self.target)
        bitbang = self.virtual.bitbang if self.virtual else None
        return {
            # A name that is no file beside the bench file is left to OpenOCD's own search path.
            "config": [base / name if (base / name).exists() else Path(name) for name in self.config],
            "commands": self.commands,
            "remote_bitbang": (self.bitbang_host, self.bitbang_port) if self.bitbang_port else bitbang,
            "adapter_serial": self.adapter_serial,
            "frequency_hz": self.frequency,
        }
