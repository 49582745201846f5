"""Triggers: how a shrunk layer differs from the plainest one, which is what its fault needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.boards.spec import BoardSpec
from harness.diagnosis.symptoms import VALUES
from harness.jobs.lift import shape_of
from harness.jobs.memory import free_ram
from harness.jobs.spec import DENSE_OPCODES, LINE_BYTES, PADS, LayerSpec
from harness.npu.descriptor import ALIGNMENT, MAX_K_SLICE, WEIGHTED_OPCODES, Descriptor, Opcode, Span

# Each has a size, or else 1.
Traits = Mapping[str, int]
# Opcodes differ in how they gather and reduce, and share the rest of the pipeline.
_GATHERING = frozenset({"window", "padding", "stride", "slice", "input0_zero"})


@dataclass(frozen=True)
class Trigger:
    symptom: str
    opcode: Opcode
    traits: Traits
    layers: int = 1  # in the whole reproducer
    data: frozenset[str] = frozenset()  # the operands whose values matter
    off_by_one: bool = False
    after: int | None = None  # the opcode that must come straight before

    def is_met_by(self, traits: Traits, previous: int | None) -> bool:
        """Whether a layer of any opcode has the trigger's traits."""
        return self.after in (None, previous) and all(
            traits.get(name, 0) >= size for name, size in self.traits.items()
        )

    def resembles(self, other: "Trigger") -> bool:
        """Whether one fault is the likeliest reason for both."""
        # Where the data matters, a zero point may be left only because it is part of that data.
        incidental = {"input0_zero", "output_zero"} if self.data or other.data else set()
        if (self.layers > 1) != (other.layers > 1) or (self.traits.keys() ^ other.traits.keys()) - incidental:
            return False
        if any(not size / 2 <= other.traits.get(name, 1) <= 2 * size for name, size in self.traits.items()):
            return False
        if self.data and other.data and (not self.data & other.data or self.off_by_one != other.off_by_one):
            return False
        related = self.opcode == other.opcode or {self.opcode, other.opcode} <= WEIGHTED_OPCODES
        related |= self.layers == other.layers > 2  # it is the place in the job that counts
        return related or self.symptom != VALUES or (bool(self.traits) and _GATHERING.isdisjoint(self.traits))


def traits_of(descriptor: Descriptor, spec: BoardSpec, *, shrunk: bool = False) -> dict[str, int]:
    """How a layer differs from the plainest. Rows and columns count alike, as faults often hit both."""
    layer = shape_of(descriptor)
    sizes = {
        "positions": layer.oh * layer.ow,
        "channels": layer.cout,
        "depth": layer.cin if layer.opcode in DENSE_OPCODES else 1,
        "window": 1 if layer.opcode == Opcode.DEPTHWISE3X3 else layer.kh * layer.kw or layer.h * layer.w,
        "tile": layer.tile_h * layer.tile_w,
    }
    flags = {
        "padding": any(getattr(layer, name) for name in PADS),
        "stride": max(layer.stride_h, layer.stride_w) > 1,
        "slice": layer.k_slice < min(layer.full_k, MAX_K_SLICE),
        "input0_zero": layer.input0_zero or layer.input1_zero,
        "output_zero": layer.output_zero and layer.opcode <= Opcode.ADD,
        "bounds": (layer.act_min, layer.act_max) != (-128, 127),
        "aliased": layer.aliased,
    }
    flags |= {
        f"{name} {oddity}": True for name in layer.operands for oddity in _oddities(layer, name, spec, shrunk)
    }
    return {name: size for name, size in sizes.items() if size > 1} | {
        name: 1 for name in flags if flags[name]
    }


def essential(traits: Traits) -> Traits:
    """The traits without those that others imply, or that differ from opcode to opcode."""
    implied = {"window"} if "padding" in traits else set()
    for name in traits:
        operand, _, oddity = name.partition(" ")
        if oddity == "crosses a 4 KiB line":
            implied |= {f"{operand} is unaligned", "positions", "channels", "depth", "window"}
    return {name: size for name, size in traits.items() if name not in implied}


def describe_layer(descriptor: Descriptor, spec: BoardSpec) -> str:
    """Its shapes, and each field that is not at its plainest."""
    layer = shape_of(descriptor)
    plain = LayerSpec(layer.opcode, k_slice=min(layer.full_k, MAX_K_SLICE), input0_zero=0)
    names = [
        "kh",
        "kw",
        "stride_h",
        "stride_w",
        *PADS,
        "tile_h",
        "tile_w",
        "k_slice",
        "input0_zero",
        "input1_zero",
    ]
    names += ["output_zero"] * (layer.opcode <= Opcode.ADD) + ["act_min", "act_max"]
    fields = [
        f"{name} {getattr(layer, name)}" for name in names if getattr(layer, name) != getattr(plain, name)
    ]
    for name in layer.operands:
        place = getattr(layer, name)
        if oddities := list(_oddities(layer, name, spec, True)):
            gap = f" ({place.gap} bytes)" if place.gap else ""
            fields.append(f"{name} at {place.address:#010x} {' and '.join(oddities)}{gap}")
    shapes = " to ".join("x".join(map(str, shape)) for shape in (layer.input_shape, layer.output_shape))
    return ", ".join(
        [f"{layer.opcode.name} {shapes}", *fields, *["one tensor as both inputs"] * layer.aliased]
    )


def _oddities(layer: LayerSpec, operand: str, spec: BoardSpec, shrunk: bool) -> Iterator[str]:
    place = getattr(layer, operand)
    span = Span(place.address, layer.size(operand) - place.slack)
    main = next(iter(free_ram(spec)))
    yield from (
        f"lies in {name}" for name, m in spec.memories.items() if name != main and m.span.contains(span)
    )
    if span.address % ALIGNMENT:
        yield "is unaligned"
    # Shrinking leaves a crossing that matters close to the operand's start.
    if LINE_BYTES - span.address % LINE_BYTES < (min(span.size, ALIGNMENT + 1) if shrunk else span.size):
        yield "crosses a 4 KiB line"
    if place.gap:
        yield "has row gaps"
