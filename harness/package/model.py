"""A deployment package in memory."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

from harness.boards.placement import Placement
from harness.npu.descriptor import Descriptor, Opcode, Span
from harness.package.cpu_steps import CpuStep

ElementType = Literal["int8", "uint8", "float32", "int32", "int64"]


@dataclass(frozen=True, kw_only=True)
class EdgeTensor:
    """The plan's input or output. `scale` and `zero_point` are those of its int8 bytes.

    `dtype` is what the model itself takes or gives. Where that is not int8 the host converts, and for
    uint8 `outer_scale` and `outer_zero_point` are the uint8 tensor's own. An output of int32 or
    int64 holds indices, which the plan gives as int32.
    """

    shape: tuple[int, ...]
    offset: int
    scale: float
    zero_point: int
    dtype: ElementType = "int8"
    outer_scale: float | None = None
    outer_zero_point: int | None = None
    name: str = field(default="", compare=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def holds_indices(self) -> bool:
        return self.dtype in ("int32", "int64")

    @property
    def span(self) -> Span:
        return Span(self.offset, self.size * (4 if self.holds_indices else 1))


@dataclass(frozen=True, kw_only=True)
class Variable:
    """A part of a model's state. It is read at one place in the arena, and left at another."""

    size: int
    initial_offset: int  # in the parameters
    read_offset: int
    written_offset: int


class PlanLayer(NamedTuple):
    """A descriptor or a step on the CPU."""

    name: str
    work: Descriptor | CpuStep
    number: int  # among the descriptors, or among the steps

    @property
    def on_cpu(self) -> bool:
        return isinstance(self.work, CpuStep)

    @property
    def opcode(self) -> str:
        return f"CPU {self.work.op.name}" if isinstance(self.work, CpuStep) else Opcode(self.work.opcode).name

    @property
    def input_spans(self) -> tuple[Span, Span]:
        if isinstance(self.work, CpuStep):
            first, second, *_ = *self.work.input_spans, Span(0, 0), Span(0, 0)
            return first, second
        return self.work.input0_span, self.work.input1_span

    @property
    def output_span(self) -> Span:
        return self.work.output_span


@dataclass(frozen=True, kw_only=True)
class Softmax:
    """The step after a simple plan's job: `rows` rows of `classes` logits at the output's offset."""

    input_multiplier: int
    input_left_shift: int
    diff_min: int
    rows: int
    classes: int


class Reference(NamedTuple):
    """The model that a package must compute."""

    path: Path
    asked_for: bool  # false if it is simply the file that was compiled


class Bases(NamedTuple):
    descriptors: int
    arena: int
    weights: int
    params: int


# Cycles depend on where a burst meets a 4 KiB line. Board images start each region on such a line too,
# so cycle counts for these addresses hold there.
NOMINAL_BASES = Bases(descriptors=0x3800_0000, arena=0x3900_0000, weights=0x3A00_0000, params=0x3B80_0000)


@dataclass(frozen=True, kw_only=True)
class Package:
    workload: str
    prefix: str
    model_sha256: str
    descriptors: tuple[Descriptor, ...]  # pointers are offsets within their region
    layer_names: tuple[str, ...]  # one per descriptor
    weights: bytes
    params: bytes
    arena_bytes: int
    inputs: tuple[EdgeTensor, ...]
    outputs: tuple[EdgeTensor, ...]
    softmax: Softmax | None  # of a simple plan; in a staged one it is among the CPU steps
    cpu_steps: tuple[CpuStep, ...] = ()
    variables: tuple[Variable, ...] = ()
    header: str
    source: str
    manifest: Mapping[str, Any]
    warnings: tuple[str, ...] = ()
    guard_bytes: int = 0  # the gaps in the arena of a plan built for testing, which does not clear it
    reference: Reference | None = field(default=None, compare=False)
    placement: Placement = field(default_factory=Placement, compare=False)  # for a run; it is not stored

    def relocated(self, bases: Bases = NOMINAL_BASES) -> list[Descriptor]:
        return [
            descriptor.relocated(arena=bases.arena, weights=bases.weights, params=bases.params)
            for descriptor in self.descriptors
        ]

    @property
    def input(self) -> EdgeTensor:
        return self.inputs[0]

    @property
    def output(self) -> EdgeTensor:
        return self.outputs[0]

    @property
    def is_staged(self) -> bool:
        """Whether it is more than a simple plan: one input, one job, perhaps a softmax, one output."""
        return bool(len(self.inputs) > 1 or len(self.outputs) > 1 or self.cpu_steps or self.variables)

    @property
    def input_bytes(self) -> int:
        """A plan takes its inputs end to end, and gives its outputs so."""
        return sum(edge.size for edge in self.inputs)

    @property
    def output_bytes(self) -> int:
        return sum(edge.span.size for edge in self.outputs)

    @property
    def state_bytes(self) -> int:
        return sum(variable.size for variable in self.variables)

    @property
    def initial_state(self) -> bytes:
        return b"".join(self.params[v.initial_offset : v.initial_offset + v.size] for v in self.variables)

    @cached_property
    def source_spans(self) -> list[Span]:
        """What the arena holds before the first layer: the inputs, then the state."""
        return [*(edge.span for edge in self.inputs), *(Span(v.read_offset, v.size) for v in self.variables)]

    @cached_property
    def result_spans(self) -> list[Span]:
        """What is taken from it after the last: the outputs, then the state."""
        return [
            *(edge.span for edge in self.outputs),
            *(Span(v.written_offset, v.size) for v in self.variables),
        ]

    def sources(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """The inputs and the state, given end to end, each with its offset in the arena."""
        start = 0
        for span in self.source_spans:
            yield span.address, data[start : start + span.size]
            start += span.size

    @cached_property
    def layers(self) -> list[PlanLayer]:
        """In the order in which they run."""
        steps = [(step.after, PlanLayer(step.name, step, n)) for n, step in enumerate(self.cpu_steps)]
        named = enumerate(zip(self.layer_names, self.descriptors, strict=True))
        descriptors = [(n, PlanLayer(name, descriptor, n)) for n, (name, descriptor) in named]
        return [layer for _, layer in sorted([*steps, *descriptors], key=lambda pair: pair[0])]

    @cached_property
    def jobs(self) -> list[range]:
        """The descriptors of each NPU job."""
        runs = (list(run) for on_cpu, run in groupby(self.layers, lambda layer: layer.on_cpu) if not on_cpu)
        return [range(run[0].number, run[-1].number + 1) for run in runs]

    @property
    def reduction_steps(self) -> int:
        """The products or comparisons of one inference."""
        on_npu = sum(layer.oh * layer.ow * layer.cout * max(1, layer.full_k) for layer in self.descriptors)
        return on_npu + sum(step.elements for step in self.cpu_steps)

    @property
    def keeps_every_layer(self) -> bool:
        """Whether every layer's output is still in the arena, beside the input, when the plan ends."""
        spans = [*(layer.output_span for layer in self.layers), *self.source_spans]
        return not any(first.overlaps(second) for first, second in pairwise(sorted(spans)))

    @property
    def keeps_input(self) -> bool:
        """Whether the plan leaves its inputs, and the state that it read, in place."""
        return not any(
            layer.output_span.overlaps(span) for layer in self.layers for span in self.source_spans
        )
