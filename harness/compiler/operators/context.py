"""What the lowering of one operator may ask about its operands."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from harness.compiler.graph import QUANTIZE_FULLY, ObstacleError, Operator, Quantization, Tensor
from harness.compiler.program import Program, Target
from harness.compiler.views import Buffer, Pair, View
from harness.npu.encoding import MAX_SHIFT, quantize_multiplier
from harness.package.edges import quantize

_Activation = tflite.ActivationFunctionType
_BOUNDS = {
    _Activation.NONE: (-np.inf, np.inf),
    _Activation.RELU: (0.0, np.inf),
    _Activation.RELU_N1_TO_1: (-1.0, 1.0),
    _Activation.RELU6: (0.0, 6.0),
}
FIXED_SHAPES = "give the model a fixed input shape, such as keras.Input(shape, batch_size=1)"


@dataclass
class Context:
    program: Program
    views: dict[Tensor, View] = field(default_factory=dict)
    folded: dict[Tensor, NDArray[Any]] = field(default_factory=dict)
    blocks: dict[Tensor, Pair] = field(default_factory=dict)  # of the results of SPACE_TO_BATCH_ND
    indices: dict[Tensor, Buffer] = field(default_factory=dict)  # the int32 results of ARG_MAX

    @property
    def operator(self) -> Operator:
        return self.program.operator

    def value(self, tensor: Tensor) -> NDArray[Any] | None:
        """What is known of the tensor at compile time."""
        return self.folded.get(tensor, tensor.data)

    def shape(self, position: int) -> tuple[int, ...]:
        """An operand's shape with its dynamic axes worked out."""
        tensor = self.operator.operand(position)
        return self.views[tensor].shape if tensor in self.views else tensor.shape

    def view(self, position: int = 0) -> View:
        tensor = self.operator.operand(position)
        require_type(tensor, "int8")
        if tensor not in self.views:
            raise ObstacleError(f"'{tensor.name}' is not computed from the model's input")
        return self.views[tensor]

    def constant(self, position: int, dtype: str) -> NDArray[Any]:
        tensor = self.operator.operand(position)
        require_type(tensor, dtype)
        if (value := self.value(tensor)) is None:
            raise ObstacleError(f"'{tensor.name}' is not a constant", "compute it from constants alone")
        return value

    def integers(self, position: int) -> list[int]:
        """A short constant list: axes, sizes or paddings."""
        tensor = self.operator.operand(position)
        value = self.value(tensor)
        if value is None or value.dtype.kind != "i" or value.size > 16:
            raise ObstacleError(f"'{tensor.name}' is not a short list of constant integers", FIXED_SHAPES)
        return list(map(int, value.reshape(-1)))

    @property
    def quantization(self) -> Quantization:
        """Of the result."""
        require_type(self.operator.output, "int8")
        return self.operator.output.quantization

    def target(self, activation: int | None = None) -> Target:
        """The result's quantization, clamped by this activation or else by the fused one."""
        if activation is None:
            activation = self.operator.option("FusedActivationFunction")
        if activation not in _BOUNDS:
            raise ObstacleError("its fused activation is not a clamp", "use ReLU, ReLU6 or no activation")
        low, high = map(int, quantize(_BOUNDS[activation], *self.quantization))
        return Target(self.quantization, low, high)

    def require_same_quantization(self, theirs: Quantization) -> None:
        """For operators that move or compare bytes, and so would silently change their meaning."""
        if not self._is_quantized_like(theirs):
            raise ObstacleError("its input and output are quantized differently")

    def warn_unless_same_quantization(self, theirs: Quantization) -> None:
        """For operators that every runtime computes on the bytes, whatever they stand for."""
        if not self._is_quantized_like(theirs):
            self.program.warn(
                "its output is quantized unlike its input; as in TensorFlow Lite Micro the bytes are "
                "not rescaled"
            )

    def _is_quantized_like(self, theirs: Quantization) -> bool:
        mine = self.quantization
        return mine.zero_point == theirs.zero_point and abs(mine.scale - theirs.scale) <= 1e-6


def require_type(tensor: Tensor, dtype: str) -> None:
    if tensor.dtype != dtype:
        raise ObstacleError(f"it has {tensor.dtype} where the NPU needs {dtype}", QUANTIZE_FULLY)


def require(condition: object, reason: str) -> None:
    """For what every well-formed model satisfies."""
    if not condition:
        raise ObstacleError(reason)


def gain(real: float) -> Pair:
    multiplier, shift = quantize_multiplier(min(real, 2.0**64))
    if shift > MAX_SHIFT:
        raise ObstacleError(
            f"its scales need a shift of {shift} and the NPU takes up to {MAX_SHIFT}",
            "calibrate with a representative_dataset that covers this tensor's range",
        )
    return multiplier, shift


def axes_of(numbers: list[int], rank: int) -> list[int]:
    require(
        all(-rank <= axis < rank for axis in numbers), f"axes {numbers} do not fit a tensor of rank {rank}"
    )
    return [axis % rank for axis in numbers]
