"""The steps on the CPU among a plan's layers, and their share of an inference."""

from collections.abc import Sequence

from harness.npu.result import NO_COUNTS
from harness.package.model import Package
from harness.results.records import LayerMetrics
from harness.results.workload import WorkloadResult


def with_cpu_steps(
    package: Package, on_npu: Sequence[LayerMetrics], golden: Sequence[int] = (), measured: Sequence[int] = ()
) -> list[LayerMetrics]:
    """All layers in the order in which they run. The steps' cycles may be unknown."""
    return [
        LayerMetrics(
            name=layer.name,
            opcode=layer.opcode,
            golden=NO_COUNTS,
            golden_cpu_cycles=golden[layer.number] if golden else None,
            cpu_cycles=measured[layer.number] if measured else None,
        )
        if layer.on_cpu
        else on_npu[layer.number]
        for layer in package.layers
    ]


def report_cpu_share(result: WorkloadResult) -> None:
    """From the medians of what a board measured."""
    if steps := result.cases.measured.get("cpu_step_cycles"):
        whole = result.cases.measured["inference_cycles"]
        report_share(result, steps.median, whole.median, result.board.core_hz, "an inference")


def report_share(result: WorkloadResult, cycles: int, whole: float, core_hz: int, of_what: str) -> None:
    if not (cycles and whole):
        return
    share = result.metrics["cpu_step_percent"] = 100 * cycles / whole
    timed = [
        (own, layer.name) for layer in result.layers if (own := layer.cpu_cycles or layer.golden_cpu_cycles)
    ]
    slowest = f"; the slowest is {max(timed)[1]}, with {max(timed)[0]:,} cycles" if timed else ""
    result.notes.append(
        f"steps on the CPU take {1000 * cycles / core_hz:.2f} ms, or {share:.1f} % of {of_what}{slowest}"
    )
