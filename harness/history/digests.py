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


class ChangedInput(NamedTuple):
    before: InputRecord
    after: InputRecord
    first_layer: str | None  # whose bytes differ, if both sides kept the same layers


def digests_of(result: WorkloadResult) -> dict[str, InputRecord]:
    """Leaves out waived cases, whose outputs are known to be wrong and may depend on the job before."""
    digests: dict[str, InputRecord] = {}
    layer_digests = 0
    for case in result.cases:
        if case.input_digest is None or case.waived or (key := f"{case.input_digest:08x}") in digests:
            continue
        layer_digests += len(case.digests)
        layers = "".join(f"{each:08x}" for each in case.digests if layer_digests <= MAX_LAYER_DIGESTS)
        output = hashlib.sha256(ascii(case.output).encode()).hexdigest()[:16]
        digests[key] = InputRecord(case.name, output, case.label, case.predicted, layers)
        if len(digests) == MAX_INPUTS:
            break
    return digests


def shortened(digests: Digests, inputs: int, with_layers: int) -> dict[str, InputRecord]:
    return {
        key: record if position < with_layers else record._replace(layers="")
        for position, (key, record) in enumerate(islice(digests.items(), inputs))
    }


def changed_inputs(
    before: Digests, after: Digests, layers_before: Sequence[str], layers_after: Sequence[str]
) -> list[ChangedInput]:
    """The inputs that both sides ran, and whose outputs differ."""
    # In another plan, a layer of the same name may hold another part of its operator's result.
    names = layers_after if list(layers_before) == list(layers_after) else []
    return [
        ChangedInput(old, new, _first_layer(old.layers, new.layers, names))
        for key, new in after.items()
        if (old := before.get(key)) and old.output != new.output
    ]


def _first_layer(before: str, after: str, names: Sequence[str]) -> str | None:
    differing = (
        at // _DIGITS for at, (old, new) in enumerate(zip(before, after, strict=False)) if old != new
    )
    index = next(differing, len(names))
    return names[index] if index < len(names) else None
