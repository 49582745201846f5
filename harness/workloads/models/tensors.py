"""The tensors of an inference: by layer, and read back from a board after a mismatch."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import BenchError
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
    package = sent.plan.package
    tensors: dict[str, NDArray[Any]] = {"input": sent.sample.data}
    if isinstance(sent, TimedPass):
        if not sent.completed:
            return tensors
        if sent.answer.output.tobytes() != expected.output:
            tensors |= {
                "output": sent.answer.output,
                "output" + GOLDEN: np.frombuffer(expected.output, np.int8),
            }
    ran = sent.plan.output_spans[: len(sent.answer.digests or package.layers)]
    left = [
        n for n, span in enumerate(ran) if sent.plan.keeps_layers or not any(map(span.overlaps, ran[n + 1 :]))
    ]
    with contextlib.suppress(BenchError):  # the mismatch stands, and the next request meets the fault again
        digests = sent.answer.digests or dict(
            zip(left, sent.board.digests([ran[n] for n in left]), strict=True)
        )
        wrong = [n for n in left if digests[n] != expected.digests[n]]
        golden = GoldenModel(package).run(sent.sample.data[None])[0].layers if wrong else []
        for index in wrong:
            layer, data = package.layers[index], np.frombuffer(sent.board.read(*ran[index]), np.int8)
            tensors[f"layer{index}"] = shaped(layer, data)
            tensors[f"layer{index}{GOLDEN}"] = shaped(layer, golden[index])
    return tensors
