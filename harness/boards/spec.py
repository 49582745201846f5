"""The facts about a board that the firmware build and the checks rest on."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from harness.boards.instruments import ControlSpec, Meter, Name, check_rails
from harness.boards.rtl import Macros, Paths
from harness.npu.descriptor import Opcode, Span
from harness.npu.result import Latency, LatencyMap, MemoryTiming
from harness.userfiles import UserModel, unknown_name


def _opcode_name(text: str) -> str:
    if (name := text.strip().upper().replace("-", "_")) not in Opcode.__members__:
        raise ValueError(unknown_name("opcode", text, Opcode.__members__))
    return name


Address = Annotated[int, Field(ge=0, lt=1 << 32)]
Positive = Annotated[int, Field(gt=0, le=1 << 32)]
Percent = Annotated[float, Field(ge=0, le=50)]
MacroName = Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9_]*$")]
MemoryName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
OpcodeName = Annotated[str, AfterValidator(_opcode_name)]
CacheKind = Literal["none", "zicbom", "thead"]

FORMER_KEYS = {"patience": "reply_timeout", "npu_patience": "npu_timeout"}

MOST_MEMORIES = 64
MOST_WAIT_STATES = 1_000
WaitStates = Annotated[int, Field(ge=0, le=MOST_WAIT_STATES)]


class MemorySpec(UserModel):
    base: Address
    size: Positive
    kind: Literal["ram", "flash"] = "ram"

    @property
    def span(self) -> Span:
        return Span(self.base, self.size)


class Layout(UserModel):
    """Where the harness puts things. Raw jobs may use any RAM outside these areas."""

    runner: MemorySpec  # the command loop, its buffers and its stack
    module: MemorySpec  # the plan or kernel under test, with its data
    fast: MemorySpec  # the loops that must not wait for, or disturb, the main memory


class OwnLatency(UserModel):
    """Of one memory, in NPU cycles."""

    read: int = Field(ge=1, le=10_000)
    write: int = Field(default=1, ge=1, le=10_000)
    read_gap: int = Field(default=0, ge=0, le=10_000)
    write_gap: int = Field(default=0, ge=0, le=10_000)

    @property
    def latency(self) -> Latency:
        return Latency(self.read, self.write, self.read_gap, self.write_gap)


class MemoryLatency(OwnLatency):
    """Of every memory that is not listed with its own."""

    write: int = Field(ge=1, le=10_000)
    memories: dict[MemoryName, OwnLatency] = Field(default_factory=dict, max_length=MOST_MEMORIES)


class CpuWaitStates(UserModel):
    """The core cycles that an access takes beyond its first."""

    sram: WaitStates = 0
    sdram: WaitStates = 0  # and any RAM that is not named sram
    flash: WaitStates = 0
    registers: WaitStates = 0


class Tolerance(UserModel):
    """How far a measured value may lie from the golden one, in percent."""

    compute_cycles: Percent = 0
    stall_cycles: Percent = 0
    cpu_cycles: Percent = 0


class BoardSpec(UserModel):
    kind: Literal["virtual", "emulated", "simulated", "physical"] = "physical"
    port: Path  # the folder with the start-up code, linker script and UART driver
    march: str = Field(pattern=r"^rv(32|64)[a-z0-9_]+$")
    mabi: str = Field(pattern=r"^(ilp32|lp64)[a-z]?$")
    core_hz: Positive
    timer_hz: Positive = 1_000_000
    baud: Positive = 921_600
    stop_bits: Literal[1, 2] = 2  # of the host's port; the board stays at 8N1
    npu_base: Address | None = None
    npu_hz: Positive = 72_000_000
    npu_reset_register: Address | None = None  # bit 0 quiesces the NPU, bit 1 resets it
    npu_starve_register: Address | None = None  # writing N holds the NPU's memory up for N of its cycles
    npu_opcodes: tuple[OpcodeName, ...] = Field(default=tuple(Opcode.__members__), min_length=1)
    npu_cycle_model: Literal["retrosoc", "none"] = "retrosoc"  # whose cycles and traffic the NPU must have
    check_counters: bool = True  # or else all ten are only recorded
    # What a model does in the NPU's place, so that no check of it says anything of the NPU.
    npu_stand_ins: tuple[Literal["registers", "bus-errors"], ...] = ()
    test_status_register: Address | None = None  # firmware's verdict: bit 31 done, bit 0 pass, 15:8 a code
    cache: CacheKind = "none"
    idcode: Address | None = None
    memories: dict[MemoryName, MemorySpec] = Field(max_length=MOST_MEMORIES)
    layout: Layout
    memory_latency: MemoryLatency | None = None
    cpu_model: Annotated[str, StringConstraints(to_lower=True)] | None = None
    cpu_wait_states: CpuWaitStates = CpuWaitStates()
    tolerance: Tolerance = Tolerance()
    frame_bytes: int = Field(default=1536, ge=32, le=1536, multiple_of=16)
    reply_timeout: float = Field(default=5, gt=0, le=86_400)  # seconds that a reply may be late
    npu_timeout: float = Field(default=0, ge=0, le=86_400)  # and more, where the NPU is simulated
    defines: dict[MacroName, int] = Field(default_factory=dict)
    hal: Paths = ()  # the user's NPU driver, in place of ours
    hal_includes: Paths = ()
    hal_defines: Macros = Field(default_factory=dict)
    hal_coherent: bool = False  # the driver, not its caller, fences before a job and maintains the cache
    fence_register: Address | None = None  # tells where the core has fenced; see virtual.Fenced
    rtl_revision: str | None = None
    known_defects: tuple[str, ...] = ()
    controls: dict[Name, ControlSpec] = Field(default_factory=dict)
    meters: dict[Name, Meter] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_rails(self) -> Self:
        check_rails(self.controls, self.meters)
        return self

    @model_validator(mode="after")
    def _check_hal(self) -> Self:
        if self.hal and not self.has_npu:
            raise ValueError("hal: the board has no NPU")
        if not self.hal and (self.hal_includes or self.hal_defines or self.hal_coherent):
            raise ValueError("hal_includes, hal_defines and hal_coherent need `hal`, the driver's files")
        return self

    @model_validator(mode="after")
    def _check_latencies(self) -> Self:
        for name in self.memory_latency.memories if self.memory_latency else ():
            if name not in self.memories:
                raise ValueError(f"memory_latency: {unknown_name('memory', name, self.memories)}")
        return self

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        areas = dict(self.layout)
        for name, area in areas.items():
            if not self.in_ram(area.span):
                raise ValueError(f"layout.{name} is outside the board's RAM")
            if any(area.span.overlaps(other.span) for key, other in areas.items() if key != name):
                raise ValueError(f"layout.{name} overlaps another area")
        return self

    @property
    def has_npu(self) -> bool:
        return self.npu_base is not None

    @property
    def opcodes(self) -> tuple[Opcode, ...]:
        """Those that the NPU is stated to have."""
        return tuple(opcode for opcode in Opcode if opcode.name in self.npu_opcodes)

    @property
    def is_timed(self) -> bool:
        return self.check_counters and self.npu_cycle_model != "none"

    @property
    def has_known_stalls(self) -> bool:
        """A user's driver waits from the main memory, and so competes with the NPU for it."""
        return self.memory_latency is not None and not self.hal

    @property
    def flash(self) -> MemorySpec | None:
        """The flash that the board boots from, if its port can program one."""
        found = (memory for memory in self.memories.values() if memory.kind == "flash")
        return next(found, None) if (self.port / "flash").is_dir() else None

    @property
    def latency(self) -> MemoryTiming | None:
        if not (stated := self.memory_latency):
            return None
        own = tuple((self.memories[name].span, one.latency) for name, one in stated.memories.items())
        return LatencyMap(stated.latency, own) if own else stated.latency

    @property
    def module_memory(self) -> str:
        return next(name for name, one in self.memories.items() if one.span.contains(self.layout.module.span))

    @property
    def xlen(self) -> int:
        return int(self.march[2:4])

    @property
    def features(self) -> frozenset[str]:
        """What a test can ask for with the marker `needs`."""
        return frozenset({f"rv{self.xlen}", self.kind, *(["npu"] if self.has_npu else []), *self.memories})

    def wait_state_key(self, memory: str) -> str:
        """Which of `cpu_wait_states` applies to the memory of that name."""
        return "flash" if self.memories[memory].kind == "flash" else "sram" if memory == "sram" else "sdram"

    def in_ram(self, span: Span) -> bool:
        start, end = span.address, span.end
        return any(
            m.kind == "ram" and m.base <= start and end <= m.base + m.size for m in self.memories.values()
        )

    def is_free_ram(self, span: Span) -> bool:
        return self.in_ram(span) and not any(area.span.overlaps(span) for _, area in self.layout)
