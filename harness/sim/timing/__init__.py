"""The NPU's ten counters, to the cycle, from descriptors alone."""

from collections.abc import Iterable, Sequence
from functools import reduce

from harness.npu.descriptor import Descriptor
from harness.npu.result import IDEAL_MEMORY, NO_COUNTS, Counters, Latency, MemoryTiming
from harness.sim.tiling import depends_on_previous, pass_limit, skips_setup
from harness.sim.timing.layer import PHASES, LayerTiming, time_layer

__all__ = ["PHASES", "LayerTiming", "band_width", "depends_on_previous", "predict", "total"]


def predict(
    descriptors: Sequence[Descriptor],
    latency: MemoryTiming = IDEAL_MEMORY,
    previous: Descriptor | None = None,
    table: int | None = None,
) -> list[LayerTiming]:
    """The timing of valid descriptors run in order. `previous` is the last one run since reset.

    `table` is the descriptors' address. Without it they lie in the main memory.
    """
    fetch = latency.at(table)
    return [
        time_layer(layer, latency, fetch, pass_limit(layer, before), skips_setup(layer, before))
        for layer, before in zip(descriptors, [previous, *descriptors], strict=False)
    ]


def band_width(descriptors: Sequence[Descriptor]) -> int:
    """By how many cycles pauses between read beats can lower the compute cycles. Any gap lowers them so far.

    What ran before changes no read, so it does not matter here.
    """
    without, with_gaps = (total(predict(descriptors, Latency(read_gap=gap))) for gap in (0, 1))
    return without.compute_cycles - with_gaps.compute_cycles


def total(timings: Iterable[LayerTiming]) -> Counters:
    return reduce(Counters.plus, (timing.counters for timing in timings), NO_COUNTS)
