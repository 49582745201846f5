"""A command's standard output and error."""

import errno
import io
import os
import stat
import sys
import traceback
from typing import Any

from harness.errors import BenchError, ExitStatus, InputError


class _Output(io.FileIO):
    unread = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # A terminal that has hung up gives EIO; from a file that is a real fault.
            if error.errno != errno.EPIPE and not (error.errno == errno.EIO and self._is_device()):
                raise
        self.unread = True
        return len(data)

    def _is_device(self) -> bool:
        return stat.S_ISCHR(os.fstat(self.fileno()).st_mode)


def outlive_readers() -> None:
    """Output that nobody reads any more, as after `| head`, changes neither a run nor its status."""
    for name in ("stdout", "stderr"):
        old = getattr(sys, name)
        if isinstance(old, io.TextIOWrapper) and old is getattr(sys, f"__{name}__"):
            buffer = io.BufferedWriter(_Output(old.fileno(), "w", closefd=False))
            by_line = old.line_buffering or old.write_through
            setattr(sys, name, io.TextIOWrapper(buffer, old.encoding, old.errors, line_buffering=by_line))


def output_is_unread() -> bool:
    """For a command that would otherwise print for ever."""
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return isinstance(raw, _Output) and raw.unread


def explain(error: BaseException) -> ExitStatus:
    """Says on stderr what ended a command, and gives the status for it."""
    if isinstance(error, InputError):
        print(f"error: {error}", file=sys.stderr)
        return ExitStatus.REFUSED
    if isinstance(error, BenchError | OSError):
        print(f"bench error: {error}", file=sys.stderr)
    elif not isinstance(error, KeyboardInterrupt):
        traceback.print_exception(error)
        print("error: this is a fault in npu-hil or in a driver, not in the board", file=sys.stderr)
    return ExitStatus.BENCH_FAILED
