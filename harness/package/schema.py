"""The parts of `npu.json` that loading relies on. Keys with a default are absent from retroSoC's packages."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from harness.package.limits import MAX_ARENA_BYTES, MAX_DESCRIPTORS, MAX_RANK
from harness.package.model import ElementType

SCHEMA = 1
NUMERIC_PROFILE = 1
# The version of the keys that this compiler adds to retroSoC's format.
EXTENSION = 1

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


class NpuStep(Section):
    kind: Literal["npu"]
    first_descriptor: Literal[0]
    count: int = Field(ge=1, le=MAX_DESCRIPTORS)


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


class Edge(Section):
    shape: Shape
    bytes: Count
    model_shape: Shape | None = None
    dtype: ElementType = "int8"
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


class Input(Edge):
    scale: Scale
    zero_point: ZeroPoint
    offset: Count


class Output(Edge):
    source_descriptor: Count
    source_offset: Count


class OutputQuantization(Section):
    output_scale: Scale
    output_zero_point: ZeroPoint


class LayerEntry(OutputQuantization):
    name: str | None = None


class Tensors(Section):
    input: Input
    layers: list[LayerEntry]
    output: OutputQuantization | None


class Report(Section):
    output: Output


class Manifest(Section):
    version: Literal[1] = Field(alias="schema")
    numeric_profile: Literal[1]
    extension: Literal[1] | None = None
    workload: str
    source_model_sha256: Sha256
    files: dict[str, FileEntry]
    arena_bytes: int = Field(ge=1, le=MAX_ARENA_BYTES)
    guard_bytes: Count = 0
    input_offset: Count
    relocations: list[RelocationEntry]
    steps: list[Annotated[NpuStep | SoftmaxStep, Field(discriminator="kind")]]
    tensors: Tensors
    report: Report
    warnings: list[str] = []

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
