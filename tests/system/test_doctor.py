"""`hil doctor` on sound and broken benches."""

import contextlib
import os
import socket
import subprocess
import sys

import pytest
import yaml

from harness.bench.virtual_drivers import VirtualProcess
from harness.boards.ports import load_spec
from harness.boards.virtual import VirtualSettings
from harness.bringup.doctor.run import run_checks
from harness.results.records import Verdict
from harness.toolchain.flash_image import build_flash_image
from testkit.benches import hil, session_on, virtual_target
from testkit.data import ROOT
from testkit.qemu import qemu_target
from testkit.relay import relays_to

CHECKS = [
    *("toolchain", "power", "probe", "jtag-idcode", "halt", "ram", "load", "uart"),
    *("baud-clock", "cycle-counter", "npu-identity", "opcodes", "flash"),
]
JTAG_CHECKS = ["probe", "jtag-idcode", "halt"]


def examine(folder, target, write_flash=False):
    with contextlib.chdir(folder), session_on(folder, target) as session:
        return run_checks(session.board, write_flash)


def without_jtag(folder, board=None, **virtual):
    (folder / "runner.bin").write_bytes(build_flash_image(load_spec({})))
    virtual |= {"jtag": False, "flash_image": "runner.bin"}
    return virtual_target(board, virtual, without=["PyOCDDriver"])


def on_port(path):
    return {
        "resources": {"NpuBoard": {"reply_timeout": 0.2}, "RawSerialPort": {"port": path}},
        "drivers": {"SerialDriver": {}, "NpuStrategy": {}},
    }


def checks_that(result, verdict):
    return [case.name for case in result.cases if case.verdict is verdict]


def assert_sound(result, not_fitted=()):
    assert (result.bench_error, result.verdict) == (None, Verdict.PASS)
    assert [case.name for case in result.cases] == CHECKS
    assert checks_that(result, Verdict.NOT_RUN) == list(not_fitted)
    assert all("not fitted" in text for text in result.not_checked)


def assert_broken(result, check, *phrases):
    assert [case.name for case in result.cases] == CHECKS[: CHECKS.index(check) + 1], result.bench_error
    assert (checks_that(result, Verdict.ERROR), result.verdict) == ([check], Verdict.ERROR)
    for phrase in phrases:
        assert phrase in result.bench_error


def test_a_sound_board_passes_every_check_through_noise_and_slow_memory(tmp_path):
    virtual = {"paced": True, "defects": ["boot-noise", "jtag-busy"], "read_latency": 9, "jitter": 20}
    result = examine(tmp_path, virtual_target(virtual=virtual), write_flash=True)
    assert_sound(result)
    assert "erased, programmed and restored" in result.notes[-1]


def test_without_jtag_the_resident_runner_does_the_work(tmp_path):
    assert_sound(examine(tmp_path, without_jtag(tmp_path)), JTAG_CHECKS)


def test_qemu_lacks_much_and_is_sound(tmp_path):
    lacks = [*JTAG_CHECKS, "baud-clock", "npu-identity", "opcodes", "flash"]
    assert_sound(examine(tmp_path, qemu_target(64)), lacks)


def test_the_command_stops_at_the_broken_check_with_status_3(tmp_path):
    done = hil(tmp_path, "doctor", "--defect", "wrong-idcode")
    assert (done.status, done.report["verdict"]) == (3, "error")
    cases = [(case["name"], case["verdict"]) for case in done.report["cases"]]
    assert cases == [("toolchain", "pass"), ("power", "pass"), ("probe", "pass"), ("jtag-idcode", "error")]
    assert "read IDCODE 0x13727093, expected 0xdeadbeef" in done.text
    assert done.text.count("not reached") == len(CHECKS) - len(cases)


@pytest.mark.parametrize(
    ("defect", "check", "phrases"),
    [
        ("jtag-open", "jtag-idcode", ["no TAP answers"]),
        ("ram-data-line", "ram", ["sdram: data line 5 stuck low"]),
        ("ram-address-line", "ram", ["sdram: address line 22 "]),
        ("uart-rx-open", "uart", ["host-to-board"]),
        ("npu-absent", "npu-identity", ["IP_ID 0x00000000"]),
        ("stuck-lane", "opcodes", ["from CONV2D, DEPTHWISE3X3, FULLY_CONNECTED;"]),
        ("flash-write-protected", "flash", ["write-protected"]),
    ],
)
def test_each_defect_is_named_at_its_check(tmp_path, defect, check, phrases):
    target = virtual_target({"reply_timeout": 4}, {"defects": [defect]})
    assert_broken(examine(tmp_path, target), check, *phrases)


