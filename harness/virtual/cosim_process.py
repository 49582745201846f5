"""A co-simulation's program, spoken to line by line."""

import shlex
from typing import NoReturn

from harness.children import Child
from harness.errors import BenchError

STAGE = "npu-command"
_QUOTED_BYTES = 80
_LONGEST_LINE = 1 << 20


class LineProcess:
    """After its first failure the program is stopped, and every later call fails in the same way."""

    def __init__(self, command: str) -> None:
        self._command, self._verb = command, ""
        self._failure: BenchError | None = None
        try:
            arguments = shlex.split(command)
            if not arguments:
                raise ValueError("the command is empty")
        except ValueError as error:
            raise BenchError(STAGE, f"{command!r} cannot be started: {error}") from None
        self._child = Child(arguments, self._failed)

    def send(self, line: str, seconds: float) -> None:
        if self._failure:
            raise self._failure
        self._verb = line.partition(" ")[0]
        self._child.write(f"{line}\n".encode(), seconds)

    def ask(self, line: str, seconds: float) -> bytes:
        self.send(line, seconds)
        return self.receive(seconds)

    def reply(self, line: str, seconds: float) -> None:
        """To a request that the program makes in the middle of a command."""
        self._child.write(f"{line}\n".encode(), seconds)

    def receive(self, seconds: float) -> bytes:
        return self._child.read_until(b"\n", seconds, _LONGEST_LINE)

    def reject(self, answer: bytes, problem: str) -> NoReturn:
        raise self._failed(f"answered {answer[:_QUOTED_BYTES].decode(errors='replace')!r}: {problem}")

    def close(self) -> None:
        self._child.close()

    def _failed(self, how: str) -> BenchError:
        if self._verb:
            self._child.close(grace=0)
        at = f"at `{self._verb}`, " if self._verb else ""
        advice = "; does it flush its output?" if how.startswith("did not answer") else ""
        self._failure = BenchError(STAGE, f"{at}{self._command!r} {how}{advice}")
        return self._failure
