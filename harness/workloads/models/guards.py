"""The parts of a plan's memory that the NPU must leave alone, as offsets from the arena's start."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from harness.jobs.memory import runs_of
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Span
from harness.package.model import Package

# How far to either side of a tensor every inference is checked.
GUARD_BYTES = 64
# What is digested before and after a layer that runs as a job of its own, in the order of `_watched`.
WATCHED = (
    f"the {GUARD_BYTES} bytes before its output",
    f"the {GUARD_BYTES} bytes after its output",
    "its input",
    "its second input",
    "its descriptor",
)


class Guards:
    def __init__(self, package: Package) -> None:
        layers, size = package.descriptors, package.arena_bytes
        source = Span(package.input.offset, package.input.size)
        self.outputs = [layer.output_span for layer in layers]
        self.descriptors = Span(-len(layers) * DESCRIPTOR_BYTES, len(layers) * DESCRIPTOR_BYTES)
        self.input = source if package.keeps_input else Span(0, 0)
        self.watched = [self._watched(index, layer) for index, layer in enumerate(layers)]

        tensors = _mask(size, [source, *self.outputs])
        untouched = _mask(size, [source])
        far = np.zeros(size, np.bool_)
        if package.guard_bytes:
            surroundings = [part for span in (source, *self.outputs) for part in _around(span)]
            far = ~tensors & ~_mask(size, surroundings)
        else:
            untouched |= _read_before_written(package, source)
        # Filled with another pattern before each pass, and the part of that which no layer writes.
        self.poisoned = runs_of(~untouched & ~far)
        self.near = runs_of(~untouched & ~far & ~tensors)
        # Filled once, and checked at intervals.
        self.far = runs_of(far)

    def header(self) -> str:
        """plan_spans.h"""
        tables = {
            "poisoned": self.poisoned,
            "outputs": self.outputs,
            "kept": [self.input, self.descriptors],
            "guards": self.near,
        }
        lines = [f"#define GUARD_BYTES {GUARD_BYTES}"]
        lines += [f"HARNESS_DATA static const span_t {name}[] = {_array(s)};" for name, s in tables.items()]
        rows = ",\n".join(map(_array, self.watched))
        return "\n".join(
            [*lines, f"HARNESS_DATA static const span_t watched[][{len(WATCHED)}] = {{{rows}}};\n"]
        )

    def _watched(self, index: int, layer: Descriptor) -> list[Span]:
        own = Span(self.descriptors.address + index * DESCRIPTOR_BYTES, DESCRIPTOR_BYTES)
        return [*_around(layer.output_span), layer.input0_span, layer.input1_span, own]


def _around(span: Span) -> tuple[Span, Span]:
    return Span(span.address - GUARD_BYTES, GUARD_BYTES), Span(span.end, GUARD_BYTES)


def _read_before_written(package: Package, source: Span) -> NDArray[np.bool_]:
    """A plan that clears its arena may count on these bytes being zero."""
    written, read = _mask(package.arena_bytes, [source]), _mask(package.arena_bytes, [])
    for layer in package.descriptors:
        for span in (layer.input0_span, layer.input1_span):
            read[span.address : span.end] |= ~written[span.address : span.end]
        written[layer.output_span.address : layer.output_span.end] = True
    result = slice(package.output.offset, package.output.offset + package.output.size)
    read[result] |= ~written[result]
    return read


def _mask(size: int, spans: Iterable[Span]) -> NDArray[np.bool_]:
    mask = np.zeros(size, np.bool_)
    for span in spans:
        mask[max(span.address, 0) : max(span.end, 0)] = True
    return mask


def _array(spans: Iterable[Span]) -> str:
    """C has no empty arrays, so no spans become one of no bytes."""
    return "{" + (", ".join(f"{{{span.address}, {span.size}}}" for span in spans) or "{0, 0}") + "}"
