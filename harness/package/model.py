"""A deployment package in memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

from harness.npu.descriptor import Descriptor, Span

ElementType = Literal["int8", "uint8", "float32"]


@dataclass(frozen=True, kw_only=True)
class EdgeTensor:
    """The plan's input or output. `scale` and `zero_point` are those of its int8 bytes.

    `dtype` is what the model itself takes or gives. Where that is not int8 the host converts, and for
    uint8 `outer_scale` and `outer_zero_point` are the uint8 tensor's own.
    """

    shape: tuple[int, ...]
    offset: int
    scale: float
    zero_point: int
    dtype: ElementType = "int8"
    outer_scale: float | None = None
    outer_zero_point: int | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, kw_only=True)
class Softmax:
    """The CPU step after the job: `rows` rows of `classes` logits at the output's offset."""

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
# so figures for these addresses hold there.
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
    input: EdgeTensor
    output: EdgeTensor
    softmax: Softmax | None
    header: str
    source: str
    manifest: Mapping[str, Any]
    warnings: tuple[str, ...] = ()
    guard_bytes: int = 0  # the gaps in the arena of a plan built for testing, which does not clear it
    reference: Reference | None = field(default=None, compare=False)

    def relocated(self, bases: Bases = NOMINAL_BASES) -> list[Descriptor]:
        return [
            descriptor.relocated(arena=bases.arena, weights=bases.weights, params=bases.params)
            for descriptor in self.descriptors
        ]

    @property
    def reduction_steps(self) -> int:
        """The products or comparisons of one inference."""
        return sum(layer.oh * layer.ow * layer.cout * max(1, layer.full_k) for layer in self.descriptors)

    @property
    def keeps_every_layer(self) -> bool:
        """Whether every layer's output is still in the arena, beside the input, when the job ends."""
        spans = [descriptor.output_span for descriptor in self.descriptors]
        spans.append(spans[0]._replace(address=self.input.offset, size=self.input.size))
        return not any(first.overlaps(second) for first, second in pairwise(sorted(spans)))

    @property
    def keeps_input(self) -> bool:
        """Whether the job leaves its input in place, so that it can run again without being prepared."""
        source = Span(self.input.offset, self.input.size)
        return not any(descriptor.output_span.overlaps(source) for descriptor in self.descriptors)
