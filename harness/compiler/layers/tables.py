"""Any function of one byte, as two layers or as a step on the CPU."""

import numpy as np
from numpy.typing import NDArray

from harness.compiler.graph import Quantization
from harness.compiler.layers.cpu_steps import each
from harness.compiler.layers.matrices import multiply
from harness.compiler.layers.primitives import Filter
from harness.compiler.program import Program, Target
from harness.compiler.views import View
from harness.package.cpu_steps import CpuOp

# On the NPU, each element takes up to 256 bytes of the arena and about a thousand cycles.
MAX_ELEMENTS = 8192


def look_up(program: Program, view: View, table: NDArray[np.int64], quantization: Quantization) -> View:
    if program.staged or view.index.size > MAX_ELEMENTS:
        return look_up_on_cpu(program, view, table, quantization)
    return _staircase(program, view, table, quantization)


def look_up_on_cpu(
    program: Program, view: View, table: NDArray[np.integer], quantization: Quantization
) -> View:
    program.note("the CPU looks each byte up in a table")
    return each(program, CpuOp.LOOKUP, [view], quantization, table=table.astype(np.int8).tobytes())


def _staircase(program: Program, view: View, table: NDArray[np.int64], quantization: Quantization) -> View:
    """The first layer tells which steps of the table a byte has passed, and the second adds their heights."""
    heights = np.diff(table)
    steps = np.flatnonzero(heights) if heights.any() else np.zeros(1, np.int64)
    program.note(f"the function is a staircase of {len(steps)} steps, made of two layers")
    compare = Filter.uniform(np.ones((len(steps), 1, 1, 1), np.int16))
    compare.params[:, 0] = view.quantization.zero_point + 128 - steps
    passed = multiply(program, view.reshaped(-1, 1), compare, Target(Quantization(1.0, 0), 0, 1))
    add_up = Filter.uniform(heights[steps].astype(np.int16).reshape(1, 1, 1, -1))
    add_up.params[:, 0] = table[0] - quantization.zero_point
    return multiply(program, passed, add_up, Target(quantization))
