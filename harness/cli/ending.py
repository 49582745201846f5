"""What a command says of the error that ended it."""

import errno
import sys
import traceback

from harness.errors import BenchError, ExitStatus, InputError


def explain(error: BaseException) -> ExitStatus:
    """Says on stderr what ended a command, and gives the status for it."""
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG):
        print(f"error: {error}", file=sys.stderr)
        return ExitStatus.REFUSED
    if isinstance(error, BenchError | OSError):
        print(f"bench error: {error}", file=sys.stderr)
    elif not isinstance(error, KeyboardInterrupt):
        traceback.print_exception(error)
        print("error: this is a fault in npu-hil or in a driver, not in the board", file=sys.stderr)
    return ExitStatus.BENCH_FAILED
