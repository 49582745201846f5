"""Holds a board to its stated `npu_hz`, on which every latency rests, by the time that its CPU waited."""

from harness.boards.spec import BoardSpec
from harness.results.cases import CaseLog
from harness.results.records import Finding

SLACK = 0.05
# The wait also holds the driver's own work. Each of its instructions may meet the slowest memory.
DRIVER_INSTRUCTIONS = 1000
UNKNOWN_WAIT_STATES = 24


def check_npu_clock(cases: CaseLog, spec: BoardSpec) -> Finding | None:
    names = ("active_cycles", "clock_pause_cycles", "npu_wait_cycles")
    if not spec.check_counters or not all(name in cases.measured for name in names):
        return None
    active, paused, waited = (cases.measured[name].median for name in names)
    if not active or not waited:
        return None
    wait_states = max(dict(spec.cpu_wait_states).values()) if spec.cpu_model else UNKNOWN_WAIT_STATES
    jobs = cases.measured["npu_jobs"].median if "npu_jobs" in cases.measured else 1
    driver = jobs * DRIVER_INSTRUCTIONS * (1 + wait_states)
    ratio = spec.core_hz / spec.npu_hz
    if active * ratio * (1 - SLACK) <= waited <= (active + paused) * ratio * (1 + SLACK) + driver:
        return None
    seconds = waited / spec.core_hz
    return Finding(
        summary=f"the NPU runs at about {active / seconds / 1e6:.3g} MHz, not at its stated npu_hz of "
        f"{spec.npu_hz / 1e6:g} MHz",
        details=[
            f"{active:,} NPU cycles should take {1000 * active / spec.npu_hz:.3g} ms, "
            f"and the CPU waited {1000 * seconds:.3g} ms for them",
            "`hil calibrate` measures both clocks",
            *["or else the driver of `hal` is slow to start a job or to see its end"] * bool(spec.hal),
        ],
    )
