"""A short cut for a long job, such as a model's: one or two of its layers that fail in the same way."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness.diagnosis.program import Sketch
from harness.diagnosis.rig import Allowance, Rig, Scenario
from harness.diagnosis.symptoms import Observation
from harness.jobs.lift import valid_descriptors
from harness.jobs.memory import UnbuildableError
from harness.jobs.raw import RawJob
from harness.npu.descriptor import Descriptor
from harness.sim.timing import predict

# Diagnosis runs a job some thirty times before it shrinks it. An RTL simulation takes seconds for each.
LONG_JOB_CYCLES = 50_000


class Isolated(NamedTuple):
    seen: Observation
    earlier: Sequence[RawJob]
    layer: int  # its index in the long job


def cycles_of(layers: Sequence[Descriptor]) -> list[int]:
    return [timing.counters.active_cycles for timing in predict(layers)]


def is_long(seen: Observation) -> bool:
    return len(seen.layers) > 1 and sum(cycles_of(seen.layers)) > LONG_JOB_CYCLES


def isolate(
    rig: Rig,
    seen: Observation,
    earlier: Sequence[RawJob],
    symptom: str,
    suspects: Sequence[int],
    allowance: Allowance,
) -> Isolated | None:
    """Try each suspect layer alone, after its neighbour, and after its like. The quickest come first."""
    jobs = (*earlier[-1:], seen.job)
    if not (program := Sketch.of(Scenario(jobs))):
        return None
    program = program.relocated()
    layers = [layer for job in jobs for layer in valid_descriptors(job)]
    cycles, first = cycles_of(layers), len(layers) - len(seen.layers)

    def companies(index: int) -> Iterator[tuple[int, ...]]:
        yield (index,)
        like = [other for other in range(index) if layers[other].opcode == layers[index].opcode]
        in_job_before = [other for other in like if other < first]
        for other in (*range(index)[-1:], *like[-1:], *sorted(in_job_before, key=cycles.__getitem__)[:1]):
            yield other, index

    trials = dict.fromkeys(company for index in suspects for company in companies(first + index))
    for indices in sorted(trials, key=lambda indices: sum(cycles[index] for index in indices)):
        if allowance.spent:
            break
        with suppress(UnbuildableError):
            scenario = program.keeping(indices).build(rig.board.spec)
            if shown := rig.shows(scenario, symptom):
                return Isolated(shown, scenario.jobs[:-1], indices[-1] - first)
    return None
