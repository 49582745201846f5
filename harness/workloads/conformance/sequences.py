"""Jobs that show what the NPU carries over from one layer or job to the next."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from harness.boards.spec import BoardSpec
from harness.jobs.build import build_job, descriptors_of, job_from_memory
from harness.jobs.raw import RawJob, Segment
from harness.npu.descriptor import Opcode, align_up
from harness.workloads.conformance.edges import plain_layer

# More than a byte can count.
LONG_JOB = 260


def sequence_jobs(spec: BoardSpec) -> Iterator[RawJob]:
    for opcode in Opcode:
        layer, name = plain_layer(opcode), opcode.name.lower()
        job = build_job(f"{name}-once", [layer], spec)
        yield job
        yield replace(job, name=f"{name}-twice")
        yield build_job(f"{name}-with-new-data", [replace(layer, seed=100)], spec)
    for first, second in itertools.product(Opcode, repeat=2):
        # The second is wider, so a set-up that it inherits is too small for it.
        name = f"{first.name}-then-{second.name}".lower()
        layers = [plain_layer(first, 3), plain_layer(second)]
        yield build_job(name, layers, spec)
        yield build_job(f"{name}-job-1", layers[:1], spec)
        yield build_job(f"{name}-job-2", layers[1:], spec)
    yield _chain(spec)
    yield _long_job(spec)


def _chain(spec: BoardSpec) -> RawJob:
    """A job in which each layer reads what the one before has just written."""
    last = [Opcode.GLOBAL_AVERAGE_POOL, Opcode.FULLY_CONNECTED]
    order = [opcode for opcode in Opcode if opcode not in last] + last
    layers = [replace(plain_layer(opcode), chained=opcode != order[0]) for opcode in order]
    return build_job("chain-of-every-opcode", layers, spec)


def _long_job(spec: BoardSpec) -> RawJob:
    job = build_job("", [plain_layer(Opcode.FULLY_CONNECTED)], spec)
    descriptors = descriptors_of(job) * LONG_JOB
    base = align_up(max(block.span.end for block in job.memory))
    array = Segment(base, descriptors[0].to_bytes() * LONG_JOB)
    return job_from_memory(f"descriptors({LONG_JOB})", [*job.memory[1:], array], base, descriptors)
