"""Raw jobs in a row, on a board or on the simulator alone, each against what its line expects."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.jobs.lift import valid_descriptors
from harness.jobs.raw import OPTIONAL_FIELDS, Block, RawJob
from harness.link.reports import COUNTER_BYTES, JobReport
from harness.npu.descriptor import Descriptor, Span
from harness.npu.result import IDEAL_MEMORY, Counters, Fault, JobResult, Latency, ResultCode
from harness.results.records import Case, Verdict
from harness.run.board import JobBoard
from harness.run.counters import (
    compare_counters,
    describe_ending,
    hang_limit,
    nearest_in_band,
    rough_hang_limit,
)
from harness.run.scoreboard import Scoreboard, conclude
from harness.sim.memory import SparseMemory
from harness.sim.npu import Npu
from harness.sim.timing import predict, total


@dataclass(frozen=True)
class JobOutcome:
    case: Case
    result: JobResult
    blocks: list[bytes]  # what lay at each `expect` address; empty if the job hung or was not run
    payload_bytes: int = 0


class _WatchedMemory(SparseMemory):
    """Notes which bytes have ever been written, and the spans of the latest job."""

    def __init__(self) -> None:
        super().__init__()
        self.defined = SparseMemory()
        self.written: list[Span] = []

    def write(self, address: int, data: bytes) -> None:
        super().write(address, data)
        self.defined.write(address, b"\1" * len(data))
        self.written.append(Span(address, len(data)))


class SimulatedJobs:
    def __init__(self, latency: Latency = IDEAL_MEMORY) -> None:
        self.memory = _WatchedMemory()
        self._npu = Npu(latency)

    def load(self, job: RawJob) -> list[Descriptor]:
        """Returns the job's descriptors, up to the first invalid one."""
        for block in job.memory:
            self.memory.write(*block)
        self.memory.written.clear()
        return valid_descriptors(job, self.memory)

    def run(self, job: RawJob) -> JobResult:
        return self._npu.run(self.memory, job.job_base, job.job_count)

    def check(self, job: RawJob) -> JobOutcome:
        descriptors = self.load(job)
        result = self.run(job)
        job = _without_undriven(job, result, descriptors)
        blocks = [self.memory.read(*block.span) for block in job.expect]
        return _outcome(job, result, blocks, _differences(job, JobReport(result), blocks))


class _Expected(NamedTuple):
    job: RawJob  # for its ending and its `expect` blocks
    counters: Counters | None  # None if the job does not end with DONE


class _JobTransaction:
    """A raw job for the scoreboard. A dry run on the simulator tells first what it touches."""

    def __init__(self, board: JobBoard, golden: SimulatedJobs, job: RawJob, owed: Iterable[Span]) -> None:
        self._board, self._owed, memory = board, owed, golden.memory
        self.descriptors = golden.load(job)
        known = [memory.defined.read(*block.span) for block in job.expect]
        self._memory_before = memory.copy()
        self._dry_run = golden.run(job)
        self.job = _without_undriven(job, self._dry_run, self.descriptors)
        self._right_blocks = [memory.read(*block.span) for block in job.expect]
        layout = board.spec.layout
        if any(span.overlaps(area.span) for span in memory.written for area in (layout.runner, layout.fast)):
            raise InputError(f"job {job.name} would write over the runner of board {board.name}")
        self._presets = [
            preset
            for block, before in zip(job.expect, known, strict=True)
            for preset in _presets(block, before, memory.defined.read(*block.span))
        ]

    def send(self) -> JobResult:
        board, job, dry_run = self._board, self.job, self._dry_run
        owed = [(at.address, self._memory_before.read(*at)) for at in self._owed if board.spec.in_ram(at)]
        limit = (
            hang_limit(dry_run.counters, board.spec) if dry_run.done else rough_hang_limit(self.descriptors)
        )
        writes = [*owed, *self._presets, *self._uploads()]
        self.report = board.run_job(job.job_base, job.job_count, limit, writes)
        self.blocks = [] if self.report.result.hung else [board.read(*block.span) for block in job.expect]
        return self.report.result

    def specified(self, previous: Descriptor | None) -> _Expected:
        if not self._dry_run.done:
            return _Expected(self.job, None)
        latency = self._board.spec.latency or IDEAL_MEMORY
        return _Expected(self.job, total(predict(self.descriptors, latency, previous)))

    def simulated(self, npu: Npu) -> _Expected:
        job, memory = self.job, self._memory_before.copy()
        for block in self._presets:
            memory.write(*block)
        result = npu.run(memory, job.job_base, job.job_count)
        # A defect explains a difference from the specification, not from a line that expects something else.
        if not _differences(job, JobReport(self._dry_run), self._right_blocks):
            job = _expecting(job, result, memory)
        return _Expected(job, result.counters if result.done else None)

    def compare(self, expected: _Expected) -> list[str]:
        problems = _differences(expected.job, self.report, self.blocks)
        if golden := self.golden_counters(expected):
            problems += compare_counters(self.report.result.counters, golden, self._board.spec)
        return problems

    def golden_counters(self, expected: _Expected) -> Counters | None:
        if not (expected.counters and self.report.result.done):
            return None
        return nearest_in_band(
            self.report.result.counters, expected.counters, self.descriptors, self._board.spec
        )

    def _uploads(self) -> Iterator[Block]:
        board, job = self._board, self.job
        for block in job.memory:
            if not in_flash(board.spec, block.span):
                yield block
            elif board.digests([block.span]) != [zlib.crc32(block.data)]:
                raise InputError(
                    f"job {job.name} needs other bytes at {block.address:#010x} than the flash of board "
                    f"{board.name} holds, and a job never writes the flash"
                )


