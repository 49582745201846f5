"""What a plan must compute on a board with known defects."""

import zlib
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, pack_descriptors
from harness.npu.result import Counters
from harness.run.board import JobBoard
from harness.run.counters import compare_counters, compare_layer_counters
from harness.run.waivers import Ruling, waivers_of
from harness.sim.memory import SparseMemory
from harness.sim.softmax import softmax
from harness.workloads.models.plan import PlanModule, Stepped, Timed

if TYPE_CHECKING:
    from harness.sim.npu import Npu


class PlanForecast(NamedTuple):
    digests: list[int]
    counters: list[Counters]  # one for each job
    logits: bytes
    output: bytes


PlanRuling = Ruling[PlanForecast]


class WaivedPlan:
    """Each pass over the plan must be ruled on before the board runs another job."""

    def __init__(self, board: JobBoard, plan: PlanModule) -> None:
        self._spec, self._waivers, self._plan = board.spec, waivers_of(board), plan
        self._constants = SparseMemory()
        self._constants.write(plan.bases.weights, plan.package.weights)
        self._constants.write(plan.bases.params, plan.package.params)
        self._constants.write(plan.bases.descriptors, pack_descriptors(plan.descriptors))

    def timed(self, data: NDArray[np.int8], timed: Timed) -> PlanRuling | None:
        def fits(expected: PlanForecast) -> bool:
            return (
                timed.digests in (None, expected.digests)
                and timed.output.tobytes() == expected.output
                and not compare_counters(timed.job.result.counters, expected.counters[0], self._spec)
            )

        if not (self._plan.on_npu and self._waivers and timed.job.result.done):
            return None
        return self._waivers.rule(partial(self._forecast, data, len(self._plan.descriptors)), fits)

    def stepped(self, data: NDArray[np.int8], stepped: Stepped) -> PlanRuling | None:
        def fits(expected: PlanForecast) -> bool:
            return stepped.digests == expected.digests and not any(
                compare_layer_counters(measured, golden, self._spec)
                for measured, golden in zip(stepped.counters, expected.counters, strict=True)
            )

        if not (self._plan.on_npu and self._waivers and stepped.last_job.result.done):
            return None
        return self._waivers.rule(partial(self._forecast, data, 1), fits)

    def _forecast(self, data: NDArray[np.int8], layers_per_job: int, npu: "Npu") -> PlanForecast:
        plan, package, memory = self._plan, self._plan.package, self._constants.copy()
        memory.write(plan.bases.arena + package.input.offset, data.tobytes())
        digests, counters = [], []
        for first in range(0, len(plan.descriptors), layers_per_job):
            base = plan.bases.descriptors + first * DESCRIPTOR_BYTES
            counters.append(npu.run(memory, base, layers_per_job).counters)
            digests += [_digest(memory, layer) for layer in plan.descriptors[first : first + layers_per_job]]
        logits = memory.read(plan.bases.arena + package.output.offset, package.output.size)
        output = (
            softmax(np.frombuffer(logits, np.int8), package.softmax).tobytes() if package.softmax else logits
        )
        return PlanForecast(digests, counters, logits, output)


def _digest(memory: SparseMemory, layer: Descriptor) -> int:
    return zlib.crc32(memory.read(*layer.output_span))
