"""Which of retroSoC's known defects a failure looks like."""

from collections.abc import Callable, Sequence

import numpy as np

from harness.diagnosis.diagnose import Diagnosis, Failure
from harness.diagnosis.symptoms import ENDING, GAP, HANG, UNWRITTEN, VALUES, Observation, is_counter
from harness.jobs.build import memory_of
from harness.jobs.lift import valid_descriptors
from harness.jobs.raw import RawJob
from harness.npu.descriptor import LANES, Descriptor
from harness.npu.result import JobResult, ResultCode
from harness.sim.hazards import hazards
from harness.sim.known_defects import (
    KNOWN_DEFECTS,
    AbortHangs,
    BankStallsAccumulate,
    MacsAccumulate,
    PoolSetupFromPrevious,
    PowerOnFault,
    StalePoolSums,
    StaleRowGap,
    StaleUnalignedStore,
    WeightMinus128,
    WideOutput,
    known_defects,
)
from harness.sim.memory import SparseMemory
from harness.sim.npu import Npu

_BEAT_BYTES = 8
_JOBS_LOOKED_BACK = 4  # for the last valid descriptor


def fits(name: str, failure: Failure, symptom: str) -> bool:
    """Whether the failure has this defect's trigger, and its kind of damage."""
    seen, damage = failure.seen, failure.seen.damage_of(symptom)
    if seen.job.disturbance and not damage:
        draining = any("DRAINING" in text for text in seen.case.problems)
        return name == AbortHangs.name and symptom == HANG and seen.job.disturbance.stops and draining
    if name == PowerOnFault.name:
        return symptom == ENDING and not failure.earlier and _ended_with(seen, "fault")
    if name == WeightMinus128.name:
        unrefused = symptom == ENDING and _ended_with(seen, "result DONE")
        return unrefused and seen.job.result_code == ResultCode.ERROR and _simulate([seen.job], name)[0].done
    if name in (MacsAccumulate.name, BankStallsAccumulate.name):
        counter = (MacsAccumulate if name == MacsAccumulate.name else BankStallsAccumulate).counter
        return symptom == counter and bool(failure.earlier) and _is_too_high(seen, counter)
    if not any(name in hazards(*pair) for pair in _suspects(failure, symptom)):
        return False
    if name == WideOutput.name:
        return True  # it hangs, faults, skips outputs and miscounts
    if not damage or symptom != (GAP if name == StaleRowGap.name else VALUES):
        return False
    last_channel = damage.coordinates[2].max()
    if name == StalePoolSums.name:
        return bool(last_channel < LANES and (failure.earlier or damage.layer))
    return bool(name != StaleUnalignedStore.name or last_channel < _BEAT_BYTES)


def matching_defect(diagnosis: Diagnosis) -> str | None:
    """The defect that the reproducer fits. One with an exact model must also give the board's answer."""
    if diagnosis.corrupt or diagnosis.elusive:
        return None
    jobs, symptom = diagnosis.scenario.jobs, diagnosis.symptom
    failure = Failure(diagnosis.shown, jobs[:-1])
    confirmed: dict[str, Callable[[], bool]] = {
        AbortHangs.name: lambda: True,
        PowerOnFault.name: lambda: diagnosis.first_job_only,
        WeightMinus128.name: lambda: True,
        StalePoolSums.name: lambda: _predicts(StalePoolSums.name, failure, symptom),
        PoolSetupFromPrevious.name: lambda: _predicts(PoolSetupFromPrevious.name, failure, symptom),
        MacsAccumulate.name: lambda: _predicts(MacsAccumulate.name, failure, symptom),
        StaleUnalignedStore.name: lambda: True,
        StaleRowGap.name: lambda: True,
        WideOutput.name: lambda: (
            symptom in (HANG, ENDING, UNWRITTEN) or (is_counter(symptom) and diagnosis.shrunk)
        ),
        BankStallsAccumulate.name: lambda: any(
            WideOutput.meets_condition(valid_descriptors(job)) for job in jobs[:-1]
        ),
    }
    return next((name for name in confirmed if fits(name, failure, symptom) and confirmed[name]()), None)


def waiver_lines(name: str, listed: Sequence[str]) -> list[str]:
    """What a finding says of its known defect. `listed` are the board's `known_defects`."""
    return [
        f"it matches the known defect {name}: {KNOWN_DEFECTS[name].description}",
        "to waive it, put this line under NpuBoard in the bench file:",
        f"  known_defects: [{', '.join(dict.fromkeys([*listed, name]))}]",
    ]


def _suspects(failure: Failure, symptom: str) -> list[tuple[Descriptor, Descriptor | None]]:
    """The layers that may have shown the symptom, each with the one that ran before it."""
    latest = (valid_descriptors(job) for job in reversed(failure.earlier[-_JOBS_LOOKED_BACK:]))
    previous = next((layers[-1] for layers in latest if layers), None)
    layers, damage = failure.seen.layers, failure.seen.damage_of(symptom)
    pairs = list(zip(layers, [previous, *layers], strict=False))
    return [pairs[damage.layer]] if damage else pairs


def _ended_with(seen: Observation, what: str) -> bool:
    if what == "fault" and any(text.startswith("fault_") for text in seen.case.problems):
        return True
    return any(f"ended with {what}" in text for text in seen.case.problems)


def _is_too_high(seen: Observation, counter: str) -> bool:
    measured, golden = seen.case.counters, seen.case.golden_counters
    return bool(measured and golden and getattr(measured, counter) > getattr(golden, counter))


def _simulate(jobs: Sequence[RawJob], name: str) -> tuple[JobResult, SparseMemory]:
    """What the last job gives on an NPU that has this one defect."""
    npu = Npu(defects=known_defects([name]))
    for job in jobs:
        memory = memory_of(job.memory)
        result = npu.run(memory, job.job_base, job.job_count)
    return result, memory


def _predicts(name: str, failure: Failure, symptom: str) -> bool:
    seen = failure.seen
    result, memory = _simulate([*failure.earlier, seen.job], name)
    if damage := seen.damage_of(symptom):
        output = np.frombuffer(memory.read(*damage.descriptor.output_span), np.int8)
        return bool((output[damage.offsets] == damage.actual).all())
    return bool(getattr(result.counters, symptom) == getattr(seen.case.counters, symptom, None))
