"""The jobs that calibration measures with, and those that it checks its result on."""

import contextlib
from collections.abc import Iterator

from harness.bench.board import Board
from harness.boards.spec import BoardSpec
from harness.bringup.calibration.fit import Bursts
from harness.jobs.build import build_job, descriptors_of
from harness.jobs.raw import RawJob
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.npu.result import Latency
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
_CHECKING = {
    "convolution": LayerSpec(_CONV, h=9, w=9, cin=3, cout=16, kh=3, kw=3, pad_top=1, pad_left=1, tile_w=4),
    "streamed weights": LayerSpec(_DENSE, cin=384, cout=48),
    "depthwise": LayerSpec(Opcode.DEPTHWISE3X3, h=9, w=9, cin=24, stride_h=2, stride_w=2, tile_w=2),
    "add": LayerSpec(Opcode.ADD, h=6, w=6, cin=40, tile_w=2),
    "max pool": LayerSpec(Opcode.MAX_POOL, h=8, w=8, cin=16, kh=2, kw=2, stride_h=2, stride_w=2),
}


def measuring_jobs(spec: BoardSpec) -> list[RawJob]:
    return [build_job(name, [layer], spec) for name, layer in _MEASURING.items()]


def checking_jobs(spec: BoardSpec) -> list[RawJob]:
    return [build_job(name, [layer], spec) for name, layer in _CHECKING.items()]


def stopwatch_jobs(spec: BoardSpec) -> list[RawJob]:
    """A short job and a long one. What starting a job costs the core drops out of their difference.

    Even the short one must outlast a slow core's way to its first poll.
    """
    layers = (LayerSpec(_CONV, h=side, w=side, cin=8, cout=8, kh=8, kw=8) for side in (11, 24))
    return [build_job("stopwatch", [layer], spec) for layer in layers]


def bursts_of(job: RawJob) -> Bursts:
    """Each figure is what the job stalls when that one of the memory's four grows by a cycle."""
    slower = Latency(read=2), Latency(write=2), Latency(read_gap=1), Latency(write_gap=1)
    return Bursts(*(total(predict(descriptors_of(job), latency)).dma_stall_cycles for latency in slower))


@contextlib.contextmanager
def assuming(board: Board, **settings: object) -> Iterator[None]:
    """Judge the board as if its bench file had these settings."""
    stated = board.spec
    board.spec = stated.model_copy(update=settings)
    try:
        yield
    finally:
        board.spec = stated
