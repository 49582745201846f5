"""Boards whose memory pauses between beats, as the chip's does."""

import contextlib
from pathlib import Path

import pytest

from harness.bringup.calibration.run import calibrate
from harness.inputs.sources import random_inputs
from harness.jobs.build import build_job
from harness.jobs.raw import write_jobs
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.results.records import Verdict
from harness.sweep.settings import SweptModel
from harness.sweep.workload import SweepWorkload
from harness.workloads.jobs.replay import JobsWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on, virtual_target
from tests.unit.compiler.builder import Model

GAPS = {"read_latency": 14, "write_latency": 8, "read_gap": 3, "write_gap": 2}
STATED = {"read": 14, "write": 8, "read_gap": 3, "write_gap": 2}


def digits(session):
    package = obtain_package(DIGITS)
    return ModelWorkload("digits", package, random_inputs(package.input, 3, 0)).run(session)


def wide_job(session, folder):
    layer = LayerSpec(Opcode.FULLY_CONNECTED, cin=8, cout=256)
    write_jobs(folder / "wide.jsonl", [build_job("wide", [layer], session.board.spec)])
    return JobsWorkload("wide", folder / "wide.jsonl").run(session)


@pytest.mark.parametrize(
    ("memory", "verdict"), [(STATED, Verdict.PASS), (STATED | {"write_gap": 1}, Verdict.FAIL)]
)
def test_stated_gaps_are_checked_exactly(tmp_path, memory, verdict):
    with session_on(tmp_path, virtual_target({"memory_latency": memory}, GAPS)) as session:
        assert digits(session).verdict is verdict


def test_a_board_that_states_no_memory_passes_and_calibration_finds_its_gaps(tmp_path):
    with session_on(tmp_path, virtual_target({"memory_latency": None}, GAPS)) as session:
        assert [digits(session).verdict, wide_job(session, tmp_path).verdict] == [Verdict.PASS] * 2
        assert calibrate(session)["memory_latency"].value == "{read: 14, write: 8, read_gap: 3, write_gap: 2}"


def test_a_slow_board_is_caught_although_its_job_lies_in_the_band(tmp_path):
    target = virtual_target({"memory_latency": None}, {"read_gap": 1, "defects": ["slow-1-percent"]})
    with session_on(tmp_path, target) as session:
        result = wide_job(session, tmp_path)
        assert [case.verdict for case in result.cases] == [Verdict.PASS]
        assert result.verdict is Verdict.FAIL
        assert result.findings[0].summary.startswith("pace of FULLY_CONNECTED: compute cycles")
        assert JobsWorkload("again", Path(result.findings[0].reproducer)).run(session).cases.failures
        assert digits(session).verdict is Verdict.FAIL
        assert "memory_latency" not in calibrate(session)


def test_a_sweep_catches_a_slow_board_whose_model_lies_in_the_band(tmp_path):
    model = Model((1, 8))
    model.dense(model.input, 256)
    swept = SweptModel(model.save(tmp_path))
    target = virtual_target({"memory_latency": None}, {"read_gap": 1, "defects": ["slow-1-percent"]})
    with session_on(tmp_path, target) as session, contextlib.chdir(tmp_path):
        inputs = random_inputs(swept.package(session.board.spec).input, 1, 0)
        [finding] = SweepWorkload("wide", swept, inputs, {"supply": [1.1]}).run(session).findings
    assert "at the nominal point before" in finding.summary
    assert finding.details[0].startswith("pace of FULLY_CONNECTED: compute cycles")


def test_a_memory_too_irregular_to_state_is_left_to_the_band(tmp_path):
    with session_on(tmp_path, virtual_target({}, GAPS | {"jitter": 100})) as session:
        assert calibrate(session)["memory_latency"].value == "null"
        result = session.run.results[-1]
        assert result.verdict is Verdict.PASS and result.not_checked[-1].startswith("stall cycles")
