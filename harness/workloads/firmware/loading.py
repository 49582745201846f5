"""Putting a user's firmware on a board, starting it, and giving the board back to the runner."""

import time
from pathlib import Path

from harness.bench.board import Board
from harness.bench.flash_loader import FlashLoader, keep_copy
from harness.bench.strategy import Reset
from harness.debug.loader import load
from harness.errors import BenchError, InputError
from harness.link.protocol import words
from harness.npu.descriptor import Span
from harness.steps import step
from harness.toolchain.firmware import build_module, firmware_files
from harness.toolchain.flash_image import SECTOR_BYTES
from harness.workloads.firmware.program import UserProgram

_JUMP_TO_SELF = words(0x0000_006F)
_START_MODULE_BYTES = 4096
# What the runner has printed takes this long to leave a USB adapter.
_QUIET_SECONDS, _LONGEST_DRAIN_SECONDS = 0.05, 2


class FirmwareLoader:
    """It refuses what the bench cannot load, or cannot get the runner back from."""

    def __init__(self, board: Board, program: UserProgram) -> None:
        self._board, self._program = board, program
        self._old_sectors: dict[int, bytes] = {}
        self._copy = ""
        self.trap_loop: int | None = None  # where the core waits after a trap that nothing else handles
        if not board.has_jtag:
            self._check_without_jtag()

    def _check_without_jtag(self) -> None:
        board, path, layout = self._board, self._program.image.path, self._board.spec.layout
        if self._program.in_flash:
            raise InputError(f"{path}: it lies in flash, where it would lock out a board without JTAG")
        if not board.can_reset:
            raise InputError(f"{board.name} has no JTAG, reset line or power switch to get the runner back")
        for area in (layout.runner.span, layout.fast.span, Span(layout.module.base, _START_MODULE_BYTES)):
            if any(segment.span.overlaps(area) for segment in self._program.in_ram):
                raise InputError(
                    f"{path}: without JTAG the runner loads it, so it cannot lie "
                    f"between {area.address:#010x} and {area.end:#010x}"
                )

    @property
    def boots_from_reset(self) -> bool:
        """Then nothing of the runner's set-up is left. A power cycle would lose its first words."""
        flash, program = self._board.spec.flash, self._program
        at_reset_vector = flash is not None and program.image.entry == flash.base and not program.in_ram
        return at_reset_vector and Reset.LINE in self._board.fitted_resets

    @step("load and start the firmware")
    def start(self) -> bytes:
        """On a board whose runner answers. Returns the firmware's first output, if that came with it."""
        if not self._board.has_jtag:
            return self._start_through_runner()
        if self._program.in_flash:
            self._write_flash()
        board, spec = self._board, self._board.spec
        board.forget_state()
        with board.debugger() as port:
            port.reset(halt=True)
            if not self.boots_from_reset:
                self.trap_loop = self._free_word()
                loop = [(self.trap_loop, _JUMP_TO_SELF)] if self.trap_loop else []
                ram = [memory.span for memory in spec.memories.values() if memory.kind == "ram"]
                load(port, [*self._program.in_ram, *loop], ram)
                for name, value in (("mtvec", self.trap_loop or 0), ("mepc", 0), ("mcause", 0)):
                    port.write_register(name, value)
                self._drain()
                port.resume(self._program.image.entry)
                return b""
        self._drain()
        board.pulse_reset_line()
        return b""

    def _free_word(self) -> int | None:
        """In the middle of an area, as stacks and heaps begin at the ends of a memory."""
        for _, area in self._board.spec.layout:
            word = Span((area.base + area.size // 2) & ~63, len(_JUMP_TO_SELF))
            if not any(word.overlaps(span) for span in self._program.occupied):
                return word.address
        return None

    def _drain(self) -> None:
        """Nothing that was printed earlier may pass for the firmware's."""
        deadline = time.monotonic() + _LONGEST_DRAIN_SECONDS
        while self._board.wire.read(_QUIET_SECONDS):
            if time.monotonic() > deadline:
                raise BenchError("uart", "bytes keep coming while the core is halted; is this its port?")

    def _start_through_runner(self) -> bytes:
        board = self._board
        module = build_module(board.spec, firmware_files("module/start_firmware.c"))
        board.load(module)
        for segment in self._program.in_ram:
            board.write(*segment)
        if any(board.read(*segment.span) != segment.data for segment in self._program.in_ram):
            raise BenchError("load", "the board does not hold what was sent; try `hil doctor`")
        board.forget_state()
        return board.runner.hand_over(module.id, [self._program.image.entry])

    def _write_flash(self) -> None:
        board = self._board
        assert board.spec.flash
        loader, base = FlashLoader(board), board.spec.flash.base
        if not loader.quad_enabled:
            loader.enable_quad()
        spans = [Span(address - base, len(data)) for address, data in self._program.in_flash]
        end = max(span.end for span in spans)
        touched = {
            at
            for span in spans
            for at in range(span.address - span.address % SECTOR_BYTES, span.end, SECTOR_BYTES)
        }
        # From the start of the flash, as `hil flash --restore` takes it.
        old = loader.read(Span(0, end + -end % SECTOR_BYTES))
        new = bytearray(old)
        for span, (_, data) in zip(spans, self._program.in_flash, strict=True):
            new[span.address : span.end] = data
        self._copy = str(keep_copy(board.name, old))
        for at in sorted(touched):
            if (sector := bytes(new[at : at + SECTOR_BYTES])) != old[at : at + SECTOR_BYTES]:
                self._old_sectors[at] = old[at : at + SECTOR_BYTES]
                loader.write_sector(at, sector)
        loader.check_mapped(0, bytes(new))

    @step("bring the runner back")
    def give_back(self) -> None:
        """The firmware may have changed any setting of the chip, so this takes the fullest reset."""
        self._board.doubt_npu()
        self._board.reset_chip()
        if self._old_sectors:
            loader = FlashLoader(self._board)
            for at, sector in self._old_sectors.items():
                loader.write_sector(at, sector)
            self._old_sectors = {}
            self._board.reset_chip()  # the one before has booted the firmware again
        if self._copy:
            Path(self._copy).unlink(missing_ok=True)
        self._board.check_npu()

    @property
    def leftovers(self) -> list[str]:
        remedy = f"the flash still holds the firmware; `hil flash --restore {self._copy}` undoes that"
        return [remedy] if self._old_sectors else []
