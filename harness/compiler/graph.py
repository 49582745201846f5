"""A TFLite model as plain records."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

QUANTIZE_FULLY = (
    "quantize the whole model: set converter.optimizations = [tf.lite.Optimize.DEFAULT], give it a "
    "representative_dataset, and set target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]"
)
CONVERT_AGAIN = "convert the model again with a current TensorFlow Lite converter"


class ObstacleError(Exception):
    """Why one operator cannot run on the NPU, and what would help."""

    def __init__(self, reason: str, advice: str = CONVERT_AGAIN) -> None:
        super().__init__(f"{reason}; {advice}")


class Quantization(NamedTuple):
    scale: float
    zero_point: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Tensor:
    index: int
    name: str
    dtype: str  # the schema's name in lower case
    shape: tuple[int, ...]
    dynamic_axes: tuple[int, ...]  # their sizes follow from the batch, and are stored as 1
    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    quantized_dimension: int
    data: NDArray[Any] | None  # of a constant, in its shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def shape_with(self, size: int) -> tuple[int, ...]:
        """Its shape when it has `size` elements, which its first dynamic axis may have to take up."""
        shape = list(self.shape)
        if self.dynamic_axes and self.size:
            shape[self.dynamic_axes[0]] *= size // self.size
        if math.prod(shape) != size:
            raise ObstacleError(f"{size:,} elements do not fit the shape {list(self.shape)} of its output")
        return tuple(shape)

    @property
    def quantization(self) -> Quantization:
        """Of an 8-bit tensor with one scale."""
        if len(self.scales) != 1 or len(self.zero_points) > 1:
            raise ObstacleError(f"'{self.name}' has {len(self.scales)} scales, not one", QUANTIZE_FULLY)
        scale, zero_point = float(self.scales[0]), int(self.zero_points.sum())
        lowest = 0 if self.dtype == "uint8" else -128
        if not (0 < scale < math.inf and lowest <= zero_point <= lowest + 255):
            raise ObstacleError(f"'{self.name}' has scale {scale} and zero point {zero_point}")
        return Quantization(scale, zero_point)


@dataclass(frozen=True, kw_only=True, eq=False)
class Operator:
    index: int
    kind: str  # the schema's name, such as CONV_2D
    inputs: tuple[Tensor | None, ...]  # None where an optional operand is left out
    outputs: tuple[Tensor, ...]
    options: Mapping[str, float]  # by the names of the schema's accessors
    variable: tuple[bytes, bytes] = (b"", b"")  # a VAR_HANDLE's container and name

    def operand(self, position: int) -> Tensor:
        if (tensor := self.optional(position)) is None:
            raise ObstacleError(f"operand {position} is missing")
        return tensor

    def optional(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def option(self, name: str, default: int = 0) -> int:
        return int(self.options.get(name, default))

    @property
    def output(self) -> Tensor:
        if len(self.outputs) != 1:
            raise ObstacleError(f"it has {len(self.outputs)} results, not one")
        return self.outputs[0]


@dataclass(frozen=True, kw_only=True)
class Graph:
    operators: tuple[Operator, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    # The operators that a CALL_ONCE runs, by the number of their subgraph.
    initializers: Mapping[int, tuple[Operator, ...]] = field(default_factory=dict)
