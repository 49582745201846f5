"""The boot code, run by Unicorn, on a flash whose writing was cut off."""

import random
import zlib

import numpy as np
import pytest
import unicorn
from unicorn.riscv_const import UC_RISCV_REG_PC

from harness.boards.ports import load_spec
from harness.bringup.flash import _safe_order, _survey
from harness.errors import InputError
from harness.toolchain.firmware import build_flash_loader, build_runner
from harness.toolchain.flash_image import (
    BOOT,
    PLAN_OFFSET,
    RUNNER,
    SECTOR_BYTES,
    build_flash_image,
    is_intact,
)

SPECS = [load_spec(settings) for settings in ({}, {"march": "rv32im"}, {"march": "rv32i", "baud": 115_200})]
FLASH_BYTES = 0x20000


class Part:
    def __init__(self, contents):
        self.cells = np.frombuffer(contents.ljust(FLASH_BYTES, b"\xff"), np.uint8).copy()

    def read_sector(self, address):
        return self.cells[address : address + SECTOR_BYTES].tobytes()

    def digests(self, span):
        return [zlib.crc32(self.read_sector(at)) for at in range(span.address, span.end, SECTOR_BYTES)]

    def states_while_writing(self, image, rng):
        present, changed = _survey(self, image)
        for address in _safe_order(changed, present):
            sector = self.cells[address : address + SECTOR_BYTES]
            wanted = np.frombuffer(image, np.uint8, SECTOR_BYTES, address)
            for share in (0.0002, 0.02, 1):
                sector |= np.packbits(rng.random(8 * SECTOR_BYTES) < share)
                yield self.cells.tobytes()
            for share in (0.5, 0.9995, 1):
                sector &= wanted | np.packbits(rng.random(8 * SECTOR_BYTES) >= share)
                yield self.cells.tobytes()


def boot(flash):
    cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
    cpu.mem_map(0, FLASH_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
    cpu.mem_map(SPECS[0].layout.runner.base, 0x11_0000)
    cpu.mem_write(0, flash)
    cpu.emu_start(0, SPECS[0].layout.runner.base, count=200_000)
    return cpu


def holds(cpu, image):
    return all(cpu.mem_read(address, len(data)) == data for address, data in image.segments)


def starts_one_of(flash, runners):
    cpu = boot(flash)
    return any(cpu.reg_read(UC_RISCV_REG_PC) == runner.entry and holds(cpu, runner) for runner in runners)


@pytest.mark.slow
def test_a_whole_runner_boots_wherever_one_write_or_two_in_a_row_are_cut():
    runners, rng = [build_runner(spec) for spec in SPECS], np.random.default_rng(0)
    plan = build_flash_loader(SPECS[0])
    old, new, newer = build_flash_image(SPECS[0], plan), *map(build_flash_image, SPECS[1:])
    cuts = list(Part(old).states_while_writing(new, rng))
    assert len(cuts) >= 30
    assert cuts[-1].startswith(new)
    assert all(starts_one_of(flash, runners) for flash in cuts)
    for flash in cuts[2::5]:
        second_cuts = list(Part(flash).states_while_writing(newer, rng))
        assert all(starts_one_of(again, runners) for again in second_cuts[1::2])
        assert second_cuts[-1].startswith(newer)


def test_the_boot_sector_is_the_same_for_all_settings():
    assert len({build_flash_image(spec)[: BOOT.end] for spec in SPECS}) == 1


def test_the_plan_is_copied_and_the_host_agrees_with_the_boot_code_on_damage():
    plan, runner = build_flash_loader(SPECS[0]), build_runner(SPECS[0])
    image = build_flash_image(SPECS[0], plan)
    assert holds(boot(image), plan)
    assert is_intact(image[RUNNER.address : RUNNER.end])
    alone = image[: RUNNER.end].ljust(PLAN_OFFSET + SECTOR_BYTES, b"\xff")
    assert starts_one_of(alone, [runner])
    for offset in (*range(0, 24, 4), *random.Random(0).sample(range(24, runner.size), 10)):
        damaged = bytearray(alone)
        damaged[RUNNER.address + offset] ^= 0x10
        assert not is_intact(bytes(damaged[RUNNER.address : RUNNER.end]))
        assert boot(bytes(damaged)).reg_read(UC_RISCV_REG_PC) < BOOT.end


def test_a_plan_larger_than_the_flash_is_refused():
    small = load_spec({"memories": {"flash": {"base": 0, "size": PLAN_OFFSET + 4200, "kind": "flash"}}})
    with pytest.raises(InputError, match="the flash has room for 104"):
        build_flash_image(small, build_flash_loader(small))
