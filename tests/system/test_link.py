"""The link to a UART that is as harsh as the chip's."""

import contextlib
import lzma
import random
import socket

import pytest
import serial

from harness.bench.virtual_drivers import VirtualProcess
from harness.boards.virtual import VirtualSettings
from harness.bringup.doctor.run import run_checks
from harness.inputs.sources import random_inputs
from harness.results.records import Verdict
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on, virtual_target
from testkit.data import ROOT
from testkit.relay import Relay

FREE_RAM = 0x3800_0000
RELEASED_FLASH = ROOT / "testkit/released/flash.bin.xz"
SLOWEST = {"cpu_model": "hazard3", "cpu_wait_states": {"sram": 11, "sdram": 24, "registers": 12}}


def resends_for(board, *streams):
    board.connect()
    before = board.wire.traffic.retries
    for data in streams or [random.Random(0).randbytes(5000)]:
        board.write(FREE_RAM, data)
        assert board.read(FREE_RAM, len(data)) == data
    return board.wire.traffic.retries - before


@pytest.mark.parametrize("share", [0.96, 1.04])
def test_both_ends_may_be_two_percent_off(tmp_path, share):
    with session_on(tmp_path, virtual_target(virtual={"core_hz": round(24e6 * share)})) as session:
        assert resends_for(session.board) == 0


def test_the_fifo_holds_behind_slow_memory(tmp_path):
    rng = random.Random(0)
    streams = rng.randbytes(8000), bytes(8000), bytes(rng.choices(b"\0\7", k=8000))
    with session_on(tmp_path, virtual_target(SLOWEST)) as session:
        assert resends_for(session.board, *streams) == 0


def test_the_released_runner_in_flash_runs_a_model_behind_slow_memory(tmp_path):
    (tmp_path / "flash.bin").write_bytes(lzma.decompress(RELEASED_FLASH.read_bytes()))
    target = virtual_target(SLOWEST, {"jtag": False, "flash_image": "flash.bin"}, without=["PyOCDDriver"])
    with session_on(tmp_path, target) as session:
        package = obtain_package(DIGITS)
        result = ModelWorkload("digits", package, random_inputs(package.input, 2, 0)).run(session)
    assert (result.verdict, result.recoveries) == (Verdict.PASS, [])


@contextlib.contextmanager
def behind_a_server_at_8n1(folder, **settings):
    with contextlib.closing(VirtualProcess(VirtualSettings(powered=True))) as board:
        server = Relay(lambda: serial.Serial(board.endpoints["serial"], 921_600))
        resources = {
            "NpuBoard": {"kind": "virtual", "reply_timeout": 4} | settings,
            "NetworkSerialPort": {"host": "127.0.0.1", "port": server.port, "protocol": "raw"},
            "NetworkCmsisDapProbe": {"host": "127.0.0.1", "port": board.endpoints["dap_port"]},
        }
        drivers = {"SerialDriver": {}, "PyOCDDriver": {}, "NpuStrategy": {}}
        with session_on(folder, {"resources": resources, "drivers": drivers}) as session:
            yield session.board
        server.listener.shutdown(socket.SHUT_RDWR)


def test_a_raw_tcp_port_works_with_one_stop_bit(tmp_path):
    with behind_a_server_at_8n1(tmp_path, reply_timeout=20) as board:
        assert resends_for(board) == 0


def test_doctor_names_a_line_with_one_stop_bit(tmp_path):
    with contextlib.chdir(tmp_path), behind_a_server_at_8n1(tmp_path, stop_bits=2) as board:
        error = run_checks(board, False).bench_error
    assert "loses bytes that come back to back" in error and "`stop_bits: 1`" in error


def test_a_local_port_is_set_up_once_and_for_low_latency(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(serial.Serial, "set_low_latency_mode", lambda port, on: calls.append(on))
    with session_on(tmp_path) as session:
        session.board.connect()
        assert calls == [True]
        monkeypatch.setattr(serial.Serial, "_reconfigure_port", lambda port: calls.append("set up"))
        resends_for(session.board)
    assert calls == [True]
