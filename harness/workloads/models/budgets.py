"""Limits on a model's latency, cycles and arena."""

from typing import Annotated

from pydantic import Field

from harness.results.records import Finding
from harness.results.workload import WorkloadResult
from harness.userfiles import UserModel

_Count = Annotated[int, Field(gt=0)]
_Milliseconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Budgets(UserModel):
    max_latency_ms: _Milliseconds | None = None  # of the whole inference, on the CPU's clock
    max_cycles: _Count | None = None  # the NPU's active cycles
    max_arena_bytes: _Count | None = None

    def judge(self, result: WorkloadResult, *, is_test_plan: bool) -> None:
        """Every input must keep within them, so the slowest one counts."""
        if not len(result.cases) or result.unavailable:
            return
        worst = {name: max(seen.counts) for name, seen in result.cases.measured.items()}
        whole = worst.get("inference_cycles")
        measured = {
            "max_latency_ms": (
                whole and 1000 * whole / result.board.core_hz,
                "an inference takes up to",
                "ms",
            ),
            "max_cycles": (worst.get("active_cycles"), "the NPU takes up to", "cycles"),
            "max_arena_bytes": (result.metrics.get("arena_bytes"), "the arena takes", "bytes"),
        }
        limits = {key: limit for key in measured if (limit := getattr(self, key)) is not None}
        for key, limit in limits.items():
            value, what, unit = measured[key]
            if not value:
                result.not_checked.append(f"{key}: this board did not measure it")
                continue
            said = f"{what} {round(value, 4):,} {unit}, and {key} is {limit:,.10g}"
            if value > limit:
                result.findings.append(Finding(summary=f"over budget: {said}"))
            else:
                result.notes.append(f"within budget: {said}")
        if limits and is_test_plan:
            result.notes.append(
                "the budgets were held against a plan with a buffer for each layer; "
                "`arena: tight` tests the one that is deployed"
            )


NO_BUDGETS = Budgets()
