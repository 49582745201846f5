"""Our client, and real OpenOCD and GDB, against the virtual board's process."""

import random
import re
import shlex
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from harness.bench.virtual_drivers import VirtualProcess
from harness.boards.virtual import VirtualSettings
from harness.debug.cable import Cable
from harness.debug.cmsis_dap import CmsisDapPort, open_probe
from harness.debug.dap_tcp import REQUEST, RESPONSE, frame, receive_packet
from harness.debug.loader import load
from harness.debug.openocd import open_openocd
from harness.debug.probes import open_link
from harness.errors import BenchError
from harness.npu.descriptor import Span
from harness.toolchain.gcc import find_gcc
from tests.unit.debug.rig import PublicOnly

SDRAM = Span(0x3800_0000, 64 << 20)
HIL = [sys.executable, "-c", "from harness.cli.app import main; main()"]
PROGRAM = """
    .globl _start
_start: li a0, 0
        li a1, 10
again:  add a0, a0, a1
        addi a1, a1, -1
        bnez a1, again
summed: slli a0, a0, 1
        nop
doubled: addi a0, a0, 1
done:   j done
"""


def start(**settings: object) -> closing[VirtualProcess]:
    return closing(VirtualProcess(VirtualSettings.model_validate({"powered": True, **settings})))


def probe_of(board: VirtualProcess) -> str:
    return f"tcp:127.0.0.1:{board.endpoints['dap_port']}"


def image(size: int, seed: int) -> bytes:
    return random.Random(seed).randbytes(size)


def openocd_command(board: VirtualProcess, *commands: str, gdb_port: str = "disabled") -> list[str]:
    setup = (
        f"gdb_port {gdb_port}; telnet_port disabled; tcl_port disabled; adapter driver remote_bitbang; "
        f"remote_bitbang host 127.0.0.1; remote_bitbang port {board.endpoints['bitbang_port']}; "
        "jtag newtap retrosoc cpu -irlen 5 -expected-id 0xdeadbeef; "
        "target create retrosoc.cpu riscv -chain-position retrosoc.cpu"
    )
    return ["openocd", "-c", "; ".join([setup, *commands])]


def run(command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120
    )


@pytest.fixture(scope="module")
def board() -> Iterator[VirtualProcess]:
    with start() as board:
        yield board


@pytest.fixture(scope="module")
def slow_board() -> Iterator[VirtualProcess]:
    with start(defects=["jtag-busy"], dap_packet_bytes=64) as board:
        yield board


@pytest.fixture(params=["board", "slow_board"])
def either_board(request: pytest.FixtureRequest) -> VirtualProcess:
    return request.getfixturevalue(request.param)


def test_openocd_verifies_what_our_client_loads(either_board: VirtualProcess, tmp_path: Path) -> None:
    data = image(9001, seed=1)
    with closing(open_probe(probe_of(either_board))) as port:
        load(port, [(SDRAM.address + 3, data)], [SDRAM])
    verify = openocd_command(
        either_board, "init", f"echo [verify_image a.bin {SDRAM.address + 3} bin]", "shutdown"
    )
    (tmp_path / "a.bin").write_bytes(data)
    good = run(verify, tmp_path)
    assert (good.returncode, "verified 9001 bytes" in good.stdout) == (0, True), good.stdout


def test_openocd_examines_halts_loads_and_verifies(board: VirtualProcess, tmp_path: Path) -> None:
    data = image(4002, seed=2)
    (tmp_path / "a.bin").write_bytes(data)
    (tmp_path / "b.bin").write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    steps = [
        f"echo [{step} {SDRAM.address} bin]"
        for step in ("load_image a.bin", "verify_image a.bin", "verify_image b.bin")
    ]
    log = run(openocd_command(board, "init", "halt", *steps, "shutdown"), tmp_path).stdout
    for line in (
        "datacount=1 progbufsize=2",
        "found 1 harts",
        "XLEN=32",
        "verified 4002 bytes",
        "checksum mismatch",
    ):
        assert line in log
    assert re.findall(r"diff \d+ address (\w+)", log) == [f"{SDRAM.address + 4001:#x}"]
    with closing(open_probe(probe_of(board))) as port:
        port.halt()
        assert port.read(SDRAM.address, len(data)) == data


