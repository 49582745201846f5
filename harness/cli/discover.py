"""`hil discover`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from harness.errors import InputError

_NOTHING = """\
No USB serial port was found, so no bench file was written.
Check that the cable carries data and that `lsusb` shows the adapter; a container or virtual machine must be \
given the device.
With no bench file, `hil doctor` and `hil run` use the built-in virtual board."""


def discover(
    output: Annotated[Path, Option(metavar="FILE", help="The bench file to write.")] = Path("boards.yaml"),
    force: Annotated[bool, Option("--force", help="Replace that file if it exists.")] = False,
) -> None:
    """List CMSIS-DAP probes and serial ports, and write a bench file bound to their serial numbers."""
    from harness.bringup.discovery import ask_for_jtag, bench_text, list_serial_ports, pair
    from harness.debug.probes import JTAG_PROBES, list_probes

    found, probes, ports = list_probes(), [], list_serial_ports()
    for probe in found:
        usable, jtag = ask_for_jtag(probe)
        print(f"probe  {probe.vendor!a} {probe.product!a}, serial number {probe.serial!a}, {jtag}")
        if usable:
            probes.append(probe)
    for port in ports:
        serial = f"serial number {port.serial!a}" if port.serial else "no serial number"
        print(f"port   {port.device!a} {port.description!a}, {serial if port.usb else 'not on USB'}")
    if not found:
        print("No CMSIS-DAP probe was found. It may need a udev rule.")
    if not probes or probes != found:
        print(f"{JTAG_PROBES}.")
    if not (desks := pair(ports, probes)):
        print(_NOTHING)
        return
    text = bench_text(desks, probes)
    try:
        with output.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        print(f"\n{text}\nKept {output} as it was; --force replaces it with the above.")
    except OSError as error:
        raise InputError(f"{output}: {error.strerror}") from None
    else:
        print(f"Wrote {output}. Now run: hil doctor --lg-env {output}")
