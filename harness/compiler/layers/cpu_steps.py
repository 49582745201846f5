"""Adding a step on the CPU to a program."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.compiler.graph import Quantization
from harness.compiler.layers.copies import dense
from harness.compiler.layers.strides import strided
from harness.compiler.program import Operand, Program
from harness.compiler.views import Buffer, View
from harness.package.cpu_steps import CpuOp, CpuStep

Operands = Sequence[View | NDArray[np.int8]]


def each(
    program: Program,
    op: CpuOp,
    operands: Operands,
    quantization: Quantization,
    values: tuple[int, ...] = (),
    *,
    table: bytes = b"",
    axes: int = 0,
) -> View:
    """A step whose result has the shape of its operands."""
    buffer = add_step(program, op, operands, quantization, values, table=table, axes=axes)
    return View.of(buffer, np.broadcast_shapes(*(operand.shape for operand in operands)), quantization)


def add_step(
    program: Program,
    op: CpuOp,
    operands: Operands,
    quantization: Quantization,
    values: tuple[int, ...] = (),
    *,
    table: bytes = b"",
    axes: int = 0,
) -> Buffer:
    """The last `axes` keep their sizes. A step has a table or one constant operand, and never both."""
    program.require_staged()
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    kept = shape[len(shape) - axes :]

    def places(operand: View | NDArray[np.int8]) -> NDArray[np.int32]:
        if isinstance(operand, View):
            return np.broadcast_to(operand.index, shape)
        return np.broadcast_to(np.arange(operand.size, dtype=np.int32).reshape(operand.shape), shape)

    if not (layout := strided(list(map(places, operands)), kept)):
        operands = [dense(program, one) if isinstance(one, View) else one for one in operands]
        layout = strided(list(map(places, operands)), kept)
    assert layout
    sources = tuple(
        source._replace(constant=not isinstance(operand, View))
        for source, operand in zip(layout.sources, operands, strict=True)
    )
    step = CpuStep(op=op, shape=layout.shape, sources=sources, values=values)
    buffer = Buffer(step.output_span.size)
    inputs = tuple(Operand(one.buffer, one.quantization) for one in operands if isinstance(one, View))
    constant = b"".join(one.tobytes() for one in operands if not isinstance(one, View))
    program.add_step(step, inputs, Operand(buffer, quantization), table or constant)
    return buffer
