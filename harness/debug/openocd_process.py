"""An OpenOCD child that takes Tcl on its standard input: it opens no port, and ends when we do."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from harness.children import Child
from harness.errors import BenchError

TIMEOUT_S = 60.0  # for one command
_END = b"\x1a"
_MARK = "<npu-hil>"
_INSTALL_ADVICE = "Install OpenOCD 0.12 or later (sudo apt-get install openocd, or brew install open-ocd)"
_ADAPTER_ADVICE = (
    "Check the adapter's cable and serial number, OpenOCD's configuration, and that no other debugger has it"
)
_SIMULATION_ADVICE = (
    "Check that the simulation runs and serves JTAG; if it is only slow, raise `reply_timeout`"
)


def quote(text: str | Path) -> str:
    """One Tcl word that stands for exactly this text."""
    escaped = re.sub(rb"[^\w./-]", lambda match: b"\\%03o" % match[0][0], os.fsencode(text))
    return escaped.decode() or "{}"


class OpenOcdProcess:
    """`abrupt` kills it: an orderly end sends "quit", at which retroSoC's Verilator model ends too.

    A simulation is given `extra_timeout` more seconds for each command.
    """

    def __init__(
        self, executable: str, setup: Sequence[str], *, abrupt: bool = False, extra_timeout: float = 0
    ) -> None:
        self._abrupt, self._extra_timeout, self._closed = abrupt, extra_timeout, False
        servers = ["gdb_port disabled", "telnet_port disabled", "tcl_port pipe"]
        # Before, for a configuration that calls `init`; after, for one that sets ports of its own.
        script = [*servers, *setup, *(f"catch {{{line}}}" for line in servers)]
        self._child = Child([executable, *(word for line in script for word in ("-c", line))], self._failure)
        self._exchange("poll off")

    def run(self, script: str, stage: str, advice: str) -> str:
        if self._closed:
            raise self._failure("has ended")
        logged = len(self._child.log)
        status, _, result = self._exchange(script).partition(" ")
        if status != "0":
            errors = _errors(self._child.log[logged:])
            raise BenchError(stage, f"OpenOCD failed at `{script}`: {errors or result}. {advice}")
        return result.strip()

    def _exchange(self, script: str) -> str:
        line = f'format "{_MARK}%d %s" [catch {quote(script)} npu_hil_result] $npu_hil_result'
        timeout = TIMEOUT_S + self._extra_timeout
        try:
            self._child.write(line.encode() + _END, timeout)
            return self._child.read_until(_END, timeout).decode(errors="replace").rpartition(_MARK)[2]
        except BaseException:
            self._abrupt = True  # or its late reply would be taken for the next one
            self.close()
            raise

    def close(self) -> None:
        self._closed = True
        self._child.close(grace=0 if self._abrupt else 2)

    def _failure(self, how: str) -> BenchError:
        advice = _SIMULATION_ADVICE if self._extra_timeout else _ADAPTER_ADVICE
        advice = _INSTALL_ADVICE if how.startswith("cannot be started") else advice
        ending, _, said = how.partition(": ")
        return BenchError("probe", f"OpenOCD {ending}{': ' * bool(said)}{_errors(said)}. {advice}")


def _errors(log: str) -> str:
    """Its first distinct errors, else its last lines."""
    lines = log.strip().splitlines()
    return "; ".join(list(dict.fromkeys(line for line in lines if "Error" in line))[:4] or lines[-3:])
