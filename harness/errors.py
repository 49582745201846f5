"""The ways a command can end without a verdict, with their exit status."""

from enum import IntEnum


class ExitStatus(IntEnum):
    PASS = 0
    DISAGREED = 1
    REFUSED = 2
    BENCH_FAILED = 3


class InputError(Exception):
    """The command line or a user's file was refused. The message names the file and the cause."""


class BenchError(Exception):
    """The bench failed at `stage`, so nothing is known about the NPU."""

    def __init__(self, stage: str, message: str) -> None:
        super().__init__(stage, message)
        self.stage = stage
        self.message = message

    def __str__(self) -> str:
        return f"{self.stage}: {self.message}"


class UnrecoverableError(BenchError):
    """A recovery would only repeat this failure, or hide it."""


class BoardGoneError(UnrecoverableError):
    """The board's process has ended, or its place in a lab is lost."""
