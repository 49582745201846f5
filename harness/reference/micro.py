"""TensorFlow Lite Micro: running a model on it, and where it is known to be wrong."""

import contextlib
import math
import pickle
import signal
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.children import Child, python_module
from harness.compiler.graph import Graph, Operator
from harness.errors import BenchError
from harness.package.model import Package
from harness.reference.messages import Request, Slice, StepResult, Tensors, unpickled

_START_SECONDS = 120
_SLOWEST_STEPS_PER_SECOND = 1e6
_SPARE_ARENA_BYTES = 1 << 24
_WIDEST_ELEMENT = 8
# Its own doing, unlike a kill for lack of memory or time: a refusal, a failed assertion or a crash.
_LASTING_STATUSES = (0, 1, -signal.SIGABRT, -signal.SIGSEGV, -signal.SIGFPE)


class Answer(NamedTuple):
    steps: list[StepResult]  # as far as it came
    failure: str  # why it came no further
    repeatable: bool


def run_micro(
    model: bytes, graph: Graph, steps: list[Tensors], slices: list[Slice], seconds: float
) -> Answer:
    tensors = {*graph.inputs, *(tensor for operator in graph.operators for tensor in operator.outputs)}
    arena_bytes = _SPARE_ARENA_BYTES + _WIDEST_ELEMENT * sum(tensor.size for tensor in tensors)
    with tempfile.TemporaryDirectory() as folder:
        request, answers = Path(folder, "request"), Path(folder, "answers")
        request.write_bytes(pickle.dumps(Request(model, arena_bytes, steps, slices, len(graph.outputs))))
        answers.touch()
        command = python_module("harness.reference.child", str(request), str(answers))
        with contextlib.closing(Child(command, lambda how: BenchError("reference", how))) as child:
            in_time = child.has_ended(seconds)
            said, status = " ".join(child.log.split())[:300], child.close(0)
        how = "stopped" if in_time else f"did not end within {seconds:g} s"
        failure = f"{how} ({said or f'status {status}'})" if status else ""
        return Answer(list(unpickled(answers)), failure, status in _LASTING_STATUSES)


def time_limit(package: Package, steps: int) -> int:
    """In seconds, for a runtime's process."""
    return _START_SECONDS + math.ceil(steps * package.reduction_steps / _SLOWEST_STEPS_PER_SECOND)


def known_disagreement(operator: Operator) -> str | None:
    """What it does wrong in this operator, by the model's meaning and by LiteRT."""
    if operator.kind != "SPACE_TO_BATCH_ND":
        return None
    source, blocks, pads = map(operator.operand, range(3))
    if blocks.data is not None and operator.output.shape[0] != source.shape[0] * math.prod(blocks.data.flat):
        return "takes the open batch as 1"
    if pads.data is not None and np.any(pads.data) and np.any(source.zero_points):
        return "pads with the byte 0, not the zero point"
    return None
