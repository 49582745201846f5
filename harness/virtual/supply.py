"""An invented supply and NPU clock: where they make the board fail, and the energy that a job takes.

None of it was measured on a chip. It has the shape of a shmoo plot, so that sweeps can be tried.
"""

import random

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.sim.layer import Defect, HangError, Int8s, Layer

NOMINAL_VOLTS, THRESHOLD_VOLTS, BOOT_VOLTS = 1.0, 0.55, 0.72
HEADROOM = 1.5  # at the nominal supply, the NPU keeps up with this multiple of its stated clock
# By how much of its period a path is late: where every layer is wrong, and where the NPU hangs.
ALWAYS_WRONG, HANGS = 0.1, 0.35
SHORTEST_PATH, LONGEST_REDUCTION = 0.85, 64
PICOJOULES_PER_CYCLE, LEAKAGE_WATTS = 150, 0.002  # at the nominal supply


class Supply(Defect):
    name = "supply"
    description = "Paths that are too slow for the clock"

    def __init__(self, npu_hz: int, seed: int) -> None:
        self.volts, self.npu_hz, self.picojoules = NOMINAL_VOLTS, npu_hz, 0
        self._stated_hz, self._seed = npu_hz, seed
        self.reset()

    def set_volts(self, volts: float) -> None:
        if not 0 <= volts <= 2:
            raise InputError("the supply is 0 to 2 V")
        self.volts = volts

    def set_clock(self, megahertz: float) -> None:
        if not 0.1 <= megahertz <= 10_000:
            raise InputError("the clock is 0.1 to 10,000 MHz")
        self.npu_hz = round(megahertz * 1e6)

    @property
    def boots(self) -> bool:
        return self.volts >= BOOT_VOLTS

    def count_job(self, cycles: int) -> None:
        level = self.volts / NOMINAL_VOLTS
        leaked = 1e12 * LEAKAGE_WATTS * level / self.npu_hz
        self.picojoules += round(cycles * (PICOJOULES_PER_CYCLE * level**2 + leaked))

    def reset(self) -> None:
        """The same luck after each reset, so that a point's result does not depend on those before it."""
        self._luck = random.Random(self._seed)

    def load(self, layer: Layer) -> None:
        if self._lateness(layer) > HANGS:
            raise HangError

    def output(self, layer: Layer, output: Int8s, written: NDArray[np.bool_]) -> None:
        chance, where = self._luck.random(), self._luck.random()
        if chance < self._lateness(layer) / ALWAYS_WRONG:
            output.view(np.uint8).flat[int(where * output.size)] ^= 0x40

    def _lateness(self, layer: Layer) -> float:
        """A longer sum has a longer path."""
        drive = max(self.volts - THRESHOLD_VOLTS, 1e-3) / (NOMINAL_VOLTS - THRESHOLD_VOLTS)
        path = SHORTEST_PATH + (1 - SHORTEST_PATH) * min(1, layer.descriptor.full_k / LONGEST_REDUCTION)
        return path * self.npu_hz / (HEADROOM * drive * self._stated_hz) - 1
