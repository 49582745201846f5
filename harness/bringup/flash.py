"""Writing a board's flash so that a cut at any point leaves a way back in, and testing the part."""

import random
import zlib

from harness.bench.board import Board
from harness.bench.flash_loader import BLANK_SECTOR, FlashLoader, keep_copy
from harness.errors import BenchError, InputError
from harness.npu.descriptor import Span
from harness.results.records import Case, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.session import BoardSession
from harness.toolchain.flash_image import (
    BOOT,
    RUNNER,
    SECTOR_BYTES,
    SPARE_RUNNER,
    build_flash_image,
    is_intact,
    whole_sectors,
)
from harness.toolchain.image import Image


def flash_board(session: BoardSession, plan: Image | None = None) -> WorkloadResult:
    """Write the runner and `plan`, and see the board boot them."""
    board = session.board
    with session.workload("flash", Kind("flash")) as result:
        _write(session, result, build_flash_image(board.spec, plan))
        if not _boots(board, plan):
            result.not_checked.append(f"booting: {board.missing_wires}; the image starts at the next reset")
            return result
        result.cases.append(Case(name="boot", verdict=Verdict.PASS))
        result.notes.append(f"the board boots runner {board.runner_image.id} from its flash")
    return result


def restore_flash(session: BoardSession, contents: bytes) -> WorkloadResult:
    """Write any raw image from address 0."""
    if not session.board.has_jtag:
        raise InputError("restoring needs JTAG, as it may take away the runner, this board's only way in")
    with session.workload("flash", Kind("flash")) as result:
        _write(session, result, whole_sectors(contents))
    return result


def check_flash(board: Board, write: bool) -> str:
    """What was seen of the part, on a board whose runner answers. `write` tries out its last sector."""
    assert board.spec.flash
    loader = FlashLoader(board)
    if not loader.quad_enabled:
        raise BenchError(
            "flash", f"read {loader.description}, expected QE set, as booting needs it; `hil flash` sets it"
        )
    loader.check_mapped(BOOT.address, loader.read_sector(BOOT.address))
    if not write:
        loader.check_unprotected()
        return loader.description
    address = board.spec.flash.size - SECTOR_BYTES
    before = loader.read_sector(address)
    if before != BLANK_SECTOR:
        keep_copy(f"{board.name}-sector-{address:#x}", before)
    pattern = random.Random(0).randbytes(SECTOR_BYTES)
    try:
        loader.write_sector(address, pattern)
        # Every bit has now been programmed once and erased once.
        loader.write_sector(address, bytes(byte ^ 0xFF for byte in pattern))
    finally:
        if loader.read_sector(address) != before:
            loader.write_sector(address, before)
    return f"{loader.description}; the sector at {address:#010x} was erased, programmed and restored"


def _write(session: BoardSession, result: WorkloadResult, image: bytes) -> None:
    board = session.board
    loader = _open_loader(session, result)
    present, changed = _survey(loader, image)
    if BOOT.address in changed and not board.has_jtag:
        raise BenchError(
            "flash",
            "the boot sector is not this npu-hil's, and a cut while rewriting it would lock out a board "
            "without JTAG; nothing was written. Program the image from `hil flash --export FILE` instead",
        )
    if changed:
        copy = keep_copy(board.name, present[: max(changed) + SECTOR_BYTES])
        result.notes.append(f"what the flash held before is in {copy}")
    if not loader.quad_enabled:
        loader.enable_quad()
        result.notes.append("the quad-enable bit was clear, and has been set")
    with session.run.options.progress("flash", len(changed)) as advance:
        for address in _safe_order(changed, present):
            loader.write_sector(address, image[address : address + SECTOR_BYTES])
            advance()
    # Only now would a write that also reached another sector show.
    loader.check_mapped(0, image)
    result.cases.append(Case(name="verify", verdict=Verdict.PASS))
    result.metrics["sectors_written"] = len(changed)
    result.notes.append(f"wrote {len(changed)} of {len(image) // SECTOR_BYTES} sectors; {loader.description}")


def _open_loader(session: BoardSession, result: WorkloadResult) -> FlashLoader:
    session.board.connect_any_runner()
    result.image_id, result.toolchain = session.board.runner_image.id, session.board.runner_image.toolchain
    return FlashLoader(session.board)


def _survey(loader: FlashLoader, image: bytes) -> tuple[bytes, list[int]]:
    """What the board holds in the image's place, and the sectors that differ."""
    present, changed = bytearray(image), []
    for index, digest in enumerate(loader.digests(Span(0, len(image)))):
        sector = slice(index * SECTOR_BYTES, (index + 1) * SECTOR_BYTES)
        if digest != zlib.crc32(image[sector]):
            blank = digest == zlib.crc32(BLANK_SECTOR)
            present[sector] = BLANK_SECTOR if blank else loader.read_sector(sector.start)
            changed.append(sector.start)
    return bytes(present), changed


def _safe_order(sectors: list[int], present: bytes) -> list[int]:
    """The copy of the runner that boots now is touched only once the other one is whole and verified."""
    first_boots = len(present) >= RUNNER.end and is_intact(present[RUNNER.address : RUNNER.end])
    booting = RUNNER if first_boots else SPARE_RUNNER
    return sorted(sectors, key=lambda at: (at == BOOT.address, booting.contains(Span(at, SECTOR_BYTES))))


def _boots(board: Board, plan: Image | None) -> bool:
    """False if the bench cannot restart the board."""
    try:
        hello = board.boot_from_flash()
    except BenchError as error:
        raise BenchError("boot", f"the flash is verified, but the board does not boot it: {error}") from None
    if hello and hello.image_id != board.runner_image.id:
        raise BenchError(
            "boot", f"runner {hello.image_id} answers, not {board.runner_image.id} from the flash"
        )
    if hello and plan and not board.holds(plan):
        raise BenchError("boot", "the runner boots, but the plan is not in RAM; try `hil doctor`")
    return hello is not None
