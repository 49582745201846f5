"""The NPU: it walks a descriptor array in memory, and keeps its state from job to job."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Span, unpack_words
from harness.npu.result import (
    IDEAL_MEMORY,
    NO_LANE,
    Counters,
    Fault,
    JobResult,
    MemoryTiming,
    ResultCode,
)
from harness.sim.arithmetic import compute
from harness.sim.layer import Defect, FaultError, HangError, Int8s, load_layer
from harness.sim.memory import ADDRESS_SPACE, BusError, Memory
from harness.sim.tiling import pass_limit, schedule, skips_setup
from harness.sim.timing.bus import write_burst_ends
from harness.sim.timing.layer import time_layer
from harness.sim.validation import Violation, find_violation

HUNG = JobResult(result_code=ResultCode.NONE, hung=True)

_DECODE_ERROR = 3
_DIRECTIONS = {Fault.AXI_READ: 1, Fault.AXI_WRITE: 2}
_ZEROS = bytes(1 << 16)


def faulted(progress: JobResult, fault: Fault, address: int, lane: int = NO_LANE) -> JobResult:
    """A job that got as far as `progress` and failed in the next descriptor."""
    bus = _DIRECTIONS[fault] << 2 | _DECODE_ERROR if fault in _DIRECTIONS else 0
    return replace(
        progress,
        result_code=ResultCode.ERROR,
        fault_code=fault,
        fault_descriptor=progress.completed_descriptors,
        fault_address=address,
        fault_info=lane << 8 | bus,
    )


def failed_write_beat(layer: Descriptor, refused: int) -> int:
    """FAULT_ADDRESS where no write is taken from `refused` on.

    A write is answered only after its whole burst, so the NPU names the last beat of the first that fails.
    """
    rows = layer.output_base + np.arange(layer.oh)[:, None] * layer.output_row_bytes
    starts = rows + np.arange(layer.ow) * layer.cout
    ends = starts + layer.cout
    ends[:-1, -1] = starts[1:, 0]  # with the row gap
    failing = ends > refused
    if not failing.any():
        return refused
    passes, places = schedule(layer, pass_limit(layer, None))
    first = np.lexsort((places[failing], passes[failing]))[0]
    start, end = int(starts[failing][first]), int(ends[failing][first])
    return next(beat for beat in write_burst_ends(start, end - start) if beat >= refused - refused % 8)


class Npu:
    """With no defects it follows the specification for bytes and MACs, and the measured RTL for cycles."""

    def __init__(self, latency: MemoryTiming = IDEAL_MEMORY, defects: Iterable[Defect] = ()) -> None:
        self.latency = latency
        self.defects = tuple(defects)
        self.reset()

    def reset(self) -> None:
        self.previous: Descriptor | None = None
        self._hung = False
        for defect in self.defects:
            defect.reset()

    def copy(self) -> "Npu":
        twin = copy.copy(self)
        twin.defects = tuple(map(copy.copy, self.defects))
        return twin

    def run(self, memory: Memory, base: int, count: int) -> JobResult:
        """Run `count` descriptors from `base`. A job that faults counts only its finished layers."""
        if self._hung:
            return HUNG
        result = self._run_job(memory, Span(base, count * DESCRIPTOR_BYTES))
        for defect in self.defects:
            result = defect.result(result)
        self._hung = result.hung
        return result

    def _run_job(self, memory: Memory, job: Span) -> JobResult:
        progress = JobResult(result_code=ResultCode.DONE)
        try:
            for done, address in enumerate(range(job.address, job.end, DESCRIPTOR_BYTES), 1):
                descriptor = _fetch(memory, address, job)
                counters = progress.counters.plus(self._run_layer(memory, descriptor, address))
                for defect in self.defects:
                    defect.retired(address, memory)
                progress = JobResult(
                    result_code=ResultCode.DONE, completed_descriptors=done, counters=counters
                )
        except HangError:
            return replace(progress, result_code=ResultCode.NONE, hung=True)
        except BusError as error:
            return faulted(progress, Fault.AXI_READ, error.address)
        except FaultError as error:
            return faulted(progress, *error.args)
        return progress

    def _run_layer(self, memory: Memory, descriptor: Descriptor, address: int) -> Counters:
        previous, self.previous = self.previous, descriptor
        layer = load_layer(memory, descriptor, previous)
        for defect in self.defects:
            defect.load(layer)
        output, failure = compute(layer, self.defects)
        written = failure.stored if failure else np.ones(output.shape[:2], np.bool_)
        for defect in self.defects:
            defect.output(layer, output, written)
        try:
            _store(memory, layer.descriptor, output, written)
            if failure:
                raise FaultError(failure.fault, lane=failure.lane)
            for defect in self.defects:
                defect.stored(layer, output, memory)
        except BusError as error:
            raise FaultError(Fault.AXI_WRITE, failed_write_beat(descriptor, error.address)) from None
        fetch, skips = self.latency.at(address), skips_setup(descriptor, previous)
        counters = time_layer(descriptor, self.latency, fetch, layer.pass_limit, skips).counters
        for defect in self.defects:
            counters = defect.counters(layer, counters)
        return counters


def _fetch(memory: Memory, address: int, job: Span) -> Descriptor:
    if address + DESCRIPTOR_BYTES > ADDRESS_SPACE:
        raise FaultError(Fault.RANGE, address)
    decoded = decode_record(bytes(memory.read(address, DESCRIPTOR_BYTES)), job)
    if isinstance(decoded, Violation):
        raise FaultError(decoded.fault, address + 4 * decoded.word)
    return decoded


@lru_cache(maxsize=4096)
def decode_record(record: bytes, job: Span) -> Descriptor | Violation:
    (words,) = unpack_words(record)
    return find_violation(words, job) or Descriptor.from_words(words)


def _store(memory: Memory, layer: Descriptor, output: Int8s, written: NDArray[np.bool_]) -> None:
    row_size = layer.ow * layer.cout
    gap = layer.output_row_bytes - row_size
    if not gap and written.all():
        memory.write(layer.output_base, output.tobytes())
        return
    for y, row in enumerate(output):
        address = layer.output_base + y * layer.output_row_bytes
        if written[y].all():
            memory.write(address, row.tobytes())
        else:
            for x in np.flatnonzero(written[y]).tolist():
                memory.write(address + x * layer.cout, row[x].tobytes())
        if written[y, -1] and y < layer.oh - 1:
            for offset in range(0, gap, len(_ZEROS)):
                memory.write(address + row_size + offset, _ZEROS[: gap - offset])
