"""Runs a plan on the simulator and its model on TensorFlow Lite Micro, and finds the first difference."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.compiler.graph import Graph, Operator, Tensor
from harness.compiler.program import describe
from harness.package.cpu_steps import CpuOp, CpuStep
from harness.package.edges import model_output, model_outputs, quantize_input
from harness.package.model import EdgeTensor, Package
from harness.reference.layers import Counterpart, counterparts
from harness.reference.messages import StepResult, Tensors
from harness.reference.micro import known_disagreement, run_micro, time_limit
from harness.reference.outcome import MICRO, Outcome
from harness.sim.golden import GoldenModel, Inference

_FLAT_CLASSES = 512


def model_inputs(package: Package, data: NDArray[np.int8]) -> Tensors:
    """Values of the model's own types that the host converts to this flat input of the plan, or nearly."""
    edges = package.inputs
    parts = np.split(data, np.cumsum([edge.size for edge in edges])[:-1])
    return list(map(_unquantized, edges, parts))


def _unquantized(edge: EdgeTensor, data: NDArray[np.int8]) -> NDArray[Any]:
    if edge.dtype != "uint8":
        return model_output(edge, data)
    levels = quantize_input(edge, np.arange(256, dtype=np.uint8))
    return np.searchsorted(levels, data).clip(0, 255).astype(np.uint8)


def simulate(package: Package, steps: Sequence[Tensors]) -> Iterator[tuple[StepResult, bool]]:
    """Consecutive steps of the plan, with the host's conversions, and whether each has a flat softmax."""
    model = GoldenModel(package)
    for step in steps:
        row = np.concatenate(list(map(quantize_input, package.inputs, step)), axis=None)
        (inference,) = model.run(row[None])
        flat = _has_flat_softmax(package, inference)
        yield StepResult(model_outputs(package, inference.output), inference.digests), flat


def compare(package: Package, model: bytes, graph: Graph, steps: dict[str, Tensors]) -> Outcome:
    """`steps` are named inputs, in order. Raises InputError if the plan cannot run them."""
    if mismatch := next(_edge_mismatches(package, graph), None):
        return Outcome(difference=mismatch)
    ours, flat = zip(*simulate(package, list(steps.values())), strict=True)
    outcome, doubtful = Outcome(), set[Tensor]()
    for operator in graph.operators:
        if how := known_disagreement(operator):
            outcome.gaps.append(f"{_name(operator)} and all that follows from it, as {MICRO} {how}")
        if how or doubtful.intersection(operator.inputs):
            doubtful.update(operator.outputs)
    same_file = hashlib.sha256(model).hexdigest() == package.model_sha256
    layers = [
        each for each in counterparts(package, graph, same_file=same_file) if each.tensor not in doubtful
    ]
    seconds = time_limit(package, len(steps))
    # retroSoC's manifests give every tensor three axes, so the shapes are taken from the model.
    shaped = [
        [x.reshape(t.shape) for x, t in zip(step, graph.inputs, strict=True)] for step in steps.values()
    ]
    answer = run_micro(model, graph, shaped, [each.slice for each in layers], seconds)
    outcome.inputs, outcome.layers, outcome.repeatable = len(answer.steps), len(layers), answer.repeatable
    if answer.failure:
        outcome.gaps.append(f"after {outcome.inputs} of {len(steps)} inputs, {MICRO} {answer.failure}")
    compared = list(zip(steps, ours, answer.steps, strict=False))
    outputs = [index for index, tensor in enumerate(graph.outputs) if tensor not in doubtful]
    wrong_outputs, undefined = {}, set()
    for (name, our, their), is_flat in zip(compared, flat, strict=False):
        difference = next(_output_differences(our, their, outputs), None)
        if is_flat and (difference or package.is_staged):
            undefined.add(name)
        elif difference:
            wrong_outputs[name] = difference
    if undefined:
        outcome.gaps.append(f"some outputs, as {MICRO} has no softmax of 512 or more nearly equal classes")
    if package.is_staged:  # there, layers may follow the softmax
        compared = [each for each in compared if each[0] not in undefined]
    outcome.difference = _first_layer(package, layers, compared)
    if wrong_outputs:
        name, difference = next(iter(wrong_outputs.items()))
        outcome.details = [f"the output differs for {len(wrong_outputs)} of {len(compared)} inputs"]
        outcome.details.append(f"{name}: {difference}")
        outcome.difference = outcome.difference or _after_the_layers(graph, layers)
    if not same_file:
        outcome.details.append(f"the package was compiled from another file, {package.model_sha256[:10]}")
    return outcome


