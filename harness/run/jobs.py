"""Raw jobs in a row, on a board or on the simulator alone, each against what its line expects."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.jobs.raw import OPTIONAL_FIELDS, Block, RawJob
from harness.link.reports import COUNTER_BYTES, JobReport
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Span, unpack_words
from harness.npu.result import IDEAL_MEMORY, Counters, JobResult, Latency, ResultCode
from harness.results.records import Case, Verdict
from harness.run.board import JobBoard
from harness.run.counters import (
    compare_counters,
    describe_ending,
    hang_limit,
    nearest_golden,
    rough_hang_limit,
)
from harness.run.past import NpuPast
from harness.run.waivers import conclude, waivers_of
from harness.sim.memory import SparseMemory
from harness.sim.npu import Npu
from harness.sim.timing import predict, total
from harness.sim.validation import find_violation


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
        return list(_valid_descriptors(self.memory, Span(job.job_base, job.job_count * DESCRIPTOR_BYTES)))

    def run(self, job: RawJob) -> JobResult:
        return self._npu.run(self.memory, job.job_base, job.job_count)

    def check(self, job: RawJob) -> JobOutcome:
        self.load(job)
        result = self.run(job)
        return _outcome(job, JobReport(result), [self.memory.read(*block.span) for block in job.expect])


class _Rehearsal(NamedTuple):
    descriptors: list[Descriptor]
    result: JobResult
    presets: list[Block]
    memory_before: SparseMemory


class BoardJobs:
    """The simulator runs beside the board, for the golden counters. The caller clears a hang.

    The board's known defects are allowed for: a job that meets the condition of one that has no exact model
    is not sent, and its case is NOT_RUN. Blocks that lie in flash are not written, and must be there already.
    """

    def __init__(self, board: JobBoard) -> None:
        self._board = board
        self._latency = board.spec.latency or IDEAL_MEMORY
        self._golden = SimulatedJobs(self._latency)
        self._past = NpuPast(board)
        self._waivers = waivers_of(board)
        # Where a waived or unsent job has left other bytes than a later job may count on.
        self._owed: set[Span] = set()

    def check(self, job: RawJob) -> JobOutcome:
        board = self._board
        rehearsal = descriptors, golden, presets, memory_before = self._rehearse(job)
        if obstacle := self._waivers.obstacle(descriptors):
            self._owed |= {*(block.span for block in job.memory), *self._golden.memory.written}
            case = Case(name=job.name, verdict=Verdict.NOT_RUN, problems=[obstacle])
            return JobOutcome(case, JobResult(result_code=ResultCode.NONE), [])
        owed = [
            Block(span.address, memory_before.read(*span)) for span in self._owed if board.spec.in_ram(span)
        ]
        pasts = self._past.before(descriptors[0] if descriptors else None)
        limit = (
            hang_limit(golden.counters, self._board.spec) if golden.done else rough_hang_limit(descriptors)
        )
        report = board.run_job(job.job_base, job.job_count, limit, [*owed, *presets, *self._uploads(job)])
        self._owed.clear()
        self._past.after(descriptors, report.result)
        blocks = [] if report.result.hung else [board.read(*block.span) for block in job.expect]
        if self._waivers and descriptors and not report.result.hung:
            return self._with_known_defects(job, rehearsal, report, blocks)
        outcome = _outcome(job, report, blocks)
        if golden.done and report.result.done:
            candidates = [total(predict(descriptors, self._latency, previous)) for previous in pasts]
            self._judge_counters(outcome, nearest_golden(report.result.counters, candidates, board.spec))
        return outcome

    def _judge_counters(self, outcome: JobOutcome, golden: Counters) -> None:
        outcome.case.golden_counters = golden
        outcome.case.problems += compare_counters(outcome.result.counters, golden, self._board.spec)
        conclude(outcome.case, [])

    def _with_known_defects(
        self, job: RawJob, rehearsal: _Rehearsal, report: JobReport, blocks: list[bytes]
    ) -> JobOutcome:
        right = [self._golden.memory.read(*block.span) for block in job.expect]
        # A defect explains a difference from the specification, not from a line that expects something else.
        line_is_right = not _outcome(job, JobReport(rehearsal.result), right).case.problems

        def forecast(npu: Npu) -> tuple[RawJob, Counters | None]:
            memory = rehearsal.memory_before.copy()
            for block in rehearsal.presets:
                memory.write(*block)
            result = npu.run(memory, job.job_base, job.job_count)
            expected = _expecting(job, result, memory) if line_is_right else job
            return expected, result.counters if result.done else None

        def judged(expected: tuple[RawJob, Counters | None]) -> JobOutcome:
            outcome = _outcome(expected[0], report, blocks)
            if expected[1] and report.result.done:
                self._judge_counters(outcome, expected[1])
            return outcome

        ruling = self._waivers.rule(forecast, lambda expected: not judged(expected).case.problems)
        if not report.result.done:
            self._waivers.lose_track()  # how far a faulted descriptor gets has not been measured
        if ruling.expected[0] != job:
            self._owed |= {layer.output_span for layer in rehearsal.descriptors}
        outcome = judged(ruling.expected)
        conclude(outcome.case, ruling.defects)
        return outcome

    def _rehearse(self, job: RawJob) -> _Rehearsal:
        """Run the job on the simulator, to learn what it touches before the board does."""
        memory = self._golden.memory
        descriptors = self._golden.load(job)
        known = [memory.defined.read(*block.span) for block in job.expect]
        memory_before = memory.copy()
        result = self._golden.run(job)
        layout = self._board.spec.layout
        if any(span.overlaps(area.span) for span in memory.written for area in (layout.runner, layout.fast)):
            raise InputError(f"job {job.name} would write over the runner of board {self._board.name}")
        presets = [
            preset
            for block, before in zip(job.expect, known, strict=True)
            for preset in _presets(block, before, memory.defined.read(*block.span))
        ]
        return _Rehearsal(descriptors, result, presets, memory_before)

    def _uploads(self, job: RawJob) -> Iterator[Block]:
        board = self._board
        for block in job.memory:
            if not in_flash(board.spec, block.span):
                yield block
            elif board.digests([block.span]) != [zlib.crc32(block.data)]:
                raise InputError(
                    f"job {job.name} needs other bytes at {block.address:#010x} than the flash of board "
                    f"{board.name} holds, and a job never writes the flash"
                )


def in_flash(spec: BoardSpec, span: Span) -> bool:
    return any(memory.kind == "flash" and memory.span.contains(span) for memory in spec.memories.values())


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


def _valid_descriptors(memory: SparseMemory, array: Span) -> Iterator[Descriptor]:
    for address in range(array.address, min(array.end, 1 << 32) - DESCRIPTOR_BYTES + 1, DESCRIPTOR_BYTES):
        (words,) = unpack_words(memory.read(address, DESCRIPTOR_BYTES))
        if find_violation(words, array):
            return
        yield Descriptor.from_words(words)


def _outcome(job: RawJob, report: JobReport, blocks: list[bytes]) -> JobOutcome:
    problems = _wrong_ending(job, report)
    if blocks:
        problems += _wrong_bytes(job.expect, blocks)
    case = Case(
        name=job.name,
        verdict=Verdict.FAIL if problems else Verdict.PASS,
        output=np.frombuffer(b"".join(blocks), np.int8).tolist(),
        counters=report.result.counters,
        problems=problems,
    )
    payload = sum(len(block.data) for block in job.memory) + sum(map(len, blocks)) + COUNTER_BYTES
    return JobOutcome(case, report.result, blocks, payload)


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
