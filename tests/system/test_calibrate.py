"""`hil calibrate` on virtual boards whose memory and clocks are known."""

import contextlib
from itertools import islice
from pathlib import Path

import pytest
import yaml

from harness.bringup.calibration.run import calibrate
from harness.inputs.sources import random_inputs
from harness.results.records import Verdict
from harness.workloads.jobs.replay import JobsWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, hil, session_on, virtual_target, write_bench
from testkit.data import measurements_file
from testkit.qemu import qemu_target

JOBS = Path("jobs.jsonl")
BOARD = {"read_latency": 12, "write_latency": 6, "jitter": 10, "npu_hz": 50_000_000, "timer_hz": 2_000_000}


@contextlib.contextmanager
def board_with(folder, settings, **virtual):
    with contextlib.chdir(folder), session_on(folder, virtual_target(settings, BOARD | virtual)) as session:
        yield session


def verdicts_of_work(session):
    with measurements_file("vectors.jsonl").open() as vectors:
        JOBS.write_text("".join(islice(vectors, 12)))
    package = obtain_package(DIGITS)
    model = ModelWorkload("digits", package, random_inputs(package.input, 10, 0)).run(session)
    return [model.verdict, JobsWorkload("jobs", JOBS).run(session).verdict]


def test_the_printed_settings_fit_the_board_and_still_catch_a_slow_one(tmp_path):
    write_bench(tmp_path, virtual=virtual_target(virtual=BOARD))
    done = hil(tmp_path, "calibrate")
    assert (done.status, done.report["verdict"]) == (0, "pass"), done.text
    settings = yaml.safe_load("\n".join(line for line in done.text.splitlines() if "  # " in line))
    tolerance = settings["tolerance"]
    assert settings == {
        "core_hz": 24_000_000,
        "timer_hz": 2_000_000,
        "npu_hz": 50_000_000,
        "memory_latency": {"read": 12, "write": 6},
        "tolerance": tolerance | {"compute_cycles": 0},
    }
    assert 10 <= tolerance["stall_cycles"] <= 14
    figures = done.report["workloads"][0]["figures"]
    assert (figures["read_latency"], figures["write_latency"]) == (12, 6)
    assert 9 <= figures["stall_noise_percent"] <= 10.1

    with board_with(tmp_path, settings, seed=1) as session:
        assert verdicts_of_work(session) == [Verdict.PASS] * 2
    with board_with(tmp_path, settings, defects=["slow-1-percent"], jitter=0) as session:
        assert verdicts_of_work(session) == [Verdict.FAIL] * 2
        # Nor can it be calibrated away.
        assert list(calibrate(session)) == ["core_hz", "timer_hz", "npu_hz"]
        assert "compute cycles" in session.run.results[-1].findings[0].details[0]


@pytest.mark.parametrize(
    "waits",
    [
        {"sram": 7, "sdram": 15, "flash": 40, "registers": 8},
        {"sram": 3, "sdram": 0, "flash": 1, "registers": 0},
    ],
    ids=str,
)
def test_wait_states_are_found_and_then_cpu_windows_are_exact(tmp_path, waits):
    core = {"cpu_model": "hazard3", "cpu_wait_states": waits, "jitter": 0}
    with board_with(tmp_path, {"cpu_model": None}, **core) as session:
        settings = {key: yaml.safe_load(setting.value) for key, setting in calibrate(session).items()}
    assert (settings["cpu_model"], settings["cpu_wait_states"]) == ("hazard3", waits)
    assert (settings["npu_hz"], settings["tolerance"]["cpu_cycles"]) == (50_000_000, 0)
    with board_with(tmp_path, settings, **core) as session:
        assert verdicts_of_work(session) == [Verdict.PASS] * 2
    with board_with(tmp_path, settings | {"cpu_wait_states": waits | {"sdram": 14}}, **core) as session:
        assert verdicts_of_work(session) == [Verdict.FAIL, Verdict.PASS]


def test_a_board_with_no_npu_and_no_real_time_gives_its_timer_alone(tmp_path):
    with session_on(tmp_path, qemu_target(32, {"timer_hz": 1_000_000})) as session:
        settings = calibrate(session)
        assert len(session.run.results[0].not_checked) == 3
    assert {key: setting.value for key, setting in settings.items()} == {"timer_hz": "10000000"}