class BoardJobs:
    """Raw jobs in a row on a board, where each may use the memory that earlier ones left.

    A job that the scoreboard holds back is NOT_RUN. Blocks that lie in flash are not written, and must be
    there already. The caller clears a hang.
    """

    def __init__(self, scoreboard: Scoreboard) -> None:
        self._scoreboard = scoreboard
        self._golden = SimulatedJobs(scoreboard.board.spec.latency or IDEAL_MEMORY)
        # Where a waived or unsent job has left other bytes than a later job may count on.
        self._owed: set[Span] = set()

    def check(self, job: RawJob) -> JobOutcome:
        sent = _JobTransaction(self._scoreboard.board, self._golden, job, self._owed)
        if obstacle := self._scoreboard.obstacle(sent.descriptors):
            self._owed |= {*(block.span for block in job.memory), *self._golden.memory.written}
            case = Case(name=job.name, verdict=Verdict.NOT_RUN, problems=[obstacle])
            return JobOutcome(case, JobResult(result_code=ResultCode.NONE), [])
        comparison = self._scoreboard.check(sent)
        expected, result = comparison.expected, sent.report.result
        self._owed = set() if expected.job == sent.job else {layer.output_span for layer in sent.descriptors}
        outcome = _outcome(job, result, sent.blocks, comparison.problems, comparison.waived)
        outcome.case.golden_counters = sent.golden_counters(expected)
        return outcome


def in_flash(spec: BoardSpec, span: Span) -> bool:
    return any(memory.kind == "flash" and memory.span.contains(span) for memory in spec.memories.values())


def _without_undriven(job: RawJob, golden: JobResult, valid: Sequence[Descriptor]) -> RawJob:
    """Fault 1 in a valid descriptor is a bad parameter, for which nothing in the RTL drives FAULT_ADDRESS."""
    bad_parameter = golden.fault_code == Fault.DESCRIPTOR and golden.fault_descriptor < len(valid)
    return replace(job, fault_address=None) if bad_parameter else job


def _expecting(job: RawJob, result: JobResult, memory: SparseMemory) -> RawJob:
    """The job, with what a simulator did in place of what its line expects."""
    fields = {field: getattr(result, field) for field in OPTIONAL_FIELDS if getattr(job, field) is not None}
    expect = tuple(Block(block.address, memory.read(*block.span)) for block in job.expect)
    return replace(job, expect=expect, result_code=result.result_code, **fields)


def _presets(expected: Block, known_before: bytes, known_after: bytes) -> Iterator[Block]:
    """Expected bytes that no line has set: zero, or a wrong value where the job must write."""
    unknown = np.frombuffer(known_before, np.uint8) == 0
    values = np.where(
        np.frombuffer(known_after, np.uint8), ~np.frombuffer(expected.data, np.uint8), np.uint8(0)
    )
    edges = np.flatnonzero(np.diff(unknown, prepend=False, append=False)).tolist()
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        yield Block(expected.address + start, values[start:end].tobytes())


def _outcome(
    job: RawJob, result: JobResult, blocks: list[bytes], problems: list[str], waived: Sequence[str] = ()
) -> JobOutcome:
    output = np.frombuffer(b"".join(blocks), np.int8).tolist()
    case = Case(
        name=job.name, verdict=Verdict.PASS, output=output, counters=result.counters, problems=problems
    )
    conclude(case, waived)
    payload = sum(len(block.data) for block in job.memory) + sum(map(len, blocks)) + COUNTER_BYTES
    return JobOutcome(case, result, blocks, payload)


def _differences(job: RawJob, report: JobReport, blocks: list[bytes]) -> list[str]:
    return _wrong_ending(job, report) + (_wrong_bytes(job.expect, blocks) if blocks else [])


def _wrong_ending(job: RawJob, report: JobReport) -> list[str]:
    result = report.result
    if report.irregularity:
        return [report.irregularity]
    if result.hung or result.result_code != job.result_code:
        return [f"{describe_ending(result)}; expected result code {job.result_code}"]
    return [
        f"{field}: {getattr(result, field):#x}, expected {expected:#x}"
        for field in OPTIONAL_FIELDS
        if (expected := getattr(job, field)) is not None and getattr(result, field) != expected
    ]


def _wrong_bytes(expected: Sequence[Block], blocks: Sequence[bytes]) -> list[str]:
    problems = []
    for block, actual in zip(expected, blocks, strict=True):
        if block.data != actual:
            wrong = np.flatnonzero(np.frombuffer(block.data, np.uint8) != np.frombuffer(actual, np.uint8))
            first = int(wrong[0])
            problems.append(
                f"{wrong.size} of {len(actual)} bytes differ; at {block.address + first:#010x}, "
                f"expected {block.data[first]:#04x}, got {actual[first]:#04x}"
            )
    return problems
