"""The records of one run."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from harness.npu.result import Counters


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"
    NOT_RUN = "not run"


@dataclass(frozen=True, kw_only=True)
class BoardInfo:
    name: str
    kind: Literal["virtual", "emulated", "simulated", "physical", "simulator"]
    core_hz: int = 0
    npu_hz: int = 0
    npu_version: str | None = None
    bitstream_sha256: str | None = None
    rtl_revision: str | None = None
    driver_sha256: str | None = None  # of the user's driver


@dataclass(frozen=True, kw_only=True)
class WrongBytes:
    """Where a tensor differs. The three lists run in step and may hold fewer than `count` entries."""

    layer: str
    shape: tuple[int, int, int]
    count: int
    indices: list[int]
    expected: list[int]
    actual: list[int]


@dataclass(kw_only=True)
class Finding:
    summary: str
    details: list[str] = field(default_factory=list)
    reproducer: str | None = None
    wrong_bytes: WrongBytes | None = None
    occurrences: int = 1
    known_defect: str | None = None  # the one that it matches


@dataclass(kw_only=True)
class Case:
    """One input, raw job, kernel call or check."""

    name: str
    verdict: Verdict
    position: int | None = None  # in an input set that several boards shared
    input_digest: int | None = None  # the CRC-32 of all that decides a model's output, besides the model
    output: list[int] | list[float] = field(default_factory=list)
    outputs: list[list[int] | list[float]] = field(default_factory=list)  # all of them, if there are several
    digests: list[int] = field(default_factory=list)  # the CRC-32 of each layer
    first_wrong_layer: int | None = None  # its place among them
    counters: Counters | None = None
    golden_counters: Counters | None = None
    cpu: dict[str, int] = field(default_factory=dict)  # the CPU's metrics, by name
    golden_cpu: dict[str, int] = field(default_factory=dict)
    label: int | None = None
    predicted: int | None = None
    score: float | None = None  # of an autoencoder: the mean squared error of its reconstruction
    clip: str | None = None  # the recording whose windows are scored together
    problems: list[str] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ClassScore:
    label: int
    name: str | None
    correct: int
    total: int
    mistaken_for: int | None  # most often


@dataclass(frozen=True)
class Accuracy:
    classes: list[ClassScore]
    confusion: list[list[int]] | None  # [label][answer]; None if there are too many classes


@dataclass(frozen=True)
class Distance:
    """The error of an operator's result, or of an output, against the float model's."""

    index: int
    name: str
    snr_db: float | None  # None where there is no signal or no error
    rms_steps: float
    largest: float


@dataclass(frozen=True, kw_only=True)
class FloatComparison:
    file: str
    inputs: int
    layer_inputs: int
    layers: list[Distance]
    outputs: list[Distance]
    same_answers: int | None
    changed_answers: list[str]  # the first few cases
    correct: int | None  # this and the AUC are the float model's own
    auc: float | None


@dataclass(frozen=True, kw_only=True)
class LayerMetrics:
    name: str
    opcode: str
    golden: Counters
    measured: Counters | None = None
    phases: dict[str, int] = field(default_factory=dict)  # where the golden active cycles go
    descriptor: dict[str, str] = field(default_factory=dict)  # its fields, as a comparison names them
    golden_cpu_cycles: int | None = None  # of a step on the CPU, whose NPU counters are 0
    cpu_cycles: int | None = None


@dataclass(kw_only=True)
class LinkTraffic:
    """Both directions together."""

    payload_bytes: int = 0
    wire_bytes: int = 0
    retries: int = 0
