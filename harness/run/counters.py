"""Measured counters and job endings against the golden ones."""

from collections.abc import Iterable, Sequence

from harness.boards.spec import BoardSpec
from harness.link.reports import JobReport
from harness.npu.descriptor import Descriptor
from harness.npu.result import Counters, Fault, JobResult, ResultCode
from harness.sim.timing import band_width, predict, total

# A job counts as hung after this many times its golden cycles.
HANG_FACTOR, HANG_FACTOR_WITH_UNKNOWN_MEMORY = 12, 64
HANG_MARGIN_CYCLES = 1_000_000
# More than any opcode spends on one step of one output's reduction, with slow memory.
SLOWEST_STEP_CYCLES = 1000
WIDE_BAND = 0.001

_EXACT = [name for name in Counters._fields if name not in ("active_cycles", "dma_stall_cycles")]
_OF_ANY_DESIGN = ("useful_macs", "retired_descriptors")


def compare_counters(measured: Counters, golden: Counters, spec: BoardSpec) -> list[str]:
    if not spec.check_counters:
        return []
    names = _EXACT if spec.is_timed else _OF_ANY_DESIGN
    compared = [(name, getattr(measured, name), getattr(golden, name), 0.0) for name in names]
    if not spec.is_timed:
        return differences(compared)
    compared.append(
        (
            "compute cycles",
            measured.compute_cycles,
            golden.compute_cycles,
            spec.tolerance.compute_cycles,
        )
    )
    if spec.has_known_stalls:
        stalls = measured.dma_stall_cycles, golden.dma_stall_cycles
        compared.append(("dma_stall_cycles", *stalls, spec.tolerance.stall_cycles))
    return differences(compared)


def compare_layer_counters(measured: Counters, golden: Counters, spec: BoardSpec) -> list[str]:
    """Tolerances are stated for whole jobs; a short layer's noise may be a larger share."""
    if spec.tolerance.stall_cycles:
        stalls = golden.dma_stall_cycles
        measured = measured._replace(active_cycles=measured.compute_cycles + stalls, dma_stall_cycles=stalls)
    return compare_counters(measured, golden, spec)


def nearest_in_band(
    measured: Counters, golden: Counters, descriptors: Sequence[Descriptor], spec: BoardSpec
) -> Counters:
    """Where the stalls are not known, gaps may lower the golden compute cycles, by at most the stalls."""
    if spec.has_known_stalls:
        return golden
    width = min(band_width(descriptors), measured.dma_stall_cycles)
    hidden = min(max(golden.compute_cycles - measured.compute_cycles, 0), width)
    return golden._replace(dma_stall_cycles=golden.dma_stall_cycles + hidden)


def has_wide_band(layer: Descriptor) -> bool:
    return band_width([layer]) > WIDE_BAND * total(predict([layer])).compute_cycles


def differences(compared: Iterable[tuple[str, int, int, float]]) -> list[str]:
    """Each is a name, the measured and the golden value, and a tolerance in percent."""
    found = []
    for name, measured, golden, percent in compared:
        if abs(measured - golden) * 100 > golden * percent:
            share = f", {(measured - golden) / golden:+.2%}" if golden else ""
            allowed = f"; {percent:g} % is allowed" if percent else ""
            found.append(
                f"{name}: {measured:,}, expected {golden:,} ({measured - golden:+,}{share}{allowed})"
            )
    return found


def unchecked_counters(spec: BoardSpec) -> list[str]:
    if not spec.check_counters:
        return [
            "NPU counters: the board's check_counters is false, so they are only recorded",
            "npu_hz, on which the NPU's times rest: that check needs the counters",
        ]
    if not spec.is_timed:
        return [f"counters other than {' and '.join(_OF_ANY_DESIGN)}: the board's npu_cycle_model is none"]
    if spec.hal:
        return ["stall cycles: the driver of `hal` competes with the NPU for the memory while it waits"]
    return (
        []
        if spec.latency
        else ["stall cycles: the board states no memory_latency (`hil calibrate` measures it)"]
    )


def describe_ending(result: JobResult) -> str:
    if result.hung:
        return f"the NPU hung after {result.completed_descriptors} descriptors"
    if result.result_code != ResultCode.ERROR:
        name = next((code.name for code in ResultCode if code == result.result_code), result.result_code)
        return f"the job ended with result {name}"
    name = next((fault.name for fault in Fault if fault == result.fault_code), "unknown")
    return (
        f"the job ended with fault {result.fault_code} ({name}) in descriptor {result.fault_descriptor}, "
        f"address {result.fault_address:#010x}"
    )


def problems_of_ending(job: JobReport, descriptors: int) -> list[str]:
    """For a job that must end with DONE."""
    if job.irregularity:
        return [job.irregularity]
    if not job.result.done:
        return [describe_ending(job.result)]
    return differences(
        [
            ("completed_descriptors", job.result.completed_descriptors, descriptors, 0),
            ("fault_code", job.result.fault_code, Fault.NONE, 0),
        ]
    )


def hang_limit(golden: Counters, spec: BoardSpec) -> int:
    factor = HANG_FACTOR if spec.has_known_stalls and spec.is_timed else HANG_FACTOR_WITH_UNKNOWN_MEMORY
    return factor * golden.active_cycles + HANG_MARGIN_CYCLES


def rough_hang_limit(descriptors: Iterable[Descriptor]) -> int:
    """From shapes alone, where no golden value is at hand."""
    steps = sum(layer.oh * layer.ow * layer.groups * (layer.full_k + 8) for layer in descriptors)
    return SLOWEST_STEP_CYCLES * steps + HANG_MARGIN_CYCLES
