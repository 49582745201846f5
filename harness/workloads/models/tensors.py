"""The tensors of an inference: by layer, and read back from a board after a mismatch."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import BenchError
from harness.npu.descriptor import Span
from harness.package.cpu_steps import CpuStep
from harness.package.model import PlanLayer
from harness.run.evidence import GOLDEN
from harness.sim.golden import GoldenModel
from harness.workloads.models.passes import PlanResult, SteppedPass, TimedPass


def shaped(layer: PlanLayer, data: NDArray[np.int8]) -> NDArray[np.int8]:
    """The bytes of a layer's output span as [height, width, channels]. A step on the CPU stays flat."""
    if isinstance(work := layer.work, CpuStep):
        return data
    shape, strides = (work.oh, work.ow, work.cout), (work.output_row_bytes, work.cout, 1)
    return np.ndarray(shape, np.int8, np.ascontiguousarray(data), strides=strides)


def read_back(sent: TimedPass | SteppedPass, expected: PlanResult) -> dict[str, NDArray[Any]]:
    """Right after the pass. A layer that later ones have written over is lost."""
    package, answer = sent.plan.package, sent.answer
    tensors: dict[str, NDArray[Any]] = {"input": sent.sample.data}
    if isinstance(sent, TimedPass):
        if not sent.completed:
            return tensors
        if sent.answer.output.tobytes() != expected.output:
            tensors |= {
                "output": sent.answer.output,
                "output" + GOLDEN: np.frombuffer(expected.output, np.int8),
            }
    digests, spans = answer.digests, sent.plan.output_spans
    ran = spans if digests is None else spans[: len(digests)]
    suspects = [n for n in range(len(ran)) if digests is None or digests[n] != expected.digests[n]]
    if not suspects:
        return tensors
    golden = GoldenModel(package).run(sent.sample.data[None])[0].layers
    with contextlib.suppress(BenchError):  # the mismatch stands, and the next request meets the fault again
        for index in (n for n in suspects if _survives(ran, n)):
            layer, data = package.layers[index], np.frombuffer(sent.board.read(*ran[index]), np.int8)
            if not np.array_equal(seen := shaped(layer, data), right := shaped(layer, golden[index])):
                tensors |= {f"layer{index}": seen, f"layer{index}{GOLDEN}": right}
    return tensors


def _survives(spans: Sequence[Span], index: int) -> bool:
    return not any(spans[index].overlaps(later) for later in spans[index + 1 :])
