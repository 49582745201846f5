"""The search for the smallest program that still shows a symptom.

A reset costs as much as many jobs, so trials run without one and only the outcome is tried from a reset.
If it then passes, the trials have leant on what earlier ones left in the NPU: the search goes back to the
last step that holds, and from there confirms every step.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

from harness.bench.board import Board
from harness.diagnosis.edits import DATA, redrawn
from harness.diagnosis.moves import (
    FIRST_MOVES,
    LAST_MOVES,
    SHAPE_MOVES,
    Edit,
    Focus,
    Move,
    scattered,
    simpler_places,
)
from harness.diagnosis.program import Sketch
from harness.diagnosis.reproduce import fewest
from harness.diagnosis.rig import Allowance, Scenario
from harness.diagnosis.symptoms import HANG, UNWRITTEN, VALUES, Observation
from harness.jobs.data import with_data
from harness.jobs.lift import valid_descriptors
from harness.jobs.memory import UnbuildableError
from harness.jobs.spec import LayerSpec, plainest
from harness.npu.descriptor import ALIGNMENT, DESCRIPTOR_BYTES
from harness.sim.known_defects import KNOWN_DEFECTS

_MOST_ROUNDS = 6
_DATA_TRIES = 4
_SOURCES = {"inputs": DATA[:2], "weights": DATA[2:3], "parameters": DATA[3:]}


class Attempt(NamedTuple):
    program: Sketch
    scenario: Scenario
    seen: Observation


class Trials(Protocol):
    """What shrinking needs of a Rig."""

    board: Board
    avoided: list[str]

    def shows(self, scenario: Scenario, symptom: str, *, from_reset: bool = True) -> Observation | None: ...


class Shrinker:
    def __init__(self, rig: Trials, start: Attempt, symptom: str, allowance: Allowance) -> None:
        """`start` shows the symptom from a reset."""
        self._rig, self._symptom, self._allowance = rig, symptom, allowance
        self.confirmed = start
        self._unconfirmed: list[Attempt] = []
        self._tried = {start.scenario}
        self._confirms_each = self._resets_each = False
        self._avoided = [name for name in rig.avoided if not _meets(name, start.scenario)]

    def shrink(self) -> None:
        """Search until nothing smaller fails. The result is in `confirmed`, even if the bench fails."""
        self._drop_layers()
        self._resets_each = self._symptom != HANG and not self._shows(self.confirmed.scenario)
        self._simplify()
        if not self._confirm():
            self._simplify()

    def data_needed(self) -> frozenset[str]:
        """The operands whose values matter. None do if most random data shows the symptom."""
        index = self._victim(self.confirmed)

        def matters(operands: tuple[str, ...]) -> bool:
            layer, passes = self.confirmed.program.layers[index], 0
            if all(getattr(layer, name) is None for name in operands):
                return False
            for seed in range(_DATA_TRIES):
                other = partial(
                    self.confirmed.program.with_layers, {index: redrawn(layer, 100 + seed, operands)}
                )
                built = self._built(other)
                passes += not (built and self._shows(built[1]))
                if passes > 1:
                    return True
            return False

        if self._allowance.spent or not matters(DATA):
            return frozenset()
        return frozenset(name for name, operands in _SOURCES.items() if matters(operands))

    @property
    def _best(self) -> Attempt:
        return self._unconfirmed[-1] if self._unconfirmed else self.confirmed

    def _simplify(self) -> None:
        for round_number in range(_MOST_ROUNDS):
            before = self._best
            self._simplify_tables()
            self._replace_bystanders()
            for index in reversed(range(len(before.program.layers))):
                self._simplify_layer(index)
            if self._best is before or round_number == _MOST_ROUNDS - 2:
                for index in range(len(before.program.layers)):
                    self._exhaust(scattered, index, redraw=True)
            if self._best is before:
                return
            if len(before.program.layers) > 1 and self._confirm():
                self._drop_layers()

    def _simplify_layer(self, index: int) -> None:
        for move in FIRST_MOVES:
            self._exhaust(move, index, redraw=False)
        for move in SHAPE_MOVES:
            self._exhaust(move, index, redraw=True)
        for move in LAST_MOVES:
            self._exhaust(move, index, redraw=False)

    def _exhaust(self, move: Move, index: int, redraw: bool) -> None:
        def offers() -> Iterator[Callable[[], Sketch]]:
            program = self._best.program
            layer = program.layers[index]
            # Layers of one shape may have to stay so.
            twins = [at for at, other in enumerate(program.layers) if _shape(other) == _shape(layer)]
            for edit in move(layer, self._focus(index)):
                for targets in dict.fromkeys((tuple(twins), (index,))):
                    for fresh in (False, True) if redraw else (False,):
                        yield partial(_applied, program, edit, targets, fresh)

        while any(map(self._accepts, offers())):
            pass

    def _simplify_tables(self) -> None:
        for owner in dict.fromkeys(self._best.program.owners):
            program = self._best.program
            size = program.owners.count(owner) * DESCRIPTOR_BYTES
            for place in simpler_places(program.tables[owner], size, ALIGNMENT):
                tables = (*program.tables[:owner], place, *program.tables[owner + 1 :])
                if self._accepts(partial(replace, program, tables=tables)):
                    break

    def _replace_bystanders(self) -> None:
        """Replace a layer by the plainest one where only its presence matters."""
        others = [
            index for index in range(len(self._best.program.layers)) if index != self._victim(self._best)
        ]
        smallest = with_data(plainest(self._rig.board.spec.opcodes[-1]).changed(k_slice=1))
        for indices in [others] + [[index] for index in others[-4:]] if others else []:
            changed = dict.fromkeys(indices, smallest)
            self._accepts(partial(self._best.program.with_layers, changed), from_reset=True)

    def _drop_layers(self) -> None:
        program = self.confirmed.program
        last = len(program.layers) - 1

        def enough(indices: Sequence[int]) -> bool:
            return self._accepts(partial(program.keeping, [*indices, last]), from_reset=True)

        fewest(range(last), enough, self._allowance)

    def _accepts(self, make: Callable[[], Sketch], *, from_reset: bool = False) -> bool:
        built = None if self._allowance.spent else self._built(make)
        if not built or built[1] in self._tried or any(_meets(name, built[1]) for name in self._avoided):
            return False
        program, scenario = built
        self._tried.add(scenario)
        from_reset |= self._resets_each
        seen = self._rig.shows(scenario, self._symptom, from_reset=from_reset)
        if seen and self._confirms_each and not from_reset:
            seen, from_reset = self._rig.shows(scenario, self._symptom), True
        if seen and from_reset:
            self.confirmed, self._unconfirmed = Attempt(program, scenario, seen), []
        elif seen:
            self._unconfirmed.append(Attempt(program, scenario, seen))
        return bool(seen)

    def _built(self, make: Callable[[], Sketch]) -> tuple[Sketch, Scenario] | None:
        try:
            return (program := make()), program.build(self._rig.board.spec)
        except UnbuildableError:
            return None

    def _shows(self, scenario: Scenario) -> bool:
        return bool(self._rig.shows(scenario, self._symptom, from_reset=self._resets_each))

    def _confirm(self) -> bool:
        """Move `confirmed` to the last step that holds from a reset. True if that is the latest."""
        steps, self._unconfirmed = self._unconfirmed, []
        good, bad, guess = -1, len(steps), len(steps) - 1
        while bad - good > 1:
            if seen := self._rig.shows(steps[guess].scenario, self._symptom):
                good, self.confirmed = guess, steps[guess]._replace(seen=seen)
            else:
                bad, self._confirms_each = guess, True
                self._tried = {self.confirmed.scenario}
            guess = (good + bad) // 2
        return good == len(steps) - 1

    def _victim(self, step: Attempt) -> int:
        damage = step.seen.damage_of(self._symptom)
        return len(step.program.layers) - (step.seen.job.job_count - damage.layer if damage else 1)

    def _focus(self, index: int) -> Focus:
        damage = self._best.seen.damage_of(self._symptom)
        if not damage or self._symptom not in (VALUES, UNWRITTEN) or index != self._victim(self._best):
            return 0, 0, 0
        row, column, channel = (int(axis[0]) for axis in damage.coordinates)
        return row, column, channel


def _meets(defect: str, scenario: Scenario) -> bool:
    return any(KNOWN_DEFECTS[defect].meets_condition(valid_descriptors(job)) for job in scenario.jobs)


def _shape(layer: LayerSpec) -> tuple[object, ...]:
    return layer.opcode, layer.input_shape, layer.output_shape, layer.weight_shape


def _applied(program: Sketch, edit: Edit, targets: Sequence[int], fresh: bool) -> Sketch:
    layers = {index: edit(program.layers[index]) for index in targets}
    if fresh:
        layers = {index: redrawn(layer, index) for index, layer in layers.items()}
    return program.with_layers(layers)
