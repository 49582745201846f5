"""A model's NPU jobs as raw jobs, and the layers that a plan left in the board's memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from harness.bench.board import Board
from harness.boards.spec import BoardSpec
from harness.diagnosis.pattern import describe_damage, wrong_bytes_of
from harness.diagnosis.symptoms import VALUES, Damage
from harness.jobs.build import GUARD_BYTES, job_from_memory
from harness.jobs.memory import Allocator, free_ram, runs_of
from harness.jobs.raw import RawJob, Segment
from harness.jobs.spec import LINE_BYTES, Place
from harness.npu.descriptor import DESCRIPTOR_BYTES, align_up, pack_descriptors
from harness.package.model import Bases, Package
from harness.results.records import WrongBytes
from harness.sim.golden import GoldenModel
from harness.workloads.models.plan import PlanModule

_SHOWN_BYTES = 256


def model_job(
    name: str, package: Package, data: NDArray[np.int8], spec: BoardSpec, number: int = 0
) -> RawJob:
    """One job, with each region on a 4 KiB line and in the plan's RAM. May raise UnbuildableError."""
    room = Allocator(spec, GUARD_BYTES, ())
    sizes = (
        len(package.descriptors) * DESCRIPTOR_BYTES,
        package.arena_bytes,
        len(package.weights),
        len(package.params),
    )
    rams = {part: name for part, name in package.placement.parts.items() if name in free_ram(spec)}
    places = (Place(align=LINE_BYTES, memory=rams.get(p)) for p in ("arena", "arena", "weights", "params"))
    bases = Bases(*map(room.take, places, map(align_up, sizes)))
    job = package.jobs[number]
    layers = package.relocated(bases)[job.start : job.stop]
    blocks = [Segment(bases.descriptors, pack_descriptors(layers))]
    if package.is_staged:
        blocks += _operands(package, data, job, bases)
    else:
        blocks += [
            Segment(bases.arena + package.input.offset, data.tobytes()),
            Segment(bases.weights, package.weights),
            Segment(bases.params, package.params),
        ]
    return job_from_memory(name, [block for block in blocks if block.data], bases.descriptors, layers)


def _operands(package: Package, data: NDArray[np.int8], job: range, bases: Bases) -> Iterator[Segment]:
    """What one job of a staged plan reads, as the golden layers before it leave the arena."""
    (golden,) = GoldenModel(package).run(data[None])
    arena = bytearray(package.arena_bytes)
    for offset, part in package.sources(data.tobytes()):
        arena[offset : offset + len(part)] = part
    for layer, output in zip(package.layers, golden.layers, strict=True):
        if not layer.on_cpu and layer.number == job.start:
            break
        arena[layer.output_span.address : layer.output_span.end] = output.tobytes()
    own = package.descriptors[job.start : job.stop]
    for base, region, spans in (
        (bases.weights, package.weights, [layer.weight_span for layer in own]),
        (bases.params, package.params, [layer.param_span for layer in own]),
    ):
        yield from (Segment(base + at, region[at : at + size]) for at, size in sorted(set(spans)))
    needed, written = np.zeros((2, len(arena)), np.bool_)
    for descriptor in own:
        for span in (descriptor.input0_span, descriptor.input1_span):
            needed[span.address : span.end] |= ~written[span.address : span.end]
        written[descriptor.output_span.address : descriptor.output_span.end] = True
    yield from (Segment(bases.arena + at, bytes(arena[at : at + size])) for at, size in runs_of(needed))


def suspect_jobs(package: Package, data: NDArray[np.int8], digests: list[int]) -> list[int]:
    """The job with the first wrong layer, none if that is a step on the CPU, and all if no layer is wrong."""
    if package.is_staged and digests:
        (golden,) = GoldenModel(package).run(data[None], keep_layers=False)
        for layer, digest, right in zip(package.layers, digests, golden.digests, strict=False):
            if digest != right:
                return [n for n, job in enumerate(package.jobs) if not layer.on_cpu and layer.number in job]
    return list(range(len(package.jobs)))


def first_damage(
    board: Board, plan: PlanModule, data: NDArray[np.int8]
) -> tuple[str, list[str], WrongBytes | None] | None:
    """The first wrong layer in the board's memory, just after a plan that keeps its layers ran on `data`."""
    (golden,) = GoldenModel(plan.package).run(data.reshape(1, -1))
    spans = plan.output_spans
    for index, (layer, digest) in enumerate(zip(plan.package.layers, board.digests(spans), strict=True)):
        if digest == golden.digests[index]:
            continue
        name, expected = f"layer {index} ({layer.name[-60:]})", golden.layers[index].astype(np.int64)
        actual = np.frombuffer(board.read(*spans[index]), np.int8).astype(np.int64)
        wrong = np.flatnonzero(expected != actual)
        if layer.on_cpu and wrong.size:
            return name, *_damage_on_cpu(name, wrong, expected, actual)
        if not layer.on_cpu:
            own = plan.descriptors[layer.number]
            if (wrong := wrong[wrong % own.output_row_bytes < own.ow * own.cout]).size:
                damage = Damage(VALUES, index, own, wrong, expected[wrong], actual[wrong])
                return name, list(describe_damage(damage)), wrong_bytes_of(damage, name)
    return None


def _damage_on_cpu(
    name: str, wrong: NDArray[np.intp], expected: NDArray[np.int64], actual: NDArray[np.int64]
) -> tuple[list[str], WrongBytes]:
    at, shown = wrong[0], wrong[:_SHOWN_BYTES]
    details = [
        f"{wrong.size:,} of its {expected.size:,} bytes differ; at byte {at}, expected {expected[at]}, "
        f"got {actual[at]}",
        "it is a step on the CPU, and the layers before it are right: suspect the core, its cache or GCC",
    ]
    return details, WrongBytes(
        layer=name,
        shape=(1, 1, expected.size),
        count=wrong.size,
        indices=shown.tolist(),
        expected=expected[shown].tolist(),
        actual=actual[shown].tolist(),
    )
