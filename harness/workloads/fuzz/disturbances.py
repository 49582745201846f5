"""What `--disturb` adds to a seed's jobs: copies that are aborted, reset, starved or made invalid."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from random import Random
from typing import NamedTuple

from harness.boards.spec import BoardSpec
from harness.diagnosis.rig import bytes_of
from harness.jobs.build import descriptors_of, memory_of
from harness.jobs.raw import Disturbance, DisturbanceKind, RawJob, Segment
from harness.npu.descriptor import DESCRIPTOR_BYTES, FIELDS, Descriptor, Span, pack_words
from harness.npu.result import IDEAL_MEMORY, Fault, ResultCode
from harness.sim.known_defects import AbortHangs, spelled_out
from harness.sim.timing import predict
from harness.sim.validation import find_violation
from harness.workloads.fuzz.coverage import Bin

_INVALID = "invalid"
_SHARE = 0.4  # of the jobs that are small enough to be run three times
_MOST_BYTES, _MOST_CYCLES = 30_000, 60_000
# Watchdog periods, from less than any wait for memory to more than most.
_TIMEOUTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
_FAULTS = (Fault.DESCRIPTOR, Fault.UNSUPPORTED, Fault.RANGE)
# An NPU that took a wild output address might write over the runner.
_SPOILED_FIELDS = [name for name in FIELDS if not name.startswith("output_") or name == "output_zero"]
_RESERVED_WORDS = (1, *range(26, 32))


class Disturbed(NamedTuple):
    job: RawJob
    bin: Bin


class Disturber:
    """It has its own random numbers, so the legal jobs are those of a run without it."""

    def __init__(self, spec: BoardSpec, seed: int, can_reset: bool) -> None:
        self._spec, self._random = spec, Random(f"disturb {seed}")
        self.left_out: list[str] = []
        self._kinds = self._possible_kinds(can_reset)
        self._turns = self._in_turn()
        self._drawn = 0
        self.bins = [_bin(kind, opcode) for kind in self._kinds for opcode in spec.opcodes]
        self.bins += [_bin(_INVALID, fault.name) for fault in _FAULTS]

    def draw(self, job: RawJob) -> Disturbed | None:
        """Every kind comes once in the first jobs, so that a short run has them too."""
        if bytes_of(job) > _MOST_BYTES or (self._drawn > len(self._kinds) and self._random.random() > _SHARE):
            return None
        layers, random = descriptors_of(job), self._random
        timings = predict(layers, self._spec.latency or IDEAL_MEMORY)
        ends = list(accumulate(timing.counters.active_cycles for timing in timings))
        if ends[-1] > _MOST_CYCLES:
            return None
        self._drawn += 1
        if not (kind := next(self._turns)):
            return self._spoiled(job, layers)
        cycle = self._moment(ends)
        timeout = random.choice(_TIMEOUTS) if kind is DisturbanceKind.STARVE else None
        running = layers[min(bisect_right(ends, cycle), len(layers) - 1)]
        opcode = next(opcode for opcode in self._spec.opcodes if opcode == running.opcode)
        return Disturbed(replace(job, disturbance=Disturbance(kind, cycle, timeout)), _bin(kind, opcode))

    def _moment(self, ends: list[int]) -> int:
        # The first fetch, the last store and the step from layer to layer are short, and each has its logic.
        random = self._random
        near_an_edge = max(0, random.choice([0, *ends]) + random.randint(-60, 30))
        return near_an_edge if random.random() < 0.3 else random.randrange(ends[-1])

    def _possible_kinds(self, can_reset: bool) -> list[DisturbanceKind]:
        spec, kinds = self._spec, list(DisturbanceKind)
        if "registers" in spec.npu_stand_ins:
            self.left_out.append("aborts, resets and starving: this board's NPU registers are a model's")
            return []
        if spec.npu_reset_register is None:
            self.left_out.append("a reset during a job: the board names no npu_reset_register")
            kinds.remove(DisturbanceKind.RESET)
        if AbortHangs.name in spelled_out(spec.known_defects) and not can_reset:
            self.left_out.append(
                f"aborts and resets: known defect {AbortHangs.name}, and no wire to clear it"
            )
            kinds = [kind for kind in kinds if not Disturbance(kind, 0).stops]
        return kinds

    def _in_turn(self) -> Iterator[DisturbanceKind | None]:
        """None is an invalid descriptor."""
        kinds = [*self._kinds, None]
        while True:
            yield from kinds
            self._random.shuffle(kinds)

    def _spoiled(self, job: RawJob, layers: list[Descriptor]) -> Disturbed:
        """The job with one bad record. The layers before it must run, and nothing else be written."""
        index = self._random.randrange(len(layers))
        table = Span(job.job_base, job.job_count * DESCRIPTOR_BYTES)
        words = layers[index].words()
        while not (violation := find_violation(words, table)):
            words = self._changed(layers[index])
        before = memory_of(
            [*job.memory, Segment(table.address + index * DESCRIPTOR_BYTES, pack_words(words))]
        )
        after = memory_of(job.expect)
        for layer in layers[index:]:
            after.write(layer.output_base, before.read(*layer.output_span))
        # Which fault wins is not known where a record breaks several rules, as most changed fields make it.
        invalid = replace(
            job,
            memory=tuple(Segment(block.address, before.read(*block.span)) for block in job.memory),
            expect=tuple(Segment(block.address, after.read(*block.span)) for block in job.expect),
            result_code=int(ResultCode.ERROR),
            fault_code=int(violation.fault) if any(words[word] for word in _RESERVED_WORDS) else None,
            fault_descriptor=index,
            completed_descriptors=index,
            fault_address=None,
            fault_info=None,
        )
        return Disturbed(invalid, _bin(_INVALID, violation.fault.name))

    def _changed(self, layer: Descriptor) -> tuple[int, ...]:
        random, words = self._random, list(layer.words())
        if random.random() < 0.25:
            word = random.choice((0, *_RESERVED_WORDS, 14, 15, 20, 21, 22, 23))
            words[word] ^= 1 << random.randrange(32)
            return tuple(words)
        name = random.choice(_SPOILED_FIELDS)
        value = getattr(layer, name)
        try:
            return replace(layer, **{name: random.choice((0, value - 1, value + 1, value + 8, 4097))}).words()
        except ValueError:  # it does not fit the field
            return tuple(words)


def _bin(name: str, value: object) -> Bin:
    return Bin("disturbances", name, None, value)
