"""A model's golden outputs and counters, with no board."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from harness.errors import as_input_error
from harness.inputs.sets import InputSet
from harness.npu.result import Latency
from harness.package.model import Package
from harness.package.origin import compiler_of
from harness.reference.check import check_reference
from harness.results.records import Case, Verdict
from harness.results.workload import WorkloadResult
from harness.sim.golden import GoldenModel
from harness.sim.timing import predict, total
from harness.workloads.jobs.golden import SIMULATOR, layer_metrics, validated
from harness.workloads.models import MODEL
from harness.workloads.models.accuracy import Scoring
from harness.workloads.models.check import case_with_output
from harness.workloads.models.shares import with_cpu_steps
from harness.workloads.models.step_estimate import estimate_cpu_steps
from harness.workloads.models.tensors import shaped

BATCH = 64
BATCH_BYTES = 1 << 25


def simulate(
    name: str,
    package: Package,
    inputs: InputSet,
    layers_folder: Path | None = None,
    begun: Callable[[WorkloadResult], None] = lambda _: None,
) -> WorkloadResult:
    scoring, model = Scoring(package, inputs), GoldenModel(package)
    begun(result := _model_result(name, package, Latency()))
    check_reference(package, inputs).tell(result)
    counters = total(predict(package.relocated()))
    samples, size = iter(inputs), max(1, min(BATCH, BATCH_BYTES // package.arena_bytes))
    state = model.state
    while batch := list(islice(samples, size)):
        inferences = model.run(np.stack([sample.data for sample in batch]), keep_layers=bool(layers_folder))
        for sample, inference in zip(batch, inferences, strict=True):
            if layers_folder:
                _save_layers(layers_folder / f"{len(result.cases):06}.npz", package, inference.layers)
            # As on a board, the state before a step counts as a part of its input.
            case = case_with_output(
                package, sample._replace(data=np.append(sample.data, state)), inference.output
            )
            state = inference.state
            case.counters, case.digests = counters, inference.digests
            result.cases.append(case)
    result.notes += inputs.notes
    scoring.tell(result)
    return result


def estimate_model(name: str, package: Package, latency: Latency) -> WorkloadResult:
    list(validated([layer.words() for layer in package.relocated()], name))
    result = _model_result(name, package, latency)
    counters = total(predict(package.relocated(), latency))
    result.cases.append(Case(name=name, verdict=Verdict.PASS, counters=counters))
    if package.cpu_steps:
        estimate_cpu_steps(package, result)
    return result


def _model_result(name: str, package: Package, latency: Latency) -> WorkloadResult:
    descriptors = package.relocated()
    on_npu = layer_metrics(package.layer_names, descriptors, predict(descriptors, latency))
    return WorkloadResult(
        name=name,
        kind=MODEL,
        board=SIMULATOR,
        model_sha256=package.model_sha256,
        compiler=compiler_of(package),
        layers=with_cpu_steps(package, on_npu),
        metrics={"arena_bytes": package.arena_bytes - package.guard_bytes},
        notes=list(package.warnings),
    )


def _save_layers(path: Path, package: Package, layers: Sequence[np.ndarray]) -> None:
    pairs = enumerate(zip(package.layers, layers, strict=True))
    tensors = {f"layer{index}": shaped(layer, data) for index, (layer, data) in pairs}
    with as_input_error(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, allow_pickle=False, **tensors)
