"""Raw jobs in a row, on a board or on the simulator alone, each against what its line expects."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness import timeline
from harness.bench.board import Board, NpuAge
from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.jobs.lift import valid_descriptors
from harness.jobs.memory import merged, runs_of
from harness.jobs.raw import OPTIONAL_FIELDS, RawJob, Segment
from harness.link.reports import COUNTER_BYTES, JobReport
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Span
from harness.npu.result import IDEAL_MEMORY, Counters, Fault, JobResult, MemoryTiming, ResultCode
from harness.results.records import Case, Verdict
from harness.run.counters import (
    compare_counters,
    describe_ending,
    hang_limit,
    nearest_in_band,
    rough_hang_limit,
)
from harness.run.disturbed import is_draining, masked, run_disturbed
from harness.run.evidence import GOLDEN
from harness.run.scoreboard import Scoreboard, conclude
from harness.run.shadow import ShadowMemory, StrayWrite
from harness.sim.known_defects import AbortHangs
from harness.sim.memory import SparseMemory
from harness.sim.npu import Npu
from harness.sim.timing import predict, total
from harness.timeline import BoardWork

# The whole area is checked after this many jobs for each 256 KiB of it, or once they hold this many bytes.
SWEEP_JOBS, SWEEP_AREA_BYTES, SWEEP_JOB_BYTES = 32, 1 << 18, 1 << 25
_NARROW_GAP_BYTES = 64


@dataclass(frozen=True)
class JobOutcome:
    case: Case
    result: JobResult
    blocks: list[bytes]  # what lay at each `expect` address; empty if the job hung or was not run
    payload_bytes: int = 0
    stray: StrayWrite | None = None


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
    def __init__(self, latency: MemoryTiming = IDEAL_MEMORY) -> None:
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

    def __init__(self, board: Board, golden: SimulatedJobs, job: RawJob, shadow: ShadowMemory) -> None:
        self._board, self._shadow, memory = board, shadow, golden.memory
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
        for block in self._presets:
            self._memory_before.write(*block)
        # A faulty descriptor may name far more than the job comes to read.
        reached = self.descriptors[: self._dry_run.completed_descriptors]
        given = [block.span for block in (*job.memory, *job.expect)]
        table = Span(job.job_base, len(self.descriptors) * DESCRIPTOR_BYTES)
        self._needed = merged([table, *given, *(span for layer in reached for span in _reads(layer))])
        self._written = list(memory.written)

    @property
    def standalone(self) -> RawJob:
        """The job with all that it takes from earlier ones."""
        spans = (span for span in self._needed if span.size and self._board.spec.in_ram(span))
        in_ram = [Segment(span.address, self._memory_before.read(*span)) for span in spans]
        others = [block for block in self.job.memory if not self._board.spec.in_ram(block.span)]
        return replace(self.job, memory=(*in_ram, *others))

    def send(self) -> JobResult:
        board, job, dry_run, shadow = self._board, self.job, self._dry_run, self._shadow
        limit = (
            hang_limit(dry_run.counters, board.spec) if dry_run.done else rough_hang_limit(self.descriptors)
        )
        self._near = shadow.cover([*self._needed, *self._written])
        shadow.store(writes := [*self._presets, *self._uploads()])
        shadow.store(owed := list(shadow.missing(self._needed, self._memory_before)))
        if job.disturbance:
            for block in (*writes, *owed):
                board.write(*block)
            least = (
                dry_run.counters.compute_cycles if board.spec.is_timed else _least_cycles(self.descriptors)
            )
            self.report = run_disturbed(board, job, limit, least)
        else:
            self.report = board.run_job(job.job_base, job.job_count, limit, [*writes, *owed])
        if timeline.is_recording() and not job.disturbance:
            cycles = self.report.result.counters.active_cycles
            timeline.on_board([BoardWork(timeline.LAYERS, job.name, 0, cycles / board.spec.npu_hz, cycles)])
        self.blocks = [] if self.report.result.hung else board.read_each([block.span for block in job.expect])
        return self.report.result

    @property
    def was_stopped(self) -> bool:
        return bool(self.job.disturbance) and self.report.result.result_code != self.job.result_code

    def judged_blocks(self, expected: RawJob) -> list[bytes]:
        if not self.was_stopped:
            return self.blocks
        return masked(
            self.blocks, expected.expect, self.descriptors[self.report.result.completed_descriptors :]
        )

    def find_stray(self, outputs_trusted: bool) -> StrayWrite | None:
        """Outputs and `expect` blocks have been compared. All else near the job must be as it was."""
        self._shadow.release((layer.output_span for layer in self.descriptors), trusted=outputs_trusted)
        self._shadow.store(map(Segment, (block.address for block in self.job.expect), self.blocks))
        return self._shadow.check(self._near)

    def specified(self, previous: Descriptor | None) -> _Expected:
        if not self._dry_run.done:
            return _Expected(self.job, None)
        latency = self._board.spec.latency or IDEAL_MEMORY
        return _Expected(self.job, total(predict(self.descriptors, latency, previous, self.job.job_base)))

    def simulated(self, npu: Npu) -> _Expected:
        job, memory = self.job, self._memory_before.copy()
        result = npu.run(memory, job.job_base, job.job_count)
        # A defect explains a difference from the specification, not from a line that expects something else.
        if not _differences(job, JobReport(self._dry_run), self._right_blocks):
            job = _expecting(job, result, memory)
        return _Expected(job, result.counters if result.done else None)

    def compare(self, expected: _Expected) -> list[str]:
        if self.was_stopped:
            ending, blocks = self.report.irregularity, self.judged_blocks(expected.job)
            return [ending] if ending else _wrong_bytes(expected.job.expect, blocks)
        problems = _differences(expected.job, self.report, self.blocks)
        if golden := self.golden_counters(expected):
            problems += compare_counters(self.report.result.counters, golden, self._board.spec)
        return problems

    def golden_counters(self, expected: _Expected) -> Counters | None:
        if self.job.disturbance or not (expected.counters and self.report.result.done):
            return None
        return nearest_in_band(
            self.report.result.counters, expected.counters, self.descriptors, self._board.spec
        )

    def _uploads(self) -> Iterator[Segment]:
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
    there already. The caller clears a hang, and calls diagnosis.sweep when that is due and at the end.
    """

    def __init__(self, scoreboard: Scoreboard) -> None:
        self._scoreboard, self._board = scoreboard, scoreboard.board
        self._golden = SimulatedJobs(self._board.spec.latency or IDEAL_MEMORY)
        self._shadow = ShadowMemory(self._board)
        self._age: NpuAge | None = None  # when the shadow was true
        self.unswept: list[RawJob] = []  # each with all its memory
        self._unswept_bytes = 0
        self.missed_a_sweep = False

    def check(self, job: RawJob) -> JobOutcome:
        if job.power_cycle:
            if not (cycle_power := self._board.power_switch):
                raise InputError(
                    f"job {job.name} needs a power cycle, and {self._board.name} has no power switch"
                )
            cycle_power()
        self._notice_other_use()
        sent = _JobTransaction(self._board, self._golden, job, self._shadow)
        stops = bool(job.disturbance and job.disturbance.stops)
        if obstacle := self._scoreboard.obstacle(sent.descriptors, stops=stops):
            changed = [*(block.span for block in job.memory), *self._golden.memory.written]
            self._shadow.release(changed, trusted=False)
            case = Case(name=job.name, verdict=Verdict.NOT_RUN, problems=[obstacle])
            return JobOutcome(case, JobResult(result_code=ResultCode.NONE), [])
        comparison = self._scoreboard.check(sent)
        expected, result, problems = comparison.expected, sent.report.result, comparison.problems
        waived, trusted = comparison.waived, expected.job == sent.job and not sent.was_stopped
        if job.disturbance:
            self._scoreboard.note_disturbance(sent.descriptors)
        if stops and AbortHangs.name in self._scoreboard.known and is_draining(sent.report):
            problems, waived = [], [AbortHangs.name]
        # No known defect writes outside an output's span, so a stray write is never waived.
        stray = None if result.hung else sent.find_stray(outputs_trusted=trusted)
        self._age = self._board.npu_age
        self.unswept.append(sent.standalone)
        self._unswept_bytes += sum(len(block.data) for block in self.unswept[-1].memory)
        if stray:
            problems.append(stray.describe(named_spans(self.unswept[-1])))
        if stray or result.hung:
            self._start_afresh()
        outcome = _outcome(job, result, sent.judged_blocks(job), problems, waived)
        outcome.case.golden_counters = sent.golden_counters(expected)
        if outcome.case.verdict is Verdict.FAIL and (evidence := self._scoreboard.evidence):
            evidence.mismatch(job.name, problems[0], lambda: _wrong_blocks(expected.job, outcome))
        return replace(outcome, stray=stray)

    @property
    def sweep_due(self) -> bool:
        area = sum(span.size for span in self._shadow.area)
        enough = SWEEP_JOBS * max(1, area / SWEEP_AREA_BYTES)
        return len(self.unswept) >= enough or self._unswept_bytes > SWEEP_JOB_BYTES

    def sweep(self) -> StrayWrite | None:
        """Check the whole area that the jobs have used."""
        self._notice_other_use()
        stray = self._shadow.check(self._shadow.area) if self.unswept else None
        self.unswept, self._unswept_bytes = [], 0
        if stray:
            self._start_afresh()
        return stray

    def _notice_other_use(self) -> None:
        """After a reset, a recovery or another's job, nothing is known of the memory."""
        if self._age != self._board.npu_age:
            self.missed_a_sweep |= bool(self.unswept)
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._shadow.forget()
        self.unswept, self._unswept_bytes = [], 0


