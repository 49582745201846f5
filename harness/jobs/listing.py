"""A file of raw jobs as `hil inspect` shows it."""

import json
from collections.abc import Iterator
from pathlib import Path

from harness.jobs.raw import Words, read_job_tables
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Span
from harness.package.listing import VERSION, Named, descriptor_lines, map_lines, operands
from harness.sim.validation import find_violation


def jobs_listing(path: Path) -> Iterator[str]:
    for position, (name, base, records) in enumerate(read_job_tables(path)):
        if not position:
            yield from (f"version: {VERSION}", "jobs:")
        yield from ("", f"- name: {json.dumps(name)}", "  descriptors:")
        yield from (f"  {line}" for line in _job_lines(base, records))


def _job_lines(base: int | None, records: list[Words]) -> Iterator[str]:
    table = None if base is None else Span(base, len(records) * DESCRIPTOR_BYTES)
    named: list[Named] = [(table, "the descriptors")] if table else []
    for index, words in enumerate(records):
        descriptor, violation = Descriptor.from_words(words), find_violation(words, table)
        remarks = (
            [f"the NPU must refuse this with {violation.fault.name}: {violation.reason}"] if violation else []
        )
        remarks += [
            f"word {n} is {word:#010x}, which has bits that no field shows"
            for n, (word, shown) in enumerate(zip(words, descriptor.words(), strict=True))
            if word != shown
        ]
        yield from descriptor_lines(index, descriptor, remarks)
        named += [(span, f"{role} of {index}") for role, span in operands(descriptor).items()]
    yield from map_lines("Memory:", named)
