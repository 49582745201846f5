"""An FPGA's design, which it loses with its power."""

import hashlib
import shlex
from collections.abc import Callable
from pathlib import Path

from harness.children import run_command
from harness.errors import BenchError, InputError, as_input_error

COMMAND_SECONDS = 600


class Bitstream:
    """`command` runs in `folder`, with no shell. "{}" in it stands for the file."""

    def __init__(self, folder: Path, name: str, command: str | None) -> None:
        self._folder, self._path = folder, folder / name
        with as_input_error("bitstream_command", ValueError):
            self._command = [word.replace("{}", str(self._path)) for word in shlex.split(command or "")]
        # Otherwise the hash that is recorded need not be that of the design that is loaded.
        if command and "{}" not in command:
            raise InputError("bitstream_command must name the bitstream as {}")
        self._loaded: str | None = None

    @property
    def sha256(self) -> str:
        """Of the file as it was last loaded, as a build may replace it during a run."""
        return self._loaded or self._digest()

    def load(self, through_driver: Callable[[str], object]) -> None:
        self._loaded = self._digest()
        if self._command:
            shown = shlex.join(self._command)
            run_command(
                self._command,
                lambda how: BenchError("bitstream", f"`{shown}` {how}"),
                COMMAND_SECONDS,
                cwd=self._folder,
            )
        else:
            through_driver(str(self._path))

    def _digest(self) -> str:
        with as_input_error(f"bitstream {self._path}"), self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
