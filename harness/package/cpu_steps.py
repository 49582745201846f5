"""The layers of a plan that run on the CPU, between NPU jobs."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from harness.npu.descriptor import Span
from harness.package.limits import MAX_RANK
from harness.package.lstm import STATE_BYTES_PER_UNIT, LstmTable

MAX_VALUES = 7
# In RESIZE_BILINEAR's table, each output row and then each column has two sources and the second's weight.
RESIZE_ENTRY_WORDS, RESIZE_FRACTION_BITS = 3, 10


class CpuOp(StrEnum):
    COPY = "copy"
    LOOKUP = "lookup"  # in a table of 256 bytes, for the inputs from -128 up
    MUL = "mul"
    MAXIMUM = "maximum"
    MINIMUM = "minimum"
    SOFTMAX = "softmax"  # its table has the exponential of each distance below a row's largest value
    LOG_SOFTMAX = "log_softmax"
    ARG_MAX = "arg_max"
    ARG_MIN = "arg_min"
    RESIZE_BILINEAR = "resize_bilinear"
    LSTM = "lstm"  # over rows of features; its second source is its state, which its output ends with too


BINARY_OPS = (CpuOp.MUL, CpuOp.MAXIMUM, CpuOp.MINIMUM, CpuOp.LSTM)
INDEX_OPS = (CpuOp.ARG_MAX, CpuOp.ARG_MIN)

_BYTE, _MULTIPLIER = range(-128, 128), range(1 << 31)
# The integers that each operation takes, in order, with the range of each.
VALUES: dict[CpuOp, dict[str, range]] = {
    CpuOp.MUL: {
        "first_zero": _BYTE,
        "second_zero": _BYTE,
        "multiplier": _MULTIPLIER,
        "shift": range(-31, 16),
        "output_zero": _BYTE,
        "low": _BYTE,
        "high": _BYTE,
    },
    CpuOp.LOG_SOFTMAX: {
        "multiplier": _MULTIPLIER,
        "left_shift": range(32),
        "reach": range(256),  # values further below the largest count as nothing
        "reverse_multiplier": _MULTIPLIER,
        "reverse_right_shift": range(32),
    },
    CpuOp.RESIZE_BILINEAR: {"height": range(1, 1 << 24), "width": range(1, 1 << 24)},
    CpuOp.LSTM: {
        "units": range(1, 1 << 16),
        "output_zero": _BYTE,
        "cell_low": range(-(1 << 15), 1),
        "cell_high": range(1 << 15),
        "cell_factor": range(1 << 14),
        "cell_right_shift": range(16),
    },
}


class Source(NamedTuple):
    """An operand, read where it lies. A stride of 0 broadcasts it."""

    offset: int  # of its first element
    strides: tuple[int, ...]  # in bytes
    constant: bool = False  # in the parameters, and not in the arena

    def span(self, shape: tuple[int, ...]) -> Span:
        reaches = [(size - 1) * stride for size, stride in zip(shape, self.strides, strict=True)]
        return Span(self.offset + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + 1)


@dataclass(frozen=True, kw_only=True)
class CpuStep:
    """Softmaxes and indices are taken along the last axis. The output lies in order, without gaps."""

    op: CpuOp
    shape: tuple[int, ...]  # of the sources
    sources: tuple[Source, ...]
    values: tuple[int, ...] = ()
    name: str = ""
    after: int = 0  # how many descriptors run before it
    output_offset: int = 0
    table_offset: int = 0  # in the parameters

    @property
    def output_shape(self) -> tuple[int, ...]:
        if self.op is CpuOp.RESIZE_BILINEAR:
            return self.shape[0], *self.values, self.shape[3]
        if self.op is CpuOp.LSTM:
            return self.shape[0] + STATE_BYTES_PER_UNIT - 1, self.values[0]
        return self.shape[:-1] if self.op in INDEX_OPS else self.shape

    @property
    def output_span(self) -> Span:
        return Span(self.output_offset, math.prod(self.output_shape) * (4 if self.op in INDEX_OPS else 1))

    @property
    def operands(self) -> list[tuple[Source, tuple[int, ...]]]:
        """Each source with its shape."""
        if self.op is CpuOp.LSTM:
            return [
                (self.sources[0], self.shape),
                (self.sources[1], (1, STATE_BYTES_PER_UNIT * self.values[0])),
            ]
        return [(source, self.shape) for source in self.sources]

    @property
    def input_spans(self) -> list[Span]:
        """In the arena."""
        return [source.span(shape) for source, shape in self.operands if not source.constant]

    @property
    def table_span(self) -> Span:
        if self.op is CpuOp.RESIZE_BILINEAR:
            return Span(self.table_offset, 4 * RESIZE_ENTRY_WORDS * sum(self.values))
        if self.op is CpuOp.LSTM:
            return Span(self.table_offset, LstmTable.size(self.shape[1], self.values[0]))
        sizes = {CpuOp.LOOKUP: 256, CpuOp.SOFTMAX: 1024, CpuOp.LOG_SOFTMAX: 1024}
        return Span(self.table_offset, sizes.get(self.op, 0))

    @property
    def elements(self) -> int:
        """A measure of its work."""
        if self.op is CpuOp.LSTM:
            return self.shape[0] * self.values[0] * (self.shape[1] + self.values[0] + 8)
        return max(math.prod(self.shape), math.prod(self.output_shape))

    def words(self) -> list[int]:
        """As `struct step` of the C plan holds it. Every shape is given the highest rank."""

        def raised(sizes: tuple[int, ...], filler: int) -> list[int]:
            return [filler] * (MAX_RANK - len(sizes)) + list(sizes)

        words = [list(CpuOp).index(self.op), *self.output_span, self.table_offset, *raised(self.shape, 1)]
        for source, shape in (self.operands[0], self.operands[-1]):
            words += [source.constant, source.offset, *source.span(shape), *raised(source.strides, 0)]
        words += [*self.values, *[0] * (MAX_VALUES - len(self.values))]
        return [word % (1 << 32) for word in words]
