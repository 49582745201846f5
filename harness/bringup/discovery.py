"""The probes and serial ports on this machine, and a starting bench file for them. No port is opened."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from textwrap import indent
from typing import Any, NamedTuple

import yaml
from serial.tools import list_ports

from harness.bench.locks import TakenError, locked
from harness.debug.probes import ProbeInfo, has_jtag, open_link
from harness.errors import BenchError

_HEADER = """\
# A starting bench, from `hil discover`. Delete the targets that are not your boards, then run `hil doctor`.
# Add a power driver and a reset driver of labgrid's if you have the wires: only they reset the NPU.
version: 1
imports:
  - harness.bench.drivers
targets:
"""


class PortInfo(NamedTuple):
    device: str
    description: str
    usb: bool = False
    serial: str | None = None
    interface: int | None = None  # of a USB device that has several


class Desk(NamedTuple):
    port: PortInfo
    probe: ProbeInfo | None


def list_serial_ports() -> list[PortInfo]:
    return [
        PortInfo(port.device, port.description, port.vid is not None, port.serial_number, _interface(port))
        for port in sorted(list_ports.comports())
    ]


def _interface(port: Any) -> int | None:
    """Linux ends a location such as 1-2.4:1.3 with the configuration and the interface."""
    _, colon, rest = (port.location or "").partition(":")
    number = rest.rpartition(".")[2]
    return int(number) if colon and number.isdecimal() else None


def ask_for_jtag(probe: ProbeInfo) -> tuple[bool, str]:
    """Whether the probe may have JTAG, and what is known. One that a run is using is left alone."""
    try:
        with (
            locked(f"probe {probe.serial}", os.getpid()),
            locked("probe on USB", os.getpid()),
            closing(open_link(probe.serial)) as link,
        ):
            return (True, "has JTAG") if has_jtag(link) else (False, "has NO JTAG, so it is left out")
    except (BenchError, TakenError, OSError) as error:
        return True, f"JTAG not checked: {str(error)!a}"


def pair(ports: Sequence[PortInfo], probes: Sequence[ProbeInfo]) -> list[Desk]:
    """A probe goes with its own UART bridge, or with the only port there is. Nothing else is guessed."""
    usb = [port for port in ports if port.usb]
    if len(usb) == len(probes) == 1:
        return [Desk(usb[0], probes[0])]
    serials = [probe.serial for probe in probes]
    unique = {probe.serial: probe for probe in probes if serials.count(probe.serial) == 1}
    return [Desk(port, unique.pop(port.serial or "", None)) for port in usb]


def bench_text(desks: Sequence[Desk], probes: Sequence[ProbeInfo]) -> str:
    text = _HEADER
    spare = [probe for probe in probes if probe not in [desk.probe for desk in desks]]
    for number, (port, probe) in enumerate(desks, 1):
        twins = [desk.port for desk in desks if desk.port[-2:] == port[-2:]]
        bound = bool(port.serial) and len(twins) == 1
        remarks = [f"{port.description!a}, now {port.device!a}"]
        if not bound:
            remarks.append("This adapter has no serial number of its own, so another may take its name.")
        if not probe:
            remarks.append("With no probe, the flash must hold the runner: see `hil flash --export`.")
            remarks += [
                f"For the probe {other.product!a}, add `CmsisDapProbe: {{serial: {other.serial!a}}}` "
                "and `PyOCDDriver: {}`."
                for other in spare
            ]
        name = "desk" if len(desks) == 1 else f"desk-{number}"
        target = yaml.safe_dump({name: _target(port, probe, bound)}, sort_keys=False, width=sys.maxsize)
        text += indent("".join(f"# {remark}\n" for remark in remarks) + target, "  ")
    return text


def _target(port: PortInfo, probe: ProbeInfo | None, bound: bool) -> dict[str, Any]:
    resources: dict[str, Any] = {"NpuBoard": {"port": "retrosoc-mini"}}
    if bound and sys.platform == "linux":
        # The kernel's own attributes, as udev's ID_SERIAL_SHORT has some characters replaced.
        interface = {} if port.interface is None else {"@bInterfaceNumber": f"{port.interface:02x}"}
        resources["USBSerialPort"] = {"match": {"@serial": port.serial, **interface}}
    else:
        resources["RawSerialPort"] = {"port": port.device}
    if probe:
        resources["CmsisDapProbe"] = {"serial": probe.serial}
    drivers = ["SerialDriver", *(["PyOCDDriver"] if probe else []), "NpuStrategy"]
    return {"resources": resources, "drivers": {driver: {} for driver in drivers}}
