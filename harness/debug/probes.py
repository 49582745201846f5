"""Finds and opens CMSIS-DAP probes through pyOCD's driver."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pyocd.core.exceptions import Error as PyocdError
from pyocd.core.session import Session
from pyocd.probe.pydapaccess import DAPAccess

from harness.debug.dap_tcp import TcpInterface
from harness.errors import BenchError

# pyOCD indexes a short reply without checking, and pyusb raises ValueError for want of permission.
DRIVER_ERRORS = (DAPAccess.Error, PyocdError, OSError, IndexError, ValueError)
_USB_ADVICE = (
    "Check the USB cable, that no other debugger has the probe, and that a udev rule lets you use it"
)
_TCP_ADVICE = (
    "Check that `hil probe-server` or the virtual board runs there, and that no other run is using it"
)

JTAG_PROBES = (
    "CMSIS-DAP probes with JTAG include an MCU-Link under DAPLink and a Raspberry Pi Pico under free-dap; "
    "FTDI and J-Link adapters have it too, through OpenOCD"
)
_JTAG_CAPABILITY = 1 << 1


class ProbeInfo(NamedTuple):
    serial: str
    vendor: str
    product: str


def probe_error(probe_id: str, seen: object) -> BenchError:
    advice = _TCP_ADVICE if probe_id.startswith("tcp:") else _USB_ADVICE
    return BenchError("probe", f"expected an answer from the probe {probe_id}, but: {seen}. {advice}")


@contextmanager
def _default_options() -> Iterator[None]:
    """Without a live session, the driver makes one that obeys pyocd.yaml and PYOCD_PROJECT_DIR."""
    session = Session(None, no_config=True, project_dir=str(Path.cwd()))
    yield
    del session  # pyOCD refers to it only weakly


def _usb_links() -> list[Any]:
    try:
        return list(DAPAccess.get_connected_devices())
    except DRIVER_ERRORS as error:
        raise BenchError("probe", f"cannot list the USB probes: {error}. {_USB_ADVICE}") from error


def list_probes() -> list[ProbeInfo]:
    """The CMSIS-DAP probes on this machine's USB. None is opened."""
    with _default_options():
        links = _usb_links()
    return sorted(ProbeInfo(link.get_unique_id(), link.vendor_name, link.product_name) for link in links)


def _choose(links: list[Any], serial: str | None) -> Any:
    matching = [link for link in links if serial in (None, link.get_unique_id())]
    if len(matching) == 1:
        return matching[0]
    wanted = "one CMSIS-DAP probe" + ("" if serial is None else f" with the serial number {serial}")
    found = ", ".join(sorted(link.get_unique_id() for link in links)) or "none"
    if not matching:
        advice = f"{_USB_ADVICE}; `hil discover` lists the probes"
    elif serial is None:
        advice = "Name the board's probe by its whole serial number"
    else:
        advice = "Unplug one of the twins, or give it a serial number of its own"
    raise BenchError("probe", f"expected {wanted}, found {found}. {advice}")


def open_link(probe_id: str | None) -> Any:
    """pyOCD's driver, open on a USB serial number or on tcp:HOST:PORT."""
    with _default_options():
        if probe_id is not None and probe_id.startswith("tcp:"):
            link = DAPAccess(None, interface=TcpInterface(probe_id))
        else:
            link = _choose(_usb_links(), probe_id)
        try:
            link.open()
        except DRIVER_ERRORS as error:
            # The driver does not let go of an interface that it has only half opened.
            with suppress(*DRIVER_ERRORS, AttributeError, AssertionError):
                packet_interface(link).close()
            raise probe_error(link.get_unique_id(), error) from error
    return link


def has_jtag(link: Any) -> bool:
    """As the probe's firmware says. Asking moves none of its pins."""
    try:
        return bool(link.identify(link.ID.CAPABILITIES) & _JTAG_CAPABILITY)
    except DRIVER_ERRORS as error:
        raise probe_error(link.get_unique_id(), error) from error


def packet_interface(link: Any) -> Any:
    """The driver's raw packet pipe. It is private to pyOCD, so None where it has moved."""
    return getattr(link, "_interface", None)
