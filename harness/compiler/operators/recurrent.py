"""UNIDIRECTIONAL_SEQUENCE_LSTM, as a step on the CPU: the NPU cannot give its 16-bit gates."""

import math

import numpy as np
import tflite
from numpy.typing import NDArray

from harness.compiler.graph import ObstacleError, Quantization
from harness.compiler.layers.copies import dense
from harness.compiler.operators.context import FIXED_SHAPES, Context, gain, require, require_type
from harness.compiler.operators.variables import BufferRun, LoweredVariable
from harness.compiler.program import Operand
from harness.compiler.views import Buffer, View
from harness.package.cpu_steps import CpuOp, CpuStep, Source
from harness.package.lstm import GATES, SIGMOID_ENTRIES, STATE_BYTES_PER_UNIT, LstmTable

# The positions of its operands. The first three have one for each gate.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES, _HIDDEN, _CELL = 1, 5, 12, 18, 19
_PLAIN = {*range(9), *range(_BIASES, _BIASES + GATES), _HIDDEN, _CELL}
_GATE_BITS, _Q15 = 12, 2.0**-15
_INT16_MAX = (1 << 15) - 1


def lstm(context: Context) -> tuple[View, LoweredVariable]:
    program, operator, view = context.program, context.operator, context.view()
    program.require_staged()
    present = {position for position, tensor in enumerate(operator.inputs) if tensor}
    if present != _PLAIN or operator.option("FusedActivationFunction") != tflite.ActivationFunctionType.TANH:
        raise ObstacleError(
            "it has peepholes, a projection, normalization, coupled gates or an activation other than tanh",
            "use keras.layers.LSTM with its default options",
        )
    require(len(view.shape) == 3, "its input does not have three dimensions")
    if view.shape[operator.option("TimeMajor")] != 1:
        raise ObstacleError("it has a batch above 1", FIXED_SHAPES)
    hidden, cell = operator.operand(_HIDDEN), operator.operand(_CELL)
    require_type(hidden, "int8")
    require_type(cell, "int16")
    units, features, zero = hidden.size, view.shape[2], hidden.quantization.zero_point
    require(0 < units == cell.size and operator.output.shape[-1:] == (units,), "its state does not fit")
    steps, state = dense(program, view), Buffer(STATE_BYTES_PER_UNIT * units)
    step = CpuStep(
        op=CpuOp.LSTM,
        shape=(view.index.size // features, features),
        sources=(Source(0, (features, 1)), Source(0, (0, 1))),
        values=(units, zero, *_cell_values(context, cell.quantization.scale)),
    )
    output = Operand(Buffer(step.output_span.size), context.quantization)
    table = _table(context, features, units).pack()
    program.add_step(
        step, (Operand(steps.buffer, view.quantization), output._replace(buffer=state)), output, table
    )
    program.note("the CPU computes it, and its last result and cell are state")
    program.warn("as in TensorFlow Lite Micro, its state carries over from one input to the next")
    initial = np.full(units, zero, np.int8).tobytes() + bytes(2 * units)
    result = View.of(output.buffer, (*view.shape[:2], units), context.quantization)
    return result, LoweredVariable(initial, state, BufferRun(output.buffer, output.buffer.size - state.size))


def _cell_values(context: Context, scale: float) -> tuple[int, int, int, int]:
    """Its bounds, then the factor and the right shift that bring it to the table's steps."""
    clip, shift = context.operator.options.get("CellClip", 0.0), _GATE_BITS + round(math.log2(scale))
    require(abs(shift) <= _GATE_BITS, "its cell's scale is out of range")
    bound = int(min(clip / scale, _INT16_MAX)) if clip > 0 else _INT16_MAX + 1
    return -bound, min(bound, _INT16_MAX), 3 << max(shift, 0), max(-shift, 0)


def _table(context: Context, features: int, units: int) -> LstmTable:
    operator = context.operator
    hidden, cell = operator.operand(_HIDDEN).quantization, operator.operand(_CELL).quantization
    sides = (_INPUT_WEIGHTS, features, context.view().quantization), (_RECURRENT_WEIGHTS, units, hidden)
    matrices, gains, biases = [], [], []
    for gate in range(GATES):
        bias = context.constant(_BIASES + gate, "int32")
        require(bias.size == units, "its bias does not have one value per unit")
        for (first, columns, source), own in zip(sides, (bias.reshape(-1), 0), strict=True):
            matrix, scale = _matrix(context, first + gate, (units, columns), source)
            matrices.append(matrix)
            gains.append(scale)
            biases.append(own - source.zero_point * matrix.sum(axis=1, dtype=np.int64))
    gains += [_Q15, _Q15 * _Q15 / cell.scale, _Q15 * _Q15 / hidden.scale]
    return LstmTable(
        _sigmoid(),
        np.array(list(map(gain, gains)), np.int32),
        np.stack(biases, axis=1).astype(np.int32),
        np.concatenate(matrices, axis=1),
    )


def _matrix(
    context: Context, position: int, shape: tuple[int, int], source: Quantization
) -> tuple[NDArray[np.int8], float]:
    """With the factor from its sums to a gate's input."""
    matrix, own = context.constant(position, "int8"), context.operator.operand(position).quantization
    require(matrix.shape == shape and not own.zero_point, "its weights do not fit, or have a zero point")
    return matrix, source.scale * own.scale * (1 << _GATE_BITS)


def _sigmoid() -> NDArray[np.int32]:
    """The runtime's entries are raised by half of what a straight line between them would miss."""
    here, middle, following = (
        (1 << 16) / (1 + np.exp(-(np.arange(SIGMOID_ENTRIES) + part) / 24)) for part in (0, 0.5, 1)
    )
    table = np.round(here + (middle - (here + following) / 2) / 2).astype(np.int32)
    table[-1] = (1 << 16) - 1
    return np.asarray(table)
