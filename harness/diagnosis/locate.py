"""The layers at fault, found by running prefixes of the job, as a layer run alone can hide the fault."""

from dataclasses import replace

from harness.diagnosis.rig import Allowance, Rig, Scenario
from harness.diagnosis.symptoms import Observation
from harness.jobs.build import job_from_memory
from harness.npu.descriptor import DESCRIPTOR_BYTES
from harness.npu.result import Counters

_MOST_ATTRIBUTED_LAYERS = 128


def shortest_prefix(
    rig: Rig, scenario: Scenario, seen: Observation, symptom: str, allowance: Allowance
) -> Observation:
    """The observation of the fewest leading layers of the scenario's last job that still fail."""
    job, layers = seen.job, seen.layers
    good, bad = 0, len(layers)
    damage = seen.damage_of(symptom)
    guesses = [damage.layer, damage.layer + 1] if damage else []
    while bad - good > 1 and not allowance.spent:
        length = guesses.pop() if guesses else (good + bad) // 2
        if good < length < bad:
            prefix = job_from_memory(job.name, job.memory, job.job_base, layers[:length])
            if shown := rig.shows(scenario._replace(jobs=(*scenario.jobs[:-1], prefix)), symptom):
                bad, seen = length, shown
            else:
                good = length
    return seen


def excess_by_layer(
    rig: Rig, seen: Observation, counter: str, allowance: Allowance, *, singly: bool = False
) -> dict[int, int]:
    """By how much each layer's count differs from the golden one. Running them `singly` is quicker."""
    if len(seen.layers) > _MOST_ATTRIBUTED_LAYERS:
        return {}
    rig.run(seen.job)
    excesses, so_far = {}, 0
    for index in range(len(seen.layers)):
        # Counters do not depend on data, so the job's memory is not sent again.
        prefix = replace(seen.job, memory=(), expect=(), job_count=index + 1, completed_descriptors=None)
        if singly:
            prefix = replace(prefix, job_base=prefix.job_base + index * DESCRIPTOR_BYTES, job_count=1)
            so_far = 0
        case = rig.run(prefix).case
        if allowance.spent or not case.counters or not case.golden_counters:
            return {}
        excess = _count(case.counters, counter) - _count(case.golden_counters, counter)
        excesses[index], so_far = excess - so_far, excess
    return {index: excess for index, excess in excesses.items() if excess}


def _count(counters: Counters, name: str) -> int:
    return int(getattr(counters, name, counters.compute_cycles))
