"""What the harness is doing and how long each step takes: `hil -v`, or pytest's log at level INFO."""

import contextlib
import logging
import time
from collections.abc import Iterator
from contextvars import ContextVar

from harness import timeline

log = logging.getLogger(__name__)
_depth = ContextVar("depth", default=0)


@contextlib.contextmanager
def step(title: str) -> Iterator[None]:
    """A block, or a function that it decorates. labgrid's `@step` would make the compiler load labgrid."""
    line = "  " * _depth.get() + "".join(c if c.isprintable() else " " for c in title)
    log.info("%s ...", line)
    started, outcome, token = time.monotonic(), "failed after ", _depth.set(_depth.get() + 1)
    try:
        with timeline.on_host(title):
            yield
        outcome = ""
    finally:
        _depth.reset(token)
        log.info("%s: %s%.2f s", line, outcome, time.monotonic() - started)