def test_gdb_stops_at_software_and_hardware_breakpoints(board: VirtualProcess, tmp_path: Path) -> None:
    (tmp_path / "sum.S").write_text(PROGRAM)
    flags = ["-march=rv32imac", "-mabi=ilp32", "-nostdlib", "-g", f"-Wl,-N,-Ttext={SDRAM.address:#x}"]
    find_gcc().run([*flags, "sum.S", "-o", "sum.elf"], tmp_path)
    show = 'printf "stop: a0=%d cause=%d\\n", $a0, $dcsr >> 6 & 7'
    script = [
        "set remotetimeout 60",
        f"target extended-remote | {shlex.join(openocd_command(board, gdb_port='pipe'))}",
        *("monitor reset halt", "load", "break *summed", "hbreak *doubled"),
        *("continue", show, "continue", show, "delete", "stepi", show),
    ]
    log = run(
        ["gdb-multiarch", "-nx", "-batch", "sum.elf", *(f"-ex={line}" for line in script)], tmp_path
    ).stdout
    stops = re.findall(r"stop: a0=(\d+) cause=(\d)", log)
    assert stops[:2] == [("55", "1"), ("110", "2")], log  # by ebreak, then by a trigger
    assert stops[2][0] == "111"


def test_both_ways_in_run_a_program_after_a_power_cycle(board: VirtualProcess) -> None:
    double_a0_and_spin = bytes.fromhex("13151500 6f000000")
    bitbang = "127.0.0.1", board.endpoints["bitbang_port"]
    for connect in (
        lambda: open_probe(probe_of(board)),
        lambda: open_openocd(remote_bitbang=bitbang, idcode=0xDEADBEEF),
    ):
        with closing(connect()) as port:
            port.halt()
            board.command("power off")
            with pytest.raises(BenchError, match="jtag-idcode"):
                port.halt()
            board.command("power on")
            port.reset(halt=True)
            load(port, [(SDRAM.address, double_a0_and_spin)], [SDRAM])
            port.write_register("a0", 21)
            port.resume(SDRAM.address)
            port.halt()
            assert (port.read_register("a0"), port.read_register("pc")) == (42, SDRAM.address + 4)


def test_the_public_fallback_loads_the_same_bytes(slow_board: VirtualProcess) -> None:
    data = image(301, seed=3)
    with closing(CmsisDapPort(Cable(PublicOnly(open_link(probe_of(slow_board))), 1_000_000))) as port:
        load(port, [(SDRAM.address, data)], [SDRAM])
    with closing(open_probe(probe_of(slow_board))) as port:
        assert port.read(SDRAM.address, len(data)) == data


@contextmanager
def unplugged_after(packets: int, board: VirtualProcess) -> Iterator[str]:
    def relay() -> None:
        requests, replies = bytearray(), bytearray()
        address = "127.0.0.1", board.endpoints["dap_port"]
        with listener.accept()[0] as host, socket.create_connection(address, 30) as probe:
            for _ in range(packets):
                probe.sendall(frame(receive_packet(host, requests, REQUEST), REQUEST))
                host.sendall(frame(receive_packet(probe, replies, RESPONSE), RESPONSE))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        yield f"tcp:127.0.0.1:{listener.getsockname()[1]}"
        thread.join(30)


def test_a_probe_lost_in_mid_load_is_named_and_the_next_load_mends_it(board: VirtualProcess) -> None:
    data = image(32 << 10, seed=4)
    with (
        unplugged_after(120, board) as probe_id,
        closing(open_probe(probe_id)) as port,
        pytest.raises(BenchError, match=r"^probe: "),
    ):
        load(port, [(SDRAM.address, data)], [SDRAM])
    with closing(open_probe(probe_of(board))) as port:
        port.halt()
        half_loaded = port.read(SDRAM.address, len(data))
        assert half_loaded[:1000] == data[:1000] and half_loaded != data
        load(port, [(SDRAM.address, data)], [SDRAM])


def test_a_stuck_ram_bit_is_found_at_its_first_address() -> None:
    """After https://github.com/pyocd/pyOCD/pull/1702"""
    data = bytearray(1000)
    data[600] = data[800] = 0xFF
    with (
        start(defects=["ram-data-line"]) as board,
        closing(open_probe(probe_of(board))) as port,
        pytest.raises(BenchError, match=r"load: read back 0xdf at 0x38000258, expected 0xff \(2 of"),
    ):
        load(port, [(SDRAM.address, bytes(data))], [SDRAM])


def test_probe_server_relays_one_run_after_another(board: VirtualProcess) -> None:
    command = [*HIL, "probe-server", "--probe", probe_of(board), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            served = server.stdout.readline().split()[-1]
            assert served.startswith("tcp:127.0.0.1:")
            with socket.create_connection(("127.0.0.1", int(served.split(":")[-1])), 30) as stranger:
                stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
                assert stranger.recv(100) == b""
            data = image(5000, seed=5)
            with closing(open_probe(served)) as port:
                with pytest.raises(BenchError, match=r"probe: .*no other run"):
                    open_probe(served)
                load(port, [(SDRAM.address, data)], [SDRAM])
            with closing(open_probe(served)) as port:
                assert port.read(SDRAM.address, len(data)) == data
        finally:
            server.terminate()
    assert server.returncode == 0