def _name(operator: Operator) -> str:
    return f"operator {operator.index} ({describe(operator)})"


def _edge_mismatches(package: Package, graph: Graph) -> Iterator[str]:
    for what, edges, tensors in (
        ("input", package.inputs, graph.inputs),
        ("output", package.outputs, graph.outputs),
    ):
        if len(edges) != len(tensors):
            yield f"the model has {len(tensors)} {what}s, and the package {len(edges)}"
        for edge, tensor in zip(edges, tensors, strict=False):
            open_size = what == "output" and tensor.dynamic_axes  # stored as 1, whatever it comes to
            if edge.dtype != tensor.dtype or (edge.size != tensor.size and not open_size):
                yield (
                    f"the model's {what} is {tensor.dtype} {list(tensor.shape)}, "
                    f"and the package's {edge.dtype} {list(edge.shape)}"
                )
            elif edge.dtype in ("int8", "uint8") and len(tensor.scales) == 1:
                inner = edge.dtype == "int8"
                scale = edge.scale if inner else edge.outer_scale or 0
                zero = edge.zero_point if inner else edge.outer_zero_point
                own = float(tensor.scales[0]), int(tensor.zero_points.sum())
                if zero != own[1] or not math.isclose(scale, own[0], rel_tol=1e-6):
                    yield (
                        f"the model's {what} has scale {own[0]:.7g} and zero point {own[1]}, "
                        f"and the package's {scale:.7g} and {zero}"
                    )


def _first_layer(
    package: Package, layers: list[Counterpart], compared: list[tuple[str, StepResult, StepResult]]
) -> str:
    for index, each in enumerate(layers):
        wrong = [name for name, our, their in compared if our.digests[each.layer] != their.digests[index]]
        if wrong:
            return (
                f"{_name(each.operator)} is the first that differs, in layer {each.layer} "
                f"({package.layers[each.layer].name}), for {len(wrong)} of {len(compared)} inputs "
                f"such as {wrong[0]}"
            )
    return ""


def _after_the_layers(graph: Graph, layers: list[Counterpart]) -> str:
    if not layers:
        return "the output differs, and no layer could be matched with an operator"
    last = layers[-1].operator
    if len(rest := graph.operators[last.index + 1 :]) == 1:
        return f"{_name(rest[0])} is the first that differs"
    return f"the output differs, though the layers agree up to {_name(last)}"


def _output_differences(ours: StepResult, theirs: StepResult, outputs: list[int]) -> Iterator[str]:
    for index in outputs:
        our, their = ours.outputs[index], theirs.outputs[index].reshape(-1)
        if our.shape != their.shape:
            yield f"output {index} has {their.size} values in the model, and {our.size} in the plan"
        elif (wrong := np.flatnonzero(our != their)).size:
            at = wrong[0]
            yield f"output {index} at index {at} is {their[at]} in the model, and {our[at]} in the plan"


def _has_flat_softmax(package: Package, inference: Inference) -> bool:
    """Whether a row has no probability above 1/512, which rounds to the lowest value or the next."""
    results = [
        (data, step.shape[-1])
        for layer, data in zip(package.layers, inference.layers, strict=True)
        if isinstance(step := layer.work, CpuStep) and step.op is CpuOp.SOFTMAX
    ]
    results += [(inference.output, package.softmax.classes)] if package.softmax else []
    return any(
        classes >= _FLAT_CLASSES and (data.reshape(-1, classes).max(axis=1) <= -127).any()
        for data, classes in results
    )
