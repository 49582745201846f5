"""Calling one of labgrid's power, reset or bootstrap drivers, which set no time-out of their own."""

import contextlib
import signal
import subprocess
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from harness.errors import BenchError, InputError, UnrecoverableError

NOTICE_SECONDS = 5
# For a driver to start, a bitstream to load, or a person to act.
LONG_SECONDS = 600
_TICK_SECONDS = 0.25


class _Overdue(BaseException):
    """No Exception, so that a driver's own handler does not swallow it."""


def call_driver(
    stage: str,
    driver: Any,
    action: str,
    *arguments: object,
    seconds: float,
    say: Callable[[str], None],
    limit: str = "`power_timeout` under NpuStrategy",  # where the user sets `seconds`
) -> Any:
    """The drivers share no exception class, so any is a failure of `stage`."""
    name = f"{type(driver).__name__}.{action}"
    try:
        with _time_limit(LONG_SECONDS, stage, f"{type(driver).__name__}'s start", say, limit):
            driver.target.activate(driver)
        with _time_limit(seconds, stage, name, say, limit):
            return getattr(driver, action)(*arguments)
    except (BenchError, InputError):
        raise
    except EOFError:
        raise UnrecoverableError(
            stage, f"{name} asks a person, but there is no terminal to answer at; `pytest -n` has none"
        ) from None
    except Exception as error:
        raise BenchError(stage, f"{name} failed: {error}") from error


@contextlib.contextmanager
def _time_limit(
    seconds: float, stage: str, what: str, say: Callable[[str], None], limit: str
) -> Iterator[None]:
    """By a signal, as labgrid's steps must stay in one thread. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    started, said = time.monotonic(), False

    def tick(*_: object) -> None:
        nonlocal said
        if (waited := time.monotonic() - started) >= seconds:
            raise _Overdue
        if waited >= NOTICE_SECONDS and not said:
            said = True
            say(f"waiting up to {seconds:g} s for {what}")

    handler = signal.signal(signal.SIGALRM, tick)
    timer = signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
    try:
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _Overdue as overdue:
        _kill_commands(overdue)
        advice = "" if seconds == LONG_SECONDS else f", or raise {limit}"
        raise UnrecoverableError(
            stage, f"{what} did not end within {seconds:g} s; try it by hand{advice}"
        ) from None
    finally:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)


def _kill_commands(overdue: _Overdue) -> None:
    """labgrid leaves an interrupted command running, and it might yet switch the board under another run."""
    for frame, _ in traceback.walk_tb(overdue.__traceback__):
        if frame.f_globals["__name__"].startswith("labgrid."):
            for process in frame.f_locals.values():
                if isinstance(process, subprocess.Popen):
                    process.kill()
                    process.wait()
