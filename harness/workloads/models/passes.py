"""The two passes over a plan that the scoreboard checks: the timed one, and layer by layer."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harness.bench.board import Board
from harness.inputs.sets import Sample
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Opcode, pack_descriptors
from harness.npu.result import Counters, JobResult
from harness.run.counters import compare_counters, compare_layer_counters, nearest_in_band, problems_of_ending
from harness.run.scoreboard import JobComparison
from harness.sim.memory import SparseMemory
from harness.sim.softmax import softmax
from harness.workloads.models.guards import WATCHED
from harness.workloads.models.plan import PlanModule, Stepped, Timed

if TYPE_CHECKING:
    from harness.sim.npu import Npu


class PlanResult(NamedTuple):
    digests: list[int]  # of each layer
    counters: list[Counters]  # of each job
    logits: bytes
    output: bytes


@dataclass
class _Pass:
    board: Board
    plan: PlanModule
    sample: Sample
    poison: int
    max_cycles: int
    specified: Callable[[Descriptor | None], PlanResult]

    @property
    def descriptors(self) -> Sequence[Descriptor]:
        return self.plan.descriptors if self.plan.on_npu else ()

    def _simulate(self, npu: "Npu", layers_per_job: int) -> PlanResult:
        plan, package, memory = self.plan, self.plan.package, SparseMemory()
        memory.write(plan.bases.weights, package.weights)
        memory.write(plan.bases.params, package.params)
        memory.write(plan.bases.descriptors, pack_descriptors(plan.descriptors))
        memory.write(plan.bases.arena + package.input.offset, self.sample.data.tobytes())
        digests, counters = [], []
        for first in range(0, len(plan.descriptors), layers_per_job):
            base = plan.bases.descriptors + first * DESCRIPTOR_BYTES
            counters.append(npu.run(memory, base, layers_per_job).counters)
            layers = plan.descriptors[first : first + layers_per_job]
            digests += [zlib.crc32(memory.read(*layer.output_span)) for layer in layers]
        logits = memory.read(plan.bases.arena + package.output.offset, package.output.size)
        output = (
            softmax(np.frombuffer(logits, np.int8), package.softmax).tobytes() if package.softmax else logits
        )
        return PlanResult(digests, counters, logits, output)

    def _wrong_layers(self, digests: Sequence[int], expected: PlanResult) -> list[str]:
        pairs = enumerate(zip(digests, expected.digests, strict=True))
        wrong = [index for index, (digest, right) in pairs if digest != right]
        return (
            [f"{self.layer_name(wrong[0])} is the first of {len(wrong)} whose bytes differ"] if wrong else []
        )

    def layer_name(self, index: int) -> str:
        opcode = Opcode(self.plan.descriptors[index].opcode).name
        return f"layer {index} ({opcode}, {self.plan.package.layer_names[index][-60:]})"


class TimedPass(_Pass):
    """The whole plan as one job."""

    answer: Timed

    @property
    def completed(self) -> bool:
        return self.answer.job.result.done and not self.answer.job.irregularity

    def send(self) -> JobResult:
        self.answer = self.plan.infer(self.board, self.sample.data, self.poison, self.max_cycles)
        return self.answer.job.result

    def simulated(self, npu: "Npu") -> PlanResult:
        return self._simulate(npu, len(self.plan.descriptors))

    def compare(self, expected: PlanResult) -> list[str]:
        answer = self.answer
        problems = problems_of_ending(answer.job, len(self.plan.descriptors))
        if not self.completed:
            return problems
        if answer.digests is not None:
            problems += self._wrong_layers(answer.digests, expected)
        output = np.frombuffer(expected.output, np.int8)
        if (wrong := np.flatnonzero(answer.output != output)).size:
            problems.append(
                f"output: {wrong.size} of {output.size} values differ; at index {wrong[0]}, "
                f"expected {output[wrong[0]]}, got {answer.output[wrong[0]]}"
            )
        if self.plan.on_npu:
            measured, spec = answer.job.result.counters, self.board.spec
            golden = nearest_in_band(measured, expected.counters[0], self.descriptors, spec)
            problems += compare_counters(measured, golden, spec)
        return problems


class SteppedPass(_Pass):
    """One job for each layer, on the input that the board holds."""

    answer: Stepped

    def send(self) -> JobResult:
        self.answer = self.plan.step(self.board, self.poison, self.max_cycles)
        last = self.answer.last_job.result
        return replace(last, completed_descriptors=len(self.answer.digests) - 1 + last.completed_descriptors)

    def simulated(self, npu: "Npu") -> PlanResult:
        return self._simulate(npu, 1)

    def compare(self, expected: PlanResult) -> list[str]:
        answer, spec = self.answer, self.board.spec
        if ending := problems_of_ending(answer.last_job, 1):
            return [f"{self.layer_name(len(answer.digests) - 1)}: {problem}" for problem in ending]
        problems = self._wrong_layers(answer.digests, expected)
        if self.plan.on_npu:
            for index, (measured, golden) in enumerate(zip(answer.counters, expected.counters, strict=True)):
                golden = nearest_in_band(measured, golden, [self.descriptors[index]], spec)
                found = compare_layer_counters(measured, golden, spec)
                problems += [f"{self.layer_name(index)}: {text}" for text in found]
        return problems


class Passes(NamedTuple):
    """What the board did with one input."""

    timed: TimedPass
    timed_comparison: JobComparison[PlanResult]
    stepped: Stepped | None = None
    stepped_comparison: JobComparison[PlanResult] | None = None

    @property
    def hung(self) -> bool:
        return (self.stepped.last_job if self.stepped else self.timed.answer.job).result.hung

    @property
    def strays(self) -> list[str]:
        """No known defect writes outside an output's span, so these are never waived."""
        problems = [self.timed.answer.stray] if self.timed.answer.stray else []
        for index, bits in enumerate(self.stepped.changed if self.stepped else ()):
            if changed := [name for bit, name in enumerate(WATCHED) if bits >> bit & 1]:
                name = self.timed.layer_name(index)
                return [*problems, f"layer by layer: stray write: {name} changed {' and '.join(changed)}"]
        return problems
