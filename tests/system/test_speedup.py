"""The NPU against the portable engine, on the virtual board."""

import pytest

from harness.inputs.sets import RandomInputs
from harness.results.records import Verdict
from harness.workloads.models import plan, speedup
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.speedup import SpeedupWorkload, is_qualifying
from testkit.benches import DIGITS, session_on, virtual_target

ONE_CLOCK = {"core_hz": 72_000_000, "defines": {"CLOCK_SELECT": 1}}


def measure(session):
    package = obtain_package(DIGITS)
    return SpeedupWorkload("digits", package, RandomInputs(package.input.size, 2, 0, "")).run(session)


@pytest.fixture(scope="module")
def one_clock(tmp_path_factory):
    with session_on(tmp_path_factory.mktemp("speedup"), virtual_target(board=ONE_CLOCK)) as session:
        yield session


def test_the_gate_holds_only_where_core_and_npu_share_a_clock(one_clock, tmp_path, monkeypatch):
    qualified = measure(one_clock)
    metric = qualified.metrics["npu_speedup"]
    assert (qualified.verdict, is_qualifying(one_clock.board.spec)) == (Verdict.PASS, True)
    assert qualified.notes[-1].endswith("at least 2x is required")

    monkeypatch.setattr(speedup, "REQUIRED_SPEEDUP", 1000)
    assert f"{metric:.2f}x" in measure(one_clock).findings[0].summary
    with session_on(tmp_path) as session:
        slow_core = measure(session)
    assert slow_core.verdict is Verdict.PASS
    assert "does not count for qualification, as the core runs at 24 MHz" in slow_core.notes[-1]
    # The metric is one of time: at a third of the clock, only the NPU's job takes no longer.
    assert 2 * metric < slow_core.metrics["npu_speedup"] < 3 * metric


def test_a_wrong_baseline_fails_and_gives_no_metric(one_clock, monkeypatch):
    shipped = plan.firmware_files

    def without_rounding(*patterns):
        return {
            name: data.replace(b" + (1 << 30)", b" - (1LL << 40)")
            for name, data in shipped(*patterns).items()
        }

    monkeypatch.setattr(plan, "firmware_files", without_rounding)
    result = measure(one_clock)
    assert (result.verdict, "npu_speedup" in result.metrics) == (Verdict.FAIL, False)
    assert "the portable engine" in result.findings[0].summary
    assert "layer 0" in result.findings[0].details[0]
