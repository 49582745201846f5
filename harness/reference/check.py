"""The check of a package against its model, made once for the same package, model, inputs and code."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from importlib.metadata import PackageNotFoundError, version
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from harness.compiler.model_file import read_model
from harness.errors import InputError, as_input_error
from harness.folders import cache_folder, replacing, source_digest
from harness.inputs.sets import InputSet
from harness.package.model import Package, Reference
from harness.reference.outcome import MICRO, Outcome
from harness.results.records import Finding
from harness.results.workload import WorkloadResult
from harness.steps import step

FEW_INPUTS = 4
# The most inputs, and their reduction steps in all. A wrong weight may show in only one input of many.
DEFAULT_LIMITS, ASKED_FOR_LIMITS = (64, 10**8), (1000, 10**9)
MAX_BYTES = 1 << 24
# Random inputs reach values that real ones seldom do.
PROBES = 2

Inputs = dict[str, NDArray[np.int8]]


class Checked(NamedTuple):
    gaps: Sequence[str] = ()
    notes: Sequence[str] = ()
    findings: Sequence[Finding] = ()

    def tell(self, *results: WorkloadResult) -> None:
        """Only the first gets a finding, as they all ran one plan."""
        for result in results:
            result.notes += self.notes
            result.not_checked += [f"the plan against its model: {gap}" for gap in self.gaps]
        for result in results[:1]:
            result.findings += self.findings


def check_reference(package: Package, inputs: InputSet) -> Checked:
    if (reference := package.reference) is None:
        return Checked(["golden values come from the package itself; give its .tflite file as the reference"])
    if not (runtime := _runtime_version()):
        return Checked([f"{MICRO} is not installed; `pip install tflite-micro` where it has a wheel"])
    outcome = _outcome(package, reference, _chosen(package, reference, inputs), runtime)
    name = reference.path.name
    if outcome.difference:
        summary = f"the plan does not compute {name}: {outcome.difference}"
        details = [*outcome.details, f"This is the plan against {MICRO}. The board has no part in it."]
        return Checked(outcome.gaps, findings=[Finding(summary=summary, details=details)])
    what = f"{outcome.layers} layers" + (" and the output" if not outcome.gaps else "")
    agreed = f"the plan agrees with {name} on {MICRO} in {what}, for {outcome.inputs:,} inputs"
    return Checked(outcome.gaps, ["; ".join([agreed, *outcome.details])] if outcome.inputs else [])


def _runtime_version() -> str | None:
    try:
        return version("tflite-micro")
    except PackageNotFoundError:
        return None


def _chosen(package: Package, reference: Reference, inputs: InputSet) -> Inputs:
    """The first inputs, as a model with state must start from the first."""
    size = package.input_bytes + package.output_bytes
    most, steps = ASKED_FOR_LIMITS if reference.asked_for else DEFAULT_LIMITS
    count = max(FEW_INPUTS, min(most, steps // package.reduction_steps, MAX_BYTES // size))
    chosen: Inputs = {}
    with contextlib.suppress(InputError):  # the run reports a bad input when it comes to it
        for sample in islice(inputs, count):
            chosen[f"{sample.name} #{len(chosen) + 1}" if sample.name in chosen else sample.name] = (
                sample.data
            )
    return chosen


def _outcome(package: Package, reference: Reference, inputs: Inputs, runtime: str) -> Outcome:
    model = read_model(reference.path)
    key = hashlib.sha256()
    for part in _key_parts(package, inputs):
        key.update(hashlib.sha256(part).digest())
    key.update(hashlib.sha256(model).digest() + runtime.encode())
    path = cache_folder("references") / f"{key.hexdigest()[:32]}.json"
    with contextlib.suppress(OSError, ValidationError):
        return Outcome.model_validate_json(path.read_bytes())
    with step(f"check the plan against {reference.path.name}"):
        outcome = _compare(package, reference, model, inputs)
    if outcome.repeatable:
        with contextlib.suppress(OSError), replacing(path) as draft:  # the run does not need the cache
            draft.write_text(outcome.model_dump_json())
    return outcome


def _key_parts(package: Package, inputs: Inputs) -> Iterator[bytes]:
    yield source_digest("compiler", "sim", "package", "npu")
    yield source_digest("reference")
    yield from (package.weights, package.params, json.dumps(package.manifest, sort_keys=True).encode())
    yield ascii((package.layers, package.inputs, package.outputs, package.softmax, list(inputs))).encode()
    yield from (data.tobytes() for data in inputs.values())


def _compare(package: Package, reference: Reference, model: bytes, inputs: Inputs) -> Outcome:
    # Imported here, so that a cached check loads neither numba nor the TFLite schema.
    from harness.compiler.reader import read_graph
    from harness.reference.comparison import compare, model_inputs

    with as_input_error(reference.path, InputError):
        graph = read_graph(model)
    size, rng = package.input_bytes, np.random.default_rng(0)
    probes = {f"random probe {n + 1}": rng.integers(-128, 128, size, np.int8) for n in range(PROBES)}
    obstacle = ""
    # A probe may overflow a sum that no real input does.
    for chosen in filter(None, (inputs | probes, inputs)):
        try:
            return compare(package, model, graph, {n: model_inputs(package, x) for n, x in chosen.items()})
        except InputError as error:
            obstacle = str(error)
    return Outcome(gaps=[obstacle])
