"""Finding and running RISC-V GCC."""

import functools
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UnrecoverableError

NAMES = ("riscv64-unknown-elf-gcc", "riscv32-unknown-elf-gcc", "riscv-none-elf-gcc", "riscv64-elf-gcc")
INSTALL_COMMANDS = {
    "apt-get": "sudo apt-get install gcc-riscv64-unknown-elf",
    "pacman": "sudo pacman -S riscv64-elf-gcc",
    "apk": "sudo apk add gcc-riscv-none-elf",
    "brew": "brew install riscv64-elf-gcc",
}
BUILD_SECONDS = 600
# GCC 10 refuses every such name, and needs none: Zicsr and Zifencei are still part of its I, and our
# Zicbom instructions are given by their encoding.
_DISPENSABLE_EXTENSIONS = ("zicsr", "zifencei", "zicbom")


class BuildError(UnrecoverableError):
    """GCC refused the sources. Where they are a user's, the caller turns this into an InputError."""

    def __init__(self, message: str) -> None:
        super().__init__("toolchain", message)


@dataclass(frozen=True)
class Gcc:
    path: str

    @functools.cached_property
    def version(self) -> str:
        return self.run(["--version"]).partition("\n")[0]

    @functools.cached_property
    def own_folder(self) -> Path:
        """That of its headers and libgcc."""
        return Path(self.run(["-print-file-name=include"])).parent

    @property
    def identity(self) -> str:
        """Changes when the compiler does, even under one version number."""
        file = Path(self.path).stat()
        return f"{self.version} {file.st_size} {file.st_mtime_ns}"

    def run(self, arguments: Sequence[str], folder: Path | None = None) -> str:
        """Run it, without those dispensable extensions in `-march` that it does not know."""
        return self._run(
            [self._fitted(word) if word.startswith("-march=") else word for word in arguments], folder
        )

    def _fitted(self, march: str) -> str:
        parts = march.split("_")
        return "_".join(part for part in parts if part not in _DISPENSABLE_EXTENSIONS or _knows(self, part))

    def _run(self, arguments: Sequence[str], folder: Path | None = None) -> str:
        """Not a `Child`, whose log is a file, and so cannot tell us that the disk is full."""
        try:
            done = subprocess.run(
                [self.path, *arguments],
                cwd=folder,
                env=os.environ | {"LANGUAGE": "en"},  # its messages are read
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=BUILD_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UnrecoverableError("toolchain", f"{self.path} did not run to its end: {error}") from None
        complaint = done.stderr.decode(errors="replace").strip()
        if done.returncode and "No space left on device" in complaint:
            raise UnrecoverableError("toolchain", f"the disk is full: {complaint[:500]}")
        if done.returncode:
            raise BuildError(complaint[:4000])
        return os.fsdecode(done.stdout).strip()


@functools.cache
def _knows(gcc: Gcc, extension: str) -> bool:
    try:
        gcc._run([f"-march=rv32i_{extension}", "-mabi=ilp32", "-fsyntax-only", "-xc", os.devnull])
    except BuildError:
        return False
    return True


_gcc_at = functools.cache(Gcc)


def find_gcc() -> Gcc:
    """The compiler that HIL_CC names, else the first usual one on PATH."""
    chosen = os.environ.get("HIL_CC")
    for name in [chosen] if chosen else NAMES:
        if path := shutil.which(name):
            return _gcc_at(path)
    commands = [command for tool, command in INSTALL_COMMANDS.items() if shutil.which(tool)]
    remedy = f"install it with `{commands[0]}`" if commands else "install a bare-metal RISC-V GCC"
    missing = f"HIL_CC names {chosen}, which was not found" if chosen else "RISC-V GCC was not found"
    raise UnrecoverableError("toolchain", f"{missing}; {remedy}, or set HIL_CC to its path")
