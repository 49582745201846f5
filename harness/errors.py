"""The ways a command can end without a verdict, with their exit status."""

import contextlib
import unicodedata
from collections.abc import Iterator
from enum import IntEnum


class ExitStatus(IntEnum):
    PASS = 0
    DISAGREED = 1
    REFUSED = 2
    BENCH_FAILED = 3


def without_controls(text: str, keep: str = "") -> str:
    """Users' text in a form that cannot steer a terminal."""
    return "".join("?" if c not in keep and unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


class InputError(Exception):
    """The command line or a user's file was refused. The message names the file and the cause."""

    def __str__(self) -> str:
        return without_controls(super().__str__(), keep="\n\t")


@contextlib.contextmanager
def as_input_error(where: object, kind: type[Exception] = OSError) -> Iterator[None]:
    """An error of this kind in the block refuses the input at `where`, such as a file or a line of it."""
    try:
        yield
    except kind as error:
        raise InputError(f"{where}: {getattr(error, 'strerror', None) or error}") from None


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
