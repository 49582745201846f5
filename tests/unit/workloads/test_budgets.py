import pytest

from harness.errors import InputError
from harness.npu.result import Counters
from harness.results.records import BoardInfo, Case, Verdict
from harness.results.workload import WorkloadResult
from harness.userfiles import validate
from harness.workloads.models import MODEL
from harness.workloads.models.budgets import Budgets


def judged(on_npu=True, **limits):
    board = BoardInfo(name="b", kind="physical", core_hz=1_000_000)
    result = WorkloadResult(name="m", kind=MODEL, board=board, metrics={"arena_bytes": 512})
    for cycles in (100, 100, 300, 100):
        counters = Counters(active_cycles=cycles) if on_npu else None
        cpu = {"inference_cycles": 5 * cycles}
        result.cases.append(Case(name="c", verdict=Verdict.PASS, counters=counters, cpu=cpu))
    Budgets(**limits).judge(result, is_test_plan=False)
    return result


@pytest.mark.parametrize(
    "key, worst, less",
    [("max_latency_ms", 1.5, 1.499), ("max_cycles", 300, 299), ("max_arena_bytes", 512, 511)],
)
def test_the_slowest_input_must_keep_within_a_budget(key, worst, less):
    assert judged(**{key: worst}).verdict is Verdict.PASS
    assert f"{key} is {less}" in judged(**{key: less}).findings[0].summary


def test_what_a_board_cannot_measure_is_listed():
    assert judged(on_npu=False, max_cycles=1).not_checked == ["max_cycles: this board did not measure it"]


@pytest.mark.parametrize("value", [0, -1, True, "5 ms", float("nan"), float("inf")])
def test_a_budget_that_is_no_limit_is_refused(value):
    with pytest.raises(InputError, match="max_latency_ms"):
        validate(Budgets, {"max_latency_ms": value}, "workloads.yaml")
