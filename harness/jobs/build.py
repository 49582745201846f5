"""Building a raw job from layers: its place in a board's memory, and its expected results."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.boards.spec import BoardSpec
from harness.jobs.data import with_data
from harness.jobs.memory import Allocator, UnbuildableError, merged
from harness.jobs.raw import OPTIONAL_FIELDS, RawJob, Segment
from harness.jobs.spec import ANYWHERE, LayerSpec, Place
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Span, pack_descriptors, unpack_descriptors
from harness.npu.encoding import pack_weights
from harness.npu.result import ResultCode
from harness.sim.memory import SparseMemory
from harness.sim.npu import Npu
from harness.sim.validation import find_violation

GUARD_BYTES = 32
REFUSED_JOB = "refused job, which takes the power-on fault"
# A byte that the job must write starts as its right value with these bits flipped.
POISON = 0xA5
# Inputs have this much filler around them and between their rows, so that a stray read shows and repeats.
_FILLER_BYTES = 8
_FILLER = 0x6B
_GUARD_PATTERN = np.arange(0xC1, 0xC1 + 29, dtype=np.uint8)


def build_job(name: str, layers: Sequence[LayerSpec], spec: BoardSpec, table: Place = ANYWHERE) -> RawJob:
    """A raw job with its descriptors at `table`. If its data overflows, it expects that fault."""
    layers = _linked(layers)
    base, descriptors = _lay_out(layers, spec, table)
    blocks = [Segment(base, pack_descriptors(descriptors))]
    for layer, descriptor in zip(layers, descriptors, strict=True):
        blocks += _operand_blocks(with_data(layer), descriptor)
    return job_from_memory(name, blocks, base, descriptors)


def job_from_memory(name: str, blocks: Sequence[Segment], base: int, layers: Sequence[Descriptor]) -> RawJob:
    """Poison and guard the outputs of `layers`, and expect what the simulator makes of `blocks` at `base`."""
    outputs = [layer.output_span for layer in layers]
    watched = merged([Span(span.address - GUARD_BYTES, span.size + 2 * GUARD_BYTES) for span in outputs])
    guards = [Segment(span.address, np.resize(_GUARD_PATTERN, span.size).tobytes()) for span in watched]
    before = memory_of([*guards, *blocks])
    after = before.copy()
    result = Npu().run(after, base, len(layers))
    for span in outputs[: result.completed_descriptors]:
        before.write(span.address, (np.frombuffer(after.read(*span), np.uint8) ^ POISON).tobytes())
    # What was given stands, since a layer may write over what an earlier one reads.
    for block in blocks:
        before.write(*block)
    given = [block for block in blocks if not _within(watched, block.span)]
    ending: dict[str, Any] = {field: int(getattr(result, field)) for field in OPTIONAL_FIELDS}
    return RawJob(
        name=name,
        memory=(*given, *(Segment(span.address, before.read(*span)) for span in watched)),
        job_base=base,
        job_count=len(layers),
        expect=tuple(Segment(span.address, after.read(*span)) for span in watched),
        result_code=int(result.result_code),
        **ending,
    )


def refused_job(spec: BoardSpec) -> RawJob:
    """A record of zeros. It must end with an error, whichever, and changes nothing in the NPU."""
    base = Allocator(spec, GUARD_BYTES, ()).take(ANYWHERE, DESCRIPTOR_BYTES)
    return RawJob(
        name=REFUSED_JOB,
        memory=(Segment(base, bytes(DESCRIPTOR_BYTES)),),
        job_base=base,
        job_count=1,
        expect=(),
        result_code=int(ResultCode.ERROR),
    )


def memory_of(blocks: Sequence[Segment]) -> SparseMemory:
    memory = SparseMemory()
    for block in blocks:
        memory.write(*block)
    return memory


def descriptors_of(job: RawJob) -> list[Descriptor]:
    """The descriptors in the job's own memory, valid or not."""
    return unpack_descriptors(memory_of(job.memory).read(job.job_base, job.job_count * DESCRIPTOR_BYTES))


def _linked(layers: Sequence[LayerSpec]) -> list[LayerSpec]:
    """The layers, with each input that is another tensor given that tensor's row gap."""
    linked: list[LayerSpec] = []
    for layer in layers:
        if layer.chained:
            if not linked or linked[-1].output_shape != layer.input_shape:
                raise UnbuildableError(
                    "a chained layer needs one before it whose output has its input's shape"
                )
            layer = replace(layer, input0=linked[-1].output)
        linked.append(replace(layer, input1=layer.input0) if layer.aliased else layer)
    return linked


def _lay_out(layers: Sequence[LayerSpec], spec: BoardSpec, table: Place) -> tuple[int, list[Descriptor]]:
    size = len(layers) * DESCRIPTOR_BYTES
    wanted = [(getattr(layer, name), layer.size(name)) for layer in layers for name in layer.operands]
    pinned = [Span(place.address, n) for place, n in [(table, size), *wanted] if place.address is not None]
    room = Allocator(spec, 2 * GUARD_BYTES, pinned)
    array = Span(room.take(table, size, margin_before=False), size)
    descriptors: list[Descriptor] = []
    for layer in layers:
        addresses = {"input0": descriptors[-1].output_base} if layer.chained else {}
        for name in layer.operands:
            if name == "input1" and layer.aliased:
                addresses[name] = addresses["input0"]
            elif name not in addresses:
                addresses[name] = room.take(getattr(layer, name), layer.size(name))
        descriptors.append(_checked(layer.descriptor(addresses), array))
    return array.address, descriptors


def _checked(descriptor: Descriptor, array: Span) -> Descriptor:
    try:
        violation = find_violation(descriptor.words(), array)
    except ValueError as error:
        raise UnbuildableError(str(error)) from None
    if violation:
        raise UnbuildableError(violation.reason)
    return descriptor


def _operand_blocks(layer: LayerSpec, descriptor: Descriptor) -> Iterator[Segment]:
    if layer.weight_data is not None:
        yield Segment(descriptor.weight_base, pack_weights(layer.weight_data.reshape(layer.cout, -1)))
    if layer.param_data is not None:
        yield Segment(descriptor.param_base, layer.param_data.astype("<i4").tobytes())
    if layer.input0_data is not None and not layer.chained:
        yield from _tensor_blocks(layer.input0_data, descriptor.input0_base, layer.input0)
    if layer.input1_data is not None and not layer.aliased:
        yield from _tensor_blocks(layer.input1_data, descriptor.input1_base, layer.input1)


def _tensor_blocks(tensor: NDArray[Any], base: int, place: Place) -> Iterator[Segment]:
    rows = [row.tobytes() for row in tensor]
    # Whoever pins an operand may have put something else right beside it.
    edge = bytes([_FILLER]) * (_FILLER_BYTES if place.address is None else 0)
    if place.gap <= 8 * _FILLER_BYTES:
        yield Segment(base - len(edge), edge + (bytes([_FILLER]) * place.gap).join(rows) + edge)
        return
    for y, row in enumerate(rows):
        yield Segment(base + y * (len(row) + place.gap) - len(edge), edge + row + edge)


def _within(apart: Sequence[Span], span: Span) -> bool:
    """`apart` is sorted."""
    index = bisect_right(apart, span.address, key=lambda one: one.address)
    return index > 0 and apart[index - 1].contains(span)
