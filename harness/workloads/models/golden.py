"""Golden values with no board: outputs, counters and raw jobs."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.inputs.sets import InputSet
from harness.jobs.raw import read_descriptor_jobs, read_jobs
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Span
from harness.npu.result import Latency
from harness.package.model import NOMINAL_BASES, Package
from harness.results.records import BoardInfo, Case, Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.run.jobs import SimulatedJobs
from harness.sim.golden import GoldenModel
from harness.sim.timing import predict, total
from harness.sim.validation import find_violation
from harness.workloads.models.check import case_with_output, layer_metrics

SIMULATOR = BoardInfo(name="simulator", kind="simulator", npu_hz=72_000_000)
BATCH = 32
BATCH_BYTES = 1 << 25


def simulate(
    name: str, package: Package, inputs: InputSet, layers_folder: Path | None = None
) -> WorkloadResult:
    model = GoldenModel(package)
    result = _model_result(name, package, Latency())
    counters = total(predict(package.relocated()))
    samples, size = iter(inputs), max(1, min(BATCH, BATCH_BYTES // package.arena_bytes))
    while batch := list(islice(samples, size)):
        for sample, inference in zip(batch, model.run(np.stack([s.data for s in batch])), strict=True):
            if layers_folder:
                _save_layers(layers_folder / f"{len(result.cases):06}.npz", package, inference.layers)
            case = case_with_output(package, sample, inference.output)
            case.counters, case.digests = counters, inference.digests
            result.cases.append(case)
    result.notes += inputs.notes
    return result


def estimate_model(name: str, package: Package, latency: Latency) -> WorkloadResult:
    list(_validated([layer.words() for layer in package.relocated()], name))
    result = _model_result(name, package, latency)
    counters = total(predict(package.relocated(), latency))
    result.cases.append(Case(name=name, verdict=Verdict.PASS, counters=counters))
    return result


def estimate_jobs(path: Path, latency: Latency) -> WorkloadResult:
    result = WorkloadResult(name=path.stem, kind="jobs", board=SIMULATOR)
    for name, records in read_descriptor_jobs(path):
        descriptors = list(_validated(records, f"{path}: job {name}"))
        timings = predict(descriptors, latency)
        # Layers are shown for a file of one job.
        result.layers = (
            [] if len(result.cases) else layer_metrics([name] * len(timings), descriptors, timings)
        )
        result.cases.append(Case(name=name, verdict=Verdict.PASS, counters=total(timings)))
    return result


def replay_on_simulator(path: Path) -> WorkloadResult:
    result = WorkloadResult(name=path.stem, kind="jobs", board=SIMULATOR)
    jobs = SimulatedJobs()
    for job in read_jobs(path):
        result.cases.append(jobs.check(job).case)
    for case in result.cases.failures:
        summary = f"{case.name}: {case.problems[0]}"
        result.findings.append(Finding(summary=summary, details=case.problems[1:], reproducer=str(path)))
    return result


def _model_result(name: str, package: Package, latency: Latency) -> WorkloadResult:
    descriptors = package.relocated()
    return WorkloadResult(
        name=name,
        kind="model",
        board=SIMULATOR,
        model_sha256=package.model_sha256,
        layers=layer_metrics(package.layer_names, descriptors, predict(descriptors, latency)),
        metrics={"arena_bytes": package.arena_bytes - package.guard_bytes},
        notes=list(package.warnings),
    )


def _validated(records: Sequence[Sequence[int]], where: str) -> Iterator[Descriptor]:
    array = Span(NOMINAL_BASES.descriptors, len(records) * DESCRIPTOR_BYTES)
    for index, words in enumerate(records):
        if violation := find_violation(words, array):
            raise InputError(f"{where}: the NPU would refuse descriptor {index}: {violation.reason}")
        yield Descriptor.from_words(words)


def _save_layers(path: Path, package: Package, layers: Sequence[np.ndarray]) -> None:
    tensors = {}
    for index, (layer, data) in enumerate(zip(package.descriptors, layers, strict=True)):
        shape, strides = (layer.oh, layer.ow, layer.cout), (layer.output_row_bytes, layer.cout, 1)
        tensors[f"layer{index}"] = np.ndarray(shape, np.int8, np.ascontiguousarray(data), strides=strides)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, allow_pickle=False, **tensors)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
