"""hil_pins.h around a small design under Verilator, and the resource that runs a simulator."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import serial

from harness.bench.access import open_board
from harness.bench.benchfile import read_bench_file
from harness.errors import BenchError, InputError
from testkit.benches import DIGIT_INPUTS, DIGITS, HIL, hil, write_bench
from testkit.data import ROOT

BAUD = 1_000_000  # the design's 24 clocks a bit
EVERY_BYTE = bytes(range(256)) + b"\xff\xff\xf0\xfa"
STAND_IN = f"cd {shlex.quote(str(ROOT))} && {shlex.quote(sys.executable)} -m testkit.relay"


def simulated_target(command, without=(), **settings):
    drivers = ("SimulatorPowerDriver", "SerialDriver", "RiscvOpenOCDDriver", "NpuStrategy")
    return {
        "resources": {"NpuBoard": {"baud": BAUD}, "SimulatedBoard": {"command": command, **settings}},
        "drivers": {name: {} for name in drivers if name not in without},
    }


@contextlib.contextmanager
def strategy_for(folder, command, **settings):
    with open_board(
        read_bench_file(write_bench(folder, soc=simulated_target(command, **settings))), "soc"
    ) as board:
        yield board.strategy


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    """Built as the guide says, but unoptimised, which is quicker."""
    folder = tmp_path_factory.mktemp("echo_soc")
    include = subprocess.check_output([HIL, "include-dir"], text=True).strip()
    sources = [ROOT / "examples/soc" / name for name in ("echo_soc.sv", "bench.cpp")]
    options = ["-CFLAGS", f"-I{include}", "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0", "--Mdir", folder]
    subprocess.run(["verilator", "--cc", "--exe", "--build", *options, *sources], check=True, timeout=600)
    strict = ["g++", "-std=c++14", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-x", "c++"]
    subprocess.run([*strict, f"{include}/hil_pins.h"], check=True, timeout=600)
    return shlex.quote(str(folder / "Vecho_soc"))


@pytest.fixture(scope="module")
def powered(design, tmp_path_factory):
    with strategy_for(tmp_path_factory.mktemp("bench"), design) as strategy:
        strategy.power_on()
        yield strategy


def port_of(strategy, **settings):
    return serial.serial_for_url(f"rfc2217://127.0.0.1:{strategy.power.board.port}?timeout=30", **settings)


def echo(strategy, data):
    strategy.line.write(data)
    heard, deadline = b"", time.monotonic() + 30
    while len(heard) < len(data) and time.monotonic() < deadline:
        heard += strategy.line.read(1)
    return heard


def is_served(port, host="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((host, port)) == 0


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("baud", "stop_bits", "intact"),
    [(BAUD, 2, True), (BAUD * 98 // 100, 2, True), (BAUD, 1, False), (BAUD * 9 // 10, 2, False)],
)
def test_the_uart_is_a_plain_wire_that_obeys_the_host(powered, baud, stop_bits, intact):
    with port_of(powered, baudrate=baud, stopbits=stop_bits, timeout=30) as port:
        port.write(EVERY_BYTE)
        size = len(EVERY_BYTE) if intact else 100
        heard = port.read(size)
        assert len(heard) == size
        assert (heard == EVERY_BYTE[:size]) is intact


def test_a_format_that_the_wire_lacks_is_refused(powered):
    with pytest.raises(ValueError, match="parity"):
        port_of(powered, parity="E")


def test_openocd_reads_the_tap_and_may_come_again(powered):
    _, port = powered.power.board.bitbang
    script = (
        f"adapter driver remote_bitbang; remote_bitbang host 127.0.0.1; remote_bitbang port {port};"
        "gdb_port disabled; telnet_port disabled; tcl_port disabled; reset_config trst_only;"
        "jtag newtap soc tap -irlen 5; init; irscan soc.tap 1; echo id=[drscan soc.tap 32 0];"
        "irscan soc.tap 31; echo bypass=[drscan soc.tap 8 0x35]; shutdown"
    )
    for _ in range(2):
        said = subprocess.run(["openocd", "-c", script], capture_output=True, text=True, timeout=60).stderr
        assert "id=12345679" in said and "bypass=6a" in said, said


def test_trst_reaches_its_pin(powered):
    """In Shift-DR, TDO moves with TCK. After a reset it stands still."""

    def scan(pulse):
        clock = lambda tms: b"26" if tms else b"04"  # noqa: E731
        to_shift = b"".join(map(clock, (1, 1, 1, 1, 1, 0, 1, 0, 0)))
        with socket.create_connection(powered.power.board.bitbang, timeout=30) as client:
            client.sendall(to_shift + pulse + b"0R4" * 8 + b"Q")
            return client.makefile().read()

    assert scan(b"") == f"{0x79:08b}"[::-1]
    assert scan(b"tr") == "1" * 8


def test_a_client_with_nagle_is_not_kept_waiting(powered):
    """Its second write waits for the first to be acknowledged, which without TCP_QUICKACK takes 40 ms."""
    with socket.create_connection(powered.power.board.bitbang, timeout=30) as client:
        seconds = []
        for _ in range(60):
            started = time.monotonic()
            client.sendall(b"0")
            client.sendall(b"R")
            client.recv(1)
            seconds.append(time.monotonic() - started)
    assert min(seconds[30:]) < 0.03  # a connection's first packets are acknowledged at once anyway


def test_the_ports_listen_on_loopback_only(powered):
    board = powered.power.board
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    listening = {row[1] for row in rows if row[3] == "0A"}
    assert {f"0100007F:{port:04X}" for port in (board.port, board.bitbang[1])} <= listening


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.parametrize("fixed", [False, True])
def test_a_power_cycle_starts_it_anew_and_the_run_ends_it(design, tmp_path, fixed):
    settings = {"uart_port": free_port()} if fixed else {}
    command = f'test -f "$HIL_INCLUDE/hil_pins.h" && echo start >> starts && sleep 0.3 && {design}; true'
    with strategy_for(tmp_path, command, **settings) as strategy:
        strategy.power_timeout = 0.1  # start_timeout counts
        assert strategy.power_on()
        assert not strategy.power_on()
        strategy.line.open()
        assert echo(strategy, b"one") == b"one"
        strategy.drive("power", strategy.power, "cycle")
        assert echo(strategy, b"two") == b"two"
        port = strategy.power.board.port
        assert port == settings.get("uart_port", port)
    assert (tmp_path / "starts").read_text() == "start\n" * 2
    wait_for(lambda: not is_served(port))


def test_it_does_not_outlive_a_run_that_is_killed(design, tmp_path):
    port = free_port()
    write_bench(tmp_path, soc=simulated_target(f"{design}; true", jtag_port=port))
    with subprocess.Popen([HIL, "console", "--seconds", "100"], cwd=tmp_path) as run:
        try:
            wait_for(lambda: is_served(port))
        finally:
            os.kill(run.pid, signal.SIGKILL)
    wait_for(lambda: not is_served(port))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (
            "echo '%Error: no module'; exit 4",
            "the simulator ended with status 4: %Error: no module",
        ),
        ("./missing", "ended with status 127: .*missing"),
        ("sleep 100", r"did not open UART port \d+ and JTAG port \d+ within 1 s"),
    ],
)
def test_a_simulator_that_does_not_come_up_is_a_bench_error(tmp_path, command, said):
    with strategy_for(tmp_path, command, start_timeout=1 if "sleep" in command else 60) as strategy:
        with pytest.raises(BenchError, match=said):
            strategy.power_on()
        assert not strategy.power.get()


def test_another_program_on_its_port_is_not_taken_for_it(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        strategy_for(tmp_path, "sleep 100", uart_port=other.getsockname()[1]) as strategy,
        pytest.raises(BenchError, match="ports are not free"),
    ):
        strategy.power_on()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"command": None}, "`command` must be a shell command"),
        ({"command": ["a", "b"]}, "`command` must be a shell command"),
        ({"uart_port": 70_000}, "`uart_port` must be a port number"),
        ({"start_timeout": 0}, "`start_timeout` must be above 0"),
        ({"protocol": "telnet"}, "`protocol` must be rfc2217 or raw"),
        ({"host": "elsewhere"}, "host"),
        ({"without": ["SimulatorPowerDriver"]}, "needs the driver SimulatorPowerDriver"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, said):
    with pytest.raises(InputError, match=said), strategy_for(tmp_path, **{"command": "true"} | settings):
        pass


def test_it_cannot_be_called_physical(tmp_path):
    assert read_bench_file(ROOT / "examples/boards/simulated.yaml").boards["simulated"].kind == "simulated"
    target = simulated_target("true")
    target["resources"]["NpuBoard"]["kind"] = "physical"
    with pytest.raises(InputError, match="`kind` must be 'simulated'"):
        read_bench_file(write_bench(tmp_path, soc=target))


def test_a_run_reports_its_board_as_simulated(tmp_path):
    """The virtual board stands in for a SoC with a core."""
    target = simulated_target(STAND_IN, protocol="raw")
    target["resources"]["NpuBoard"] = {}
    write_bench(tmp_path, soc=target)
    done = hil(tmp_path, "run", DIGITS, "--inputs", DIGIT_INPUTS, "--limit", 2)
    assert done.status == 0, done.text
    assert "A pass on simulated boards says nothing about silicon" in done.text
    assert '"kind": "simulated"' in (tmp_path / "report.json").read_text()
    assert "physical" not in done.text
