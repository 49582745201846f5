"""`python -m harness.bench.keeper REQUEST` holds a labgrid place until its input closes.

That happens however the run ends, so even SIGKILL gives the place back. Each change is a line of JSON on
stdout, in the state `waiting`, `held` or `lost`. The status is 0 unless the place may still be held.
"""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
from typing import Any

from harness.bench.coordinator import OUTAGES, Coordinator, Place, UserError
from harness.bench.locks import POLL_SECONDS, TakenError, locked
from harness.userfiles import unknown_name

# For a coordinator or an exporter to come back.
OUTAGE_SECONDS = 60
# A restarted coordinator has forgotten every lock. Those who were waiting let the holders go first.
COURTESY_SECONDS = 3
RELEASE_TRIES = 2


class LostError(Exception):
    pass


class Keeper:
    def __init__(self, coordinator: str, name: str | None, tags: dict[str, str], wait: float) -> None:
        self._name, self._tags, self._wait = name, tags, wait
        self._run = os.getppid()
        # A place named by a reservation's token goes only to the user who made that.
        self._by_token = bool(name and name.startswith("+"))
        self._coordinator = Coordinator(coordinator, as_user=self._by_token)
        self._started = self._last_good = time.monotonic()
        self._reached = False
        self._local_lock = contextlib.ExitStack()
        self._place: str | None = None  # once it is ours
        self._holder: str | None = None  # as the coordinator calls us, or the user
        self._regaining = False
        self._told: dict[str, Any] = {}

    async def keep(self, stop: asyncio.Event) -> None:
        try:
            while not stop.is_set():
                pause = await self._step()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), pause)
        except (LostError, UserError) as error:
            self._tell(state="lost", text=error.args[0])
        except Exception as error:  # nobody reads this process's stderr
            self._tell(state="lost", text=f"{type(error).__name__}: {error}")

    async def release(self) -> bool:
        coordinator = self._coordinator
        for _ in range(RELEASE_TRIES if coordinator.acquired else int(coordinator.connected)):
            try:
                await coordinator.connect()
                await coordinator.cancel_reservations()
                await coordinator.release()
                return True
            except OUTAGES:
                await coordinator.disconnect()
                await asyncio.sleep(POLL_SECONDS)
        return not coordinator.acquired

    async def _step(self) -> float:
        """Returns the seconds until the next."""
        try:
            if await self._coordinator.connect():
                returned, self._reached, self._regaining = self._reached, True, bool(self._place)
                if not returned:
                    self._resolve()
                elif not self._place:
                    return COURTESY_SECONDS
            await (self._watch(self._place) if self._place else self._queue())
        except OUTAGES:
            await self._coordinator.disconnect()
            silent = f"the coordinator at {self._coordinator.address} does not answer"
            if not self._reached:
                advice = "start it, or set `coordinator_address` under `options`, or LG_COORDINATOR"
                raise LostError(f"{silent}; {advice}") from None
            self._wait_out(silent)
        return POLL_SECONDS

    def _resolve(self) -> None:
        """A place that does not exist is not waited for."""
        places = self._coordinator.places
        if self._name:
            try:
                self._name = self._coordinator.find(self._name)
            except UserError as error:
                if self._by_token or "multiple" in error.args[0]:
                    raise
                raise LostError(unknown_name("place", self._name, places)) from None
        elif not self._candidates():
            seen = sorted(
                {f"{key}={value}" for place in places.values() for key, value in place.tags.items()}
            )
            raise LostError(f"there is no {self._wanted}; the places have {', '.join(seen) or 'no tags'}")

    @property
    def _wanted(self) -> str:
        tags = " ".join(f"{key}={value}" for key, value in self._tags.items())
        return f"place {self._name}" if self._name else f"place with {tags}"

    def _candidates(self) -> list[Place]:
        return [
            place
            for name, place in sorted(self._coordinator.places.items())
            if self._name in (None, name) and self._tags.items() <= place.tags.items()
        ]

    def _is_the_users(self, place: Place) -> bool:
        """Held or reserved by hand. A colleague's place that the user is allowed on is used only by name."""
        coordinator = self._coordinator
        if not place.acquired:
            return self._by_token and bool(place.reservation)
        allowed = bool(self._name) and coordinator.user in place.allowed
        return allowed or place.acquired in (coordinator.user, coordinator.owner)

    async def _queue(self) -> None:
        """One try at the user's own places, then at those that the coordinator offers us."""
        coordinator, places = self._coordinator, self._candidates()
        reasons = {place.name: coordinator.why_busy(place) for place in places}
        wanted = {"name": self._name} if self._name else self._tags
        if await self._take_one(list(filter(self._is_the_users, places)), reasons):
            return
        if await self._take_one(await coordinator.reserve(wanted, places), reasons):
            return
        missing = {place.name: why for place in places if (why := coordinator.why_incomplete(place))}
        why = "; ".join((reasons | missing).values()) or f"the coordinator has no {self._wanted}"
        if len(missing) == len(places):
            self._wait_out(why)
            return
        self._last_good = time.monotonic()
        if self._last_good - self._started >= self._wait:
            raise LostError(f"gave up after {self._wait:g} s: {why}")
        self._tell(state="waiting", text=f"waiting up to {self._wait:g} s for a turn: {why}")

    async def _take_one(self, places: list[Place], reasons: dict[str, str]) -> bool:
        for place in places:
            try:
                await self._take(place)
            except TakenError as error:
                reasons[place.name] = str(error)
            else:
                return True
        return False

    async def _take(self, place: Place) -> None:
        coordinator = self._coordinator
        if why := coordinator.why_incomplete(place):
            raise TakenError(why)
        holder = place.acquired or coordinator.owner
        with contextlib.ExitStack() as lock:
            if not self._place:
                # The coordinator cannot tell two runs apart that both use the user's own place.
                lock.enter_context(locked(f"place {place.name} of {coordinator.address}", self._run))
            if not place.acquired:
                await coordinator.acquire(place.name)
            self._local_lock.push(lock.pop_all())
        self._place, self._holder, self._regaining = place.name, holder, False
        await coordinator.cancel_reservations()
        await self._watch(place.name)

    async def _watch(self, name: str) -> None:
        coordinator = self._coordinator
        place = coordinator.places.get(name)
        if place and place.acquired == self._holder:
            self._regaining, self._last_good = False, time.monotonic()
            owner = coordinator.owner if coordinator.acquired else None
            self._tell(state="held", place=name, owner=owner, resources=coordinator.resources(place))
        elif self._regaining and not (place and place.acquired):
            reasons = {name: coordinator.why_busy(place) if place else f"the coordinator has no place {name}"}
            if not (
                place and await self._take_one(await coordinator.reserve({"name": name}, [place]), reasons)
            ):
                self._wait_out(reasons[name])
        else:
            now = f"; {place.acquired} has it now" if place and place.acquired else ""
            cause = "the coordinator restarted" if self._regaining else "someone released it"
            raise LostError(f"place {name} was lost, as {cause}{now}")

    def _wait_out(self, trouble: str) -> None:
        timeout = min(self._wait, OUTAGE_SECONDS)
        if time.monotonic() - self._last_good >= timeout:
            raise LostError(f"gave up after {timeout:g} s: {trouble}")
        self._tell(state="waiting", text=f"waiting up to {timeout:g} s: {trouble}")

    def _tell(self, **message: Any) -> None:
        if message != self._told:
            self._told = message
            with contextlib.suppress(BrokenPipeError), open(1, "w", closefd=False) as stdout:
                print(json.dumps(message), file=stdout)


async def main(request: dict[str, Any]) -> int:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def input_closed() -> None:
        loop.remove_reader(sys.stdin)
        stop.set()

    # A flag, not a cancellation: an acquisition that is cut off leaves the coordinator half way.
    loop.add_reader(sys.stdin, input_closed)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, stop.set)
    keeper = Keeper(**request)
    await keeper.keep(stop)
    return 0 if await keeper.release() else 1


if __name__ == "__main__":
    # gRPC's threads can hold up an orderly exit.
    os._exit(asyncio.new_event_loop().run_until_complete(main(json.loads(sys.argv[1]))))
