"""Two runs on one machine never share a port or a probe; and what a bench file may say of places."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from harness.bench.access import check_access, open_board
from harness.bench.benchfile import read_bench_file
from harness.bench.locks import TakenError, lock_all, locked
from harness.errors import BenchError, InputError
from harness.folders import lock_folder
from testkit.benches import virtual_target

HOLDER = """
import os, sys
from harness.bench.locks import TakenError, locked
if len(sys.argv) > 1 and os.getuid() == 0:
    os.chdir("/")
    os.setuid(65534)
os.umask(0o077)
try:
    with locked("probe A", os.getpid()):
        print("held", flush=True)
        sys.stdin.read()
except TakenError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def locks(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        monkeypatch.setenv("HIL_LOCKS", f"{folder}/locks")
        yield


def desk(resources, drivers=None):
    return {
        "resources": {"NpuBoard": {"port": "retrosoc-mini"}} | resources,
        "drivers": {"SerialDriver": {}} | (drivers or {}) | {"NpuStrategy": {}},
    }


def bench_of(folder, wait=0, **targets):
    path = folder / "boards.yaml"
    path.write_text(yaml.safe_dump({"options": {"board_wait": wait}, "targets": targets}, sort_keys=False))
    return read_bench_file(path)


def port(path):
    return {"RawSerialPort": {"port": str(path)}}


@contextlib.contextmanager
def other_process(*arguments):
    command = [sys.executable, "-c", HOLDER, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process, process.stdout.readline().strip()


def test_a_lock_names_its_holder_and_dies_with_it():
    with other_process() as (holder, said):
        assert said == "held"
        with (
            pytest.raises(TakenError, match=f"probe A is held by .*process {holder.pid}"),
            locked("probe A", 1),
        ):
            pass
        holder.kill()
        holder.wait()
        with locked("probe A", 1):
            pass


def test_a_lock_works_across_users():
    """Only root can become another user. For anyone else, the modes show that one could."""
    with other_process() as (holder, _), other_process("as-nobody") as (_, said):
        assert f"process {holder.pid}" in said
    with other_process("as-nobody") as (holder, said):
        assert said == "held"
        with pytest.raises(TakenError, match=f"process {holder.pid}"), locked("probe A", 1):
            pass
    assert lock_folder().stat().st_mode & 0o7777 == 0o1777
    assert [file.stat().st_mode & 0o777 for file in lock_folder().iterdir()] == [0o666]


def test_a_lock_file_that_is_a_link_is_not_written_through(tmp_path):
    with locked("probe A", 1):
        [file] = lock_folder().iterdir()
    (precious := tmp_path / "precious").write_text("mine")
    file.unlink()
    file.symlink_to(precious)
    with pytest.raises(BenchError, match="HIL_LOCKS"):
        lock_all(["probe A"], 0, print)
    assert precious.read_text() == "mine"


def test_a_waiting_run_holds_nothing_and_goes_on_when_it_can():
    said = []
    with contextlib.ExitStack() as first:
        first.enter_context(locked("b", 7))

        def say(text):
            said.append(text)
            with locked("a", 7):
                first.close()

        with lock_all(["a", "b"], 60, say), pytest.raises(TakenError), locked("b", 7):
            pass
    assert len(said) == 1
    assert said[0].startswith("waiting up to 60 s: b is held by ")


PROBE = {"CmsisDapProbe": {"serial": "E66"}}
PYOCD = {"PyOCDDriver": {}}


def network_probe(host):
    return {"NetworkCmsisDapProbe": {"host": host, "port": 9}}


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        (desk(port("tty")), desk(port("by-id")), "serial port .*/tty"),
        (desk(port("tty") | PROBE, PYOCD), desk(port("other") | PROBE, PYOCD), "probe E66"),
        (
            desk(port("tty") | PROBE, PYOCD),
            desk(port("other"), {"RiscvOpenOCDDriver": {"adapter_serial": "E66"}}),
            "probe E66",
        ),
        (
            desk(port("tty") | network_probe("localhost"), PYOCD),
            desk(port("other") | network_probe("127.0.0.1"), PYOCD),
            "port 9 of 127.0.0.1",
        ),
    ],
)
def test_one_port_or_probe_under_two_names_is_one_board(tmp_path, monkeypatch, first, second, shared):
    monkeypatch.chdir(tmp_path)
    Path("by-id").symlink_to("tty")
    bench = bench_of(tmp_path, first=first, second=second, apart=desk(port("third")))
    with open_board(bench, "first"), open_board(bench, "apart"):
        taken = f"lock: {shared} is held by .*process {os.getpid()}.*gave up after 0 s"
        with pytest.raises(BenchError, match=taken), open_board(bench, "second"):
            pass
    with open_board(bench, "second") as board:
        assert board.name == "second"


def test_a_board_that_the_run_starts_takes_no_lock(tmp_path):
    with open_board(bench_of(tmp_path, a=virtual_target()), "a"):
        assert not list(lock_folder().iterdir())


@pytest.mark.parametrize(
    ("resources", "wait", "cause"),
    [
        ({"RemotePlace": {}}, 0, "RemotePlace needs the place's `name`"),
        ({"TaggedPlace": {"tags": "mini"}}, 0, "TaggedPlace needs `tags`"),
        ({"TaggedPlace": {"tag": {"a": "b"}}}, 0, "did you mean 'tags'"),
        ({"TaggedPlace": {"tags": {"npu": True}}}, 0, "put the value of 'npu' in quotes"),
        ({"TaggedPlace": {"tags": {"rev": 2}}, "RemotePlace": {"name": "a"}}, 0, "a board is one place"),
        ({"RemotePlace": {"name": "a"}}, "long", "board_wait is 0 to"),
        ({"RemotePlace": {"name": "a"}}, -1, "board_wait is 0 to"),
    ],
)
def test_a_mistake_in_a_place_is_refused_without_a_coordinator(tmp_path, resources, wait, cause):
    with pytest.raises(InputError, match=f"boards.yaml: .*{cause}"):
        check_access(bench_of(tmp_path, wait, a=desk(resources)))
