"""What a model gave for each input, as digests that tell which inputs changed and in which layer first."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from harness.results.workload import WorkloadResult

MAX_INPUTS = 10_000
MAX_LAYER_DIGESTS = 250_000  # inputs past these keep only their output's digest
_DIGITS = 8  # of a CRC-32 in hexadecimal


class InputRecord(NamedTuple):
    name: str
    output: str  # its digest
    label: int | None
    predicted: int | None
    layers: str  # their digests, joined in the order of the plan; empty if they were not kept


# By the digest of the input, in the order of the run. So inputs match whatever their names and places.
Digests = Mapping[str, InputRecord]
LayerPlaces = tuple[str, int, int]  # a layer's name, and its position in each of two plans


class ChangedInput(NamedTuple):
    before: InputRecord
    after: InputRecord
    first_layer: str | None  # whose bytes differ, of those that both sides kept and cut alike

    @property
    def flipped(self) -> bool:
        return self.before.predicted != self.after.predicted

    @property
    def lost(self) -> bool:
        """It had the right class, and has no longer."""
        return self.flipped and self.before.predicted == self.after.label

    def __str__(self) -> str:
        old, new = self.before, self.after
        what = f"class {old.predicted} -> {new.predicted}" if self.flipped else "same class"
        if self.flipped and new.label is not None:
            what += " (now right)" if new.predicted == new.label else f" (label {new.label})"
        where = f"; {self.first_layer} is the first layer that differs" if self.first_layer else ""
        return f"{new.name}: {what}{where}"


def digests_of(result: WorkloadResult) -> dict[str, InputRecord]:
    """Leaves out waived cases, whose outputs are known to be wrong and may depend on the job before."""
    digests: dict[str, InputRecord] = {}
    layer_digests = 0
    for case in result.cases:
        if case.input_digest is None or case.waived or (key := f"{case.input_digest:08x}") in digests:
            continue
        layer_digests += len(case.digests)
        layers = "".join(f"{each:08x}" for each in case.digests if layer_digests <= MAX_LAYER_DIGESTS)
        output = hashlib.sha256(ascii(case.outputs or case.output).encode()).hexdigest()[:16]
        digests[key] = InputRecord(case.name, output, case.label, case.predicted, layers)
        if len(digests) == MAX_INPUTS:
            break
    return digests


def shortened(digests: Digests, inputs: int, with_layers: int) -> dict[str, InputRecord]:
    return {
        key: record if position < with_layers else record._replace(layers="")
        for position, (key, record) in enumerate(islice(digests.items(), inputs))
    }


def first_difference(before: InputRecord, after: InputRecord, layers: Sequence[LayerPlaces]) -> str | None:
    for name, *places in layers:
        old, new = (
            record.layers[at * _DIGITS : (at + 1) * _DIGITS]
            for record, at in zip((before, after), places, strict=True)
        )
        if not (old and new):
            break
        if old != new:
            return name
    return None
