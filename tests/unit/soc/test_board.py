"""Memories, the small register blocks, and the text commands."""

from pathlib import Path

import pytest

from harness.boards.virtual import VirtualSettings
from harness.virtual.board import BoardModel
from harness.virtual.commands import Conversation, answer
from harness.virtual.soc.memories import PSRAM, SDRAM, SRAM
from tests.unit.soc.rig import Rig

MTIME, CLOCK_SELECT, HP_RELEASE, JTAG_TO_HP = 0x1002_BFF8, 0x1000_B0B8, 0x1000_B0A4, 0x1000_B0AC


def test_ram_holds_seeded_garbage_after_power_on_and_survives_a_reset() -> None:
    rig = Rig()
    garbage = rig.memory.read(SDRAM.end - 64, 64)
    assert len(set(garbage)) > 32
    assert Rig().memory.read(SDRAM.end - 64, 64) == garbage != Rig(seed=1).memory.read(SDRAM.end - 64, 64)
    rig.memory.write(SRAM.address, b"kept")
    rig.board.reset()
    assert rig.memory.read(SRAM.address, 4) == b"kept"
    rig.board.power_off()
    rig.board.power_on()
    assert rig.memory.read(SRAM.address, 4) != b"kept"


def test_faulty_sdram_lines() -> None:
    rig = Rig(defects=["ram-data-line"])
    rig[SDRAM.address] = rig[SRAM.address] = 0xFFFF_FFFF
    assert (rig[SDRAM.address], rig[SRAM.address]) == (0xFFDF_FFDF, 0xFFFF_FFFF)
    rig = Rig(defects=["ram-address-line"])
    rig[SDRAM.address] = 0
    for bit in range(2, 26):
        rig[SDRAM.address + (1 << bit)] = bit
    assert rig[SDRAM.address] == 22


def test_sdram_reports_ready_after_its_start_up() -> None:
    rig = Rig()
    assert rig[0x1000_D00C] == 1
    rig.wait(0.001)
    assert rig[0x1000_D00C] == 8


@pytest.mark.parametrize(("fitted", "pins"), [(True, 0x3FE0_0000), (True, 0), (False, 0x3FE0_0000)])
def test_psram_needs_to_be_fitted_connected_and_started(fitted: bool, pins: int) -> None:
    rig = Rig(psram=fitted)
    assert rig.refuses(PSRAM.address)
    rig[0x1001_4034], rig[0x1001_4038], rig[0x1000_4004] = pins, pins, 1
    rig.wait(0.001)
    assert (rig[0x1000_4008] == 32) == (not rig.refuses(PSRAM.address)) == bool(fitted and pins)


def test_the_clock_select_triples_the_core_and_leaves_the_timer() -> None:
    rig = Rig()
    count = "li t0, 80000; 1: addi t0, t0, -1; bnez t0, 1b"
    rig.run(count)
    slow = rig[MTIME]
    rig[CLOCK_SELECT] = 1
    rig.hart.reset(halt=True)
    rig.run(count)
    assert (slow, rig[MTIME] - slow) == pytest.approx((10_000, 3333), abs=5)


def test_jtag_goes_to_the_hp_core_only_while_that_is_held() -> None:
    rig = Rig()
    rig[HP_RELEASE] = 1
    assert rig.refuses(JTAG_TO_HP, 1)
    rig[HP_RELEASE], rig[JTAG_TO_HP] = 0, 1
    assert rig.board.debugged_hart() is None


def test_an_fpga_is_dead_until_configured_and_after_each_power_off(tmp_path: Path) -> None:
    board, bitstream = BoardModel(VirtualSettings(needs_bitstream=True)), tmp_path / "My Design.bit"
    bitstream.write_bytes(b"design")
    steps = [
        (f"bitstream {bitstream}", "error the board has no power", False),
        ("power on", "ok on", False),
        ("reset", "ok reset", False),
        ("bitstream absent.bit", "error absent.bit: missing or empty", False),
        (f"bitstream {bitstream}", "ok bitstream", True),
        ("reset", "ok reset", True),
        ("Power  OFF\r", "ok off", False),
        ("power on", "ok on", False),
    ]
    assert [(line, answer(board, line), board.chip is not None) for line, _, _ in steps] == steps


def test_flip_changes_one_bit_and_bad_commands_change_none() -> None:
    rig = Rig()
    rig[SRAM.address] = 0
    for line in ("flip 0x30000000 32", "flip 0x30008000 0", "flip -4 0", "flip here 1", "flip", "power", "x"):
        assert answer(rig.board, line).startswith("error "), line
    assert answer(rig.board, "flip 0x30000000 17") == "ok flip"
    assert rig[SRAM.address] == 1 << 17


def test_lines_may_come_in_pieces_but_not_without_end() -> None:
    conversation = Conversation(lambda line: f"ok {line}")
    pieces = (b"re", b"set\n\npower ", b"get\n", b"x" * 9000, b"x" * 9000, b"\n")
    assert b"".join(map(conversation.feed, pieces)) == b"ok reset\nok power get\nerror the line is too long\n"
