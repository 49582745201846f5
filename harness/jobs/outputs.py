"""Outputs that a line of raw jobs does not list under `expect`, and which must not go unchecked for that."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from harness.jobs.lift import valid_descriptors
from harness.jobs.raw import RawJob, Segment
from harness.npu.descriptor import Descriptor, Span
from harness.npu.result import ResultCode
from harness.sim.memory import SparseMemory
from harness.sim.npu import Npu


def expecting_all_outputs(jobs: Iterable[RawJob]) -> Iterator[RawJob]:
    """Jobs that run in a row, each with the simulator's bytes for the outputs that it leaves out."""
    memory = SparseMemory()
    for job in jobs:
        for block in job.memory:
            memory.write(*block)
        layers = valid_descriptors(job, memory)
        done = Npu().run(memory, job.job_base, job.job_count).done
        added = [Segment(span.address, memory.read(*span)) for span in unlisted_outputs(job, layers) if done]
        yield replace(job, expect=(*job.expect, *added))


def unlisted_outputs(job: RawJob, layers: Iterable[Descriptor]) -> list[Span]:
    """Nothing is specified of the outputs of a job that ends with an error."""
    if job.result_code != ResultCode.DONE:
        return []
    listed = SparseMemory()
    for block in job.expect:
        listed.write(block.address, b"\1" * len(block.data))
    rows = (row for layer in layers for row in _output_rows(layer))
    return [row for row in dict.fromkeys(rows) if 0 in listed.read(*row)]


def _output_rows(layer: Descriptor) -> list[Span]:
    span, width = layer.output_span, layer.ow * layer.cout
    if layer.oh == 1 or layer.output_row_bytes == width:
        return [span]
    return [Span(address, width) for address in range(span.address, span.end, layer.output_row_bytes)]
