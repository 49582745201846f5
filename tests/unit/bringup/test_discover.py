"""`hil discover` with mock devices, and the example bench files."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import serial
from labgrid.resource.udev import USBResource
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from harness.bench.benchfile import read_bench_file
from harness.cli.discover import discover
from harness.debug import probes
from harness.debug.probes import ProbeInfo
from harness.errors import InputError
from testkit.data import ROOT

BENCH = Path("boards.yaml")


def usb_port(device, number, location="1-1", description="USB UART"):
    port = ListPortInfo(device, skip_link_detection=True)
    port.vid, port.serial_number, port.location, port.description = 0x0403, number, location, description
    return port


def probe(number):
    return ProbeInfo(number, "Arm", "CMSIS-DAP")


@pytest.fixture
def attach(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(serial.Serial, "open", lambda _: pytest.fail("a port was opened"))

    def attached(ports=(), found=()):
        monkeypatch.setattr(list_ports, "comports", lambda: list(ports))
        monkeypatch.setattr(probes, "list_probes", lambda: list(found))

    return attached


def written():
    targets = read_bench_file(BENCH).environment.config.data["targets"]
    return {name: target["resources"] for name, target in targets.items()}


def test_with_nothing_attached_it_advises_and_writes_nothing(attach, capsys):
    attach([ListPortInfo("/dev/ttyS0", skip_link_detection=True)])
    discover()
    said = capsys.readouterr().out
    assert all(
        text in said for text in ("ttyS0", "No USB serial port", "No CMSIS-DAP probe", "virtual board")
    )
    assert not BENCH.exists()


@pytest.mark.parametrize(
    "number", ["00123", "1e5", "yes", "a: b\n  - [c] #d", "!template $HOME", "\x1b[2J'\"é"]
)
def test_a_probe_and_a_port_are_bound_by_serial_numbers_that_stay_text(attach, capsys, number):
    attach([usb_port("/dev/ttyUSB0", f"{number}1", description=number)], [probe(number)])
    discover()
    desk = written()["desk"]
    assert desk["USBSerialPort"] == {"match": {"@serial": f"{number}1"}}
    assert desk["CmsisDapProbe"] == {"serial": number}
    assert "\x1b" not in capsys.readouterr().out


def test_probes_go_with_their_own_bridges_and_nothing_else_is_guessed(attach):
    ports = [
        usb_port(f"/dev/ttyACM{n}", number) for n, number in enumerate(["B", "A", "C", "twin", "twin", None])
    ]
    attach(ports, [probe("A"), probe("B"), probe("spare")])
    discover()
    desks = list(written().values())
    assert [desk.get("CmsisDapProbe") for desk in desks] == [{"serial": "B"}, {"serial": "A"}, *[None] * 4]
    assert [desk["RawSerialPort"]["port"] for desk in desks[3:]] == [f"/dev/ttyACM{n}" for n in (3, 4, 5)]
    assert "serial: 'spare'" in BENCH.read_text()
    assert BENCH.read_text().count("no serial number of its own") == 3


def test_labgrid_finds_the_right_channel_of_the_right_adapter(attach):
    attach([usb_port(f"/dev/ttyUSB{n}", "FT 1", f"1-2.4:1.{n}") for n in (0, 1)])
    discover()

    class Attributes(dict):
        asstring = dict.get

    def matches(number, interface):
        parents = [{"bInterfaceNumber": interface}, {"serial": number}]
        ancestors = [SimpleNamespace(properties={}, attributes=Attributes(own)) for own in parents]
        resource = SimpleNamespace(
            device=None,
            match=written()["desk-2"]["USBSerialPort"]["match"],
            filter_match=lambda _: True,
            logger=SimpleNamespace(debug=print),
            suggest=False,
            avail=False,
            update=dict,
        )
        return USBResource.try_match(resource, SimpleNamespace(ancestors=ancestors, action=None))

    assert [matches("FT 1", "01"), matches("FT 1", "00"), matches("FT 2", "01")] == [True, False, False]


def test_a_file_is_replaced_only_when_asked(attach, capsys):
    attach([usb_port("/dev/ttyUSB0", "A")])
    BENCH.write_text("mine")
    discover()
    assert BENCH.read_text() == "mine"
    assert "USBSerialPort" in capsys.readouterr().out
    discover(force=True)
    assert list(written()) == ["desk"]
    with pytest.raises(InputError, match="No such file"):
        discover(Path("missing/boards.yaml"))


@pytest.mark.parametrize(
    ("name", "kind"), [("desk", "physical"), ("fpga", "physical"), ("verilator", "simulated")]
)
def test_the_examples_load(name, kind):
    assert read_bench_file(ROOT / "examples" / "boards" / f"{name}.yaml").boards[name].kind == kind
