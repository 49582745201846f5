"""The ways in which a job went wrong. Each is diagnosed apart, so that a common one hides no other."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness.boards.spec import BoardSpec
from harness.jobs.build import memory_of
from harness.jobs.lift import valid_descriptors
from harness.jobs.raw import OPTIONAL_FIELDS, RawJob
from harness.npu.descriptor import Descriptor, Span
from harness.npu.result import JobResult
from harness.results.records import Case, Verdict
from harness.run.counters import compare_counters

# Any other symptom is a bus rule that a simulation saw broken, or the name of a counter.
HANG = "the NPU hangs"
ENDING = "the job ends wrongly"
VALUES = "wrong values"
UNWRITTEN = "outputs left unwritten"
GAP = "wrong bytes between output rows"
OUTSIDE = "bytes written outside the tensor"
STRAY = "stray write"  # outside every `expect` block
BYTE_SYMPTOMS = (VALUES, UNWRITTEN, GAP, OUTSIDE)

_WRONG_ENDING = re.compile("expected result code|ran to its end|IRQ_STATE is|RESULT_JOB_ID")
_WRONG_BLOCK = re.compile(r"bytes differ; at (0x\w+)")


def is_bus_rule(symptom: str) -> bool:
    return symptom.startswith(("AXI: ", "APB: "))


def is_counter(symptom: str) -> bool:
    return symptom not in (HANG, ENDING, STRAY, *BYTE_SYMPTOMS) and not is_bus_rule(symptom)


@dataclass(frozen=True)
class Damage:
    """Wrong bytes of one kind in or near one layer's output. Offsets count from the output's base."""

    symptom: str
    layer: int
    descriptor: Descriptor
    offsets: NDArray[np.int64]
    expected: NDArray[np.int64]
    actual: NDArray[np.int64]

    @property
    def coordinates(self) -> tuple[NDArray[np.int64], ...]:
        """Rows, columns and channels."""
        rows, within = np.divmod(self.offsets, self.descriptor.output_row_bytes)
        return rows, *np.divmod(within, self.descriptor.cout)

    @property
    def off_by_one(self) -> bool:
        return bool(np.abs(self.actual - self.expected).max() == 1)


@dataclass
class Observation:
    """One run of a job, with its symptoms."""

    job: RawJob
    case: Case
    symptoms: list[str] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    result: JobResult | None = None  # where the job has just been run

    @cached_property
    def layers(self) -> list[Descriptor]:
        return valid_descriptors(self.job)

    @property
    def ending_words(self) -> str:
        """The first problem, without the numbers that differ from job to job."""
        parts = (part for text in self.case.problems for part in text.split("; "))
        first = next((part for part in parts if not is_bus_rule(part)), "")
        return "".join(filter(str.isalpha, re.sub(r"0x\w+", "", re.split("[:,]", first)[0])))

    def damage_of(self, symptom: str) -> Damage | None:
        return next((damage for damage in self.damage if damage.symptom == symptom), None)

    def recurs_in(self, other: "Observation", symptom: str) -> bool:
        """Whether another run of the job shows the symptom too, and in the same layer."""
        first = self.damage_of(symptom)
        places = {(damage.symptom, damage.layer) for damage in other.damage}
        return (symptom, first.layer) in places if first else symptom in other.symptoms

    def suspects(self, symptom: str) -> list[Descriptor]:
        """The layers that may have shown it."""
        return [damage.descriptor] if (damage := self.damage_of(symptom)) else self.layers


def observe(job: RawJob, case: Case, spec: BoardSpec) -> Observation:
    """The symptoms among a case's problems. A waived difference is no symptom."""
    seen = Observation(job, case)
    if case.verdict is not Verdict.FAIL:
        return seen
    parts = [part for text in case.problems for part in text.split("; ")]
    is_stray = any(text.startswith(STRAY) for text in parts)
    if any("the NPU hung" in problem for problem in case.problems):
        seen.symptoms = [HANG]
    elif is_stray and "(AXI_WRITE)" in parts[0]:
        seen.symptoms = [STRAY]  # where no memory is
    elif any(_WRONG_ENDING.search(text) or text.startswith(OPTIONAL_FIELDS) for text in case.problems):
        seen.symptoms = [ENDING]
    else:
        seen.damage = list(_damage(seen))
        seen.symptoms = list(dict.fromkeys(damage.symptom for damage in seen.damage))
        seen.symptoms += [STRAY] * is_stray
        seen.symptoms += dict.fromkeys(text.partition(", at ")[0] for text in parts if is_bus_rule(text))
        if case.counters and case.golden_counters:
            differences = compare_counters(case.counters, case.golden_counters, spec)
            seen.symptoms += [text.partition(":")[0] for text in differences]
        seen.symptoms = seen.symptoms or [ENDING]
    return seen


def _wrong_bytes(seen: Observation) -> NDArray[np.int64]:
    """Four rows: address, and the value before the job, expected and found."""
    named = [int(address, 16) for address in _WRONG_BLOCK.findall(" ".join(seen.case.problems))]
    before, start, found = memory_of(seen.job.memory), 0, [np.zeros((4, 0), np.int64)]
    for block in seen.job.expect:
        actual, start = seen.case.output[start : start + len(block.data)], start + len(block.data)
        if any(block.span.contains(Span(address, 1)) for address in named):
            values = [np.frombuffer(data, np.int8) for data in (before.read(*block.span), block.data)]
            rows = np.stack([np.arange(block.address, block.span.end), *values, np.array(actual, np.int64)])
            found.append(rows[:, rows[2] != rows[3]])
    return np.concatenate(found, axis=1)


def _damage(seen: Observation) -> Iterator[Damage]:
    addresses, before, expected, actual = _wrong_bytes(seen)
    if not addresses.size or not seen.layers:
        return
    owners, spoiled = _owners(addresses, seen.layers), list[Span]()
    for index, layer in enumerate(seen.layers):
        offsets, own = addresses - layer.output_base, owners == index
        inside = own & (offsets >= 0) & (offsets < layer.output_span.size)
        values = inside & (offsets % layer.output_row_bytes < layer.ow * layer.cout)
        untouched = (before == actual)[values].sum() > 0.9 * values.sum()
        # A gap is filled along with the last position of its row.
        gaps = inside & ~values & ~(untouched & (before == actual))
        kinds = {UNWRITTEN if untouched else VALUES: values, GAP: gaps, OUTSIDE: own & ~inside}
        # Wrong values that only follow from a wrong input are no symptom of their own.
        if any(span.overlaps(layer.input0_span) or span.overlaps(layer.input1_span) for span in spoiled):
            kinds.pop(VALUES, None)
        spoiled += [layer.output_span] * bool(values.any())
        for symptom, which in kinds.items():
            if which.any():
                yield Damage(symptom, index, layer, offsets[which], expected[which], actual[which])


def _owners(addresses: NDArray[np.int64], layers: Sequence[Descriptor]) -> NDArray[np.int64]:
    """For each address, the last layer that writes it, or else the nearest."""
    owners, nearest = np.zeros_like(addresses), np.full_like(addresses, 1 << 32)
    for index, layer in enumerate(layers):
        span = layer.output_span
        distance = np.maximum(np.maximum(span.address - addresses, addresses - span.end + 1), 0)
        owners[distance <= nearest] = index
        nearest = np.minimum(nearest, distance)
    return owners
