"""Controls and meters, on a board that is never switched on."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest
import yaml

from harness.bench.access import open_board
from harness.bench.benchfile import read_bench_file
from harness.errors import BenchError, InputError
from harness.sweep.controls import Controls
from harness.sweep.meters import MeterError, MeterReader
from testkit.benches import virtual_target, write_bench
from testkit.instruments import SCPI_METER, logging_control, sigrok_bench, write_scpi_simulation


@contextlib.contextmanager
def board_with(folder, **keys):
    with open_board(
        read_bench_file(write_bench(folder, virtual=virtual_target(board=keys))), "virtual"
    ) as it:
        yield it


def log_of(folder):
    return (folder / "log").read_text().split()


def test_controls_settle_and_are_restored_in_reverse(tmp_path, monkeypatch):
    controls = {"a": logging_control("a", settle=30), "b": logging_control("b"), "c": logging_control("c")}
    slept = []
    monkeypatch.setattr(
        "harness.sweep.controls.time", type("", (), {"monotonic": float, "sleep": slept.append})
    )
    with board_with(tmp_path, controls=controls) as board, contextlib.closing(Controls(board, "ba")) as both:
        both.set({"a": 7.5})
        both.set({"a": 7.5, "b": 6})
    assert log_of(tmp_path) == ["a=7.5", "b=5", "b=6", "b=1", "a=1"]
    assert slept == [30, 0, 30]


def test_one_that_cannot_be_restored_is_named_and_the_others_still_are(tmp_path):
    controls = {"a": logging_control("a"), "b": logging_control("b") | {"command": "test {value} != 1"}}
    with board_with(tmp_path, controls=controls) as board:
        both = Controls(board, "ab")
        both.set({})
        with pytest.raises(BenchError, match="b may not be at its safe value; set it to 1 by hand"):
            both.close()
    assert log_of(tmp_path) == ["a=5", "a=1"]


def test_a_second_interruption_does_not_stop_the_restoring(tmp_path):
    impatient = {"command": f"sh -c 'test {{value}} != 1 || kill -INT {os.getpid()}'"}
    with board_with(
        tmp_path, controls={"a": logging_control("a"), "b": logging_control("b") | impatient}
    ) as it:
        both = Controls(it, "ab")
        both.set({})
        both.close()
    assert log_of(tmp_path) == ["a=5", "a=1"]


@pytest.mark.slow
def test_a_command_is_restored_even_if_the_run_is_killed(tmp_path):
    write_bench(tmp_path, virtual=virtual_target(board={"controls": {"a": logging_control("a")}}))
    script = """
import os, pathlib, signal
from harness.bench.access import open_board
from harness.bench.benchfile import read_bench_file
from harness.sweep.controls import Controls
with open_board(read_bench_file(pathlib.Path("boards.yaml")), "virtual") as board:
    (controls := Controls(board, "a")).set({"a": 9})
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=120).returncode
        == -signal.SIGKILL
    )
    deadline = time.monotonic() + 30
    while len(log_of(tmp_path)) < 2 and time.monotonic() < deadline:
        time.sleep(0.02)
    assert log_of(tmp_path) == ["a=9", "a=1"]


def test_a_control_is_held_to_the_meter_that_reads_it_back(tmp_path):
    keys = {
        "controls": {"a": logging_control("a", read_back="dmm", tolerance=0.1)},
        "meters": {"dmm": {"command": "echo 5.05", "measures": "voltage"}},
    }
    with board_with(tmp_path, **keys) as board, contextlib.closing(Controls(board, "a")) as control:
        control.set({})
        control.read_back()
        control.set({"a": 4.9})
        with pytest.raises(BenchError, match=r"set to 4\.9, but meter dmm reads 5\.05"):
            control.read_back()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"driver": "VirtualPowerDrive", "method": "on"}, "did you mean 'VirtualPowerDriver'"),
        ({"driver": "VirtualPowerDriver", "method": "read_energie"}, "did you mean 'read_energy'"),
        ({"driver": "VirtualPowerDriver"}, "give the `method`"),
    ],
)
def test_a_driver_or_method_that_is_not_there_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        reading(tmp_path, keys)


def reading(folder, keys):
    meters = {"m": {"measures": "power"} | keys}
    with board_with(folder, meters=meters) as board, contextlib.closing(MeterReader(board, "m")) as meter:
        return meter.read()


@pytest.mark.parametrize("text", ["0.012", "+1.2E-02", " 12 mW", "12000uW", "0.012 W", "P1: 12.0 mW DC"])
def test_a_command_prints_a_number(tmp_path, text):
    assert reading(tmp_path, {"command": f"echo '{text}'"}) == pytest.approx(0.012)


@pytest.mark.parametrize(
    "command", ["echo 0,012", "echo 12 mA", "echo 1 2", "echo nan", "echo 9.9e37", "true", "false", "sleep 9"]
)
def test_anything_else_is_an_error_of_the_meter(tmp_path, command):
    with pytest.raises(MeterError, match="meter m: "):
        reading(tmp_path, {"command": command, "timeout": 0.1 if "sleep" in command else 60})


def test_a_scpi_instrument_is_set_up_and_queried(tmp_path):
    write_scpi_simulation(tmp_path)
    assert reading(tmp_path, SCPI_METER) == 0.025
    assert reading(tmp_path, SCPI_METER | {"setup": ["CURR:RANG 0.5"], "query": "CURR:RANG?"}) == 0.5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"query": "MEAS:RES?"}, "out of range"),
        ({"query": "MEAS:WHAT?"}, "got 'ERROR'"),
        ({"query": "*RST", "timeout": 0.05}, "VI_ERROR_TMO"),
        ({"visa_library": "missing.yaml@sim"}, "ASRL1::INSTR: "),
    ],
)
def test_a_scpi_instrument_that_gives_no_reading(tmp_path, keys, message):
    write_scpi_simulation(tmp_path)
    with pytest.raises(MeterError, match=message):
        reading(tmp_path, SCPI_METER | keys)


def test_without_pyvisa_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyvisa", None)
    with pytest.raises(InputError, match=r"npu-hil\[instruments\]"):
        reading(tmp_path, SCPI_METER)


def test_labgrids_sigrok_drivers_as_meters_and_as_a_control(tmp_path):
    keys = {
        "controls": {
            "v": {"driver": "psu", "method": "set_voltage_target", "min": 1, "max": 2, "nominal": 1}
        },
        "meters": {
            "psu": {"driver": "psu", "measures": "power"},
            "amps": {"driver": "dmm", "measures": "current", "volts": 1},
            "volts": {"driver": "dmm", "measures": "voltage"},
        },
    }
    (path := tmp_path / "boards.yaml").write_text(
        yaml.safe_dump(sigrok_bench(tmp_path, keys), sort_keys=False)
    )
    with open_board(read_bench_file(path), "virtual") as board:
        assert MeterReader(board, "psu").read() == pytest.approx(1.2 * 0.05)
        assert MeterReader(board, "amps").read() == 0.031
        with pytest.raises(MeterError, match="reads 'A DC' and not V"):
            MeterReader(board, "volts").read()
        with contextlib.closing(Controls(board, "v")) as control:
            control.set({"v": 1.25})
    set_to = [word for word in log_of(tmp_path) if word.startswith("voltage_target")]
    assert set_to == ["voltage_target=1.250000", "voltage_target=1.000000"]
