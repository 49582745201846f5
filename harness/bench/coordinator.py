"""The few requests that a keeper makes of labgrid's coordinator, each with a time limit."""

import asyncio
import contextlib
import os
import secrets
import socket
from typing import Any

import grpc
from labgrid.remote.client import ClientSession, ServerError, UserError
from labgrid.remote.common import Place, ReservationState
from labgrid.remote.generated import labgrid_coordinator_pb2 as messages
from labgrid.util.proxy import proxymanager

from harness.bench.locks import TakenError, user_name

__all__ = ["OUTAGES", "Coordinator", "Place", "UserError"]

DEFAULT_PORT = 20408
REQUEST_SECONDS = 20
OUTAGES = (grpc.aio.AioRpcError, ServerError, TimeoutError)
_REFUSALS = (
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.INVALID_ARGUMENT,
)
_OVER = (ReservationState.expired.value, ReservationState.invalid.value)


class Coordinator:
    def __init__(self, address: str, *, as_user: bool) -> None:
        self.address = address
        self._login = os.environ.get("LG_USERNAME") or user_name()
        self.user = f"{os.environ.get('LG_HOSTNAME', socket.gethostname())}/{self._login}"
        # A name of its own tells a run's lock from the user's, and from those of the user's other runs.
        self.owner = self.user if as_user else f"{self.user}.hil-{os.getppid()}-{secrets.token_hex(2)}"
        self.acquired: str | None = None
        self._session: Any = None
        self._tokens: list[str] = []

    @property
    def connected(self) -> bool:
        return bool(self._session) and not self._session.stopping.is_set()

    @property
    def places(self) -> dict[str, Place]:
        return dict(self._session.places)

    async def connect(self) -> bool:
        """Returns whether the connection is a new one."""
        if self.connected:
            return False
        await self.disconnect()
        address = proxymanager.get_grpc_address(self.address, default_port=DEFAULT_PORT)
        self._session = ClientSession(address, asyncio.get_running_loop())
        os.environ["LG_USERNAME"] = self.owner.partition("/")[2]  # a keeper is a process of its own
        await asyncio.wait_for(self._session.start(), REQUEST_SECONDS)
        os.environ["LG_USERNAME"] = self._login  # for the user's own aliases
        return True

    async def disconnect(self) -> None:
        if session := self._session:
            self._session = None
            await session.stop()
            await session.close()

    def find(self, pattern: str) -> str:
        """As labgrid-client does: by name, alias or +TOKEN."""
        return str(self._session.get_place(pattern).name)

    def why_busy(self, place: Place) -> str:
        return f"place {place.name} is " + (f"held by {place.acquired}" if place.acquired else "reserved")

    def why_incomplete(self, place: Place) -> str | None:
        """The coordinator hands out a place whose exporter is away, with nothing in it."""
        try:
            self._session.check_matches(place)
        except UserError as error:
            return f"place {place.name} lacks its exporter: {error.args[0]}"
        return None

    def resources(self, place: Place) -> list[dict[str, Any]]:
        found = []
        for path in place.acquired_resources:
            exporter, group, cls, name = path
            entry = self._session.resources.get(exporter, {}).get(group, {}).get(name)
            if entry and "cls" in entry.data and (match := place.getmatch(path)):
                # After an exporter's restart, it serves a resource only once that is acquired anew.
                state = {
                    "args": entry.args,
                    "extra": entry.extra,
                    "avail": bool(entry.avail and entry.acquired),
                }
                found.append({"cls": cls, "name": match.rename or name, **state})
        return found

    async def reserve(self, tags: dict[str, str], matching: list[Place]) -> list[Place]:
        """Keep our turn in the coordinator's queue. Returns the places that it offers us.

        While every offer is left untaken we ask for one more, so that a dead place does not hide a live one.
        """
        self._tokens = [token for token in self._tokens if await self._refresh(token)]
        if len(self._tokens) == len(self._offered(matching)) < len(matching):
            wanted = messages.Reservation.Filter(filter=tags)
            try:
                answer = await self._request("CreateReservation", filters={"main": wanted})
            except TakenError as refusal:
                raise UserError(f"the coordinator refuses the tags: {refusal}") from None
            self._tokens.append(answer.reservation.token)
            await self._catch_up()
        return self._offered(matching)

    async def cancel_reservations(self) -> None:
        while self._tokens:
            with contextlib.suppress(TakenError):
                await self._request("CancelReservation", token=self._tokens[-1])
            self._tokens.pop()

    async def acquire(self, name: str) -> None:
        self.acquired = name  # also if the answer is lost
        try:
            await self._request("AcquirePlace", placename=name)
        except TakenError:
            self.acquired = None
            raise
        await self._catch_up()

    async def release(self) -> None:
        """The coordinator ignores this if the place is someone else's by now."""
        if self.acquired:
            with contextlib.suppress(TakenError):
                await self._request("ReleasePlace", placename=self.acquired, fromuser=self.owner)

    def _offered(self, places: list[Place]) -> list[Place]:
        return [place for place in places if place.reservation in self._tokens]

    async def _refresh(self, token: str) -> bool:
        try:
            return (await self._request("PollReservation", token=token)).reservation.state not in _OVER
        except TakenError:
            return False

    async def _catch_up(self) -> None:
        if not await asyncio.wait_for(self._session.sync_with_coordinator(), REQUEST_SECONDS):
            raise ServerError("the connection has ended")

    async def _request(self, name: str, **fields: object) -> Any:
        """A refusal is a TakenError; anything else is one of OUTAGES."""
        request = getattr(messages, f"{name}Request")(**fields)
        try:
            return await getattr(self._session.stub, name)(request, timeout=REQUEST_SECONDS)
        except grpc.aio.AioRpcError as error:
            if error.code() in _REFUSALS:
                raise TakenError(error.details()) from None
            raise
