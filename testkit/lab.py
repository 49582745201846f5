"""A real lab on loopback: labgrid's coordinator and exporter, ser2net, and virtual boards behind them."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import grpc
import yaml
from labgrid.remote.generated import labgrid_coordinator_pb2 as messages
from labgrid.remote.generated.labgrid_coordinator_pb2_grpc import CoordinatorStub

from harness.bench.virtual_drivers import VirtualProcess
from harness.boards.virtual import VirtualSettings
from testkit.processes import open_files

BIN = Path(sys.executable).parent
REPLY_TIMEOUT = 120

# The exporter has no option for ser2net's address, and ser2net looks for Avahi on the system bus.
SER2NET = """#!/bin/bash
[[ $* == -v ]] && exec {real} -v
[[ $* == *,tcp,[0-9]* ]] || exit 9
export DBUS_SYSTEM_BUS_ADDRESS=unix:path={folder}/no-bus
exec {real} "${{@/,tcp,/,tcp,127.0.0.1,}}" -Y '    mdns: false'
"""
SSH = '#!/bin/sh\necho "$*" >> {folder}/ssh-calls\nexit 255\n'


def eventually(condition, what):
    deadline = time.monotonic() + REPLY_TIMEOUT
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.05)
    return answer


def processes_with(mark):
    """The ids and command lines of the live processes whose environment holds `mark`."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark.encode() in (process / "environ").read_bytes():
                found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
    return found


class Started:
    """A command in the background, whose descendants can be found."""

    def __init__(self, folder, *command, env=None):
        self.mark = secrets.token_hex(8)
        self._log = Path(folder) / f"{self.mark}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [BIN / command[0], *map(str, command[1:])],
                cwd=folder,
                env=(env or os.environ) | {"HIL_TEST_MARK": self.mark},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def text(self):
        return self._log.read_text()

    @property
    def family(self):
        return processes_with(self.mark)

    def says(self, text):
        eventually(lambda: text in self.text or self.process.poll() is not None, text)
        assert text in self.text

    def finish(self):
        """Its status, once it and all that it started have gone."""
        status = self.process.wait(3 * REPLY_TIMEOUT)
        eventually(lambda: not self.family, "the end of every process")
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, 9)
        self.process.wait()


def remote_target(place, **board):
    """`place` is a name, or tags."""
    wanted = {"RemotePlace": {"name": place}} if isinstance(place, str) else {"TaggedPlace": {"tags": place}}
    return {
        "resources": wanted
        | {"NpuBoard": {"port": "retrosoc-mini", "kind": "virtual", "npu_timeout": 120} | board},
        "drivers": {"SerialDriver": {}, "PyOCDDriver": {}, "NpuStrategy": {}},
    }


class Lab(contextlib.ExitStack):
    """`places` gives each place's tags. Those in `unplugged` have no exporter."""

    def __init__(self, folder, places, unplugged=()):
        super().__init__()
        self.folder, self._places, self._unplugged = folder, places, unplugged
        self.address = "127.0.0.1:0"
        self.boards = {}
        self._servers = self.enter_context(contextlib.ExitStack())

    def start(self):
        path = f"{self.folder}:{os.environ['PATH']}"
        real = shutil.which("ser2net") or "/usr/sbin/ser2net"
        for name, script in (("ser2net", SER2NET), ("ssh", SSH)):
            (self.folder / name).write_text(script.format(real=real, folder=self.folder))
            (self.folder / name).chmod(0o755)
        self.variables = {"PATH": path, "HIL_LOCKS": str(self.folder / "locks"), "no_grpc_proxy": "127.0.0.1"}
        groups = {name: self._plug_in(name) for name in self._places if name not in self._unplugged}
        (self.folder / "exporter.yaml").write_text(yaml.safe_dump(groups))
        self.start_servers()
        self.variables["LG_COORDINATOR"] = self.address

    def _plug_in(self, name):
        board = self.boards[name] = VirtualProcess(VirtualSettings(powered=True))
        self.callback(board.close)
        return {
            "RawSerialPort": {"port": board.endpoints["serial"], "speed": 921_600},
            "NetworkCmsisDapProbe": {"host": "127.0.0.1", "port": board.endpoints["dap_port"]},
        }

    @property
    def env(self):
        return {
            name: value for name, value in os.environ.items() if not name.startswith("LG_")
        } | self.variables

    def start_servers(self):
        places = {
            name: {"tags": tags, "matches": [{"exporter": "*", "group": name, "cls": "*"}]}
            for name, tags in self._places.items()
        }
        (self.folder / "places.yaml").write_text(yaml.safe_dump(places))
        self.coordinator = self._serve("labgrid-coordinator", "--listen", self.address)
        self.coordinator.says("listening on ")
        self.address = self.coordinator.text.partition("listening on ")[2].split()[0]
        self.exporter = self._serve(
            "labgrid-exporter",
            "-c",
            self.address,
            "--name",
            "lab",
            "--hostname",
            "127.0.0.1",
            "exporter.yaml",
        )
        self.exporter.says("creating poll task")

    def stop_servers(self):
        """As a power cut of the lab's host would: the coordinator, the exporter and each ser2net."""
        self._servers.close()

    def _serve(self, *command):
        return self._servers.enter_context(Started(self.folder, *command, env=self.env))

    def client(self, *arguments, **variables):
        command = [BIN / "labgrid-client", *arguments]
        done = subprocess.run(
            command,
            env=self.env | variables,
            capture_output=True,
            text=True,
            timeout=REPLY_TIMEOUT,
            check=True,
        )
        return done.stdout

    def ask(self, request, **fields):
        with grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)]) as channel:
            call = getattr(CoordinatorStub(channel), request)
            return call(
                getattr(messages, f"{request}Request")(**fields), timeout=REPLY_TIMEOUT, wait_for_ready=True
            )

    @property
    def holders(self):
        return {place.name: place.acquired for place in self.ask("GetPlaces").places if place.acquired}

    @property
    def is_free(self):
        return not self.holders and not self.ask("GetReservations").reservations

    def listening_addresses(self):
        """Those of every TCP and UDP socket that the servers listen on, as /proc writes them."""
        sockets = {file for pid in self.coordinator.family | self.exporter.family for file in open_files(pid)}
        rows = [
            (table.name, line.split())
            for table in Path("/proc/net").glob("[tu][cd]p*")
            for line in table.read_text().splitlines()[1:]
        ]
        return [
            row[1].partition(":")[0]
            for name, row in rows
            if f"socket:[{row[9]}]" in sockets and (row[3] == "0A" or name.startswith("udp"))
        ]
