"""Raw jobs with no board: their estimated counters, and their replay on the simulator."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness.errors import InputError
from harness.history.operators import fields_of
from harness.jobs.outputs import unlisted_outputs
from harness.jobs.raw import read_descriptor_jobs, read_jobs
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Opcode, Span
from harness.npu.result import Counters, Latency
from harness.package.model import NOMINAL_BASES
from harness.results.records import BoardInfo, Case, Finding, LayerMetrics, Verdict
from harness.results.workload import WorkloadResult
from harness.run.jobs import SimulatedJobs
from harness.sim.timing import LayerTiming, predict, total
from harness.sim.validation import find_violation
from harness.workloads.jobs import JOBS

SIMULATOR = BoardInfo(name="simulator", kind="simulator", npu_hz=72_000_000)


def estimate_jobs(path: Path, latency: Latency) -> WorkloadResult:
    result = WorkloadResult(name=path.stem, kind=JOBS, board=SIMULATOR)
    for name, records in read_descriptor_jobs(path):
        descriptors = list(validated(records, f"{path}: job {name}"))
        timings = predict(descriptors, latency)
        # Layers are shown for a file of one job.
        result.layers = (
            [] if len(result.cases) else layer_metrics([name] * len(timings), descriptors, timings)
        )
        result.cases.append(Case(name=name, verdict=Verdict.PASS, counters=total(timings)))
    return result


def replay_on_simulator(
    path: Path, begun: Callable[[WorkloadResult], None] = lambda _: None
) -> WorkloadResult:
    begun(result := WorkloadResult(name=path.stem, kind=JOBS, board=SIMULATOR))
    jobs = SimulatedJobs()
    deque(read_jobs(path), 0)  # a bad line is refused before there are results to lose
    unlisted = 0
    for job in read_jobs(path):
        unlisted += bool(unlisted_outputs(job, jobs.load(job)))
        result.cases.append(case := jobs.check(job).case)
        if len(result.findings) < len(result.cases.failures):
            summary = f"{case.name}: {case.problems[0]}"
            result.findings.append(Finding(summary=summary, details=case.problems[1:], reproducer=str(path)))
    if unlisted:
        result.not_checked.append(f"the outputs that {unlisted:,} of the jobs do not list under `expect`")
    return result


def validated(records: Sequence[Sequence[int]], where: str) -> Iterator[Descriptor]:
    array = Span(NOMINAL_BASES.descriptors, len(records) * DESCRIPTOR_BYTES)
    for index, words in enumerate(records):
        if violation := find_violation(words, array):
            raise InputError(f"{where}: the NPU would refuse descriptor {index}: {violation.reason}")
        yield Descriptor.from_words(words)


def layer_metrics(
    names: Sequence[str],
    descriptors: Sequence[Descriptor],
    timings: Sequence[LayerTiming],
    measured: Sequence[Counters] = (),
) -> list[LayerMetrics]:
    return [
        LayerMetrics(
            name=name,
            opcode=Opcode(layer.opcode).name,
            golden=timing.counters,
            measured=measured[index] if index < len(measured) else None,
            phases=dict(timing.phases),
            descriptor=fields_of(layer),
        )
        for index, (name, layer, timing) in enumerate(zip(names, descriptors, timings, strict=True))
    ]
