"""Whether a package's layers stay within its own regions and agree with its manifest."""

from collections.abc import Iterator

import numpy as np

from harness.npu.descriptor import Descriptor, Opcode, Span
from harness.package.cpu_steps import INDEX_OPS, RESIZE_ENTRY_WORDS, CpuOp, CpuStep
from harness.package.files import Relocation, relocations
from harness.package.lstm import LstmTable
from harness.package.model import Package
from harness.package.schema import Manifest


def contradictions(package: Package, manifest: Manifest) -> Iterator[str]:
    listed = [Relocation(**dict(entry)) for entry in manifest.relocations]
    if sorted(listed) != relocations(package.descriptors):
        yield "the relocations do not match the pointers in the descriptors"
    arena = Span(0, package.arena_bytes)
    for name, spans in (("input", package.source_spans), ("output", package.result_spans)):
        if not all(map(arena.contains, spans)):
            yield f"the {name} lies outside the arena"
    if any(variable.initial_offset + variable.size > len(package.params) for variable in package.variables):
        yield "the initial state lies outside params.bin"
    for index, descriptor in enumerate(package.descriptors):
        yield from (f"descriptor {index}: {cause}" for cause in _strays(descriptor, package))
    for index, step in enumerate(package.cpu_steps):
        yield from (f"CPU step {index}: {cause}" for cause in _step_strays(step, package))
    if not all(_is_written(edge.span, package) for edge in package.outputs):
        yield "no descriptor writes the output"
    if package.softmax and package.softmax.rows * package.softmax.classes != package.output.size:
        yield "the softmax's classes do not divide the output"


def _strays(descriptor: Descriptor, package: Package) -> Iterator[str]:
    if descriptor.opcode not in set(Opcode):
        yield f"unknown opcode {descriptor.opcode}"
    if 0 in (descriptor.h, descriptor.w, descriptor.cin, descriptor.oh, descriptor.ow, descriptor.cout):
        yield "a dimension is 0"
    for what, span, region, size in (
        ("input", descriptor.input0_span, "the arena", package.arena_bytes),
        ("second input", descriptor.input1_span, "the arena", package.arena_bytes),
        ("output", descriptor.output_span, "the arena", package.arena_bytes),
        ("weights", descriptor.weight_span, "weights.bin", len(package.weights)),
        ("parameters", descriptor.param_span, "params.bin", len(package.params)),
    ):
        if span.end > size:
            yield f"its {what} would reach past the end of {region}"


def _step_strays(step: CpuStep, package: Package) -> Iterator[str]:
    constants = [step.table_span, *(source.span(shape) for source, shape in step.operands if source.constant)]
    if not all(map(Span(0, package.arena_bytes).contains, (*step.input_spans, step.output_span))):
        yield "it would reach outside the arena"
    elif not all(map(Span(0, len(package.params)).contains, constants)):
        yield "it would reach outside params.bin"
    elif any(map(step.output_span.overlaps, step.input_spans)):
        yield "its output overlaps its input"
    elif step.table_offset % 4 or (step.op in INDEX_OPS and step.output_offset % 4):
        yield "its words are not aligned"
    elif not _has_valid_table(step, package.params[step.table_offset : step.table_span.end]):
        yield "its table has a value out of range"


def _has_valid_table(step: CpuStep, table: bytes) -> bool:
    if step.op is CpuOp.LSTM:
        return LstmTable.unpack(table, step.values[0]).is_valid
    words = np.frombuffer(table, "<u4")
    if step.op is CpuOp.RESIZE_BILINEAR:
        rows, columns = np.split(words.reshape(-1, RESIZE_ENTRY_WORDS)[:, :2], [step.values[0]])
        return bool(rows.max() < step.shape[1] and columns.max() < step.shape[2])
    return step.op not in (CpuOp.SOFTMAX, CpuOp.LOG_SOFTMAX) or words[0] == words.max() == (1 << 31) - 1


def _is_written(wanted: Span, package: Package) -> bool:
    reached = wanted.address
    for span in sorted(layer.output_span for layer in package.layers):
        if span.address <= reached:
            reached = max(reached, span.end)
    return reached >= wanted.end
