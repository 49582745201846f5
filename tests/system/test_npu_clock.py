"""A latency is only as true as the board's stated npu_hz."""

import pytest

from harness.inputs.sources import random_inputs
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, SLOW_CORE, session_on, virtual_target


@pytest.mark.parametrize(
    ("board", "real_mhz", "found"),
    [({}, 18, "18"), ({}, 60, "59."), ({}, 96, "95"), ({"cpu_model": None}, 18, "18"), (SLOW_CORE, 72, None)],
)
def test_an_npu_at_another_clock_than_stated_fails(tmp_path, board, real_mhz, found):
    package = obtain_package(DIGITS)
    with session_on(tmp_path, virtual_target(board, {"npu_hz": real_mhz * 1_000_000})) as session:
        result = ModelWorkload("digits", package, random_inputs(package.input, 1, 0)).run(session)
    assert result.verdict == ("fail" if found else "pass")
    if found:
        assert result.findings[0].summary.startswith(f"the NPU runs at about {found}")
