"""The jobs of one seed. They depend on the board's facts, and on nothing that the board answers."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, pairwise, product
from random import Random
from typing import Any, NamedTuple

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.jobs.build import build_job, descriptors_of
from harness.jobs.memory import UnbuildableError, free_ram
from harness.jobs.raw import RawJob
from harness.jobs.spec import ANYWHERE, LINE_BYTES, Place
from harness.npu.descriptor import DESCRIPTOR_BYTES, Opcode
from harness.npu.result import ResultCode
from harness.sim.known_defects import avoided_defects
from harness.workloads.fuzz.coverage import Bin, Coverage
from harness.workloads.fuzz.disturbances import Disturbed
from harness.workloads.fuzz.drafts import Drafter, least_hit
from harness.workloads.fuzz.operands import draw_operands
from harness.workloads.fuzz.places import BOUNDARIES, draw_address, meeting_of, packed
from harness.workloads.fuzz.shapes import USUAL_COST
from harness.workloads.fuzz.table import Draft

_LENGTHS = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 65, 129, 257)
# What differs from the job before, whose shapes and addresses stay: a cache that is not refilled shows here.
_CHANGES = {
    "nothing": (),
    "input": ("input0_data", "input1_data"),
    "constants": ("weight_data", "param_data"),
    "zero points": ("input0_zero", "input1_zero", "output_zero"),
    "bounds": ("act_min", "act_max"),
}
_SEQUENCE_SHARE = 0.2
_UNAIMED_SHARE = 0.15
_TINY_COST = 100
_MOST_ATTEMPTS = 1000


class FuzzJob(NamedTuple):
    job: RawJob
    bins: list[Bin]
    from_reset: bool
    disturbed: Disturbed | None = None  # a copy to run after it


@dataclass
class _Plan:
    drafts: list[Draft]
    table: Place = ANYWHERE
    bins: list[Bin] = field(default_factory=list)  # those that cannot be told from the layers


def job_name(seed: int, number: int) -> str:
    return f"seed{seed}-job{number}"


def _sequence(name: str, value: Hashable, opcode: Opcode | None = None) -> Bin:
    return Bin("sequences", name, opcode, value)


class JobStream:
    def __init__(self, spec: BoardSpec, seed: int, can_reset: bool) -> None:
        self._spec, self._seed = spec, seed
        self._random = random = Random(seed)
        self._free = free_ram(spec)
        self._opcodes, self._avoided = spec.opcodes, avoided_defects(spec.known_defects)
        self._drafter = Drafter(random, list(self._free), self._opcodes, self._avoided)
        self._openers = random.sample(self._opcodes, len(self._opcodes)) if can_reset else []
        sequences = self._sequence_bins()
        self.bins = [*self._drafter.aims, *sequences, *(_sequence("after reset", o) for o in self._openers)]
        self._aimed = Coverage(self.bins)
        self._layer_goals = least_hit(random, self._aimed, list(self._drafter.aims))
        self._sequence_goals = least_hit(random, self._aimed, sequences)

    def __iter__(self) -> Iterator[FuzzJob]:
        numbers, last = count(), None
        while True:
            opener = self._openers.pop() if self._openers else None
            for job, plan in self._next_jobs(opener):
                bins = self._bins_of(plan, None if opener else last)
                bins += [_sequence("after reset", opener)] if opener else []
                self._aimed.count(bins)
                last = plan.drafts[-1].layer.opcode
                yield FuzzJob(replace(job, name=job_name(self._seed, next(numbers))), bins, bool(opener))

    def _next_jobs(self, opener: Opcode | None) -> list[tuple[RawJob, _Plan]]:
        for _ in range(_MOST_ATTEMPTS):
            plans = [_Plan([self._drafter.draw(opener, {})])] if opener else self._draw_plans()
            try:
                jobs = [build_job("", [d.layer for d in p.drafts], self._spec, p.table) for p in plans]
            except UnbuildableError:
                continue
            if self._avoided and any(self._drafter.triggers(descriptors_of(job)) for job in jobs):
                continue
            if all(job.result_code == ResultCode.DONE for job in jobs):
                return list(zip(jobs, plans, strict=True))
        raise InputError("the board's `layout` leaves too little RAM free for raw jobs")

    def _draw_plans(self) -> list[_Plan]:
        random = self._random
        if random.random() < _SEQUENCE_SHARE:
            return self._plans_for(next(self._sequence_goals))
        drafts = [self._draw_layer() for _ in range(random.choice((1, 2, 2, 3, 3, 4)))]
        return [_Plan(drafts, self._draw_table(len(drafts), {}))]

    def _draw_layer(self) -> Draft:
        while self._random.random() >= _UNAIMED_SHARE:
            draft = self._drafter.aim_at(next(self._layer_goals))
            if not self._drafter.would_trigger(draft.layer):
                return draft
        return self._drafter.draw(self._random.choice(self._opcodes), {}, 3 * USUAL_COST)

    def _draw_table(self, layers: int, requests: dict[str, Any]) -> Place:
        size = layers * DESCRIPTOR_BYTES
        return draw_address(self._random, ANYWHERE, size, "table", requests, list(self._free))

    def _sequence_bins(self) -> list[Bin]:
        pairs = list(product(self._opcodes, repeat=2))
        return [
            *(_sequence(name, pair) for name in ("in one job", "in two jobs", "chained") for pair in pairs),
            *(_sequence("again with new", change, opcode) for change in _CHANGES for opcode in self._opcodes),
            *(_sequence("tensors", "touching", opcode) for opcode in self._opcodes),
            *(_sequence("descriptors", length) for length in _LENGTHS),
            *(_sequence("table memory", name) for name in list(self._free)[1:]),
            *(_sequence("table meeting", ("crosses", boundary)) for boundary in BOUNDARIES),
        ]

    def _bins_of(self, plan: _Plan, last: Opcode | None) -> list[Bin]:
        layers = [draft.layer for draft in plan.drafts]
        return [
            *plan.bins,
            *(one for draft in plan.drafts for one in self._drafter.bins_of(draft)),
            *(
                _sequence("chained" if b.chained else "in one job", (a.opcode, b.opcode))
                for a, b in pairwise(layers)
            ),
            _sequence("in two jobs", (last, layers[0].opcode)),
            _sequence("descriptors", len(layers)),
            _sequence("table memory", plan.table.memory),
            _sequence("table meeting", meeting_of(plan.table, len(layers) * DESCRIPTOR_BYTES)),
        ]

    def _plans_for(self, goal: Bin) -> list[_Plan]:
        random, draw = self._random, self._drafter.draw
        value: Any = goal.value
        if goal.name == "chained":
            return [_Plan(self._chain(*value))]
        if goal.name in ("in one job", "in two jobs"):
            drafts = [draw(opcode, {}) for opcode in value]
            return [_Plan(drafts)] if goal.name == "in one job" else [_Plan([draft]) for draft in drafts]
        if goal.name == "descriptors":
            plain = {f"{name} offset": 0 for name in ("input0", "input1", "output", "weight", "param")}
            opcodes = random.choices(self._opcodes, k=value)
            return [_Plan([draw(opcode, plain | {"scaling": "fitted"}, _TINY_COST) for opcode in opcodes])]
        if not goal.opcode:
            return [_Plan([self._draw_layer()], self._draw_table(1, {goal.name: value}))]
        first = draw(goal.opcode, {})
        if goal.name == "tensors":
            start = next(iter(self._free.values())).address + LINE_BYTES + random.randrange(8)
            return [_Plan([first._replace(layer=packed(random, first.layer, start))], bins=[goal])]
        other, _ = draw_operands(random, first.layer.changed(param_data=None), first.styles)
        second = first.layer.changed(**{name: getattr(other, name) for name in _CHANGES[value]})
        return [_Plan([first]), _Plan([first._replace(layer=second)], bins=[goal])]

    def _chain(self, first: Opcode, second: Opcode) -> list[Draft]:
        source = self._drafter.draw(first, {"oh": 1, "ow": 1} if second == Opcode.FULLY_CONNECTED else {})
        requests = dict(zip(("h", "w", "cin"), source.layer.output_shape, strict=True))
        layer, styles = self._drafter.draw(second, requests | {"scaling": "fitted", "input0 data": "uniform"})
        return [source, Draft(layer.changed(chained=True, input0=source.layer.output), styles)]
