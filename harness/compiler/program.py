"""The layers of a model, before they have tiles and addresses."""

from dataclasses import dataclass, field
from typing import NamedTuple

from harness.compiler.graph import ObstacleError, Operator, Quantization
from harness.compiler.limits import MAX_TOTAL_ELEMENTS
from harness.compiler.views import Buffer
from harness.errors import InputError
from harness.npu.descriptor import Descriptor
from harness.package.cpu_steps import CpuStep
from harness.package.limits import MAX_DESCRIPTORS, MAX_PARAM_BYTES, MAX_WEIGHT_BYTES

SMALLER_MODEL = "use fewer or narrower layers"


class Target(NamedTuple):
    """How a layer's results are quantized and clamped."""

    quantization: Quantization
    low: int = -128
    high: int = 127


class Operand(NamedTuple):
    buffer: Buffer
    quantization: Quantization


@dataclass(frozen=True, kw_only=True)
class LoweredLayer:
    """The descriptor's pointers are offsets in these buffers. Its shape may be more than the NPU takes."""

    operator: Operator
    descriptor: Descriptor
    inputs: tuple[Operand, ...]
    output: Operand
    weights: bytes = b""
    params: bytes = b""


@dataclass(frozen=True, kw_only=True)
class LoweredStep:
    """A step on the CPU. Its offsets are in these buffers, or in `params`."""

    operator: Operator
    step: CpuStep
    inputs: tuple[Operand, ...]  # one for each source that is not a constant
    output: Operand
    params: bytes = b""


Work = LoweredLayer | LoweredStep


class NotSimpleError(InputError):
    """The model needs a staged plan."""


@dataclass(kw_only=True)
class Program:
    upstream: bool
    staged: bool = False  # whether it may be more than a simple plan
    operator: Operator  # the one that new layers and notes belong to
    layers: list[Work] = field(default_factory=list)
    rewrites: dict[Operator, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _weight_bytes: int = 0
    _param_bytes: int = 0
    _elements: int = 0

    def add(
        self,
        descriptor: Descriptor,
        inputs: tuple[Operand, ...],
        output: Operand,
        weights: bytes = b"",
        params: bytes = b"",
    ) -> None:
        self.check_room(layers=1, weight_bytes=len(weights), param_bytes=len(params))
        self._weight_bytes += len(weights)
        self._param_bytes += len(params)
        self.layers.append(
            LoweredLayer(
                operator=self.operator,
                descriptor=descriptor,
                inputs=inputs,
                output=output,
                weights=weights,
                params=params,
            )
        )

    def add_step(self, step: CpuStep, inputs: tuple[Operand, ...], output: Operand, params: bytes) -> None:
        self.require_staged()
        self.check_room(layers=1, param_bytes=len(params))
        self._param_bytes += len(params)
        self.layers.append(
            LoweredStep(operator=self.operator, step=step, inputs=inputs, output=output, params=params)
        )

    def require_staged(self) -> None:
        if not self.staged:
            raise NotSimpleError("it needs a staged plan")

    def check_room(self, *, layers: int = 0, weight_bytes: int = 0, param_bytes: int = 0) -> None:
        """Also called before anything large is built, so that a refusal costs no memory."""
        for what, count, limit in (
            ("descriptors", len(self.layers) + layers, MAX_DESCRIPTORS),
            ("bytes of weights", self._weight_bytes + weight_bytes, MAX_WEIGHT_BYTES),
            ("bytes of parameters", self._param_bytes + param_bytes, MAX_PARAM_BYTES),
        ):
            if count > limit:
                raise ObstacleError(f"the plan would pass the limit of {limit:,} {what}", SMALLER_MODEL)

    def spend(self, elements: int) -> None:
        """Padding and dynamic axes let tensors outgrow the sizes in the file, so count the real ones too."""
        self._elements += elements
        if self._elements > MAX_TOTAL_ELEMENTS:
            raise InputError(
                f"its tensors, padding included, pass the limit of {MAX_TOTAL_ELEMENTS:,} elements"
            )

    def note(self, rewrite: str) -> None:
        """List a rewrite in the compile report."""
        notes = self.rewrites.setdefault(self.operator, [])
        if rewrite not in notes:
            notes.append(rewrite)

    def warn(self, warning: str) -> None:
        self.warnings.append(f"{describe(self.operator)}: {warning}")


def describe(operator: Operator) -> str:
    tensors = [*operator.outputs, *filter(None, operator.inputs)]
    return f"{operator.kind} '{tensors[0].name}'" if tensors else operator.kind
