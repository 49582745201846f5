"""Standard output and error, when their reader or their disk gives out."""

import errno
import io
import os
import stat
import sys
from typing import Any


class _Output(io.FileIO):
    unread = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # A terminal that has hung up gives EIO; from a file that is a real fault.
            gone = error.errno == errno.EPIPE or (error.errno == errno.EIO and self._is_device())
            # A fault is raised once, as Python's last flush would otherwise replace the status.
            known, self.unread = self.unread, True
            if not (gone or known):
                raise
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
