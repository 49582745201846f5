"""Benches with other wires: no JTAG, OpenOCD, labgrid's stock drivers, no power switch, an FPGA."""

import contextlib
import hashlib
import http.server
import shlex
import subprocess
import sys
import threading
from xml.etree import ElementTree

import pytest

from harness.bench.virtual_drivers import VirtualProcess
from harness.boards.virtual import VirtualSettings
from harness.bringup.flash import flash_board
from harness.errors import BenchError, InputError
from harness.inputs.sets import RandomInputs
from harness.npu.registers import TIMEOUT_AFTER_RESET, Register
from harness.results.records import Verdict
from harness.suite import tests as suite
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, hil, session_on, virtual_target, write_bench
from testkit.data import measurements_file, public_model

DESIGN = b"a design"


def run_digits(session):
    package = obtain_package(DIGITS)
    result = ModelWorkload("digits", package, RandomInputs(package.input.size, 1, 0, "")).run(session)
    assert (result.verdict, result.recoveries) == (Verdict.PASS, []), result.bench_error
    return result


def resets_the_npu(board, reset):
    board.write_register(Register.TIMEOUT_CYCLES, 12345)
    reset()
    return {12345: False, TIMEOUT_AFTER_RESET: True}[board.read_register(Register.TIMEOUT_CYCLES)]


@pytest.fixture(scope="module")
def fpga():
    """A board that no driver of ours controls."""
    with contextlib.closing(VirtualProcess(VirtualSettings(needs_bitstream=True))) as process:
        yield process


def control(board, words):
    port = board.endpoints["control_port"]
    return f"{shlex.quote(sys.executable)} -m harness.virtual.control {port} {words}"


def desk_target(board, resources=None, **drivers):
    wires = {
        "NpuBoard": {"kind": "virtual", "reply_timeout": 20, "npu_timeout": 120},
        "RawSerialPort": {"port": board.endpoints["serial"]},
        "NetworkCmsisDapProbe": {"host": "127.0.0.1", "port": board.endpoints["dap_port"]},
    }
    strategy = {"NpuStrategy": drivers.pop("NpuStrategy", {})}
    return {
        "resources": wires | (resources or {}),
        "drivers": {"SerialDriver": {}, "PyOCDDriver": {}} | drivers | strategy,
    }


