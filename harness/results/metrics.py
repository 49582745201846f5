"""The table of metrics. The gate, the trends, the dashboard and the exports read nothing else about one."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

Direction = Literal["lower", "higher"]


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    _: KW_ONLY
    better: Direction = "lower"
    noisy: bool = False  # except on a virtual board, where every metric is exact
    gated: bool = False  # a worse value is a regression
    per_layer: bool = False  # kept for each layer too, so that a regression names its layers
    # What two runs must share to be compared: only the workload, its cases, or their input values too.
    # With None, the kind of workload and the spread of its cases decide.
    needs_same: Literal["workload", "cases", "inputs"] | None = None
    poll_cycles: int = 0  # the CPU sees a job's end only at its next poll, so the value moves in such steps

    def is_noisy(self, board_kind: str) -> bool:
        return self.noisy and board_kind in ("physical", "emulated", "simulated")

    def is_worse(self, before: float, after: float) -> bool:
        return (after < before) == (self.better == "higher")


# Of several regressions, the first in this order heads the message.
_TABLE = (
    Metric("active_cycles", "cycles", noisy=True, gated=True, per_layer=True),
    Metric("compute_cycles", "cycles", gated=True, per_layer=True),
    Metric("dma_read_bytes", "bytes", gated=True, per_layer=True),
    Metric("dma_write_bytes", "bytes", gated=True, per_layer=True),
    Metric("cycles", "cycles", noisy=True, gated=True),
    Metric("instructions", "instructions", gated=True),
    Metric("input_copy_cycles", "cycles", noisy=True, gated=True),
    Metric("npu_wait_cycles", "cycles", noisy=True, gated=True, poll_cycles=256),
    Metric("softmax_cycles", "cycles", noisy=True, gated=True, needs_same="inputs"),
    Metric("cpu_step_cycles", "cycles", noisy=True, gated=True, needs_same="inputs"),
    Metric("arena_bytes", "bytes", gated=True, needs_same="workload"),
    Metric("image_bytes", "bytes", gated=True, needs_same="workload"),
    Metric("top1_percent", "percent", better="higher", gated=True, needs_same="cases"),
    Metric("auc", "ratio", better="higher", gated=True, needs_same="cases"),
    Metric("energy_microjoules", "microjoules", noisy=True, gated=True, needs_same="inputs"),
    Metric("margin", "setting", better="higher", noisy=True, gated=True, needs_same="cases"),
    Metric("passing_points", "points", better="higher", noisy=True, gated=True, needs_same="cases"),
    # Parts and ratios of those are not gated: a part may rise while the whole falls.
    Metric("inference_cycles", "cycles", noisy=True),  # the sum of the windows, and what lies between
    Metric("clock_pause_cycles", "cycles", noisy=True),
    Metric("pack_cycles", "cycles"),
    Metric("local_bank_stall_cycles", "cycles", noisy=True),
    Metric("dma_stall_cycles", "cycles", noisy=True),
    Metric("requant_stall_cycles", "cycles", noisy=True),
    Metric("useful_macs", "macs"),
    Metric("retired_descriptors", "descriptors"),
    Metric("npu_jobs", "jobs"),
    Metric("cpu_step_percent", "percent", noisy=True),
    Metric("macs_per_cycle", "ratio", better="higher", noisy=True),
    Metric("npu_speedup", "ratio", better="higher", noisy=True),
    Metric("inference_microseconds", "microseconds", noisy=True),
    Metric("traffic_accesses", "accesses", noisy=True),
    Metric("traffic_cost_cycles", "cycles", noisy=True),
    Metric("traffic_cost_percent", "percent", noisy=True),
    # Timed windows. Each meter has one of the last four, with its own name after a colon.
    Metric("inferences_per_second", "hertz", better="higher", noisy=True),
    Metric("power_milliwatts", "milliwatts", noisy=True),
    Metric("meter_milliwatts", "milliwatts", noisy=True),
    Metric("meter_milliamperes", "milliamperes", noisy=True),
    Metric("meter_volts", "volts", better="higher", noisy=True),
    Metric("meter_celsius", "celsius", noisy=True),
    # A soak, fuzzing and flashing.
    Metric("inferences", "inferences", better="higher"),
    Metric("errors_per_inference", "ratio"),
    Metric("error_rate_bound", "ratio"),
    Metric("coverage_bins", "bins", better="higher"),
    Metric("coverage_hit", "bins", better="higher"),
    Metric("sectors_written", "sectors"),
    # Calibration.
    Metric("core_hz", "hertz", better="higher"),
    Metric("npu_hz", "hertz", better="higher"),
    Metric("timer_hz", "hertz", better="higher"),
    Metric("read_latency", "cycles"),
    Metric("write_latency", "cycles"),
    Metric("read_gap", "cycles"),
    Metric("write_gap", "cycles"),
    *(Metric(f"{memory}_wait_states", "cycles") for memory in ("sram", "sdram", "flash", "registers")),
    Metric("stall_noise_percent", "percent"),
    Metric("compute_noise_percent", "percent"),
    Metric("compute_cycles_tolerance", "percent"),
    Metric("stall_cycles_tolerance", "percent"),
    Metric("cpu_cycles_tolerance", "percent"),
)
METRICS = {row.name: row for row in _TABLE}
GATED = tuple(row.name for row in _TABLE if row.gated)
LAYER_METRICS = tuple(row.name for row in _TABLE if row.per_layer)


def metric_named(name: str) -> Metric:
    """A history from a later release may hold others. They are shown without a unit, and never gated."""
    return METRICS.get(name.partition(":")[0]) or Metric(name, "")
