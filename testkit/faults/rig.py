"""A virtual board that outlives a run, behind the proxies, reached as a board on a desk is."""

import contextlib
import socket

import attr
from labgrid.driver import Driver
from labgrid.factory import target_factory
from labgrid.protocol import PowerProtocol, ResetProtocol

from harness.bench.virtual_drivers import VirtualProcess
from harness.boards.virtual import VirtualSettings
from testkit.benches import session_on
from testkit.faults.proxies import ProbeProxy, SerialProxy


def control(port, line):
    with socket.create_connection(("127.0.0.1", port), 60) as connection:
        connection.sendall(f"{line}\n".encode())
        answer = connection.makefile().readline().split()
    assert answer[0] == "ok", answer
    return answer[1:]


@target_factory.reg_driver
@attr.s(eq=False)
class RigPowerDriver(Driver, PowerProtocol):
    port = attr.ib()

    def on(self):
        control(self.port, "power on")

    def off(self):
        control(self.port, "power off")

    def cycle(self):
        self.off()
        self.on()

    def get(self):
        return control(self.port, "power get") == ["on"]


@target_factory.reg_driver
@attr.s(eq=False)
class RigResetDriver(Driver, ResetProtocol):
    port = attr.ib()

    def reset(self):
        # A reset line does nothing to a board with no power, and tells nobody.
        with contextlib.suppress(AssertionError):
            control(self.port, "reset")


class Rig:
    def __init__(self, folder, **settings):
        self.folder = folder
        self._process = VirtualProcess(VirtualSettings(**settings))
        self.endpoints = self._process.endpoints
        self.line = SerialProxy(self.endpoints["serial"], folder / "uart")
        self.probe = ProbeProxy(self.endpoints["dap_port"])

    def command(self, line):
        control(self.endpoints["control_port"], line)

    def target(self, *, switches=True, **board):
        facts = {"kind": "virtual", "memory_latency": {"read": 1, "write": 1}, "cpu_model": "lp-1"}
        port = {"port": self.endpoints["control_port"]}
        return {
            "resources": {
                "NpuBoard": facts | {"reply_timeout": 10, "npu_timeout": 120} | board,
                "RawSerialPort": {"port": str(self.line.link)},
                "NetworkCmsisDapProbe": {"host": "127.0.0.1", "port": self.probe.port},
            },
            "drivers": {
                **({"RigPowerDriver": port, "RigResetDriver": dict(port)} if switches else {}),
                "SerialDriver": {},
                "PyOCDDriver": {},
                "NpuStrategy": {},
            },
        }

    def session(self, **target):
        return session_on(self.folder, self.target(**target))

    def disarm(self):
        self.line.disarm()
        self.probe.disarm()

    def close(self):
        self.probe.close()
        self.line.close()
        self._process.close()
