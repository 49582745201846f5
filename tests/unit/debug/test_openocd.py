"""The OpenOCD child: its configuration, quoting and lifetime."""

import os
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest

from harness.bench.access import open_board
from harness.bench.benchfile import read_bench_file
from harness.debug import openocd_process
from harness.debug.openocd import open_openocd
from harness.debug.openocd_process import OpenOcdProcess, quote
from harness.errors import BenchError, InputError
from harness.virtual.jtag.debug_module import DebugModule
from harness.virtual.jtag.servers import WRONG_IDCODE, JtagServers
from harness.virtual.jtag.tap import Tap
from harness.virtual.jtag.timing import timing_of
from testkit.benches import write_bench
from testkit.processes import children_of, open_files
from tests.unit.debug.rig import RAM, core_with_ram, running_rig

AWKWARD = 'a b [shutdown] $x {"; é\\1'


def sockets_of(pid: int) -> int:
    return sum(file.startswith("socket:") for file in open_files(pid))


def test_text_stays_text() -> None:
    with closing(OpenOcdProcess("openocd", ["noinit"])) as openocd:
        for text in (AWKWARD, "", "two\nlines", "}{", "-x"):
            assert openocd.run(f"format <%s> {quote(text)}", "probe", "") == f"<{text}>"


def test_a_users_configuration_in_an_awkward_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    folder = tmp_path / AWKWARD
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    before = children_of(os.getpid())
    with running_rig() as rig:
        (folder / "board.cfg").write_text(
            f"adapter driver remote_bitbang\nremote_bitbang host 127.0.0.1\n"
            f"remote_bitbang port {rig.bitbang[1]}\ntelnet_port 0\nputs hello\n"
            "jtag newtap retrosoc cpu -irlen 5\ntarget create lp riscv -chain-position retrosoc.cpu\n"
        )
        with closing(
            open_openocd(config=[folder / "board.cfg"], adapter_serial=AWKWARD, idcode=None)
        ) as port:
            port.halt()
            port.write(RAM.address, b"hello")
            assert port.read(RAM.address, 5) == rig.memory.read(RAM.address, 5) == b"hello"
            sockets = sum(map(sockets_of, children_of(os.getpid()) - before))
            assert sockets == 1  # the bitbang connection: nothing listens
    assert children_of(os.getpid()) == before
    assert [path.name for path in folder.iterdir()] == ["board.cfg"]


def test_what_is_missing_is_named(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="needs an adapter"):
        open_openocd(idcode=None)
    with pytest.raises(BenchError, match=r"probe: .*Can't find .*absent\.cfg"):
        open_openocd(config=[tmp_path / "absent.cfg"], idcode=None)
    with pytest.raises(BenchError, match=r"probe: .*apt-get install openocd"):
        open_openocd(commands=["noinit"], idcode=None, executable=str(tmp_path / "openocd"))


def test_a_hung_openocd_is_ended(monkeypatch: pytest.MonkeyPatch) -> None:
    before = children_of(os.getpid())
    openocd = OpenOcdProcess("openocd", ["noinit"])
    monkeypatch.setattr(openocd_process, "TIMEOUT_S", 0.05)
    with pytest.raises(BenchError, match=r"probe: .*did not answer"):
        openocd.run("sleep 20000", "load", "")
    assert children_of(os.getpid()) == before


@pytest.mark.slow
def test_a_simulation_gets_its_reply_timeout_and_short_commands(tmp_path, monkeypatch) -> None:
    monkeypatch.setattr(openocd_process, "TIMEOUT_S", 0)  # as if every command took too long for hardware
    scripts, run = [], OpenOcdProcess.run
    monkeypatch.setattr(OpenOcdProcess, "run", lambda *call: scripts.append(call[1]) or run(*call))
    data = bytes(range(1, 251)) * 5
    with running_rig() as rig:
        resources = {
            "NpuBoard": {"kind": "simulated", "reply_timeout": 70},
            "RawSerialPort": {"port": str(tmp_path / "unused")},
        }
        drivers = {
            "SerialDriver": {},
            "RiscvOpenOCDDriver": {"bitbang_port": rig.bitbang[1]},
            "NpuStrategy": {},
        }
        bench = read_bench_file(write_bench(tmp_path, soc={"resources": resources, "drivers": drivers}))
        with open_board(bench, "soc") as board, board.debugger() as port:
            port.halt()
            port.write(RAM.address, data)
            assert port.read(RAM.address, len(data)) == rig.memory.read(RAM.address, len(data)) == data
    assert "halt 72000" in scripts
    assert [script.split()[0] for script in scripts if "_image" in script] == ["load_image"] * 2 + [
        "dump_image"
    ] * 2


