"""A package as a module on a board. firmware/module/plan.c is its other half."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness.bench.board import Board
from harness.bench.flash_loader import store_in_flash
from harness.boards.spec import BoardSpec
from harness.errors import BenchError, InputError
from harness.jobs.raw import Segment
from harness.link.protocol import unpack_words
from harness.link.reports import COUNTER_BYTES, JOB_REPORT, JobReport
from harness.link.runner import CYCLES_PER_BYTE
from harness.npu.descriptor import DESCRIPTOR_BYTES, Span, pack_descriptors
from harness.npu.result import Counters, ResultCode
from harness.package.cpu_steps import CpuOp
from harness.package.model import Bases, Package
from harness.run.counters import problems_of_ending
from harness.run.shadow import BACKGROUND, filled, first_stray
from harness.toolchain.firmware import PORTABLE_ENGINE, build_module, firmware_files, npu_driver
from harness.toolchain.gcc import BuildError
from harness.workloads.models import placed, traffic
from harness.workloads.models.guards import GUARD_BYTES, Guards
from harness.workloads.models.placed import BEYOND_BYTES
from harness.workloads.models.traffic import Burden, Traffic

WINDOWS = ("input_copy_cycles", "npu_wait_cycles", "softmax_cycles")
# Code, and the padding that puts each region on a 4 KiB line.
MODULE_OVERHEAD_BYTES = 32_768
# The very end of the module's area is the scoreboard's, so it is not watched.
RESERVED_BYTES = 4096
SOFTMAX_CYCLES_PER_CLASS = 50_000
# Generous too, for one element of a step on the CPU.
CPU_STEP_CYCLES = 2_000
# Generous, like CYCLES_PER_BYTE: for one step of a reduction, and the steps that an output costs besides.
ENGINE_CYCLES_PER_STEP, ENGINE_STEPS_PER_OUTPUT = 300, 20

_SOFTMAXES = CpuOp.SOFTMAX, CpuOp.LOG_SOFTMAX
_INFER, _STEP, _REPEAT = 0, 1, 2
_STATE_KEPT, _STATE_INITIAL, _STATE_SENT = 0, 1, 2
_TIMED = struct.Struct("<5Q3I")
_STAGES = struct.Struct("<IQI")
_WINDOW = struct.Struct("<Q3I")
_LAYER_STEP = struct.Struct("<10Q2I")


@dataclass(frozen=True)
class Timed:
    """The whole plan. Its jobs are reported as if they were one."""

    job: JobReport
    windows: dict[str, int]
    digests: list[int] | None  # None if the plan has written over its layers
    output: NDArray[np.int8]
    call_cycles: int  # all that the core did for this input, poison and digests included
    stray: str | None  # the first change to the input, the descriptors or a guard
    state_digest: int | None = None  # of the state that it left
    restored_bytes: int = 0  # of state that the host had to send
    burden: Burden = traffic.NO_BURDEN

    @property
    def payload_bytes(self) -> int:
        answer = COUNTER_BYTES + _TIMED.size + 4 * len(self.digests or ()) + self.output.size
        return answer + self.restored_bytes


@dataclass(frozen=True)
class Stepped:
    """One job or step per layer, up to the first that fails."""

    last_job: JobReport
    counters: list[Counters]  # of each descriptor
    cpu_cycles: list[int]  # of each step on the CPU
    digests: list[int]
    changed: list[int]  # for each layer, a bit for each of guards.WATCHED
    burden: Burden = traffic.NO_BURDEN

    @property
    def payload_bytes(self) -> int:
        return _LAYER_STEP.size * len(self.digests)


@dataclass(frozen=True)
class Repeated:
    """One input over and over, with no word from the host."""

    inferences: int
    cycles: int
    output: NDArray[np.int8]  # of the first
    digests: list[int] | None  # of the last
    problem: str | None  # one failed, or gave another output than the first
    hung: bool


class PlanModule:
    """It runs on the portable engine if the board has no NPU, or if `use_npu` is false.

    Only with `repeats` does it have the code for `repeat`.
    """

    def __init__(
        self, package: Package, spec: BoardSpec, *, use_npu: bool = True, repeats: bool = False
    ) -> None:
        self.package = package
        self.keeps_layers = package.keeps_every_layer
        self.on_npu = use_npu and spec.has_npu
        self._spec = spec
        self._held_state: int | None = None  # the digest of the state on the board, if that is known
        with_traffic = self.on_npu and bool(package.placement.traffic)
        self.areas = placed.areas_of(package, spec, with_traffic)
        _check_fits(package, spec, [part for area in self.areas for part in area.parts])
        self.guards = Guards(package)
        driver = npu_driver(spec) if self.on_npu else firmware_files(*PORTABLE_ENGINE)
        files, flags = _sources(package, self.guards, repeats) | driver, []
        if self.areas:
            files, flags = files | {"placed.ld": placed.linker_script(self.areas)}, ["-Tplaced.ld"]
        if with_traffic:
            files, flags = files | firmware_files(traffic.SOURCE), [*flags, traffic.LINKER_FLAG]
        try:
            self.image = build_module(spec, files, flags)
        except BuildError as error:
            raise InputError(f"{package.workload}: the C plan does not build: {error.message}") from None
        workspace, arena = unpack_words(self.image.read(self.image.symbols["hil_plan_offsets"]))
        self.workspace = self.image.address("hil_plan") + workspace
        self.bases = Bases(
            descriptors=self.workspace,
            arena=self.image.address("hil_plan") + arena,
            weights=self.address("weights"),
            params=self.address("params"),
        )
        self._starts = self.bases._asdict() | {"code": self.address("execute")}
        placed.check_linked(package, self.areas, self.image, self._starts)
        self.traffic = Traffic(self.image.symbols["hil_traffic"]) if with_traffic else None
        self.descriptors = package.relocated(self.bases)
        self._packed_descriptors = pack_descriptors(self.descriptors)
        self.input_address = self.image.address("hil_input")
        # retroSoC's compiler may emit T-Head instructions whatever the core.
        self.skips_thead = spec.cache == "none"

    def address(self, name: str) -> int:
        """Of one of the plan's exported functions and arrays."""
        return self.image.address(f"rs_{self.package.prefix}_npu_{name}")

    @property
    def constants(self) -> list[Span]:
        """Code, weights and parameters: the bytes that nothing may change."""
        elsewhere = (area.constants(self.image) for area in self.areas)
        return [self.image.between("hil_module", "hil_constants_end"), *(s for s in elsewhere if s.size)]

    @property
    def placed_spans(self) -> list[Span]:
        """What it takes up outside `layout.module`."""
        return [Span(one.room.address, one.end(self.image) - one.room.address) for one in self.areas]

    @property
    def whereabouts(self) -> list[str]:
        """For a user who has placed parts."""
        parts = self.package.placement.parts.items()
        said = ", ".join(f"{part} in {memory} at {self._starts[part]:#010x}" for part, memory in parts)
        return [said] if said else []

    @property
    def metrics(self) -> dict[str, int]:
        """The plan's sizes, without the guards and the code that test it."""
        own = self.image.between("hil_harness_start", "hil_constants_end").size
        arena = self.package.arena_bytes - self.package.guard_bytes
        return {"arena_bytes": arena, "image_bytes": self.image.size - own}

    @cached_property
    def unchanging(self) -> list[Segment]:
        """The constants, and the guards that are too far from a tensor to be checked after each input."""
        whole = self.image.symbols["hil_plan"]
        padding = Span(whole.address, self.workspace - whole.address)
        guards = [padding, *map(self._placed, self.guards.far), Span(whole.end - GUARD_BYTES, GUARD_BYTES)]
        constants = (Segment(span.address, self.image.read(span)) for span in self.constants)
        return [*constants, *(filled(s, BACKGROUND) for s in (*guards, *self._surroundings) if s.size)]

    @property
    def _surroundings(self) -> list[Span]:
        end = self.image.address("hil_bss_end")
        size = max(0, min(BEYOND_BYTES, self._spec.layout.module.span.end - RESERVED_BYTES - end))
        return [Span(end, size), *(span for area in self.areas for span in area.surroundings(self.image))]

    @property
    def named_spans(self) -> Iterator[tuple[str, Span]]:
        package = self.package
        yield "the weights", Span(self.bases.weights, len(package.weights))
        yield "the parameters", Span(self.bases.params, len(package.params))
        yield from (("the plan's code or tables", span) for span in self.constants)
        if self.traffic:
            yield "the buffer of the core's traffic", self.traffic.buffer
        yield "the descriptors", self._placed(self.guards.descriptors)
        for index, span in enumerate(package.source_spans):
            name = f"input {index}" if len(package.inputs) > 1 else "the input"
            yield name if index < len(package.inputs) else "the state", self._placed(span)
        for index, layer in reversed(list(enumerate(package.layers))):
            yield f"the output of layer {index} ({layer.name[-60:]})", self._placed(layer.output_span)

    @property
    def output_spans(self) -> list[Span]:
        """Of each layer, in the board's memory."""
        return list(map(self._placed, self.guards.outputs))

    def load(self, board: Board) -> list[str]:
        """Returns what the user should know, if it had to write the flash."""
        self._held_state, notes, module = None, [], self._spec.layout.module.span
        for span in (area.constants(self.image) for area in self.areas if area.is_flash):
            notes += store_in_flash(board, span.address, self.image.read(span))
        in_ram = [(at, data) for at, data in self.image.segments if self._spec.in_ram(Span(at, len(data)))]
        in_ram.sort(key=lambda segment: segment[0] != module.address)  # the board looks for the header first
        board.load(replace(self.image, segments=tuple(in_ram)))
        for span in (self.image.symbols["hil_plan"], *self._surroundings):
            board.fill(span, BACKGROUND)
        if self.traffic:
            self.traffic.start(board)
        return notes

    def infer(self, board: Board, data: NDArray[np.int8], poison: int, max_cycles: int) -> Timed:
        """`data` is the inputs, then the state. That is sent only if the board does not hold it."""
        package, whole = self.package, data.tobytes()
        origin, job_id = self._state_origin(whole[package.input_bytes :]), board.new_job_id(len(package.jobs))
        sent, self._held_state = whole if origin == _STATE_SENT else whole[: package.input_bytes], None
        reply = self._call(board, _INFER, job_id, max_cycles, poison, [(self.input_address, sent)], origin)
        size, stages_at = package.output_bytes, JOB_REPORT.size + _TIMED.size
        digests_at = stages_at + _STAGES.size * package.is_staged
        if len(reply) != digests_at + 4 * len(package.layers) + size:
            raise BenchError(
                "firmware", f"the plan's report has {len(reply)} bytes, which does not fit the package"
            )
        *cycles, call_cycles = _TIMED.unpack_from(reply, JOB_REPORT.size)[:5]
        kept = list(_TIMED.unpack_from(reply, JOB_REPORT.size)[5:])
        windows, jobs_done, state = dict(zip((*WINDOWS, "inference_cycles"), cycles, strict=True)), 0, None
        if package.is_staged:
            jobs_done, windows["cpu_step_cycles"], state = _STAGES.unpack_from(reply, stages_at)
            windows["npu_jobs"] = jobs_done
        job, stray, burden = self._report(reply, job_id, jobs_done), None, self._burden(board)
        if self.traffic:
            windows["traffic_accesses"] = burden.accesses
        if job.result.done and not job.irregularity:
            stray, self._held_state = self._find_stray(board, whole, poison, kept), state
        return Timed(
            job,
            windows,
            list(unpack_words(reply[digests_at:-size])) if self.keeps_layers else None,
            np.frombuffer(reply[-size:], np.int8),
            call_cycles,
            stray,
            state_digest=state if package.variables else None,
            restored_bytes=len(sent) - package.input_bytes,
            burden=burden,
        )

    def _burden(self, board: Board) -> Burden:
        return self.traffic.take(board) if self.traffic else traffic.NO_BURDEN

    def _state_origin(self, state: bytes) -> int:
        assert len(state) == self.package.state_bytes
        if not state or zlib.crc32(state) == self._held_state:
            return _STATE_KEPT
        return _STATE_INITIAL if state == self.package.initial_state else _STATE_SENT

    def _report(self, reply: bytes, first_id: int, jobs_done: int) -> JobReport:
        """Of the last job that was begun, with its descriptors counted from the plan's first."""
        last = min(jobs_done, len(self.package.jobs) - 1)
        report, before = JobReport.parse(reply, first_id + last), self.package.jobs[last].start
        result = replace(report.result, completed_descriptors=before + report.result.completed_descriptors)
        if result.result_code == ResultCode.ERROR:
            result = replace(result, fault_descriptor=before + result.fault_descriptor)
        return replace(report, result=result)

    def _find_stray(self, board: Board, data: bytes, poison: int, digests: list[int]) -> str | None:
        sources = [Segment(self.bases.arena + offset, part) for offset, part in self.package.sources(data)]
        groups = (
            sources if self.guards.sources else [],
            [Segment(self.bases.descriptors, self._packed_descriptors)],
            [filled(self._placed(span), poison) for span in self.guards.near],
        )
        if digests == [sum(zlib.crc32(block.data) for block in group) % (1 << 32) for group in groups]:
            return None
        stray = first_stray(board, [block for group in groups for block in group])
        return stray.describe(self.named_spans) if stray else "stray write, which a second look did not find"

    def _placed(self, span: Span) -> Span:
        return Span(self.bases.arena + span.address, span.size)

    def step(self, board: Board, poison: int, max_cycles: int) -> Stepped:
        """Run the input of the last `infer` again, layer by layer."""
        job_id = board.new_job_id(len(self.descriptors))
        reply = self._call(board, _STEP, job_id, max_cycles, poison, [])
        layers = list(_LAYER_STEP.iter_unpack(reply[JOB_REPORT.size :]))
        ran = list(zip(layers, self.package.layers, strict=False))
        counters = [Counters(*words[:-2]) for words, layer in ran if not layer.on_cpu]
        return Stepped(
            JobReport.parse(reply, job_id + len(counters) - 1),
            counters,
            [words[0] for words, layer in ran if layer.on_cpu],
            [layer[-2] for layer in layers],
            [layer[-1] for layer in layers],
            self._burden(board),
        )

    def repeat(self, board: Board, count: int, seconds: float, max_cycles: int) -> Repeated:
        """Run the input and state at `input_address` `count` times, which should take about `seconds`."""
        job_id, self._held_state = board.new_job_id(2 * len(self.descriptors)), None
        reply = self._call(board, _REPEAT, job_id, max_cycles, count, [], more_seconds=2 * seconds)
        cycles, done, jobs_done, differing = _WINDOW.unpack_from(reply, JOB_REPORT.size)
        job = self._report(reply, job_id + min(done, count - 1) % 2 * len(self.descriptors), jobs_done)
        problems = [f"inference {done:,}: {text}" for text in problems_of_ending(job, len(self.descriptors))]
        if differing or done != count:
            problems.append(
                f"{differing + count - done:,} of {count:,} outputs are not the same as the first"
            )
        problems += filter(None, [self._burden(board).problem])
        size = self.package.output_bytes
        digests = list(unpack_words(reply[JOB_REPORT.size + _WINDOW.size : -size]))
        output, problem = np.frombuffer(reply[-size:], np.int8), next(iter(problems), None)
        return Repeated(
            done, cycles, output, digests if self.keeps_layers else None, problem, job.result.hung
        )

    def _call(
        self,
        board: Board,
        action: int,
        job_id: int,
        max_cycles: int,
        poison_or_count: int,
        writes: list[tuple[int, bytes]],
        state_origin: int = _STATE_KEPT,
        more_seconds: float = 0,
    ) -> bytes:
        polls, waiting = board.polls_for(max_cycles) if self.on_npu else (0, self._engine_seconds)
        return board.call(
            [action, job_id, polls, poison_or_count, state_origin << 1 | self.keeps_layers],
            seconds=2 * waiting + self.most_cpu_cycles / self._spec.core_hz + more_seconds,
            writes=writes,
            uses_npu=self.on_npu,
            skip_thead=self.skips_thead,
        )

    @property
    def most_cpu_cycles(self) -> int:
        """Far more than the core needs for one pass, beside its wait for the jobs."""
        spans = [*self.guards.outputs, *(span for layer in self.guards.watched for span in layer)]
        touched = _footprint(self.package) + 3 * sum(span.size for span in spans)
        cycles = touched * CYCLES_PER_BYTE + CPU_STEP_CYCLES * sum(s.elements for s in self.package.cpu_steps)
        rows = [s.elements // s.shape[-1] for s in self.package.cpu_steps if s.op in _SOFTMAXES]
        return cycles + SOFTMAX_CYCLES_PER_CLASS * (
            sum(rows) + self.package.output.size * bool(self.package.softmax)
        )

    @property
    def _engine_seconds(self) -> float:
        steps = sum(d.oh * d.ow * d.cout * (d.full_k + ENGINE_STEPS_PER_OUTPUT) for d in self.descriptors)
        return steps * ENGINE_CYCLES_PER_STEP / self._spec.core_hz


def _footprint(package: Package) -> int:
    per_layer = 2 * DESCRIPTOR_BYTES + _LAYER_STEP.size + 128
    tensors = package.arena_bytes + package.input_bytes + package.output_bytes + 3 * package.state_bytes
    constants = len(package.weights) + len(package.params)
    return tensors + constants + per_layer * len(package.layers) + MODULE_OVERHEAD_BYTES


def _check_fits(package: Package, spec: BoardSpec, moved: list[str]) -> None:
    elsewhere = sum(size for part, size in placed.part_sizes(package).items() if part in moved)
    if (needed := _footprint(package) - elsewhere) > spec.layout.module.size:
        remedy = "; `--arena tight` needs less" if package.keeps_every_layer else ""
        raise InputError(
            f"{package.workload}: the plan is too large for the board's memory: it needs {needed:,} bytes, "
            f"of which the arena takes {package.arena_bytes:,}, "
            f"and layout.module has {spec.layout.module.size:,}{remedy}"
        )


def _sources(package: Package, guards: Guards, repeats: bool) -> dict[str, bytes]:
    stem = f"{package.prefix}_npu"
    names = (
        f'#include "plan/{stem}.h"\n'
        f"#define PLAN(name) rs_{stem}_##name\n"
        f"#define PLAN_CONSTANT(name) RS_{stem.upper()}_##name\n"
        f"#define IS_STAGED {package.is_staged:d}\n"
        f"#define CPU_STEPS {len(package.cpu_steps)}\n"
        f"#define STATE_BYTES {package.state_bytes}\n"
    ) + "#define REPEATS\n" * repeats
    return firmware_files("module/plan.c") | {
        "plan_names.h": names.encode(),
        "plan_spans.h": guards.header().encode(),
        f"plan/{stem}.h": package.header.encode(),
        f"plan/{stem}.c": package.source.encode(),
    }
