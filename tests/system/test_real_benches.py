"""What real benches do to us: late boards, awkward power switches, and an NPU that ABORT hangs."""

import contextlib
import http.server
import os
import pty
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness.bench import driver_calls
from harness.bench.access import open_board
from harness.bench.benchfile import read_bench_file
from harness.bench.virtual_drivers import VirtualProcess
from harness.boards.ports import load_spec
from harness.boards.virtual import VirtualSettings
from harness.bringup.doctor.run import run_checks
from harness.errors import BenchError, InputError
from harness.inputs.sets import RandomInputs
from harness.npu.registers import Register
from harness.npu.result import ResultCode
from harness.results.records import Verdict
from harness.toolchain.flash_image import build_flash_image
from harness.workloads.conformance.registers import probe_job
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on, virtual_target, write_bench


@pytest.fixture(scope="module")
def process():
    """A board that no driver of ours controls."""
    with contextlib.closing(VirtualProcess(VirtualSettings())) as process:
        yield process


def desk(process, resources=None, strategy=None, **drivers):
    wires = {
        "NpuBoard": {"kind": "virtual", "patience": 20, "npu_patience": 120},
        "RawSerialPort": {"port": process.endpoints["serial"]},
        "NetworkCmsisDapProbe": {"host": "127.0.0.1", "port": process.endpoints["dap_port"]},
    }
    drivers = {"SerialDriver": {}, "PyOCDDriver": {}} | drivers | {"NpuStrategy": strategy or {}}
    return {"resources": wires | (resources or {}), "drivers": drivers}


def run_digits(session):
    package = obtain_package(DIGITS)
    return ModelWorkload("digits", package, RandomInputs(package.input.size, 1, 0, "")).run(session)


def test_doctor_waits_for_a_board_that_comes_up_late(tmp_path):
    target = virtual_target(virtual={"boot_seconds": 2})
    with contextlib.chdir(tmp_path), session_on(tmp_path, target) as session:
        result = run_checks(session.board)
    assert (result.bench_error, result.verdict) == (None, Verdict.PASS)


def test_a_board_later_than_boot_timeout_is_given_up(tmp_path):
    target = virtual_target(virtual={"boot_seconds": 600}, drivers={"NpuStrategy": {"boot_timeout": 0.3}})
    with session_on(tmp_path, target) as session, pytest.raises(BenchError, match=r"no TAP.*boot_timeout"):
        session.board.connect()


def test_a_resident_runner_may_be_later_than_a_reply(tmp_path):
    (tmp_path / "runner.bin").write_bytes(build_flash_image(load_spec({})))
    virtual = {"boot_seconds": 2.5, "jtag": False, "flash_image": "runner.bin"}
    drivers = {"NpuStrategy": {"boot_timeout": 60}}
    with session_on(tmp_path, virtual_target({"patience": 1}, virtual, drivers, ["PyOCDDriver"])) as session:
        session.board.connect()


@pytest.mark.parametrize("value", [-1, "soon", True, float("nan")])
def test_a_bad_timeout_is_refused(tmp_path, value):
    target = virtual_target(drivers={"NpuStrategy": {"power_timeout": value}})
    with pytest.raises(InputError, match="power_timeout is 0 to"), session_on(tmp_path, target):
        pass


def test_a_power_command_that_hangs_is_announced_and_ended(process, tmp_path, monkeypatch):
    monkeypatch.setattr(driver_calls, "NOTICE_SECONDS", 0.1)
    switch = {"cmd_on": f"sh -c 'echo $$ > {tmp_path}/pid; exec sleep 100'", "cmd_off": "true"}
    target = desk(process, strategy={"power_timeout": 2}, ExternalPowerDriver=switch)
    said, handler = [], signal.getsignal(signal.SIGALRM)
    with (
        open_board(read_bench_file(write_bench(tmp_path, desk=target)), "desk", said.append) as board,
        pytest.raises(BenchError, match=r"power: ExternalPowerDriver\.on did not end within 2 s"),
    ):
        board.connect()
    assert "desk: waiting up to 2 s for ExternalPowerDriver.on" in said
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()
    assert signal.getsignal(signal.SIGALRM) == handler


def test_pdudaemon_which_cannot_be_read(process, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Daemon(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            action = self.path.partition("?")[0].removeprefix("/power/control/")
            for state in ("off", "on") if action == "reboot" else (action,):
                process.command(f"power {state}")
            self.send_response_only(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Daemon) as server, contextlib.ExitStack() as stack:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        stack.callback(server.shutdown)
        outlet = {"PDUDaemonPort": {"host": f"127.0.0.1:{server.server_port}", "pdu": "rack", "index": 1}}
        stack.enter_context(contextlib.chdir(tmp_path))
        session = stack.enter_context(
            session_on(tmp_path, desk(process, outlet, PDUDaemonDriver={"delay": 0.0}))
        )
        assert run_checks(session.board).bench_error is None


def pytest_with_a_manual_switch(process, folder, **pipes):
    process.command("power off")
    (folder / "test_it.py").write_text(
        f"def test_it(board):\n    board.run_model({str(DIGITS)!r}, random=1)\n"
    )
    bench = write_bench(folder, desk=desk(process, ManualPowerDriver={}))
    return subprocess.Popen([sys.executable, "-m", "pytest", "--lg-env", bench], cwd=folder, **pipes)


def test_a_manual_switch_asks_at_pytests_terminal(process, tmp_path):
    ours, theirs = pty.openpty()
    with pytest_with_a_manual_switch(process, tmp_path, stdin=theirs, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        shown = b""
        try:
            while b"ON and press enter" not in shown:
                assert select.select([ours], [], [], 120)[0], shown
                shown += os.read(ours, 4096)
            process.command("power on")
            os.write(ours, b"\n")
            assert run.wait(120) == 0
        finally:
            run.kill()
            os.close(ours)


def test_a_manual_switch_with_nobody_to_ask_says_so(process, tmp_path):
    with pytest_with_a_manual_switch(
        process, tmp_path, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as run:
        assert b"ManualPowerDriver.on asks a person" in run.communicate(timeout=120)[0]


def test_with_no_reset_wire_a_job_that_was_left_running_is_waited_for(tmp_path):
    slow = {"paced": True, "npu_hz": 1_000_000, "read_latency": 10_000, "write_latency": 10_000}
    settings = VirtualSettings(powered=True, defects=["abort-hangs"], **slow)
    with (
        contextlib.closing(VirtualProcess(settings)) as process,
        session_on(tmp_path, desk(process)) as session,
    ):
        board = session.board
        board.connect()
        job = probe_job(board.spec)
        board.run_job(job.job_base, job.job_count, 1, job.memory)
        assert board.recover_npu() == "waiting for the job to end"
        assert board.read_register(Register.RESULT_CODE) == ResultCode.DONE


def test_a_hung_npu_is_reset_by_wire_before_any_abort(tmp_path):
    with session_on(tmp_path) as session:
        assert list(session.board.ladder(for_npu=True))[:2] == ["the reset line", "a power cycle"]


def test_a_hung_npu_behind_a_slow_bus_is_not_blamed_on_the_firmware(tmp_path):
    waits = {"sram": 11, "sdram": 24, "registers": 12}
    target = virtual_target(virtual={"cpu_model": "hazard3", "cpu_wait_states": waits})
    with session_on(tmp_path, target) as session:
        session.board.connect()
        session.board.strategy.power.process.command("hang-npu")
        result = run_digits(session)
    assert (result.verdict, result.bench_error) == (Verdict.FAIL, None)
    assert result.recoveries[0].startswith("the NPU hung; recovered by the reset line")