def named_spans(job: RawJob) -> Iterator[tuple[str, Span]]:
    """Of a job that holds its own descriptors."""
    yield "the descriptors", Span(job.job_base, job.job_count * DESCRIPTOR_BYTES)
    for index, layer in enumerate(valid_descriptors(job)):
        yield f"the output of layer {index}", layer.output_span
        yield f"the input of layer {index}", layer.input0_span
        yield f"the second input of layer {index}", layer.input1_span
        yield f"the weights of layer {index}", layer.weight_span
        yield f"the parameters of layer {index}", layer.param_span


def _least_cycles(layers: Sequence[Descriptor]) -> int:
    """For an NPU of any design: its bus takes a cycle for each 8 bytes of output."""
    return sum(layer.oh * layer.ow * layer.cout for layer in layers) // 8


def _reads(layer: Descriptor) -> Iterator[Span]:
    yield from (layer.weight_span, layer.param_span)
    row = layer.w * layer.cin
    for span, pitch in (
        (layer.input0_span, layer.input0_row_bytes),
        (layer.input1_span, layer.input1_row_bytes),
    ):
        if pitch - row <= _NARROW_GAP_BYTES:
            yield span
        else:
            yield from (Span(address, row) for address in range(span.address, span.end, pitch))


def in_flash(spec: BoardSpec, span: Span) -> bool:
    return any(memory.kind == "flash" and memory.span.contains(span) for memory in spec.memories.values())