@contextlib.contextmanager
def reset_relay(board):
    class Relay(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            if self.rfile.read(int(self.headers["Content-Length"])) == b"released":
                board.command("reset")
            self.send_response_only(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/"
            yield {"HttpDigitalOutput": {"url": url, "body_asserted": "held", "body_deasserted": "released"}}
        finally:
            server.shutdown()


def test_stock_serial_power_and_reset_drivers_with_a_bitstream_command(fpga, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    fpga.command("power off")
    (tmp_path / "my soc.bit").write_bytes(DESIGN)
    switch = {"cmd_on": control(fpga, "power on"), "cmd_off": control(fpga, "power off"), "delay": 0.0}
    drivers = {
        "ExternalPowerDriver": switch,
        "HttpDigitalOutputDriver": {},
        "DigitalOutputResetDriver": {"delay": 0.0},
        "NpuStrategy": {"bitstream": "my soc.bit", "bitstream_command": control(fpga, "bitstream {}")},
    }
    with reset_relay(fpga) as relay, session_on(tmp_path, desk_target(fpga, relay, **drivers)) as session:
        board = session.board
        assert run_digits(session).board.bitstream_sha256 == hashlib.sha256(DESIGN).hexdigest()
        assert type(board.strategy.reset).__name__ == "DigitalOutputResetDriver"
        assert resets_the_npu(board, board.reset)

        (tmp_path / "my soc.bit").write_bytes(b"rebuilt")
        assert resets_the_npu(board, board.ladder()["a power cycle"])
        assert board.info.bitstream_sha256 == hashlib.sha256(b"rebuilt").hexdigest()

        (tmp_path / "my soc.bit").write_bytes(b"")
        with pytest.raises(BenchError, match=r"bitstream: .* ended with status 2: .*missing or empty"):
            board.ladder()["a power cycle"]()


def test_with_no_power_switch_a_debug_reset_leaves_the_npu_as_it_was(fpga, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fpga.command("power on")
    fpga.command(f"bitstream {__file__}")
    with session_on(tmp_path, desk_target(fpga), reset_each=True) as session:
        board = session.board
        assert any("a debug reset leaves the NPU as it was" in note for note in run_digits(session).notes)
        assert not resets_the_npu(board, board.reset)
        assert not board.can_reset
        assert board.npu_age.resets == 0
        assert [case.name for case in flash_board(session).cases] == ["verify", "boot"]

    only_uart = desk_target(fpga)
    del only_uart["drivers"]["PyOCDDriver"]
    with session_on(tmp_path, only_uart) as session:
        run_digits(session)
        assert flash_board(session).not_checked[0].startswith("booting: the bench has no reset line")


def test_the_whole_path_through_openocd_on_an_fpga_with_a_bootstrap_driver(tmp_path):
    (tmp_path / "soc.bit").write_bytes(DESIGN)
    drivers = {
        "RiscvOpenOCDDriver": {},
        "VirtualBitstreamDriver": {},
        "NpuStrategy": {"bitstream": "soc.bit"},
    }
    target = virtual_target(virtual={"needs_bitstream": True}, drivers=drivers, without=["PyOCDDriver"])
    with session_on(tmp_path, target) as session:
        assert run_digits(session).board.bitstream_sha256 == hashlib.sha256(DESIGN).hexdigest()
        assert resets_the_npu(session.board, session.board.ladder()["a power cycle"])
        package = obtain_package(public_model("kws_ref_model"))  # large enough to go over JTAG
        result = ModelWorkload("kws", package, RandomInputs(package.input.size, 1, 0, "")).run(session)
        assert (result.verdict, result.recoveries) == (Verdict.PASS, []), result.bench_error


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bitstream": "soc.bit"}, "goes with a bootstrap driver"),
        ({"bitstream": "soc.bit", "bitstream_command": "loader other.bit"}, "must name the bitstream as {}"),
        ({"bitstream": "soc.bit", "bitstream_command": "loader '{}"}, "No closing quotation"),
        ({"bitstream": 5, "bitstream_command": "loader {}"}, "'bitstream' must be"),
        ({"bitstream": "soc.bit", "bitstream_command": "loader {}"}, "soc.bit: No such file"),
    ],
)
def test_bitstream_settings_that_cannot_work_are_refused(tmp_path, settings, cause):
    target = virtual_target(drivers={"NpuStrategy": settings})
    with pytest.raises(InputError, match=cause), session_on(tmp_path, target) as session:
        run_digits(session)


def test_a_board_without_jtag_is_exported_to_once_and_then_runs_the_whole_suite(tmp_path):
    target = virtual_target(virtual={"jtag": False, "flash_image": "image.bin"}, without=["PyOCDDriver"])
    write_bench(tmp_path, virtual=target)
    assert hil(tmp_path, "flash", DIGITS, "--export", "image.bin", report=False).status == 0
    with session_on(tmp_path, target) as session:
        run_digits(session)
        assert session.board.strategy.loads == 0

    (tmp_path / "test_board.py").write_text("from harness.suite.tests import *\n")
    (tmp_path / "workloads.yaml").write_text(
        "version: 1\nworkloads:\n"
        f"  - {{name: kws, model: '{public_model('kws_ref_model')}', random: 1}}\n"
        f"  - {{name: vectors, jobs: '{measurements_file('vectors.jsonl')}'}}\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "--lg-env", "boards.yaml", "--junitxml", "junit.xml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-5000:]
    cases = list(ElementTree.parse(tmp_path / "junit.xml").iter("testcase"))
    assert not [case for case in cases if case.find("skipped") is not None]
    assert "deselected" not in done.stdout
    shipped = {name for name in vars(suite) if name.startswith("test_")}
    assert {case.get("name").partition("[")[0] for case in cases} == shipped
