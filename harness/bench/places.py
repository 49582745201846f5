"""A labgrid place as a board: a keeper process holds it, and its exporter's resources join the target."""

import json
from collections.abc import Callable
from typing import Any

import attr
from labgrid.factory import target_factory
from labgrid.resource.common import Resource

from harness.bench.patches import hand_over, poll_again_at_once
from harness.children import Child, python_module
from harness.errors import BoardGoneError

# The keeper bounds its own waits. These are for a keeper that is stuck.
SILENCE_SECONDS, RELEASE_SECONDS = 120, 60

Message = dict[str, Any]


@target_factory.reg_resource
@attr.s(eq=False)
class TaggedPlace(Resource):
    """Any place of the coordinator that has all of these tags."""

    tags: dict[str, str] = attr.ib()


class HeldPlace:
    """Waits for a place and holds it until `close`, or until this process ends, however it does.

    To the exported resources it is what labgrid's RemotePlace and its manager are.
    """

    timeout = 10.0  # labgrid waits this long for a resource to become available

    def __init__(
        self,
        coordinator: str,
        name: str | None,
        tags: dict[str, str],
        wait: float,
        say: Callable[[str], None],
    ) -> None:
        self._wait, self._say = wait, say
        self._resources: list[Resource] = []
        self._state: Message = {"state": "waiting"}
        self._held: Message = {}
        request = {"coordinator": coordinator, "name": name, "tags": tags, "wait": wait}
        self._keeper = Child(
            python_module("harness.bench.keeper", json.dumps(request)),
            lambda how: BoardGoneError("place", f"the process that holds the place {how}"),
            ends_with_input=True,
        )
        try:
            self.poll()
        except BaseException:
            self.close()
            raise
        self.name: str = self._held["place"]

    @property
    def exported(self) -> list[Message]:
        """The place's resources, as entries of a bench file."""
        return [
            {"cls": each["cls"], "name": each["name"], **each["args"]} for each in self._held["resources"]
        ]

    def adopt(self, resources: list[Resource]) -> None:
        """Keep the resources that were made from `exported` up to date."""
        self._resources = resources
        for resource in resources:
            if resource.parent is not self:  # labgrid lets it be set only once
                resource.parent = self
                hand_over(resource, self)
        self.poll()

    def get_managed_parent(self) -> "HeldPlace":
        return self

    def poll(self) -> None:
        """labgrid calls this before it opens a port. It returns only while the place is ours."""
        while self._state["state"] == "waiting" or (
            self._state["state"] == "held" and self._keeper.has_output
        ):
            self._hear()
        if self._state["state"] == "lost":
            for resource in self._resources:
                resource.avail = False
                poll_again_at_once(resource)
            # Final, as a recovery would reset a board that may be someone else's by now.
            raise BoardGoneError("place", self._state["text"])
        latest = {(each["cls"], each["name"]): each for each in self._held["resources"]}
        for resource in self._resources:
            entry = latest.get((type(resource).__name__, resource.name))
            resource.avail = bool(entry and entry["avail"])
            if entry:
                resource.extra = entry["extra"]
                # The baud rate is the board's, which the console has set.
                for key in entry["args"].keys() - {"speed"}:
                    setattr(resource, key, entry["args"][key])

    def close(self) -> None:
        if self._keeper.close(RELEASE_SECONDS) and self._held.get("owner"):
            place, owner = self._held["place"], self._held["owner"]
            self._say(
                f"place {place} could not be released; if the coordinator still shows it as acquired, "
                f"run `labgrid-client -p {place} release-from {owner}`"
            )

    def _hear(self) -> None:
        try:
            self._state = json.loads(self._keeper.read_until(b"\n", self._wait + SILENCE_SECONDS))
        except BoardGoneError as error:
            self._state = {"state": "lost", "text": error.message}
        if self._state["state"] == "held":
            self._held = self._state
        elif self._state["state"] == "waiting":
            self._say(self._state["text"])
