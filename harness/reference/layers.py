"""Which of a plan's layers hold which of a model's tensors."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel, NonNegativeInt, ValidationError

from harness.compiler.graph import Graph, Operator, Tensor
from harness.package.cpu_steps import CpuStep
from harness.package.model import Package
from harness.reference.messages import Slice


class Counterpart(NamedTuple):
    layer: int
    operator: Operator
    tensor: Tensor
    offset: int
    size: int

    @property
    def slice(self) -> Slice:
        return Slice(self.tensor.index, self.offset, self.size)


class _OurLayer(BaseModel):
    operator_index: NonNegativeInt
    tensor_index: int | None
    tensor_offset: NonNegativeInt


class _ReportedOperator(BaseModel):
    index: NonNegativeInt
    operator: str
    descriptor_index: NonNegativeInt | None = None


def counterparts(package: Package, graph: Graph, *, same_file: bool) -> list[Counterpart]:
    """In the order of the model's operators. None if the package was made from another network."""
    try:
        found = list(_claimed(package, graph, same_file))
    except (ValidationError, LookupError, TypeError):  # loading a package does not check these entries
        return []
    fitting = [
        each
        for each in found
        if each.tensor.dtype == "int8"
        and each.offset + each.size <= each.tensor.size
        and package.layers[each.layer].output_span.size == each.size
    ]
    return sorted(fitting, key=lambda each: (each.operator.index, each.layer))


def _claimed(package: Package, graph: Graph, same_file: bool) -> Iterator[Counterpart]:
    reported = list(map(_ReportedOperator.model_validate, package.manifest["report"]["operators"]))
    if any(graph.operators[entry.index].kind != entry.operator for entry in reported):
        return
    sizes = [
        work.output_span.size if isinstance(work, CpuStep) else work.oh * work.ow * work.cout
        for _, work, _ in package.layers
    ]
    if not package.manifest.get("extension"):  # retroSoC's compiler makes one layer of an operator
        for entry in reported:
            operator, layer = graph.operators[entry.index], entry.descriptor_index
            if layer is not None and operator.outputs[0].size == sizes[layer]:
                yield Counterpart(layer, operator, operator.outputs[0], 0, sizes[layer])
        return
    results: dict[int | None, Tensor] = {
        tensor.index: tensor for operator in graph.operators for tensor in operator.outputs
    }
    steps = [step for step in package.manifest["steps"] if step["kind"] == "cpu"]
    for layer, own in enumerate(package.layers):
        ours = _OurLayer.model_validate(
            (steps if own.on_cpu else package.manifest["tensors"]["layers"])[own.number]
        )
        operator, tensor = graph.operators[ours.operator_index], results.get(ours.tensor_index)
        # Another file may number its tensors differently.
        if tensor and (same_file or tensor in operator.outputs):
            yield Counterpart(layer, operator, tensor, ours.tensor_offset, sizes[layer])
