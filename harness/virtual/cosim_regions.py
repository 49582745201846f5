"""Which of the board's memory a co-simulated NPU needs for a job."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Opcode, Span, unpack_words
from harness.npu.result import Fault
from harness.sim.memory import BusError, Memory
from harness.sim.npu import failed_write_beat
from harness.sim.validation import find_violation

MARGIN_BYTES = 4096
_LARGEST_INVALID_OPERAND = 1 << 16


@dataclass
class JobRegions:
    count: int = 0  # the descriptors before the first that meets a bus error
    bus_error: tuple[Fault, int] | None = None
    valid: list[Descriptor] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)


def survey(memory: Memory, base: int, count: int) -> JobRegions:
    """The co-simulated NPU's own memory answers everywhere, so the board's bus errors are found here."""
    regions = JobRegions()
    job = Span(base, count * DESCRIPTOR_BYTES)
    for address in range(job.address, job.end, DESCRIPTOR_BYTES):
        fault = Fault.AXI_READ
        try:
            (words,) = unpack_words(memory.read(address, DESCRIPTOR_BYTES))
            regions.spans.append(Span(address, DESCRIPTOR_BYTES))
            layer = Descriptor.from_words(words)
            if find_violation(words, job):
                regions.spans += _operands_of_invalid(memory, layer)
            else:
                regions.spans += [_readable(memory, span) for span in _sources(layer)]
                fault = Fault.AXI_WRITE
                memory.write(layer.output_base, memory.read(*layer.output_span))
                regions.spans.append(_with_margins(memory, layer.output_span))
                regions.valid.append(layer)
        except BusError as error:
            written = fault == Fault.AXI_WRITE
            regions.bus_error = fault, failed_write_beat(layer, error.address) if written else error.address
            break
        regions.count += 1
    regions.spans = _merged(regions.spans)
    return regions


def _sources(layer: Descriptor) -> list[Span]:
    spans = [span for span in (layer.weight_span, layer.param_span) if span.size]
    inputs = [(layer.input0_span, layer.input0_row_bytes)]
    if layer.opcode == Opcode.ADD:
        inputs.append((layer.input1_span, layer.input1_row_bytes))
    row = layer.w * layer.cin
    for span, row_bytes in inputs:
        if row_bytes - row > MARGIN_BYTES:
            spans += [Span(address, row) for address in range(span.address, span.end, row_bytes)]
        else:
            spans.append(span)
    return spans


def _operands_of_invalid(memory: Memory, layer: Descriptor) -> list[Span]:
    """What there is of them, so that it shows if the NPU runs a record that it should refuse."""
    spans = []
    for span in (
        layer.input0_span,
        layer.input1_span,
        layer.weight_span,
        layer.param_span,
        layer.output_span,
    ):
        if span.size > 0:
            with suppress(BusError):
                clipped = Span(span.address, min(span.size, _LARGEST_INVALID_OPERAND))
                spans.append(_with_margins(memory, _readable(memory, clipped)))
    return spans


def _readable(memory: Memory, span: Span) -> Span:
    memory.read(*span)
    return span


def _with_margins(memory: Memory, span: Span) -> Span:
    """As much on each side as the memory has, by halves."""
    margins = [MARGIN_BYTES >> halvings for halvings in range(MARGIN_BYTES.bit_length())]
    before = next((size for size in margins if _exists(memory, span.address - size, size + 1)), 0)
    after = next((size for size in margins if _exists(memory, span.end - 1, size + 1)), 0)
    return Span(span.address - before, before + span.size + after)


def _exists(memory: Memory, address: int, size: int) -> bool:
    with suppress(BusError):
        return address >= 0 and bool(memory.read(address, size))
    return False


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.address < merged[-1].end:
            start = merged[-1].address
            merged[-1] = Span(start, max(merged[-1].end, span.end) - start)
        else:
            merged.append(span)
    return merged
