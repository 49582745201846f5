"""The NPU behind the virtual board's registers: the simulator with chosen defects, or a co-simulation."""

from collections.abc import Sequence
from typing import Protocol

from harness.errors import InputError
from harness.npu.result import JobResult, MemoryTiming
from harness.sim.known_defects import KNOWN_DEFECTS, PauseUnacknowledged, known_defects
from harness.sim.memory import Memory
from harness.sim.npu import Npu
from harness.virtual.cosim import CosimulatedNpu
from harness.virtual.npu_defects import INVENTED_DEFECTS

NPU_DEFECTS = {
    name: defect.description for table in (KNOWN_DEFECTS, INVENTED_DEFECTS) for name, defect in table.items()
}


class NpuBackend(Protocol):
    def run(self, memory: Memory, base: int, count: int) -> JobResult:
        """The whole job at once. After a result that is `hung`, so is every other until reset()."""

    def reset(self) -> None: ...

    def acknowledges_pause(self) -> bool: ...

    def close(self) -> None: ...


class _SimulatedNpu(Npu):
    def acknowledges_pause(self) -> bool:
        return not any(isinstance(one, PauseUnacknowledged) and one.miscounted for one in self.defects)

    def close(self) -> None:
        """It holds nothing."""


def create_npu(
    defects: Sequence[str], latency: MemoryTiming, command: str | None, seed: int = 0
) -> NpuBackend:
    """An NPU just after power-on. `seed` steers the defects that strike at random."""
    if unknown := [name for name in defects if name not in NPU_DEFECTS]:
        raise InputError(f"unknown NPU defect {unknown[0]!r}; there are: {', '.join(sorted(NPU_DEFECTS))}")
    if command is not None:
        if defects:
            raise InputError(f"the defect {defects[0]!r} cannot be put into a co-simulated NPU")
        return CosimulatedNpu(command, latency.at(None))
    known = known_defects([name for name in defects if name in KNOWN_DEFECTS])
    invented = [defect(seed) for name, defect in INVENTED_DEFECTS.items() if name in defects]
    return _SimulatedNpu(latency, [*known, *invented])
