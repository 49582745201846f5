"""Two plans side by side, by the model's operators. A plan may split one operator into several layers."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.npu.descriptor import Descriptor, Opcode

Counts = Mapping[str, int]
Fields = Mapping[str, str]

_LINE_BYTES = 4096  # a burst ends at such a line, so an address matters to the cycles only within it
_ADDRESSES = "addresses"
_FIELDS = {
    "opcode": "{opcode}",
    "input": "{h}x{w}x{cin}",
    "output": "{oh}x{ow}x{cout}",
    "kernel": "{kh}x{kw}",
    "stride": "{stride_h}x{stride_w}",
    "padding": "{pad_top},{pad_bottom},{pad_left},{pad_right}",
    "row_bytes": "{input0_row_bytes},{input1_row_bytes},{output_row_bytes}",
    "zero_points": "{input0_zero},{input1_zero},{output_zero}",
    "clamp": "{act_min}..{act_max}",
    "k_slice": "{k_slice}",
    "tile": "{tile_h}x{tile_w}",
}
_CHOICES = ("opcode", "k_slice", "tile")  # all else follows from a new split


def fields_of(descriptor: Descriptor) -> dict[str, str]:
    """As they are stored and shown. The fields that give sizes follow from these."""
    values = {name: getattr(descriptor, name) for name in Descriptor.__slots__}
    values["opcode"] = Opcode(descriptor.opcode).name
    bases = (f"{value % _LINE_BYTES:x}" for name, value in sorted(values.items()) if name.endswith("_base"))
    return {name: form.format(**values) for name, form in _FIELDS.items()} | {_ADDRESSES: ",".join(bases)}


class OperatorLayers(NamedTuple):
    """On one side. All three lists have an entry for each of its layers."""

    layers: list[str]
    counts: list[Counts]
    fields: list[Fields]  # empty ones if the descriptors were not stored

    def total(self, counter: str) -> int | None:
        known = [counts[counter] for counts in self.counts if counter in counts]
        return sum(known) if known else None

    def field(self, name: str) -> str:
        return "/".join(dict.fromkeys(fields.get(name, "?") for fields in self.fields))


class OperatorPair(NamedTuple):
    name: str
    before: OperatorLayers  # with no layers if this side lacks it
    after: OperatorLayers

    @property
    def edits(self) -> list[str]:
        """How its descriptors changed, such as `tile 2x4 to 1x8`."""
        old, new = self.before, self.after
        if not (old.layers and new.layers):
            return ["added" if new.layers else "removed"]
        split = len(old.layers) != len(new.layers)
        edits = [f"layers {len(old.layers)} to {len(new.layers)}"] if split else []
        if not all(old.fields + new.fields):
            return edits
        reshaped = any(old.field(name) != new.field(name) for name in ("input", "output"))
        for name in _CHOICES if split else _FIELDS:
            before, after = old.field(name), new.field(name)
            if before == after and not split:  # the same values, but perhaps in other layers
                before, after = ("/".join(part.get(name, "?") for part in side.fields) for side in (old, new))
            if before != after and not (reshaped and name == "row_bytes"):
                edits.append(f"{name} {before} to {after}")
        # Any edit moves what comes after it, so this is news only where nothing else explains the cycles.
        moved = old.field(_ADDRESSES) != new.field(_ADDRESSES)
        if moved and not edits and old.total("active_cycles") != new.total("active_cycles"):
            return ["base addresses"]
        return edits

    @property
    def matching_layers(self) -> list[tuple[str, str]]:
        """The layers that hold the same part of the result on both sides, so that their bytes compare."""
        old, new = self.before, self.after
        shapes = [[fields.get("output") for fields in side.fields] for side in (old, new)]
        if len(old.layers) == len(new.layers):
            alike = len(old.layers) == 1 or shapes[0] == shapes[1] or None in shapes[0] + shapes[1]
            return list(zip(old.layers, new.layers, strict=True)) if alike else []
        # The last of several steps may give all that the one layer gave.
        whole = min(map(len, shapes)) == 1 and shapes[0][-1] and shapes[0][-1] == shapes[1][-1]
        return [(old.layers[-1], new.layers[-1])] if whole else []


def operators_of(
    layers: Mapping[str, Counts], descriptors: Mapping[str, Fields]
) -> dict[str, OperatorLayers]:
    """The compiler names the parts of conv_2d_3 conv_2d_3.1, conv_2d_3.2 and so on."""
    operators: defaultdict[str, OperatorLayers] = defaultdict(lambda: OperatorLayers([], [], []))
    for name, counts in layers.items():
        operator = operators[re.sub(r"(?<=\d)\.\d+$", "", name)]
        operator.layers.append(name)
        operator.counts.append(counts)
        operator.fields.append(descriptors.get(name, {}))
    return dict(operators)


def paired(before: Mapping[str, OperatorLayers], after: Mapping[str, OperatorLayers]) -> list[OperatorPair]:
    """In the order of `after`, then those that only `before` has."""
    if not (before and after):
        return []
    if len(before) == len(after) and (_unnamed([*before]) or _unnamed([*after])):
        names = before if _unnamed([*after]) else after
        return list(map(OperatorPair, names, before.values(), after.values()))
    absent = OperatorLayers([], [], [])
    return [
        OperatorPair(name, before.get(name, absent), after.get(name, absent))
        for name in dict.fromkeys([*after, *before])
    ]


def _unnamed(names: Sequence[str]) -> bool:
    """A package of retroSoC's compiler names no operators, and has one layer for each."""
    return names[0] == "descriptor_0"
