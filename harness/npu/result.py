"""How a job ends: result code, fault fields and the ten counters."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from harness.npu.descriptor import Span

NO_DESCRIPTOR = 0xFFFF_FFFF
NO_LANE = 255


class ResultCode(IntEnum):
    NONE = 0
    DONE = 1
    ERROR = 2
    ABORTED = 3
    CANCELLED = 4


class Fault(IntEnum):
    NONE = 0
    DESCRIPTOR = 1
    UNSUPPORTED = 2
    RANGE = 3
    AXI_READ = 4
    AXI_WRITE = 5
    AXI_PROTOCOL = 6
    ARITHMETIC = 7
    NO_PROGRESS = 8
    LOCAL_STATE = 9
    RESET_CANCELLED = 10


class Counters(NamedTuple):
    """In register order."""

    active_cycles: int = 0
    clock_pause_cycles: int = 0
    useful_macs: int = 0
    pack_cycles: int = 0
    local_bank_stall_cycles: int = 0
    dma_read_bytes: int = 0
    dma_write_bytes: int = 0
    dma_stall_cycles: int = 0
    requant_stall_cycles: int = 0
    retired_descriptors: int = 0

    @property
    def compute_cycles(self) -> int:
        """Active cycles less memory stalls. Of the memory, only pauses between read beats change them."""
        return self.active_cycles - self.dma_stall_cycles

    def __getitem__(self, key: Any) -> Any:
        """By name too, as in the JSON report."""
        if not isinstance(key, str):
            return tuple.__getitem__(self, key)
        if key not in (*self._fields, "compute_cycles"):
            raise KeyError(f"{key}: the counters are {', '.join(self._fields)} and compute_cycles")
        return getattr(self, key)

    def keys(self) -> tuple[str, ...]:
        """For `dict(counters)`."""
        return self._fields

    def plus(self, other: "Counters") -> "Counters":
        return Counters(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Latency(NamedTuple):
    """A memory's timing, in NPU cycles."""

    read: int = 1  # from a read address to its first beat
    write: int = 1  # from the last write beat to its response
    read_gap: int = 0  # idle after each beat of a burst but its last
    write_gap: int = 0

    def at(self, address: int | None) -> "Latency":
        return self


class LatencyMap(NamedTuple):
    """The timing of memories that differ."""

    main: Latency  # of every other address
    own: tuple[tuple[Span, Latency], ...]

    def at(self, address: int | None) -> Latency:
        inside = (one for span, one in self.own if address is not None and span.address <= address < span.end)
        return next(inside, self.main)


MemoryTiming = Latency | LatencyMap

NO_COUNTS = Counters()
IDEAL_MEMORY = Latency()


@dataclass(frozen=True, kw_only=True)
class JobResult:
    result_code: int
    completed_descriptors: int = 0
    fault_code: int = 0
    fault_descriptor: int = NO_DESCRIPTOR
    fault_address: int = 0
    fault_info: int = 0
    counters: Counters = NO_COUNTS
    hung: bool = False

    @property
    def done(self) -> bool:
        return self.result_code == ResultCode.DONE and not self.hung
