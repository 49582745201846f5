"""Calibration of the core, on boards whose core is known."""

import pytest

from harness.boards.spec import CpuWaitStates
from harness.bringup.calibration.run import calibrate
from harness.bringup.calibration.wait_states import CoreTimer
from harness.results.workload import Kind
from testkit.benches import session_on, virtual_target


@pytest.mark.parametrize("model", ["lp-1", "hazard3"])
def test_the_two_cores_are_told_apart_without_wait_states(tmp_path, model):
    target = virtual_target({"cpu_model": None}, {"cpu_model": model})
    with session_on(tmp_path, target) as session, session.workload("core", Kind("calibration")) as result:
        session.connect(result)
        fit = CoreTimer(session.board).fit()
    assert (fit.cpu_model, fit.wait_states, fit.misfit) == (model, CpuWaitStates(), 0)


def test_a_slow_core_does_not_skew_the_npus_clock(tmp_path):
    core = {"cpu_model": "hazard3", "cpu_wait_states": {"sram": 7, "sdram": 60, "registers": 8}}
    with session_on(tmp_path, virtual_target(core)) as session:
        assert calibrate(session)["npu_hz"].value == "72000000"
