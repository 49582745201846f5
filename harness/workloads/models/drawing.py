"""An inference on the timeline."""

from collections.abc import Iterable, Iterator, Sequence

from harness.boards.spec import BoardSpec
from harness.package.model import Package
from harness.timeline import CORE, LAYERS, BoardWork
from harness.workloads.models.plan import Stepped, Timed


def timed_work(
    answer: Timed, package: Package, spec: BoardSpec, npu_cycles: Sequence[int], step_cycles: Sequence[int]
) -> Iterator[BoardWork]:
    """The board reports only totals, which are shared among the layers as their golden cycles are."""
    windows, hertz = answer.windows, spec.core_hz
    on_cpu, waiting = windows.get("cpu_step_cycles", 0), windows["npu_wait_cycles"]
    prepare = BoardWork(
        CORE, "prepare", 0, windows["input_copy_cycles"] / hertz, windows["input_copy_cycles"]
    )
    running = "wait for the NPU" if spec.has_npu and not on_cpu else "layers"
    last = "softmax" if package.softmax else "copy the outputs"
    parts = [("prepare", prepare.cycles), (running, waiting + on_cpu), (last, windows["softmax_cycles"])]
    parts.append(("the harness's checks", answer.call_cycles - sum(cycles for _, cycles in parts)))
    yield from _in_a_row(CORE, 0, ((name, cycles, hertz) for name, cycles in parts if cycles > 0))
    active = answer.job.result.counters.active_cycles
    # Without an NPU the core computes the layers. With one, its time cannot be longer than the wait.
    total, clock = (
        (active, max(spec.npu_hz, active * hertz / max(1, waiting))) if active else (waiting, hertz)
    )
    steps = step_cycles or [1] * len(package.cpu_steps)
    layers = (
        (layer.name, on_cpu * steps[layer.number] / max(1, sum(steps)), hertz)
        if layer.on_cpu
        else (layer.name, total * npu_cycles[layer.number] / sum(npu_cycles), clock)
        for layer in package.layers
    )
    yield from _in_a_row(LAYERS, prepare.seconds, layers)


def stepped_work(answer: Stepped, package: Package, spec: BoardSpec) -> Iterator[BoardWork]:
    """Each layer as it was measured, without the checks between them."""
    layers = (
        (layer.name, answer.cpu_cycles[layer.number], spec.core_hz)
        if layer.on_cpu
        else (layer.name, answer.counters[layer.number].active_cycles, spec.npu_hz)
        for layer in package.layers[: len(answer.digests)]
    )
    return _in_a_row(LAYERS, 0, layers)


def _in_a_row(track: str, start: float, parts: Iterable[tuple[str, float, float]]) -> Iterator[BoardWork]:
    for name, cycles, hertz in parts:
        yield BoardWork(track, name, start, cycles / hertz, round(cycles))
        start += cycles / hertz
