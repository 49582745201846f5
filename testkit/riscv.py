"""Small RISC-V programs for the tests of the SoC model."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

TOOLS = "riscv64-unknown-elf-"
MARCH = "rv32imac_zicsr_zifencei_zicbom"
WITH_BIT_MANIPULATION = f"{MARCH}_zba_zbb_zbc_zbs"


@cache
def build(source: str, address: int, language: str = "assembler", march: str = MARCH) -> bytes:
    """A raw image that starts at `address`, with the section .text.start first."""
    with tempfile.TemporaryDirectory() as folder:
        script, elf, image = (Path(folder, name) for name in ("link.ld", "a.elf", "a.bin"))
        script.write_text(f"SECTIONS {{ .text {address:#x} : {{ *(.text.start) *(.text*) *(.*rodata*) }} }}")
        flags = f"-march={march} -mabi=ilp32 -O2 -ffreestanding -nostdlib -mno-relax"
        command = [f"{TOOLS}gcc", *flags.split(), "-Wall", "-Wextra", "-Werror", "-T", script, "-o", elf]
        subprocess.run(
            [*command, "-x", language, "-"], input=source + "\n", text=True, check=True, timeout=60
        )
        subprocess.run([f"{TOOLS}objcopy", "-O", "binary", elf, image], check=True, timeout=60)
        return image.read_bytes()
