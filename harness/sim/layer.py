"""A layer with its operands in hand, and the hooks through which a defect bends it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from harness.npu.descriptor import WEIGHTED_OPCODES, Descriptor, Opcode
from harness.npu.encoding import unpack_weights
from harness.npu.result import NO_LANE, Counters, Fault, JobResult
from harness.sim.memory import Memory
from harness.sim.tiling import pass_limit

Int8s = NDArray[np.int8]
Int64s = NDArray[np.int64]

_NO_WEIGHTS: Int8s = np.zeros((0, 0), np.int8)


@dataclass
class Layer:
    descriptor: Descriptor
    inputs: list[Int8s]  # [H, W, Cin] each
    weights: Int8s  # [Cout, K]
    params: Int64s  # the 32-bit words, four to a row
    previous: Descriptor | None = None
    lowest_weight: int = -127

    def __post_init__(self) -> None:
        self.padding = self.descriptor.input0_zero  # what a convolution reads outside the image
        self.pass_limit = pass_limit(self.descriptor, self.previous)


def load_layer(memory: Memory, descriptor: Descriptor, previous: Descriptor | None) -> Layer:
    """Read the operands as they are now, in the order in which the hardware first touches them."""
    weights, params = load_constants(memory, descriptor)
    inputs = [_load_tensor(memory, descriptor, descriptor.input0_base, descriptor.input0_row_bytes)]
    if descriptor.opcode == Opcode.ADD:
        inputs.append(_load_tensor(memory, descriptor, descriptor.input1_base, descriptor.input1_row_bytes))
    return Layer(descriptor, inputs, weights, params, previous)


def load_constants(memory: Memory, descriptor: Descriptor) -> tuple[Int8s, Int64s]:
    weights = _NO_WEIGHTS
    if descriptor.opcode in WEIGHTED_OPCODES:
        weights = unpack_weights(memory.read(*descriptor.weight_span), descriptor.cout, descriptor.full_k)
    params = memory.read(*descriptor.param_span) if descriptor.param_bytes else b""
    return weights, np.frombuffer(params, "<i4").astype(np.int64).reshape(-1, 4)


def _load_tensor(memory: Memory, descriptor: Descriptor, base: int, row_bytes: int) -> Int8s:
    row = descriptor.w * descriptor.cin
    if row_bytes == row:
        data = memory.read(base, descriptor.h * row)
    else:
        data = b"".join(memory.read(base + y * row_bytes, row) for y in range(descriptor.h))
    return np.frombuffer(data, np.int8).reshape(descriptor.h, descriptor.w, descriptor.cin)


class HangError(Exception):
    """Raised by a hook: the job never ends."""


class FaultError(Exception):
    """The job ends in this layer."""

    def __init__(self, fault: Fault, address: int = 0, lane: int = NO_LANE) -> None:
        super().__init__(fault, address, lane)


class Defect:
    """A departure from the specification. The hooks are called in this order, and by default do nothing.

    Arrays are [OH, OW, Cout] and may be changed in place. State is rebound and never changed in place, so
    that a shallow copy is independent.
    """

    name: ClassVar[str]
    description: ClassVar[str]

    def reset(self) -> None:
        """Power-on, or the reset line."""

    def load(self, layer: Layer) -> None:
        """The operands have been read. Their arrays are read-only: replace them."""

    def sums(self, layer: Layer, sums: Int64s) -> None:
        """The accumulators of a convolution, ADD or an average, before they are scaled."""

    def scaled(self, layer: Layer, sums: Int64s, values: Int64s) -> None:
        """The values after scaling, before the output zero point and the clamp."""

    def output(self, layer: Layer, output: Int8s, written: NDArray[np.bool_]) -> None:
        """The bytes about to be stored. Positions cleared in `written`, [OH, OW], are left out."""

    def stored(self, layer: Layer, output: Int8s, memory: Memory) -> None:
        """The layer's last write is done."""

    def counters(self, layer: Layer, counters: Counters) -> Counters:
        return counters

    def retired(self, address: int, memory: Memory) -> None:
        """The descriptor at `address` is finished."""

    def result(self, result: JobResult) -> JobResult:
        return result
