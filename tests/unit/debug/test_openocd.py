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

from harness.debug import openocd_process
from harness.debug.openocd import open_openocd
from harness.debug.openocd_process import OpenOcdProcess, quote
from harness.errors import BenchError, InputError
from testkit.processes import children_of, open_files
from tests.unit.debug.rig import RAM, running_rig

AWKWARD = 'a b [shutdown] $x {"; é\\1'


def sockets_of(pid: int) -> int:
    return sum(file.startswith("socket:") for file in open_files(pid))


def test_text_stays_text(tmp_path: Path) -> None:
    with closing(OpenOcdProcess("openocd", ["noinit"], tmp_path / "log")) as openocd:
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
            (child,) = children_of(os.getpid()) - before
            assert sockets_of(child) == 1  # the bitbang connection: nothing listens
    assert children_of(os.getpid()) == before
    assert [path.name for path in folder.iterdir()] == ["board.cfg"]


def test_what_is_missing_is_named(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="needs an adapter"):
        open_openocd(idcode=None)
    with pytest.raises(BenchError, match=r"probe: .*Can't find .*absent\.cfg"):
        open_openocd(config=[tmp_path / "absent.cfg"], idcode=None)
    with pytest.raises(BenchError, match=r"probe: .*apt-get install openocd"):
        open_openocd(commands=["noinit"], idcode=None, executable=str(tmp_path / "openocd"))


def test_a_hung_openocd_is_ended(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    before = children_of(os.getpid())
    openocd = OpenOcdProcess("openocd", ["noinit"], tmp_path / "log")
    monkeypatch.setattr(openocd_process, "TIMEOUT_S", 0.05)
    with pytest.raises(BenchError, match=r"probe: .*silent"):
        openocd.run("sleep 20000", "load", "")
    assert children_of(os.getpid()) == before


def test_openocd_does_not_outlive_a_killed_parent(tmp_path: Path) -> None:
    script = (
        "import sys, pathlib; from harness.debug.openocd_process import OpenOcdProcess;"
        "child = OpenOcdProcess('openocd', ['noinit'], pathlib.Path(sys.argv[1])); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "log"], **pipes) as parent:
        parent.stdout.readline()
        (pid,) = children_of(parent.pid)
        child = os.pidfd_open(pid)
        parent.kill()
    ended = select.select([child], [], [], 20)[0]
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(child, signal.SIGKILL)
    os.close(child)
    assert ended
