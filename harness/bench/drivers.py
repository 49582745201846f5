"""Name this module under `imports:` in a bench file, and labgrid's own tools know our classes too."""

from harness.bench.debug_drivers import PyOCDDriver, RiscvOpenOCDDriver
from harness.bench.places import TaggedPlace
from harness.bench.qemu import QemuBoard, QemuPowerDriver
from harness.bench.resources import CmsisDapProbe, NetworkCmsisDapProbe, NpuBoard, VirtualBoard
from harness.bench.simulated import SimulatedBoard, SimulatorPowerDriver
from harness.bench.strategy import NpuStrategy
from harness.bench.virtual_drivers import VirtualBitstreamDriver, VirtualPowerDriver, VirtualResetDriver

__all__ = [
    "CmsisDapProbe",
    "NetworkCmsisDapProbe",
    "NpuBoard",
    "NpuStrategy",
    "PyOCDDriver",
    "QemuBoard",
    "QemuPowerDriver",
    "RiscvOpenOCDDriver",
    "SimulatedBoard",
    "SimulatorPowerDriver",
    "TaggedPlace",
    "VirtualBitstreamDriver",
    "VirtualBoard",
    "VirtualPowerDriver",
    "VirtualResetDriver",
]
