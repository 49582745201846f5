"""The parts of a plan's memory that the NPU must leave alone, as offsets from the arena's start."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from harness.jobs.memory import runs_of
from harness.npu.descriptor import DESCRIPTOR_BYTES, Span
from harness.package.model import Package, PlanLayer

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
        size, sources = package.arena_bytes, package.source_spans
        table_bytes = len(package.descriptors) * DESCRIPTOR_BYTES
        self.outputs = [layer.output_span for layer in package.layers]
        self.descriptors = Span(-table_bytes, table_bytes)
        self.sources = sources if package.keeps_input else []
        self.watched = list(map(self._watched, package.layers))
        self._on_cpu = [layer.on_cpu for layer in package.layers]

        tensors = _mask(size, [*sources, *self.outputs])
        untouched = _mask(size, sources)
        far = np.zeros(size, np.bool_)
        if package.guard_bytes:
            surroundings = [part for span in (*sources, *self.outputs) for part in _around(span)]
            far = ~tensors & ~_mask(size, surroundings)
        else:
            untouched |= _read_before_written(package)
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
            "sources": self.sources,
            "guards": self.near,
        }
        lines = [f"#define GUARD_BYTES {GUARD_BYTES}"]
        lines += [f"HARNESS_DATA static const span_t {name}[] = {_array(s)};" for name, s in tables.items()]
        if any(self._on_cpu):
            flags = ", ".join(str(int(flag)) for flag in self._on_cpu)
            lines.append(f"HARNESS_DATA static const uint8_t on_cpu[] = {{{flags}}};")
        rows = ",\n".join(map(_array, self.watched))
        return "\n".join(
            [*lines, f"HARNESS_DATA static const span_t watched[][{len(WATCHED)}] = {{{rows}}};\n"]
        )

    def _watched(self, layer: PlanLayer) -> list[Span]:
        own = Span(self.descriptors.address + layer.number * DESCRIPTOR_BYTES, DESCRIPTOR_BYTES)
        return [*_around(layer.output_span), *layer.input_spans, Span(0, 0) if layer.on_cpu else own]


def _around(span: Span) -> tuple[Span, Span]:
    return Span(span.address - GUARD_BYTES, GUARD_BYTES), Span(span.end, GUARD_BYTES)


def _read_before_written(package: Package) -> NDArray[np.bool_]:
    """A plan that clears its arena may count on these bytes being zero."""
    written, read = _mask(package.arena_bytes, package.source_spans), _mask(package.arena_bytes, [])
    for layer in package.layers:
        for span in layer.input_spans:
            read[span.address : span.end] |= ~written[span.address : span.end]
        written[layer.output_span.address : layer.output_span.end] = True
    read |= _mask(package.arena_bytes, package.result_spans) & ~written
    return read


def _mask(size: int, spans: Iterable[Span]) -> NDArray[np.bool_]:
    mask = np.zeros(size, np.bool_)
    for span in spans:
        mask[max(span.address, 0) : max(span.end, 0)] = True
    return mask


def _array(spans: Iterable[Span]) -> str:
    """C has no empty arrays, so no spans become one of no bytes."""
    return "{" + (", ".join(f"{{{span.address}, {span.size}}}" for span in spans) or "{0, 0}") + "}"
