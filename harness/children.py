"""Child processes. Every wait has a bound, and no child outlives its run.

A failure is worded to follow the program's name, such as "ended with status 3: ...". The caller's `error`
turns that into its own exception.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

Command = Sequence[str | os.PathLike[str]]
ErrorMaker = Callable[[str], Exception]

_QUOTED_BYTES = 2000
EXIT_SECONDS = 5
# When its input closes, however this process has ended, it ends its process group.
_GUARD = ("sh", "-c", "read _; kill -KILL 0")


def python_module(name: str, *arguments: str) -> list[str]:
    """The command for one of our modules. With -P, files in the user's folder cannot stand in for ours."""
    return [sys.executable, "-P", "-m", name, *arguments]


class Child:
    """A program in a process group of its own, so that Ctrl-C reaches only us and we end it in order.

    Its input and output are pipes unless `options`, which go to Popen, say otherwise. A program that
    `ends_with_input` gets the chance to tidy up when we are killed; any other is killed too.
    """

    def __init__(
        self, command: Command, error: ErrorMaker, *, ends_with_input: bool = False, **options: Any
    ) -> None:
        self._error, self._received = error, bytearray()
        with contextlib.ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile("a+b"))
            if ends_with_input:
                options["start_new_session"] = True
            else:
                guard = stack.enter_context(subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0))
                options["process_group"] = guard.pid
            options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log, **options}
            try:
                self.process: subprocess.Popen[bytes] = stack.enter_context(
                    subprocess.Popen(command, bufsize=0, **options)
                )
            except (OSError, ValueError) as cause:
                raise error(f"cannot be started: {cause}") from None
            self._group = options.get("process_group", self.process.pid)
            self._resources = stack.pop_all()
        if self.process.stdin:
            os.set_blocking(self.process.stdin.fileno(), False)

    @property
    def log(self) -> str:
        """All that it has written to its standard error."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def write(self, data: bytes, seconds: float) -> None:
        assert self.process.stdin
        pending, deadline = memoryview(data), time.monotonic() + seconds
        while pending:
            pipe = self.process.stdin.fileno()
            if not _ready(pipe, select.POLLOUT, deadline):
                raise self._error(f"did not take its input within {seconds:g} s")
            try:
                pending = pending[os.write(pipe, pending) :]
            except BrokenPipeError:
                raise self._ended() from None

    def read_until(self, end: bytes, seconds: float, limit: int = 64 << 20) -> bytes:
        """The output up to the byte `end`, which is dropped."""
        assert self.process.stdout
        deadline, searched = time.monotonic() + seconds, 0
        while (found := self._received.find(end, searched)) < 0:
            if (searched := len(self._received)) > limit:
                raise self._error(f"gave an answer of over {limit:,} bytes")
            if not _ready(self.process.stdout.fileno(), select.POLLIN, deadline):
                raise self._error(f"did not answer within {seconds:g} s")
            if not (data := self.process.stdout.read(1 << 16)):
                raise self._ended()
            self._received += data
        answer = bytes(self._received[:found])
        del self._received[: found + 1]
        return answer

    @property
    def has_output(self) -> bool:
        """Also true once its output has closed, which reading then reports."""
        assert self.process.stdout
        return bool(self._received) or _ready(self.process.stdout.fileno(), select.POLLIN, 0)

    def has_ended(self, within: float = 0) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(within)
        return self.process.returncode is not None

    def raise_if_ended(self, within: float = 0) -> None:
        if self.has_ended(within):
            raise self._ended()

    def close(self, grace: float = EXIT_SECONDS) -> int:
        """Close its input, wait `grace` seconds, and kill it with all it started. Returns its status."""
        if not self._log.closed:
            try:
                if self.process.stdin and grace:
                    self.process.stdin.close()
                    self.has_ended(grace)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._group, signal.SIGKILL)
                self.process.kill()  # it may have left the group
                self._resources.close()
        return self.process.wait()

    def _ended(self) -> Exception:
        ended = self.has_ended(EXIT_SECONDS)
        how = f"ended with status {self.process.returncode}" if ended else "closed its pipe"
        return self._error(_with_text(how, self.log))


def run_command(command: Command, error: ErrorMaker, seconds: float, **options: Any) -> str:
    """Run a program to its end and return its output. Any status but 0 is an error that quotes it."""
    with tempfile.TemporaryFile() as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, **options}
        child = Child(command, error, **options)
        with contextlib.closing(child):
            if not child.has_ended(seconds):
                raise error(_with_text(f"did not end within {seconds:g} s", child.log))
            output.seek(0)
            text = output.read().decode(errors="replace")
            if status := child.process.returncode:
                raise error(_with_text(f"ended with status {status}", text + child.log))
            return text


def _with_text(how: str, said: str) -> str:
    return f"{how}: {said.strip()[-_QUOTED_BYTES:]}" if said.strip() else how


def _ready(pipe: int, event: int, deadline: float) -> bool:
    poll = select.poll()
    poll.register(pipe, event)
    return bool(poll.poll(max(0, deadline - time.monotonic()) * 1000))