def test_a_simulation_that_is_too_slow_is_not_blamed_on_a_cable(monkeypatch: pytest.MonkeyPatch) -> None:
    openocd = OpenOcdProcess("openocd", ["noinit"], extra_timeout=0.05)
    monkeypatch.setattr(openocd_process, "TIMEOUT_S", 0)
    with pytest.raises(BenchError, match="raise `reply_timeout`"):
        openocd.run("sleep 20000", "load", "")


def test_openocd_does_not_outlive_a_killed_parent() -> None:
    script = (
        "from harness.debug.openocd_process import OpenOcdProcess;"
        "child = OpenOcdProcess('openocd', ['noinit']); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        parent.stdout.readline()
        (pid,) = (p for p in children_of(parent.pid) if "openocd" in Path(f"/proc/{p}/comm").read_text())
        child = os.pidfd_open(pid)
        parent.kill()
    ended = select.select([child], [], [], 20)[0]
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(child, signal.SIGKILL)
    os.close(child)
    assert ended


@pytest.mark.parametrize(
    ("commands", "frequency", "khz"),
    [([], None, 10_000), (["adapter speed 250"], None, 250), (["adapter speed 250"], 2_000_000, 2000)],
)
def test_a_users_adapter_speed_stands(commands, frequency, khz) -> None:
    commands = ["adapter driver cmsis-dap", *commands, "noinit"]
    with closing(open_openocd(commands=commands, frequency_hz=frequency, idcode=None)) as port:
        assert port._jtag("adapter speed") == f"adapter speed: {khz} kHz"


@pytest.mark.parametrize("adapter", ["cmsis-dap", "jlink", "ftdi/digilent-hs2"])
@pytest.mark.parametrize("taps", [[], ["jtag newtap own cpu -irlen 5"]])
def test_stock_interface_files_get_jtag(adapter, taps) -> None:
    config = [Path(f"interface/{adapter}.cfg")]
    with closing(open_openocd(config=config, commands=["noinit", *taps], idcode=None)) as port:
        assert port._jtag("transport select") == "jtag"


class Chain:
    """Two TAPs, `near` the one nearer to TDO, which OpenOCD lists first."""

    def __init__(self, near, far):
        self.near, self.far = near, far

    tdo = property(lambda self: self.near.tdo)

    def clock(self, cycles, tms, tdi):
        return self.near.clock(cycles, tms, self.far.clock(cycles, tms, tdi))

    def reset(self):
        self.near.reset()
        self.far.reset()


@pytest.fixture
def stranger(monkeypatch):
    """The debug module of another chip, first in the chain."""
    timing, tap_of = timing_of(()), JtagServers._tap
    module = DebugModule(core_with_ram()[1], timing.command, lambda: None)
    tap = Tap(WRONG_IDCODE, module, timing.access)
    monkeypatch.setattr(JtagServers, "_tap", lambda servers: Chain(tap, tap_of(servers)))
    return module


TAPS = ["jtag newtap fpga tap -irlen 5", "jtag newtap soc cpu -irlen 5"]


@pytest.mark.parametrize(
    ("idcode", "targets"), [(0xDEADBEEF, []), (None, ["target create lp riscv -chain-position soc.cpu"])]
)
def test_on_a_chain_only_the_socs_tap_is_used(stranger, idcode, targets) -> None:
    with (
        running_rig() as rig,
        closing(open_openocd(remote_bitbang=rig.bitbang, commands=TAPS + targets, idcode=idcode)) as port,
    ):
        assert port.idcode() == 0xDEADBEEF
        port.reset(halt=True)
        port.write(RAM.address, b"hello")
        assert rig.memory.read(RAM.address, 5) == b"hello"
    assert stranger.read(0x10, 0) == 0  # dmcontrol: never made active


@pytest.mark.parametrize(
    ("idcode", "commands", "advice"),
    [(0xDEADBEEF, [], "jtag newtap"), (None, TAPS, "Set `idcode`"), (0x1234_5677, TAPS, "Set `idcode`")],
)
def test_a_chain_is_not_guessed_at(stranger, idcode, commands, advice) -> None:
    with (
        running_rig() as rig,
        closing(open_openocd(remote_bitbang=rig.bitbang, commands=commands, idcode=idcode)) as port,
        pytest.raises(BenchError, match=f"0x13727093, 0xdeadbeef.*{advice}"),
    ):
        port.halt()
    assert stranger.read(0x10, 0) == 0


def test_a_configuration_that_calls_init_itself_meets_a_stuck_transport() -> None:
    commands = [TAPS[1], "target create lp riscv -chain-position soc.cpu", "init", "halt"]
    with (
        running_rig(defects=["jtag-needs-trst"]) as rig,
        closing(open_openocd(remote_bitbang=rig.bitbang, commands=commands, idcode=0xDEADBEEF)) as port,
    ):
        port.reset(halt=True)
        assert rig.hart.halted
