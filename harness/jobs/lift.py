"""From raw jobs back to layer specifications, with their addresses and the data that each layer read."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import cast

from harness.jobs.build import memory_of
from harness.jobs.raw import RawJob, Segment
from harness.jobs.spec import SCALARS, LayerSpec, Place
from harness.npu.descriptor import DESCRIPTOR_BYTES, WEIGHTED_OPCODES, Descriptor, Opcode, Span
from harness.sim.layer import load_layer
from harness.sim.memory import ADDRESS_SPACE, SparseMemory
from harness.sim.npu import Npu, decode_record


class _ReadMemory(SparseMemory):
    """Notes the spans that are read."""

    def __init__(self) -> None:
        super().__init__()
        self.spans: list[Span] = []

    def read(self, address: int, size: int) -> bytes:
        self.spans.append(Span(address, size))
        return super().read(address, size)


def self_contained(jobs: Iterable[RawJob]) -> Iterator[RawJob]:
    """Jobs that run in a row, each given the memory that it takes over from those before it."""
    memory = _ReadMemory()
    for job in jobs:
        for block in job.memory:
            memory.write(*block)
        before, memory.spans = memory.copy(), [block.span for block in job.expect]
        Npu().run(memory, job.job_base, job.job_count)
        own = memory_of(job.memory)
        taken = [Segment(span.address, before.read(*span)) for span in memory.spans]
        yield replace(job, memory=(*(one for one in taken if one.data != own.read(*one.span)), *job.memory))


def valid_descriptors(job: RawJob, memory: SparseMemory | None = None) -> list[Descriptor]:
    """Those in `memory`, or else in the job's own, up to the first that is invalid."""
    memory, array = memory or memory_of(job.memory), Span(job.job_base, job.job_count * DESCRIPTOR_BYTES)
    addresses = range(array.address, min(array.end, ADDRESS_SPACE) - DESCRIPTOR_BYTES + 1, DESCRIPTOR_BYTES)
    records = (decode_record(memory.read(address, DESCRIPTOR_BYTES), array) for address in addresses)
    return cast(list[Descriptor], list(takewhile(lambda record: isinstance(record, Descriptor), records)))


def lift(job: RawJob) -> list[LayerSpec] | None:
    """The layers of a self-contained job. None if one of its descriptors is invalid."""
    memory, descriptors = memory_of(job.memory), valid_descriptors(job)
    if len(descriptors) < job.job_count:
        return None
    layers: list[LayerSpec] = []
    for index, descriptor in enumerate(descriptors):
        layer = _with_operands(shape_of(descriptor), descriptor, memory)
        layers.append(replace(layer, chained=bool(layers) and _feeds(layers[-1], layer)))
        Npu().run(memory, job.job_base + index * DESCRIPTOR_BYTES, 1)
    return layers


def shape_of(descriptor: Descriptor) -> LayerSpec:
    """All that a valid descriptor says: the layer without its data."""
    scalars = {name: getattr(descriptor, name) for name in SCALARS}
    layer = LayerSpec(Opcode(scalars.pop("opcode")), **scalars)
    places = {}
    for operand in layer.operands:
        place = Place(address=getattr(descriptor, f"{operand}_base"))
        if operand not in ("weight", "param"):
            gap = getattr(descriptor, f"{operand}_row_bytes") - layer.row_bytes(operand)
            slack = getattr(descriptor, f"{operand}_bytes") - getattr(descriptor, f"{operand}_span").size
            place = place._replace(gap=gap, slack=slack)
        places[operand] = place
    aliased = places.get("input1") == places["input0"]
    return layer.changed(**places, aliased=aliased)


def _with_operands(layer: LayerSpec, descriptor: Descriptor, memory: SparseMemory) -> LayerSpec:
    read = load_layer(memory, descriptor, None)
    layer = replace(layer, input0_data=read.inputs[0])
    if layer.opcode == Opcode.ADD:
        return replace(layer, input1_data=read.inputs[1], param_data=read.params.ravel())
    if layer.opcode in WEIGHTED_OPCODES:
        return replace(layer, weight_data=read.weights.reshape(layer.weight_shape), param_data=read.params)
    return layer


def _feeds(before: LayerSpec, layer: LayerSpec) -> bool:
    return (before.output, before.output_shape) == (layer.input0, layer.input_shape)
