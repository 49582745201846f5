"""`hil flash` on virtual boards, judged from the file that holds their flash."""

import contextlib
import random
import re
from pathlib import Path

import pytest

from harness.bench import flash_loader
from harness.bench.flash_loader import FlashLoader
from harness.boards.ports import load_spec
from harness.bringup.flash import check_flash, flash_board, restore_flash
from harness.errors import BenchError, InputError
from harness.results.records import Verdict
from harness.toolchain.flash_image import SECTOR_BYTES, build_flash_image
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.plan import PlanModule
from testkit.benches import DIGITS, hil, session_on, virtual_target
from testkit.qemu import QEMU_BENCH

FACTORY = random.Random(0).randbytes(3 * SECTOR_BYTES)
OLDER_IMAGE = {"march": "rv32im"}


@contextlib.contextmanager
def flash_session(folder, contents, *, jtag=True, **virtual):
    (folder / "flash.bin").write_bytes(contents)
    virtual |= {"flash_file": "flash.bin", "jtag": jtag}
    target = virtual_target(virtual=virtual, without=() if jtag else ["PyOCDDriver"])
    with contextlib.chdir(folder), session_on(folder, target) as session:
        yield session


def on_flash():
    return Path("flash.bin").read_bytes()


def copy_of(result):
    return Path(re.fullmatch("what the flash held before is in (.*)", result.notes[0])[1]).read_bytes()


def test_only_what_differs_is_written_and_it_boots_and_can_be_undone(tmp_path):
    with flash_session(tmp_path, FACTORY, flash_part="W25Q128JW", flash_quad_enabled=False) as session:
        board = session.board
        board.connect()
        with pytest.raises(BenchError, match=r"EF 60 18 .* QE clear, expected QE set.*`hil flash`"):
            check_flash(board, write=False)

        plan = PlanModule(obtain_package(DIGITS), board.spec).image
        first = flash_board(session, plan)
        assert [(case.name, case.verdict) for case in first.cases] == [("verify", "pass"), ("boot", "pass")]
        assert "the quad-enable bit was clear, and has been set" in first.notes
        image = build_flash_image(board.spec, plan)
        assert on_flash().rstrip(b"\xff") == image.rstrip(b"\xff")
        assert copy_of(first).rstrip(b"\xff") == FACTORY
        assert flash_board(session, plan).metrics["sectors_written"] == 0

        # No record on the host knows of this change.
        board.strategy.power.process.command(f"flip {len(image) - 1} 0")
        mended = flash_board(session, plan)
        assert (mended.verdict, mended.metrics["sectors_written"]) == (Verdict.PASS, 1)
        assert copy_of(mended) == image[:-1] + bytes([image[-1] ^ 1])

        assert restore_flash(session, copy_of(first)).verdict is Verdict.PASS
        assert on_flash().rstrip(b"\xff") == FACTORY


def test_the_doctor_s_check_writes_only_when_asked_and_restores(tmp_path, monkeypatch):
    contents = FACTORY.rjust(16 << 20, b"\xff")
    with flash_session(tmp_path, contents) as session:
        board = session.board
        board.connect()
        unwritten = Path("flash.bin").stat().st_mtime_ns
        assert check_flash(board, write=False) == "JEDEC id EF 40 18 (W25Q128, 3.3 V), QE set"
        assert Path("flash.bin").stat().st_mtime_ns == unwritten
        assert "0x00fff000 was erased, programmed and restored" in check_flash(board, write=True)
        assert Path("flash.bin").stat().st_mtime_ns != unwritten
        assert on_flash() == contents

        with pytest.raises(BenchError, match="at 0x00000005, expected 0x00, through the memory map"):
            FlashLoader(board).check_mapped(0, b"\xff" * 5 + b"\0")
        monkeypatch.setattr(flash_loader, "PARTS", {"C2 20 18": "another"})
        with pytest.raises(BenchError, match="read JEDEC id EF 40 18, expected C2 20 18"):
            check_flash(board, write=True)


def test_a_write_protected_part_names_the_first_bad_address(tmp_path):
    image = bytearray(build_flash_image(load_spec({})))
    image[0x9123] ^= 0x40
    with flash_session(tmp_path, image, defects=["flash-write-protected"]) as session:
        result = flash_board(session)
        assert result.verdict is Verdict.ERROR
        assert re.match(r"flash: read 0x.. at 0x00009123, expected .* write-protected", result.bench_error)
        with pytest.raises(BenchError, match="block protection set, expected no protection"):
            check_flash(session.board, write=False)
        with pytest.raises(BenchError, match=r"at 0x00fff000, expected .* write-protected .* raise /WP"):
            check_flash(session.board, write=True)


def test_a_board_without_jtag_replaces_its_own_runner_through_power_cuts(tmp_path, monkeypatch):
    older = build_flash_image(load_spec(OLDER_IMAGE))
    write_sector = FlashLoader.write_sector

    def write_one_and_a_half(loader, address, data):
        if loader in has_written:
            patch.setattr(flash_loader, "COMMAND_SECONDS", 0.005)  # ends within the erase
        has_written.add(loader)
        write_sector(loader, address, data)

    with flash_session(tmp_path, older, jtag=False) as session:
        with pytest.raises(BenchError, match=r"other sources or board settings; `hil flash` replaces it"):
            session.board.connect()
        verdicts, has_written = [], set()
        while Verdict.PASS not in verdicts and len(verdicts) < 10:
            with monkeypatch.context() as patch:
                patch.setattr(FlashLoader, "write_sector", write_one_and_a_half)
                verdicts.append(flash_board(session).verdict)
            session.board.strategy.power.off()
        assert verdicts == [Verdict.ERROR] * 3 + [Verdict.PASS]
        assert on_flash().startswith(build_flash_image(session.board.spec))
        session.board.connect()

        with pytest.raises(InputError, match="restoring needs JTAG"):
            restore_flash(session, older)
        before = on_flash()
        session.board.strategy.power.process.command("flip 4000 0")
        assert "the boot sector is not this npu-hil's" in flash_board(session).bench_error
        assert on_flash() == before


def test_a_board_that_was_not_restarted_does_not_count_as_booted(tmp_path, monkeypatch):
    with flash_session(tmp_path, build_flash_image(load_spec({}))) as session:
        monkeypatch.setattr(session.board.strategy.power, "cycle", lambda: None)
        assert "the board was not restarted" in flash_board(session).bench_error


def test_the_command_flashes_and_refuses_a_board_with_no_flash(tmp_path):
    done = hil(tmp_path, "flash", DIGITS)
    assert (done.status, [case["name"] for case in done.report["cases"]]) == (0, ["verify", "boot"])
    assert load_spec({"port": "qemu-virt"}).flash is None
    refused = hil(tmp_path, "flash", "--lg-env", QEMU_BENCH, "--board", "qemu-rv32", report=False)
    assert (refused.status, "has no flash" in refused.text) == (2, True)
