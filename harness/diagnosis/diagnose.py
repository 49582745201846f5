"""The diagnosis of one symptom of a failed job: reproduce it, find the layer, and shrink it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from harness.diagnosis.isolate import is_long, isolate
from harness.diagnosis.locate import excess_by_layer, shortest_prefix
from harness.diagnosis.pattern import describe_damage, wrong_bytes_of
from harness.diagnosis.program import Sketch
from harness.diagnosis.reproduce import Reproducer, Reproduction
from harness.diagnosis.rig import Allowance, Rig, Scenario
from harness.diagnosis.shrink import Attempt, Shrinker
from harness.diagnosis.symptoms import (
    BYTE_SYMPTOMS,
    ENDING,
    HANG,
    OUTSIDE,
    UNWRITTEN,
    VALUES,
    Observation,
    is_bus_rule,
    is_counter,
)
from harness.diagnosis.trigger import Trigger, describe_layer, essential, traits_of
from harness.jobs.build import memory_of
from harness.jobs.lift import valid_descriptors
from harness.jobs.memory import UnbuildableError
from harness.jobs.raw import RawJob
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Opcode, Span, unpack_words
from harness.npu.result import ResultCode
from harness.results.records import WrongBytes
from harness.sim.validation import find_violation

_NAMED_LAYERS = 6
_DESCRIBED_LAYERS = 3


class Failure(NamedTuple):
    """A failed job, with the jobs that ran before it. Each holds all the memory that it reads."""

    seen: Observation
    earlier: Sequence[RawJob]  # since the last reset
    layer_names: Sequence[str] = ()

    def suspects(self, symptom: str) -> list[tuple[Descriptor, int | None]]:
        """The layers that may have caused the symptom, each with the opcode that ran before it."""
        layers, damage = self.seen.layers, self.seen.damage_of(symptom)
        needs_earlier = self.earlier and not (damage and damage.layer)
        before = valid_descriptors(self.earlier[-1])[-1:] if needs_earlier else []
        opcodes = [before[0].opcode if before else None, *(layer.opcode for layer in layers)]
        pairs = list(zip(layers, opcodes, strict=False))
        return [pairs[damage.layer]] if damage else pairs

    def layer_name(self, index: int) -> str:
        name = f", {self.layer_names[index][-60:]}" if self.layer_names else ""
        return f"layer {index} ({Opcode(self.seen.layers[index].opcode).name}{name})"


class Diagnosis:
    """What is known about one symptom. It can be reported wherever `pursue` is cut short."""

    def __init__(self, rig: Rig, failure: Failure, symptom: str) -> None:
        self._rig, self._spec, self.failure, self.symptom = rig, rig.board.spec, failure, symptom
        self.scenario = Scenario((*failure.earlier, failure.seen.job))
        self.shown = failure.seen  # what the scenario's last job did
        self.reproduced = self.shrunk = self.corrupt = self.first_job_only = False
        self._start = failure  # or the part of a long job that fails too
        self._located, self._first_symptom = failure.seen, symptom
        self._first_wrong: int | None = None
        self._remarks: list[str] = []
        self._data: frozenset[str] = frozenset()

    def pursue(self, allowance: Allowance) -> None:
        if is_long(self.failure.seen):
            self._isolate(allowance.share(0.4))
        rig, (seen, earlier, _) = self._rig, self._start
        reproducer = Reproducer(rig, seen, self.symptom, allowance)
        failures, runs = reproducer.rerun()
        verb = "repeats" if failures == runs else "does not always repeat" if failures else "does not repeat"
        self._remarks.append(f"it {verb}: the job failed {failures} of {runs} more runs")
        if is_counter(self.symptom):
            if all(map(is_counter, self.failure.seen.symptoms)):
                self._remarks.append("every byte is right, so the fault is in the counting or the timing")
        elif failures and self.symptom != HANG and not is_bus_rule(self.symptom) and self._check_upload():
            return
        if self.symptom == ENDING and not (failures or earlier) and (first := reproducer.as_first_job()):
            self._adopt(first)
            self.first_job_only = True
            return
        found = reproducer.find(earlier, failures == runs)
        if not found:
            self._remarks.append(
                "it could not be brought back, so the reproducer holds the jobs that led to it"
            )
            return
        remarks = len(self._remarks)
        self._adopt(found)
        if found.smallest:
            return
        whole = self._start is self.failure
        if whole and seen.job.result_code == ResultCode.DONE and found.scenario.repeats == 1:
            self._locate(allowance.share(0.5))
        self._shrink(allowance.share(0.8))
        if found.scenario.repeats == 1 and not reproducer.is_steady(self.scenario, self.symptom):
            # A long job fails nearly always from a fault that strikes each of its layers seldom.
            del self._remarks[remarks:]
            self._data, self._first_wrong, self._located = frozenset(), None, self.failure.seen
            self.symptom = self._first_symptom
            self._adopt(reproducer.by_repetition(self.shown.job) or found)

    def _adopt(self, found: Reproduction) -> None:
        self.scenario, self.reproduced, self.shrunk = found.scenario, True, found.smallest
        self._remarks.append(found.remark)
        seen = self._start.seen
        self.shown = (
            Observation(found.scenario.jobs[-1], seen.case, [self.symptom]) if found.smallest else seen
        )

    def remark(self, text: str) -> None:
        self._remarks.append(text)

    @property
    def elusive(self) -> bool:
        """Whether the failure is intermittent: it depends on a count or on chance, not on the job."""
        return not self.corrupt and (not self.reproduced or self.scenario.repeats > 1)

    @property
    def broken_rule(self) -> str | None:
        """Why the job must be refused, if it has an invalid descriptor and that is where it goes wrong."""
        job, valid = self.shown.job, len(self.shown.layers)
        if valid == job.job_count or self.symptom not in (HANG, ENDING):
            return None
        record = memory_of(job.memory).read(job.job_base + valid * DESCRIPTOR_BYTES, DESCRIPTOR_BYTES)
        table = Span(job.job_base, job.job_count * DESCRIPTOR_BYTES)
        violation = find_violation(unpack_words(record)[0], table)
        return violation and violation.reason

    @property
    def trigger(self) -> Trigger | None:
        """What a job needs in order to fail this way. None if the job has no valid layer."""
        if self.broken_rule or not (suspects := self.shown.suspects(self.symptom)):
            return None
        layer = suspects[-1]
        damages = [seen.damage_of(self.symptom) for seen in (self.shown, self.failure.seen)]
        return Trigger(
            self.symptom,
            Opcode(layer.opcode),
            essential(traits_of(layer, self._spec, shrunk=True)) if self.shrunk and not self.elusive else {},
            sum(job.job_count for job in self.scenario.jobs),
            self._data,
            all(one and one.off_by_one for one in damages),
            self._opcode_before(layer.opcode),
        )

    def _opcode_before(self, opcode: int) -> int | None:
        """The opcode that must run first, if both the reproducer and the failed job have it there."""
        layers = self._layers()
        if not self.shrunk or len(layers) != 2 or is_counter(self.symptom) or layers[0].opcode == opcode:
            return None
        pairs = {(layer.opcode, before) for layer, before in self.failure.suspects(self.symptom)}
        return layers[0].opcode if (opcode, layers[0].opcode) in pairs else None

    @property
    def summary(self) -> str:
        what = f"{self.symptom} is off" if is_counter(self.symptom) else self.symptom
        if self.corrupt:
            what = "the board's memory does not hold what was sent"
        where = self.failure.seen.case.name
        if self.first_job_only:
            return f"{where}: the first job after power-on ends wrongly"
        if self.broken_rule and not self.corrupt:
            return f"{where}: {what} on an invalid descriptor ({self.broken_rule})"
        if self.failure.layer_names and self._first_wrong is not None:
            where += f", {self.failure.layer_name(self._first_wrong)}"
        if not self.shrunk:
            suspects = self.shown.suspects(self.symptom)[-1:] if self.reproduced else []
            return f"{where}: {what}" + "".join(f" in {Opcode(layer.opcode).name}" for layer in suspects)
        layers = self._layers()
        how = f" after {Opcode(layers[-2].opcode).name}" if len(layers) == 2 else ""
        how += f" in a row of {len(layers)} layers" if len(layers) > 2 else ""
        how += f", within {self.scenario.repeats} runs" if self.scenario.repeats > 1 else ""
        return f"{where}: {what} in {describe_layer(self.shown.suspects(self.symptom)[-1], self._spec)}{how}"

    @property
    def details(self) -> list[str]:
        lines = [*self._described(self._located, self._first_symptom), *self._remarks]
        if self.shrunk and self.shown.case is not self.failure.seen.case:
            layers = [describe_layer(layer, self._spec) for layer in self._layers()[-_DESCRIBED_LAYERS:]]
            joint = "; then in the next job " if len(self.scenario.jobs) > 1 else "; then "
            lines.append(f"shrunk to {joint.join(layers)}")
            lines += [
                f"there, {line}" for line in self._described(self.shown, self.symptom, every_problem=True)
            ]
        if self._data:
            lines.append(f"it depends on the values of the {', '.join(sorted(self._data))}")
        return lines

    @property
    def wrong_bytes(self) -> WrongBytes | None:
        damage = self._located.damage_of(self._first_symptom)
        return wrong_bytes_of(damage, self.failure.layer_name(damage.layer)) if damage else None

    def _layers(self) -> list[Descriptor]:
        return [layer for job in self.scenario.jobs for layer in valid_descriptors(job)]

    def _described(self, seen: Observation, symptom: str, *, every_problem: bool = False) -> list[str]:
        damage = seen.damage_of(symptom)
        others = [text for text in seen.case.problems if "bytes differ" not in text]
        if damage:
            return describe_damage(damage) + (others if every_problem else [])
        own = [text for text in others if text.startswith(symptom)]
        return own if own and not every_problem else seen.case.problems

    def _check_upload(self) -> bool:
        job = self._start.seen.job
        if not (block := self._rig.altered(job)):
            computed = self.symptom in BYTE_SYMPTOMS
            self._remarks.append("the upload is intact" + ", so the fault is in the computation" * computed)
        elif self._rig.holds(block):
            self._remarks.append(
                "the memory keeps the job's operands until it runs, so the NPU writes over them"
            )
        else:
            self.scenario, self.corrupt = Scenario((job,)), True
            self._remarks.append(
                f"the {len(block.data)} bytes at {block.address:#010x} differ from those sent, even before "
                "a job runs: the upload is corrupt; `hil doctor` tests the memory"
            )
        return self.corrupt

    def _isolate(self, allowance: Allowance) -> None:
        failure, counter = self.failure, is_counter(self.symptom)
        seen, rig = failure.seen, self._rig
        excess = (
            excess_by_layer(rig, seen, self.symptom, allowance.share(0.5), singly=True) if counter else {}
        )
        damage = seen.damage_of(self.symptom)
        suspects = [damage.layer] if damage else list(excess) or range(len(seen.layers))
        if not (part := isolate(rig, seen, failure.earlier, self.symptom, suspects, allowance)):
            return
        self._start, self.shown = Failure(part.seen, part.earlier), part.seen
        self.scenario = Scenario((*part.earlier, part.seen.job))
        if counter and part.earlier:
            return  # it carries over from job to job, whatever the layer
        self._first_wrong, count = part.layer, len(failure.seen.layers)
        which = "the first wrong layer" if damage else "one wrong layer"
        self._remarks.append(f"{which} of {count} is {failure.layer_name(part.layer)}")
        self._attribute(excess)

    def _attribute(self, excess: dict[int, int]) -> None:
        failure = self.failure
        largest = sorted(sorted(excess, key=lambda index: -abs(excess[index]))[:_NAMED_LAYERS])
        named = [f"{failure.layer_name(index)} {excess[index]:+,}" for index in largest]
        more = [f"{len(excess) - len(named)} more layers"] * (len(excess) > len(named))
        self._remarks += [f"the difference comes from {', '.join(named + more)}"] * bool(named)

    def _locate(self, allowance: Allowance) -> None:
        failure, count = self.failure, len(self.failure.seen.layers)
        carried = is_counter(self.symptom) and len(self.scenario.jobs) > 1
        if count > 1 and is_counter(self.symptom) and not carried:
            self._attribute(excess_by_layer(self._rig, failure.seen, self.symptom, allowance.share(0.5)))
        self.shown = shortest_prefix(self._rig, self.scenario, failure.seen, self.symptom, allowance)
        self.scenario = Scenario((*self.scenario.jobs[:-1], self.shown.job))
        if count and not (carried or allowance.spent):
            self._first_wrong = len(self.shown.layers) - 1
            self._located = self._located if is_counter(self.symptom) else self.shown
            if count > 1:
                name = failure.layer_name(self._first_wrong)
                self._remarks.append(f"the first wrong layer of {count} is {name}")

    def _shrink(self, allowance: Allowance) -> None:
        if allowance.spent or not (start := self._first_step()):
            return
        shrinker = Shrinker(self._rig, start, self.symptom, allowance)
        try:
            shrinker.shrink()
            self.shrunk = not allowance.spent
            self._data = shrinker.data_needed()
        finally:
            _, self.scenario, self.shown = shrinker.confirmed
            if not self.shrunk:
                self._remarks.append("shrinking was cut short, so there may be a smaller reproducer")

    def _first_step(self) -> Attempt | None:
        """The scenario rebuilt from its layers, at their own addresses or else at free ones."""
        if not (pinned := Sketch.of(self.scenario)):
            return None
        loose, damage = pinned.relocated(), self.shown.damage_of(self.symptom)
        tries = [(pinned, self.symptom), (loose, self.symptom)]
        if damage and damage.layer < len(self.shown.layers) - 1:
            # The last layer has spoiled what an earlier one left. Alone, it may write into its guard bytes.
            tries.insert(0, (loose.keeping([len(loose.layers) - 1]), OUTSIDE))
        if self.symptom == VALUES and UNWRITTEN not in self.failure.seen.symptoms:
            tries.append((pinned, UNWRITTEN))  # a line need not say what its outputs held before
        for program, symptom in tries:
            with suppress(UnbuildableError):
                scenario = program.build(self._spec)
                if seen := self._rig.shows(scenario, symptom):
                    self.symptom = symptom
                    return Attempt(program, scenario, seen)
        return None
