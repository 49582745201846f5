"""The virtual debug hardware is as limited as retroSoC's: what fails on the chip fails here."""

import pytest

from harness.virtual.jtag.bitbang import Bitbang
from harness.virtual.jtag.dap_probe import DapProbe
from harness.virtual.jtag.debug_module import DebugModule
from harness.virtual.jtag.tap import Tap
from harness.virtual.jtag.timing import timing_of
from tests.unit.debug.rig import core_with_ram

DATA0, DMCONTROL, DMSTATUS, ABSTRACTCS, COMMAND, PROGBUF0, SBCS = 0x04, 0x10, 0x11, 0x16, 0x17, 0x20, 0x38
READ_A0 = 0x0022_100A


class Pins:
    def __init__(self) -> None:
        timing = timing_of(())
        self.module = DebugModule(core_with_ram()[1], timing.command, lambda: None)
        self.tap = Tap(0xDEADBEEF, self.module, timing.access)
        self.tap.clock(1, 0, 0)

    def scan(self, value: int, bits: int, idle: int = 4, selects: int = 1) -> int:
        self.tap.clock(selects, 1, 0)
        self.tap.clock(2, 0, 0)
        seen = sum(self.tap.clock(1, n == bits - 1, value >> n & 1) << n for n in range(bits))
        self.tap.clock(1, 1, 0)
        self.tap.clock(idle, 0, 0)
        return seen

    def select(self, instruction: int) -> None:
        assert self.scan(instruction, 5, selects=2) == 1


@pytest.fixture
def module() -> DebugModule:
    module = Pins().module
    module.write(DMCONTROL, 1, 0)
    module.write(DMCONTROL, 1 << 31 | 1, 0)
    module.write(DMCONTROL, 1, 0)
    return module


def cmderr(module: DebugModule) -> int:
    return module.read(ABSTRACTCS, 10_000) >> 8 & 7


def test_the_tap_identifies_itself() -> None:
    pins = Pins()
    assert pins.scan(0, 32) == 0xDEADBEEF
    pins.select(0x10)
    assert pins.scan(0, 32) == 0x4071  # idle hint 4, 7 address bits, version 0.13
    pins.select(0x1F)
    assert pins.scan(0b1011, 5) == 0b10110  # bypass


@pytest.mark.parametrize(("idle", "status"), [(3, 3), (4, 0)])
def test_too_few_idle_cycles_are_busy_until_cleared(idle: int, status: int) -> None:
    pins = Pins()
    pins.select(0x11)
    pins.scan(DMSTATUS << 34 | 1, 41, idle)
    assert [pins.scan(DMCONTROL << 34 | 1 << 2 | 2, 41, 50) & 3 for _ in range(2)] == [status] * 2
    assert pins.module.read(DMCONTROL, 0) == (status == 0)
    pins.select(0x10)
    assert pins.scan(1 << 16, 32) >> 10 & 3 == status
    pins.select(0x11)
    assert pins.scan(0, 41) & 3 == 0


def test_two_program_words_one_data_word_and_no_system_bus(module: DebugModule) -> None:
    for address in (DATA0 + 1, PROGBUF0 + 2, SBCS):
        module.write(address, 0xFFFF_FFFF, 0)
        assert module.read(address, 0) == 0
    assert module.read(ABSTRACTCS, 0) == 0x0200_0001


@pytest.mark.parametrize(
    "command",
    [0x0032_100A, 0x0022_07B1, 0x0022_1020, 0x002A_100A, 0x0220_0000, 0x0100_0000],
    ids=["64-bit", "csr", "fpr", "post-increment", "memory", "quick-access"],
)
def test_only_gprs_have_abstract_access(module: DebugModule, command: int) -> None:
    module.write(COMMAND, command, 0)
    assert cmderr(module) == 2


def test_a_command_needs_a_halted_hart(module: DebugModule) -> None:
    module.write(DMCONTROL, 1 << 30 | 1, 0)
    module.write(COMMAND, READ_A0, 0)
    assert cmderr(module) == 4


def test_an_early_read_gets_stale_data_and_blocks_later_commands(module: DebugModule) -> None:
    module.write(DATA0, 7, 0)
    module.write(COMMAND, READ_A0, 0)
    assert (module.read(DATA0, 1), cmderr(module)) == (7, 1)
    module.write(DATA0, 9, 100)
    module.write(COMMAND, READ_A0, 100)
    assert module.read(DATA0, 200) == 9


def test_the_probe_refuses_what_a_real_one_would() -> None:
    tap = Pins().tap
    probe = DapProbe(lambda: tap, 64)
    one_cycle = bytes([0x14, 1, 0x01, 0])
    assert probe.answer(one_cycle) == b"\x14\xff"  # not connected yet
    assert probe.answer(b"\x02\x01") == b"\x02\x00"  # no SWD
    assert probe.answer(b"\x02\x02") == b"\x02\x02"
    assert probe.answer(one_cycle.ljust(64, b"\0")) == b"\x14\x00"
    assert probe.answer(one_cycle.ljust(65, b"\0")) == b"\xff"
    assert probe.answer(bytes([0x14, 2, 0x01, 0])) == b"\x14\xff"
    assert probe.answer(b"\x55") == b"\xff"


@pytest.mark.parametrize("piece", [1, 2, 7, 1000])
def test_bitbang_does_not_care_how_tcp_cuts_the_stream(piece: int) -> None:
    tap = Pins().tap
    bitbang, stream = Bitbang(lambda: tap), b"Br260404" + b"0R4" * 20 + b"1R5" * 11 + b"2R6b"
    tdo = b"".join(bitbang.feed(stream[n : n + piece]) for n in range(0, len(stream), piece))
    assert int(tdo[::-1], 2) == 0xDEADBEEF


def test_a_reset_of_a_running_core_stays_pending_until_it_halts(module: DebugModule) -> None:
    def state() -> tuple[bool, ...]:
        return tuple(bool(module.read(DMSTATUS, 0) >> bit & 1) for bit in (19, 13, 9))

    for request in (1 << 30, 2, 0):  # resume; ndmreset on and off
        module.write(DMCONTROL, request | 1, 0)
    assert state() == (False, True, False)  # not reset, but unavailable
    module.write(DMCONTROL, 1 << 31 | 1, 0)
    assert state() == (True, False, True)  # reset, and halted


def test_only_trst_frees_a_stuck_transport() -> None:
    pins = Pins()
    pins.tap.jam()
    for reset, status in ((lambda: pins.tap.clock(8, 1, 0), 3), (pins.tap.reset, 0)):
        reset()
        pins.tap.clock(1, 0, 0)
        pins.select(0x10)
        pins.scan(1 << 16, 32)
        pins.select(0x11)
        assert pins.scan(0, 41) & 3 == status
