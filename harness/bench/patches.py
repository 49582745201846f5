"""What labgrid and pyserial offer no public means for. Check each when upgrading either."""

import contextlib
import threading
from typing import Any

from labgrid.resource.common import ManagedResource, Resource
from labgrid.step import Steps


def hand_over(resource: Resource, manager: object) -> None:
    """An exported USB resource is tied to RemotePlace's manager, which knows only its own places."""
    if isinstance(resource, ManagedResource):
        resource.manager.resources.remove(resource)
        resource.manager = manager


def poll_again_at_once(resource: Resource) -> None:
    """A target polls at most every 0.1 s, and could use a lost resource in between."""
    resource.target.last_update = 0


def let_threads_take_steps() -> None:
    """labgrid keeps one stack of steps, and asserts their order. This gives each thread a stack."""
    stacks = threading.local()
    Steps._stack = property(lambda _: vars(stacks).setdefault("steps", []))


def quieten(port: Any) -> None:
    """pyserial's RFC 2217 thread ends in a traceback if ser2net hangs up. The next read reports that too."""
    if read_loop := getattr(port, "_telnet_read_loop", None):

        def quiet_loop() -> None:
            with contextlib.suppress(OSError):
                read_loop()

        port._telnet_read_loop = quiet_loop
