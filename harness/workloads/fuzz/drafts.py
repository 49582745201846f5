"""Random layers, each aimed at a bin that has been hit least."""

from collections.abc import Hashable, Iterator, Sequence
from random import Random

from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Descriptor, Opcode
from harness.sim.known_defects import KNOWN_DEFECTS
from harness.workloads.fuzz.coverage import Bin, Coverage
from harness.workloads.fuzz.operands import draw_operands
from harness.workloads.fuzz.places import draw_places
from harness.workloads.fuzz.shapes import USUAL_COST, Requests, draw_shape
from harness.workloads.fuzz.table import BinRow, Draft, layer_axes

_DRAWS_FOR_A_BIN = 40
_AIMS_AT_A_BIN = 4
_DRAWS_AROUND_A_TRIGGER = 12


def least_hit(random: Random, coverage: Coverage, bins: Sequence[Bin]) -> Iterator[Bin]:
    """Bins without end: every one that has no hit, then every one that has at most one, and so on."""
    allowed = 0
    while True:
        for _ in range(_AIMS_AT_A_BIN):
            yield from (one for one in random.sample(bins, len(bins)) if coverage.hits[one] <= allowed)
        allowed += 1


class Drafter:
    """Where it can, it steers around the triggers of the `avoided` known defects."""

    def __init__(
        self, random: Random, memories: Sequence[str], opcodes: Sequence[Opcode], avoided: Sequence[str]
    ) -> None:
        self._random, self._memories, self._avoided = random, memories, avoided
        axes = [axis._replace(opcodes={*axis.opcodes} & {*opcodes}) for axis in layer_axes(memories)]
        self._rows = {
            opcode: [
                (axis.measure, {value: _bin(axis, opcode, value) for value in axis.values})
                for axis in axes
                if opcode in axis.opcodes
            ]
            for opcode in Opcode
        }
        self.aims = {
            _bin(axis, opcode, value): axis
            for axis in axes
            for opcode in sorted(axis.opcodes)
            for value in sorted(axis.values, key=str)
        }

    def draw(self, opcode: Opcode, requests: Requests, allowance: int = USUAL_COST) -> Draft:
        for _ in range(_DRAWS_AROUND_A_TRIGGER):
            layer = draw_shape(self._random, opcode, requests, allowance)
            layer = draw_places(self._random, layer, requests, self._memories)
            if not self.would_trigger(layer):
                break
        return Draft(*draw_operands(self._random, layer, requests))

    def would_trigger(self, layer: LayerSpec) -> bool:
        """Triggers depend on the low bits of an address, which are known before a layer is placed."""
        if not self._avoided:
            return False
        offsets = {name: getattr(layer, name).offset for name in layer.operands}
        return self.triggers([layer.descriptor(offsets)])

    def triggers(self, layers: Sequence[Descriptor]) -> bool:
        return any(KNOWN_DEFECTS[name].meets_condition(layers) for name in self._avoided)

    def aim_at(self, goal: Bin) -> Draft:
        axis = self.aims[goal]
        for _ in range(_DRAWS_FOR_A_BIN):
            opcode = goal.opcode or self._random.choice(sorted(axis.opcodes))
            draft = self.draw(opcode, axis.request(self._random, opcode, goal.value))
            if axis.measure(draft) == goal.value:
                break
        return draft

    def bins_of(self, draft: Draft) -> list[Bin]:
        opcode = draft.layer.opcode
        return [one for measure, bins in self._rows[opcode] if (one := bins.get(measure(draft)))]


def _bin(axis: BinRow, opcode: Opcode, value: Hashable) -> Bin:
    return Bin(axis.group, axis.name, None if axis.pooled else opcode, value)