def test_a_cycle_counter_that_returns_0_is_found(tmp_path):
    """After https://github.com/pulp-platform/pulpissimo/issues/291"""
    result = examine(tmp_path, virtual_target(virtual={"defects": ["cycle-counter-stopped"]}))
    assert_broken(result, "cycle-counter", "mcycle moved by 0 ")


def test_a_wrong_clock_is_measured_and_the_advice_mends_it(tmp_path):
    virtual = {"defects": ["uart-wrong-baud"]}
    result = examine(tmp_path, virtual_target(virtual=virtual))
    assert_broken(result, "baud-clock", "found 307,200 baud", "`core_hz: 8000000`", "`baud: 460800`")
    advice = yaml.safe_load("\n".join(result.bench_error.split("`")[1::2]))
    assert_sound(examine(tmp_path, virtual_target(advice, virtual)))


@pytest.mark.parametrize(
    ("virtual", "check", "phrase", "not_run"),
    [
        ({"defects": ["ram-address-line"]}, "ram", "address line 22 ", []),
        ({"defects": ["uart-rx-open"]}, "uart", "host-to-board", ["ram", "load"]),
        ({"core_hz": 14_000_000}, "baud-clock", "`core_hz: 14000000`", []),
    ],
)
def test_defects_are_named_without_jtag_too(tmp_path, virtual, check, phrase, not_run):
    result = examine(tmp_path, without_jtag(tmp_path, {"reply_timeout": 4}, **virtual))
    assert_broken(result, check, phrase)
    assert checks_that(result, Verdict.NOT_RUN) == JTAG_CHECKS + not_run


def test_a_missing_compiler_is_the_first_check(tmp_path, monkeypatch):
    monkeypatch.setenv("HIL_CC", "no-such-gcc")
    assert_broken(examine(tmp_path, virtual_target()), "toolchain", "HIL_CC names no-such-gcc")


@pytest.fixture
def dead_port():
    ends = os.openpty()
    yield os.ttyname(ends[1])
    for end in ends:
        os.close(end)


def test_a_port_that_another_process_holds_names_it(tmp_path, dead_port):
    with open(dead_port, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOCTTY)) as port:
        holder = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stdout=port)
    try:
        result = examine(tmp_path, on_port(dead_port))
    finally:
        holder.communicate(b"\n", timeout=60)
    assert_broken(result, "uart", f"is busy: process {holder.pid} ", "close the terminal")


@pytest.mark.parametrize(("number", "remedy"), [(13, "usermod -aG dialout"), (16, "close the terminal")])
def test_a_port_that_will_not_open_gets_its_remedy(tmp_path, dead_port, monkeypatch, number, remedy):
    really_open = os.open

    def refuse(path, *arguments, **options):
        if path == dead_port:  # root, as which CI may run, is never refused
            raise OSError(number, os.strerror(number))
        return really_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", refuse)
    assert_broken(examine(tmp_path, on_port(dead_port)), "uart", remedy)


def test_the_verilator_example_works_with_the_virtual_board_in_its_place(tmp_path):
    """So too OpenOCD, and a bench with no power switch. Like upstream's model, the relay ends at "quit"."""
    target = yaml.safe_load((ROOT / "examples/boards/verilator.yaml").read_text())["targets"]["verilator"]
    baud = target["resources"]["NpuBoard"]["baud"]
    with contextlib.closing(VirtualProcess(VirtualSettings(powered=True))) as board:
        jtag, uart = relays_to(board, baud)
        target["drivers"]["RiscvOpenOCDDriver"]["bitbang_port"] = jtag.port
        target["resources"]["NetworkSerialPort"]["port"] = uart.port
        target["resources"]["NpuBoard"] |= {"reply_timeout": 20, "npu_timeout": 60}
        assert_sound(examine(tmp_path, target), ["power", "baud-clock"])
        assert jtag.is_alive()
        for relay in (jtag, uart):
            relay.listener.shutdown(socket.SHUT_RDWR)
