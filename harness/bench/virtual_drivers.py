"""The power switch, reset line and FPGA cable of a virtual board."""

import json
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, ClassVar

import attr
from labgrid.driver import Driver
from labgrid.factory import target_factory
from labgrid.protocol import BootstrapProtocol, PowerProtocol, ResetProtocol

from harness.bench.resources import VirtualBoard, base_folder
from harness.bench.simulation import REPLY_SECONDS, Simulation
from harness.boards.virtual import VirtualSettings
from harness.children import EXIT_SECONDS, Child, python_module
from harness.errors import BenchError, BoardGoneError, ExitStatus, InputError


class VirtualProcess(Child):
    """`python -m harness.virtual`."""

    def __init__(self, settings: VirtualSettings) -> None:
        command = python_module("harness.virtual", "--config", settings.model_dump_json())
        self._direct, theirs = Pipe()
        with theirs:
            command += ["--direct", str(theirs.fileno())]
            super().__init__(command, self._failure, ends_with_input=True, pass_fds=[theirs.fileno()])
        self.simulation = Simulation(self._direct, settings, self.raise_if_ended)
        try:
            self.endpoints: dict[str, Any] = json.loads(self.read_until(b"\n", REPLY_SECONDS))
        except BaseException:
            self.close()
            raise

    def command(self, line: str) -> str:
        self.write(f"{line}\n".encode(), REPLY_SECONDS)
        word, _, rest = self.read_until(b"\n", REPLY_SECONDS).decode().strip().partition(" ")
        if word != "ok":
            raise BenchError("power", f"the virtual board refused `{line}`: {rest}")
        return rest

    def close(self, grace: float = EXIT_SECONDS) -> int:
        self._direct.close()
        return super().close(grace)

    def _failure(self, how: str) -> Exception:
        if how.startswith(f"ended with status {ExitStatus.REFUSED}"):
            return InputError(f"virtual board: {self.log.strip().removeprefix('error: ')}")
        return BoardGoneError("power", f"the virtual board {how}")


@target_factory.reg_driver
@attr.s(eq=False)
class VirtualPowerDriver(Driver, PowerProtocol):
    bindings: ClassVar = {"board": VirtualBoard}
    board: VirtualBoard
    process: VirtualProcess
    caveat = "the virtual board's supply, clock, failure edge and meter are invented, and describe no chip"

    def on_activate(self) -> None:
        settings = self.board.settings()
        files = {key: getattr(settings, key) for key in ("flash_file", "flash_image")}
        resolved = {key: base_folder(self.target) / path for key, path in files.items() if path}
        self.process = VirtualProcess(settings.model_copy(update=resolved))
        endpoints = self.process.endpoints
        self.board.port = endpoints["serial"]
        self.board.probe_id = f"tcp:127.0.0.1:{endpoints['dap_port']}"
        self.board.bitbang = ("127.0.0.1", endpoints["bitbang_port"])

    def on_deactivate(self) -> None:
        self.process.close()

    @property
    def simulation(self) -> Simulation | None:
        return self.process.simulation if hasattr(self, "process") else None

    def on(self) -> None:
        self.process.command("power on")

    def off(self) -> None:
        self.process.command("power off")

    def cycle(self) -> None:
        self.off()
        self.on()

    def get(self) -> bool:
        return self.process.command("power get") == "on"

    def set_supply(self, volts: float) -> None:
        self.process.command(f"supply {volts}")

    def set_clock(self, megahertz: float) -> None:
        self.process.command(f"clock {megahertz}")

    def read_energy(self) -> float:
        return float(self.process.command("energy"))

    def raise_if_ended(self) -> None:
        if hasattr(self, "process"):
            # One that is ending has closed its ports, but may not yet have said why.
            self.process.raise_if_ended(within=0 if Path(self.board.port).exists() else 1)


@target_factory.reg_driver
@attr.s(eq=False)
class VirtualResetDriver(Driver, ResetProtocol):
    bindings: ClassVar = {"power": VirtualPowerDriver}
    power: VirtualPowerDriver

    def reset(self) -> None:
        self.power.process.command("reset")


@target_factory.reg_driver
@attr.s(eq=False)
class VirtualBitstreamDriver(Driver, BootstrapProtocol):
    bindings: ClassVar = {"power": VirtualPowerDriver}
    power: VirtualPowerDriver

    def load(self, filename: str) -> None:
        self.power.process.command(f"bitstream {filename}")
