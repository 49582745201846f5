"""A model's inference as a raw job, and the layers that a plan left in the board's memory."""

import numpy as np
from numpy.typing import NDArray

from harness.boards.spec import BoardSpec
from harness.diagnosis.symptoms import VALUES, Damage
from harness.jobs.build import GUARD_BYTES, job_from_memory
from harness.jobs.memory import Allocator
from harness.jobs.raw import Block, RawJob
from harness.jobs.spec import LINE_BYTES, Place
from harness.npu.descriptor import DESCRIPTOR_BYTES, align_up, pack_descriptors
from harness.package.model import Bases, Package
from harness.run.board import JobBoard
from harness.sim.golden import GoldenModel
from harness.workloads.models.plan import PlanModule


def model_job(name: str, package: Package, data: NDArray[np.int8], spec: BoardSpec) -> RawJob:
    """An inference as a raw job, each region on a 4 KiB line as in a plan. May raise UnbuildableError."""
    room = Allocator(spec, GUARD_BYTES, ())
    sizes = (
        len(package.descriptors) * DESCRIPTOR_BYTES,
        package.arena_bytes,
        len(package.weights),
        len(package.params),
    )
    bases = Bases(*(room.take(Place(align=LINE_BYTES), align_up(size)) for size in sizes))
    layers = package.relocated(bases)
    blocks = [
        Block(bases.descriptors, pack_descriptors(layers)),
        Block(bases.arena + package.input.offset, data.tobytes()),
        Block(bases.weights, package.weights),
        Block(bases.params, package.params),
    ]
    return job_from_memory(name, [block for block in blocks if block.data], bases.descriptors, layers)


def first_damage(board: JobBoard, plan: PlanModule, data: NDArray[np.int8]) -> Damage | None:
    """The first wrong layer in the board's memory, just after a plan that keeps its layers ran on `data`."""
    (golden,) = GoldenModel(plan.package).run(data.reshape(1, -1))
    digests = board.digests([layer.output_span for layer in plan.descriptors])
    for index, layer in enumerate(plan.descriptors):
        if digests[index] != golden.digests[index]:
            expected = golden.layers[index].astype(np.int64)
            actual = np.frombuffer(board.read(*layer.output_span), np.int8).astype(np.int64)
            wrong = np.flatnonzero(expected != actual)
            if (wrong := wrong[wrong % layer.output_row_bytes < layer.ow * layer.cout]).size:
                return Damage(VALUES, index, layer, wrong, expected[wrong], actual[wrong])
    return None
