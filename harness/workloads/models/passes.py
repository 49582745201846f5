"""The two passes over a plan that the scoreboard checks: the timed one, and layer by layer."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.bench.board import Board
from harness.inputs.sets import Sample
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, pack_descriptors
from harness.npu.result import Counters, JobResult
from harness.package.cpu_steps import CpuStep
from harness.run.counters import compare_counters, compare_layer_counters, nearest_in_band, problems_of_ending
from harness.run.scoreboard import JobComparison
from harness.sim.cpu_steps import run_cpu_step
from harness.sim.memory import SparseMemory
from harness.sim.softmax import softmax
from harness.workloads.models.guards import WATCHED
from harness.workloads.models.plan import PlanModule, Stepped, Timed
from harness.workloads.models.traffic import nearest_under_traffic

if TYPE_CHECKING:
    from harness.sim.npu import Npu


class PlanResult(NamedTuple):
    digests: list[int]  # of each layer
    counters: list[Counters]  # of each descriptor, or their sum
    logits: bytes
    output: bytes
    state: bytes = b""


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

    def _simulate(self, npu: "Npu", jobs: Sequence[range]) -> PlanResult:
        plan, package, memory = self.plan, self.plan.package, SparseMemory()
        memory.write(plan.bases.weights, package.weights)
        memory.write(plan.bases.params, package.params)
        memory.write(plan.bases.descriptors, pack_descriptors(plan.descriptors))
        arena, counts = plan.bases.arena, {job.start: len(job) for job in jobs}
        for offset, data in package.sources(self.sample.data.tobytes()):
            memory.write(arena + offset, data)
        digests, counters = [], []
        for layer, span in zip(package.layers, plan.output_spans, strict=True):
            if isinstance(layer.work, CpuStep):
                memory.write(span.address, self._simulate_step(layer.work, memory))
            elif layer.number in counts:
                base = plan.bases.descriptors + layer.number * DESCRIPTOR_BYTES
                counters.append(npu.run(memory, base, counts[layer.number]).counters)
            digests.append(zlib.crc32(memory.read(*span)))
        results = b"".join(memory.read(arena + offset, size) for offset, size in package.result_spans)
        logits, state = results[: package.output_bytes], results[package.output_bytes :]
        output = (
            softmax(np.frombuffer(logits, np.int8), package.softmax).tobytes() if package.softmax else logits
        )
        return PlanResult(digests, counters, logits, output, state)

    def _simulate_step(self, step: CpuStep, memory: SparseMemory) -> bytes:
        arenas = np.zeros((1, self.plan.package.arena_bytes), np.int8)
        for span in step.input_spans:
            data = memory.read(self.plan.bases.arena + span.address, span.size)
            arenas[0, span.address : span.end] = np.frombuffer(data, np.int8)
        return run_cpu_step(step, self.plan.package.params, arenas).tobytes()

    def _wrong_layers(self, digests: Sequence[int], expected: PlanResult) -> list[str]:
        pairs = enumerate(zip(digests, expected.digests, strict=True))
        wrong = [index for index, (digest, right) in pairs if digest != right]
        return (
            [f"{self.layer_name(wrong[0])} is the first of {len(wrong)} whose bytes differ"] if wrong else []
        )

    def layer_name(self, index: int) -> str:
        layer = self.plan.package.layers[index]
        return f"layer {index} ({layer.opcode}, {layer.name[-60:]})"


class TimedPass(_Pass):
    """The whole plan, as it is deployed."""

    answer: Timed

    @property
    def completed(self) -> bool:
        return self.answer.job.result.done and not self.answer.job.irregularity

    def send(self) -> JobResult:
        self.answer = self.plan.infer(self.board, self.sample.data, self.poison, self.max_cycles)
        return self.answer.job.result

    def simulated(self, npu: "Npu") -> PlanResult:
        result = self._simulate(npu, self.plan.package.jobs)
        return result._replace(counters=[reduce(Counters.plus, result.counters)])

    def compare(self, expected: PlanResult) -> list[str]:
        answer = self.answer
        problems = problems_of_ending(answer.job, len(self.plan.descriptors))
        if not self.completed:
            return problems
        if answer.digests is not None:
            problems += self._wrong_layers(answer.digests, expected)
        problems += self._wrong_outputs(np.frombuffer(expected.output, np.int8))
        if answer.state_digest not in (None, zlib.crc32(expected.state)):
            problems.append("state: the bytes that it leaves for the next input differ")
        if self.plan.on_npu:
            measured, spec = answer.job.result.counters, self.board.spec
            nearest = nearest_under_traffic if answer.burden.accesses else nearest_in_band
            golden = nearest(measured, expected.counters[0], self.descriptors, spec)
            problems += compare_counters(measured, golden, spec)
        return problems

    def _wrong_outputs(self, expected: NDArray[np.int8]) -> Iterator[str]:
        edges, start = self.plan.package.outputs, 0
        for index, edge in enumerate(edges):
            part, dtype = slice(start, start := start + edge.span.size), "<i4" if edge.holds_indices else "i1"
            right, actual = (
                np.frombuffer(each[part].tobytes(), dtype) for each in (expected, self.answer.output)
            )
            if (wrong := np.flatnonzero(actual != right)).size:
                yield (
                    f"output{f' {index}' * (len(edges) > 1)}: {wrong.size} of {right.size} values differ; "
                    f"at index {wrong[0]}, expected {right[wrong[0]]}, got {actual[wrong[0]]}"
                )


class SteppedPass(_Pass):
    """One job or step for each layer, on the input that the board holds."""

    answer: Stepped

    def send(self) -> JobResult:
        self.answer = self.plan.step(self.board, self.poison, self.max_cycles)
        last = self.answer.last_job.result
        return replace(last, completed_descriptors=len(self.answer.counters) - 1 + last.completed_descriptors)

    def simulated(self, npu: "Npu") -> PlanResult:
        return self._simulate(npu, [range(n, n + 1) for n in range(len(self.plan.descriptors))])

    def compare(self, expected: PlanResult) -> list[str]:
        answer, spec = self.answer, self.board.spec
        if ending := problems_of_ending(answer.last_job, 1):
            return [f"{self.layer_name(len(answer.digests) - 1)}: {problem}" for problem in ending]
        problems = self._wrong_layers(answer.digests, expected)
        if self.plan.on_npu:
            nearest = nearest_under_traffic if answer.burden.accesses else nearest_in_band
            on_npu = [
                (n, layer.number) for n, layer in enumerate(self.plan.package.layers) if not layer.on_cpu
            ]
            for (index, number), measured, golden in zip(
                on_npu, answer.counters, expected.counters, strict=True
            ):
                golden = nearest(measured, golden, [self.descriptors[number]], spec)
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
        burdens = [one.burden for one in (self.timed.answer, self.stepped) if one]
        problems = list(filter(None, [self.timed.answer.stray, *(burden.problem for burden in burdens)]))
        for index, bits in enumerate(self.stepped.changed if self.stepped else ()):
            if changed := [name for bit, name in enumerate(WATCHED) if bits >> bit & 1]:
                name = self.timed.layer_name(index)
                return [*problems, f"layer by layer: stray write: {name} changed {' and '.join(changed)}"]
        return problems
