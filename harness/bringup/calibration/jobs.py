"""The jobs that calibration measures with, and those that it checks its result on."""

from dataclasses import replace
from typing import Any

import numpy as np

from harness.bench.board import Board
from harness.boards.spec import BoardSpec
from harness.bringup.calibration.fit import Bursts, Stalls
from harness.jobs.build import build_job, descriptors_of
from harness.jobs.memory import free_ram
from harness.jobs.raw import RawJob
from harness.jobs.spec import OPERANDS, LayerSpec, Place
from harness.npu.descriptor import ALIGNMENT, Opcode, Span
from harness.npu.result import IDEAL_MEMORY, Latency, LatencyMap
from harness.sim.timing import predict, total

_CONV, _DENSE = Opcode.CONV2D, Opcode.FULLY_CONNECTED
# Short bursts tell the latencies, and long ones the gaps. The mixed job shows whether the four hold together.
_MEASURING = {
    "long reads": LayerSpec(_DENSE, cin=1024, cout=8),
    "short reads": LayerSpec(Opcode.DEPTHWISE3X3, h=8, w=8, cin=8),
    "long writes": LayerSpec(_CONV, h=8, w=8, cout=256, tile_w=8),
    "short writes": LayerSpec(_CONV, h=8, w=8, cin=8, cout=8, tile_w=8),
    "mixed bursts": LayerSpec(_CONV, h=8, w=8, cin=24, cout=24, tile_w=8),
}
_FLASH_BYTES, _FLASH_CHANNELS = 512, {"long reads": 64, "short reads": 8, "mixed bursts": 32}
_MAIN_BYTES = 1 << 16
_CHECKING = {
    "convolution": LayerSpec(_CONV, h=9, w=9, cin=3, cout=16, kh=3, kw=3, pad_top=1, pad_left=1, tile_w=4),
    "streamed weights": LayerSpec(_DENSE, cin=384, cout=48),
    "depthwise": LayerSpec(Opcode.DEPTHWISE3X3, h=9, w=9, cin=24, stride_h=2, stride_w=2, tile_w=2),
    "add": LayerSpec(Opcode.ADD, h=6, w=6, cin=40, tile_w=2),
    "max pool": LayerSpec(Opcode.MAX_POOL, h=8, w=8, cin=16, kh=2, kw=2, stride_h=2, stride_w=2),
}


def main_memory(spec: BoardSpec) -> str:
    """The one that `memory_latency` itself describes: that of the plans, if it has room for the jobs."""
    free = free_ram(spec)
    roomy = [name for name, span in free.items() if span.size >= _MAIN_BYTES]
    return spec.module_memory if spec.module_memory in roomy else next(iter(free), spec.module_memory)


def measuring_jobs(spec: BoardSpec, memory: str) -> list[RawJob]:
    """Wholly in that RAM. May raise UnbuildableError."""
    return _jobs_in(memory, _MEASURING, spec)


def checking_jobs(spec: BoardSpec) -> list[RawJob]:
    return _jobs_in(main_memory(spec), _CHECKING, spec)


def _jobs_in(memory: str, layers: dict[str, LayerSpec], spec: BoardSpec) -> list[RawJob]:
    there, suffix = Place(memory=memory), "" if memory == main_memory(spec) else f" in {memory}"
    places: dict[str, Any] = dict.fromkeys(OPERANDS, there)
    return [build_job(name + suffix, [replace(one, **places)], spec, there) for name, one in layers.items()]


def flash_jobs(board: Board, memory: str) -> list[RawJob]:
    """Their input is whatever the flash holds, so nothing is written to it."""
    spec, start = board.spec, board.spec.memories[memory].base + ALIGNMENT
    held = np.frombuffer(board.read(start, _FLASH_BYTES), np.int8)
    there = Place(memory=main_memory(spec))
    places: dict[str, Any] = dict.fromkeys(OPERANDS, there) | {"input0": Place(address=start)}
    jobs = []
    for name, cin in _FLASH_CHANNELS.items():
        data = held.reshape(1, -1, cin)
        layer = LayerSpec(_CONV, w=data.shape[1], cin=cin, input0_data=data, **places)
        jobs.append(build_job(f"{name} in {memory}", [layer], spec, there))
    return jobs


def stopwatch_jobs(spec: BoardSpec) -> list[RawJob]:
    """A short job and a long one. What starting a job costs the core drops out of their difference.

    Even the short one must outlast a slow core's way to its first poll.
    """
    layers = (LayerSpec(_CONV, h=side, w=side, cin=8, cout=8, kh=8, kw=8) for side in (11, 24))
    return [build_job("stopwatch", [layer], spec) for layer in layers]


def stalls_of(job: RawJob, memory: Span, others: Latency) -> Stalls:
    """Each count of bursts is what the job stalls when that one of the memory's four grows by a cycle."""

    def stalled(main: Latency, own: Latency) -> int:
        timing = LatencyMap(main, ((memory, own),))
        return total(predict(descriptors_of(job), timing, table=job.job_base)).dma_stall_cycles

    slower = Latency(read=2), Latency(write=2), Latency(read_gap=1), Latency(write_gap=1)
    bursts = Bursts(*(stalled(IDEAL_MEMORY, latency) for latency in slower))
    return Stalls(job.name, bursts, elsewhere=stalled(others, IDEAL_MEMORY))