def _without_undriven(job: RawJob, golden: JobResult, valid: Sequence[Descriptor]) -> RawJob:
    """Fault 1 in a valid descriptor is a bad parameter, for which nothing in the RTL drives FAULT_ADDRESS."""
    bad_parameter = golden.fault_code == Fault.DESCRIPTOR and golden.fault_descriptor < len(valid)
    return replace(job, fault_address=None) if bad_parameter else job


def _expecting(job: RawJob, result: JobResult, memory: SparseMemory) -> RawJob:
    """The job, with what a simulator did in place of what its line expects."""
    fields = {field: getattr(result, field) for field in OPTIONAL_FIELDS if getattr(job, field) is not None}
    expect = tuple(Segment(block.address, memory.read(*block.span)) for block in job.expect)
    return replace(job, expect=expect, result_code=result.result_code, **fields)


def _presets(expected: Segment, known_before: bytes, known_after: bytes) -> Iterator[Segment]:
    """Expected bytes that no line has set: zero, or a wrong value where the job must write."""
    unknown = np.frombuffer(known_before, np.uint8) == 0
    values = np.where(
        np.frombuffer(known_after, np.uint8), ~np.frombuffer(expected.data, np.uint8), np.uint8(0)
    )
    for run in runs_of(unknown):
        yield Segment(expected.address + run.address, values[run.address : run.end].tobytes())


def _outcome(
    job: RawJob, result: JobResult, blocks: list[bytes], problems: list[str], waived: Sequence[str] = ()
) -> JobOutcome:
    output = np.frombuffer(b"".join(blocks), np.int8).tolist()
    case = Case(
        name=job.name, verdict=Verdict.PASS, output=output, counters=result.counters, problems=problems
    )
    if job.disturbance:
        case.counters = None  # they are not read
    conclude(case, waived)
    payload = sum(len(block.data) for block in job.memory) + sum(map(len, blocks)) + COUNTER_BYTES
    return JobOutcome(case, result, blocks, payload)


def _wrong_blocks(expected: RawJob, outcome: JobOutcome) -> dict[str, NDArray[np.int8]]:
    tensors: dict[str, NDArray[np.int8]] = {}
    for right, seen in zip(expected.expect, outcome.blocks, strict=False):
        if seen != right.data:
            name = f"memory_{right.address:08x}"
            tensors |= {name: np.frombuffer(seen, np.int8), name + GOLDEN: np.frombuffer(right.data, np.int8)}
    return tensors


def _differences(job: RawJob, report: JobReport, blocks: list[bytes]) -> list[str]:
    return _wrong_ending(job, report) + (_wrong_bytes(job.expect, blocks) if blocks else [])


def _wrong_ending(job: RawJob, report: JobReport) -> list[str]:
    result = report.result
    irregular = [report.irregularity] if report.irregularity else []
    if irregular and result.result_code == ResultCode.NONE:
        return irregular
    if result.hung or result.result_code != job.result_code:
        return [f"{describe_ending(result)}; expected result code {job.result_code}", *irregular]
    return irregular + [
        f"{field}: {getattr(result, field):#x}, expected {expected:#x}"
        for field in OPTIONAL_FIELDS
        if (expected := getattr(job, field)) is not None and getattr(result, field) != expected
    ]


def _wrong_bytes(expected: Sequence[Segment], blocks: Sequence[bytes]) -> list[str]:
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
