"""A reproducer on disk: a file for `hil replay`, and a folder for an RTL test bench's `$readmemh`."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.diagnosis.rig import Scenario
from harness.jobs.raw import RawJob, Segment, write_jobs

_HEX_FORMAT = 1
_BYTES_PER_LINE = 16


def save_reproducer(folder: Path, title: str, scenario: Scenario, seed: int | None = None) -> Path:
    """The name ends in a digest of the jobs, so no other reproducer is written over. May raise OSError."""
    digest = hashlib.sha256(repr((scenario, seed)).encode()).hexdigest()[:8]
    path = folder / f"{re.sub(r'[^a-z0-9]+', '-', title.lower())}-{digest}.jsonl"
    runs = list(enumerate(scenario.jobs, 1)) * scenario.repeats
    names = [f"{job.name}, run {run}" if len(runs) > 1 else job.name for run, (_, job) in enumerate(runs, 1)]
    first, *rest = (replace(job, name=name) for name, (_, job) in zip(names, runs, strict=True))
    write_jobs(path, [replace(first, seed=seed), *rest])
    hex_folder = path.with_suffix("")
    hex_folder.mkdir(exist_ok=True)
    (hex_folder / "jobs.hex").write_text("".join(_job_lines(runs)))
    for number, job in enumerate(scenario.jobs, 1):
        (hex_folder / f"memory{number}.hex").write_text("".join(_byte_lines(job.memory)))
        (hex_folder / f"expect{number}.hex").write_text("".join(_byte_lines(job.expect)))
    return path


def _job_lines(runs: Sequence[tuple[int, RawJob]]) -> Iterator[str]:
    yield "// The format's version and the number of runs. Then for each run:\n"
    yield "// N of memoryN.hex and expectN.hex, JOB_BASE, JOB_COUNT and the RESULT_CODE to expect.\n"
    yield f"{_HEX_FORMAT:08x} {len(runs):08x}\n"
    for number, job in runs:
        if job.power_cycle:
            yield "// The run below must be the first after power-on.\n"
        yield f"{number:08x} {job.job_base:08x} {job.job_count:08x} {job.result_code:08x}\n"
        if job.disturbance:
            yield f"// The run above needs this, and may then end early: {job.disturbance}.\n"


def _byte_lines(blocks: Sequence[Segment]) -> Iterator[str]:
    for address, data in blocks:
        yield f"@{address:08x}\n"
        for start in range(0, len(data), _BYTES_PER_LINE):
            yield data[start : start + _BYTES_PER_LINE].hex(" ") + "\n"
