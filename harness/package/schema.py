"""The parts of `npu.json` that loading relies on. Keys with a default are absent from retroSoC's packages."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from harness.package.cpu_steps import BINARY_OPS, VALUES, CpuOp
from harness.package.limits import MAX_ARENA_BYTES, MAX_DESCRIPTORS, MAX_RANK
from harness.package.model import ElementType

SCHEMA = 1
NUMERIC_PROFILE = 1
# The version of the keys that this compiler adds to retroSoC's format. Only a staged plan needs the second.
EXTENSION, STAGED_EXTENSION = 1, 2

Count = Annotated[int, Field(ge=0, lt=1 << 32)]
Scale = Annotated[float, Field(gt=1e-46, lt=1e39)]
ZeroPoint = Annotated[int, Field(ge=-128, le=127)]
Shape = Annotated[list[Annotated[int, Field(ge=1, le=MAX_ARENA_BYTES)]], Field(max_length=MAX_RANK)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class FileEntry(Section):
    bytes: Count
    sha256: Sha256


class RelocationEntry(Section):
    descriptor_index: Count
    word_index: Count
    region: str
    offset: Count


class JobEntry(Section):
    kind: Literal["npu"]
    first_descriptor: Count
    count: int = Field(ge=1, le=MAX_DESCRIPTORS)


class NpuStep(JobEntry):
    first_descriptor: Literal[0]


class SoftmaxStep(Section):
    """retroSoC's first compiler wrote no parameters, and used these for every model."""

    kind: Literal["cpu"]
    op: Literal["softmax"]
    input_multiplier: int = Field(default=1242899200, ge=1 << 30, lt=1 << 31)
    input_left_shift: int = Field(default=24, ge=0, le=31)
    diff_min: int = Field(default=-124, le=0)
    classes: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if -self.diff_min << self.input_left_shift >= 1 << 31:
            raise ValueError("diff_min overflows when shifted by input_left_shift")
        return self


class SimpleEdge(Section):
    shape: Shape
    bytes: Count
    model_shape: Shape | None = None
    dtype: Literal["int8", "uint8", "float32"] = "int8"
    outer_scale: Scale | None = None
    outer_zero_point: int | None = Field(default=None, ge=0, le=255)

    @property
    def own_shape(self) -> tuple[int, ...]:
        return (1, *self.shape) if self.model_shape is None else tuple(self.model_shape)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if math.prod(self.own_shape) != self.bytes:
            raise ValueError(f"shape {list(self.own_shape)} does not have {self.bytes} elements")
        if self.dtype == "uint8" and None in (self.outer_scale, self.outer_zero_point):
            raise ValueError("a uint8 tensor needs outer_scale and outer_zero_point")
        return self


class SimpleInput(SimpleEdge):
    scale: Scale
    zero_point: ZeroPoint
    offset: Count


class SimpleOutput(SimpleEdge):
    source_descriptor: Count
    source_offset: Count


class OutputQuantization(Section):
    output_scale: Scale
    output_zero_point: ZeroPoint


class LayerEntry(OutputQuantization):
    name: str | None = None


class Tensors(Section):
    input: SimpleInput
    layers: list[LayerEntry]
    output: OutputQuantization | None


class Report(Section):
    output: SimpleOutput


class Manifest(Section):
    version: Literal[1] = Field(alias="schema")
    numeric_profile: Literal[1]
    extension: Literal[1, 2] | None = None
    workload: str
    source_model_sha256: Sha256
    files: dict[str, FileEntry]
    arena_bytes: int = Field(ge=1, le=MAX_ARENA_BYTES)
    guard_bytes: Count = 0
    relocations: list[RelocationEntry]
    warnings: list[str] = []


class SimpleManifest(Manifest):
    input_offset: Count
    steps: list[Annotated[NpuStep | SoftmaxStep, Field(discriminator="kind")]]
    tensors: Tensors
    report: Report

    @property
    def softmax(self) -> SoftmaxStep | None:
        last = self.steps[-1]
        return last if isinstance(last, SoftmaxStep) else None

    @model_validator(mode="after")
    def _check_agreement(self) -> Self:
        if [step.kind for step in self.steps] not in (["npu"], ["npu", "cpu"]):
            raise ValueError("steps must be one NPU job, then at most a softmax")
        if self.input_offset != self.tensors.input.offset:
            raise ValueError("input_offset and tensors.input.offset differ")
        if self.report.output.source_descriptor >= len(self.tensors.layers):
            raise ValueError("report.output.source_descriptor names no layer")
        return self


class StagedEdge(Section):
    name: str
    model_shape: Shape
    dtype: ElementType
    offset: Count
    scale: Scale
    zero_point: ZeroPoint
    outer_scale: Scale | None
    outer_zero_point: int | None = Field(ge=0, le=255)

    @model_validator(mode="after")
    def _check_conversion(self) -> Self:
        if self.dtype == "uint8" and None in (self.outer_scale, self.outer_zero_point):
            raise ValueError("a uint8 tensor needs outer_scale and outer_zero_point")
        return self


class VariableEntry(Section):
    size: int = Field(ge=1)
    initial_offset: Count
    read_offset: Count
    written_offset: Count


class StagedTensors(Section):
    inputs: list[StagedEdge] = Field(min_length=1)
    outputs: list[StagedEdge] = Field(min_length=1)
    variables: list[VariableEntry]
    layers: list[LayerEntry] = Field(min_length=1)


class SourceEntry(Section):
    offset: Count
    strides: list[Annotated[int, Field(gt=-(1 << 31), lt=1 << 31)]]
    constant: bool


class CpuStepEntry(Section):
    kind: Literal["cpu"]
    op: CpuOp = Field(strict=False)
    name: str
    shape: Shape = Field(min_length=1)
    sources: list[SourceEntry]
    values: dict[str, int]
    output_offset: Count
    table_offset: Count

    @model_validator(mode="after")
    def _check_operands(self) -> Self:
        count, ranges = 1 + (self.op in BINARY_OPS), VALUES.get(self.op, {})
        if [len(source.strides) for source in self.sources] != [len(self.shape)] * count:
            raise ValueError(f"{self.op} takes {count} sources, with a stride for each axis")
        if set(self.values) != set(ranges) or any(self.values[name] not in ranges[name] for name in ranges):
            raise ValueError(f"the values do not suit {self.op}")
        rank = {CpuOp.RESIZE_BILINEAR: 4, CpuOp.LSTM: 2}.get(self.op, len(self.shape))
        if self.op is CpuOp.LSTM and self.sources[1].strides != [0, 1]:
            raise ValueError("the state of an LSTM lies without gaps")
        if math.prod(self.shape) > MAX_ARENA_BYTES or len(self.shape) != rank:
            raise ValueError(f"the shape does not suit {self.op}")
        return self


class StagedManifest(Manifest):
    steps: list[Annotated[JobEntry | CpuStepEntry, Field(discriminator="kind")]] = Field(
        max_length=2 * MAX_DESCRIPTORS
    )
    tensors: StagedTensors

    @model_validator(mode="after")
    def _check_agreement(self) -> Self:
        done = 0
        for step in self.steps:
            if isinstance(step, JobEntry):
                if step.first_descriptor != done:
                    raise ValueError("the jobs must take the descriptors in order")
                done += step.count
        if any(edge.dtype in ("int32", "int64") for edge in self.tensors.inputs):
            raise ValueError("only an output can hold indices")
        return self
