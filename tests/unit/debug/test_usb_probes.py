"""Choosing a probe: pyOCD's real driver on mock USB interfaces, each wired to a board of its own."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from pyocd.core.session import Session
from pyocd.probe.pydapaccess import DAPAccess, dap_access_cmsis_dap
from pyocd.probe.pydapaccess.interface.interface import Interface

from harness.bench.locks import locked
from harness.bringup import discovery
from harness.cli.discover import discover
from harness.debug.cmsis_dap import open_probe
from harness.debug.loader import load
from harness.debug.probes import ProbeInfo, list_probes
from harness.errors import BenchError
from harness.virtual.jtag.dap_probe import DapProbe
from harness.virtual.jtag.debug_module import DebugModule
from harness.virtual.jtag.tap import Tap
from harness.virtual.jtag.timing import timing_of
from tests.unit.debug.rig import RAM, core_with_ram


class HidProbe(Interface):
    """Reports are padded to 64 bytes both ways, replies with whatever was in the buffer."""

    def __init__(self, serial: str) -> None:
        super().__init__()
        self.serial_number, self.vendor_name, self.product_name = serial, "Acme", "DAP"
        self.memory, hart = core_with_ram()
        timing = timing_of(())
        tap = Tap(0xDEADBEEF, DebugModule(hart, timing.command, lambda: None), timing.access)
        self.firmware = DapProbe(lambda: tap, 64)
        self.replies: deque[bytes] = deque()
        self.opened = self.closed = 0

    def open(self) -> None:
        self.opened += 1

    def close(self) -> None:
        self.closed += 1

    def write(self, data: list[int]) -> None:
        assert len(self.replies) < self.packet_count
        data.extend([0] * (64 - len(data)))
        self.replies.append(self.firmware.answer(bytes(data)).ljust(64, b"\xa5"))

    def read(self) -> bytes:
        return self.replies.popleft()


@pytest.fixture
def hub(monkeypatch: pytest.MonkeyPatch) -> Iterator[list[HidProbe]]:
    probes: list[HidProbe] = []
    monkeypatch.setattr(dap_access_cmsis_dap, "_get_interfaces", lambda: list(probes))
    yield probes
    assert all(probe.opened == probe.closed for probe in probes)


def test_only_the_board_with_that_serial_number_is_loaded(hub: list[HidProbe]) -> None:
    """After https://github.com/zephyrproject-rtos/zephyr/issues/51855"""
    hub += [HidProbe("E6614"), HidProbe("E661"), HidProbe("AE661")]
    with closing(open_probe("E661")) as port:
        load(port, [(RAM.address, bytes(range(200)))], [RAM])
    assert [probe.opened for probe in hub] == [0, 1, 0]
    assert [probe.memory.read(RAM.address, 200) for probe in hub] == [
        bytes(200),
        bytes(range(200)),
        bytes(200),
    ]


@pytest.mark.parametrize(
    ("serials", "wanted", "message"),
    [
        (["A1", "B2"], None, "found A1, B2. Name the board's probe"),
        (["A1"], "A", "serial number A, found A1"),
        (["A1"], "", "found A1"),
        (["A1", "A1"], "A1", "twins"),
        ([], None, "found none"),
    ],
)
def test_a_probe_is_never_guessed(
    hub: list[HidProbe], serials: list[str], wanted: str | None, message: str
) -> None:
    """After https://github.com/zephyrproject-rtos/zephyr/issues/51855"""
    hub += map(HidProbe, serials)
    with pytest.raises(BenchError, match=f"probe: .*{message}"):
        open_probe(wanted)
    assert not any(probe.opened for probe in hub)


def test_the_only_probe_needs_no_name(hub: list[HidProbe]) -> None:
    hub.append(HidProbe("A1"))
    with closing(open_probe(None)) as port:
        assert port.idcode() == 0xDEADBEEF


def test_listing_opens_nothing(hub: list[HidProbe]) -> None:
    hub += [HidProbe("B2"), HidProbe("A1")]
    assert list_probes() == [ProbeInfo("A1", "Acme", "DAP"), ProbeInfo("B2", "Acme", "DAP")]
    assert not any(probe.opened for probe in hub)


def test_a_probe_in_use_gets_its_remedy(hub: list[HidProbe]) -> None:
    def claimed() -> None:
        hub[0].opened += 1
        raise DAPAccess.DeviceError("Unable to claim interface")

    hub.append(HidProbe("A1"))
    hub[0].open = claimed
    with pytest.raises(BenchError, match=r"probe: .*Unable to claim.*udev"):
        open_probe("A1")


def test_pyocd_project_files_are_ignored(
    hub: list[HidProbe], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    for folder in (tmp_path, elsewhere):
        (folder / "pyocd.yaml").write_text("[not, a, mapping]")
        (folder / "pyocd_user.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    for cached in ("_options_session", "_current_session"):  # an earlier test may have made them
        monkeypatch.setattr(Session, cached, None)
    monkeypatch.setitem(os.environ, "PYOCD_PROJECT_DIR", str(elsewhere))
    hub.append(HidProbe("A1"))
    open_probe("A1").close()
    assert Path.cwd() == tmp_path


def swd_only(serial: str) -> HidProbe:
    probe = HidProbe(serial)
    info = probe.firmware._info
    probe.firmware._info = lambda item: b"\x01" if item == 0xF0 else info(item)
    return probe


def test_a_probe_with_no_jtag_is_named_with_some_that_have_it(hub: list[HidProbe]) -> None:
    hub.append(swd_only("E661"))
    with pytest.raises(BenchError, match=r"probe: the probe E661 has no JTAG.*MCU-Link"):
        open_probe(None)


def test_discover_asks_each_free_probe_for_jtag(hub, tmp_path, monkeypatch, capsys) -> None:
    hub += [swd_only("SWD"), HidProbe("JTAG"), HidProbe("BUSY")]
    ports = [discovery.PortInfo(f"/dev/ttyACM{n}", "", True, p.serial_number) for n, p in enumerate(hub)]
    monkeypatch.setattr(discovery, "list_serial_ports", lambda: ports)
    monkeypatch.setenv("HIL_LOCKS", str(tmp_path))
    with locked("probe BUSY", 1):
        discover(tmp_path / "boards.yaml")
    said = capsys.readouterr().out
    for phrase in ("'SWD', has NO JTAG", "'JTAG', has JTAG", "'BUSY', JTAG not checked", "MCU-Link"):
        assert phrase in said
    assert [probe.opened for probe in hub] == [1, 1, 0]
    assert not any(probe.firmware._connected for probe in hub)
    targets = yaml.safe_load((tmp_path / "boards.yaml").read_text())["targets"].values()
    assert [target["resources"].get("CmsisDapProbe") for target in targets] == [
        None,
        {"serial": "JTAG"},
        {"serial": "BUSY"},
    ]
