"""What our own programs set as they start."""

import atexit
import gc
import signal


def collect_garbage_rarely() -> None:
    """numba, labgrid and pyOCD make many lasting objects. Scanning them is a large part of a short run."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def unwind_on_signals() -> list[signal.Signals]:
    """Like Ctrl-C, so that results are kept and boards given back. Returns the signals that it took."""
    free = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    for each in free:
        signal.signal(each, signal.default_int_handler)
    return free
