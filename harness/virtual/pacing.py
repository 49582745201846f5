"""Ties a chip's modelled time to the wall clock."""

import time

from harness.virtual.soc.chip import Activity, Chip

TICK_SECONDS = 0.001
BRIEF_SECONDS = 0.001


class Pacer:
    """Paced, modelled time always follows the wall; unpaced, only while the board waits for the host."""

    def __init__(self, chip: Chip, paced: bool) -> None:
        self.chip = chip
        self._paced = paced
        self._origin = time.monotonic()
        self._following = paced

    def step(self) -> float | None:
        """Run one slice, and say how long there is nothing to do: None for until the host acts."""
        if self._following:
            activity = self.chip.run(self._wall())
        else:
            activity = self.chip.run()
            self._origin = time.monotonic() - self.chip.timeline.seconds
        self._following = self._paced or activity in (Activity.IDLE, Activity.POLLING)
        if activity == Activity.IDLE:
            return None
        return TICK_SECONDS if self._following and activity != Activity.BEHIND else 0

    def receive(self, data: bytes) -> None:
        now = self._wall()
        if self._following:
            self.chip.run(now)
        self.chip.put_on_wire(data, now if self._paced else 0)
        self._following = self._paced

    def run_briefly(self) -> None:
        self.chip.run(self._wall() if self._paced else self.chip.timeline.seconds + BRIEF_SECONDS)

    def _wall(self) -> float:
        return time.monotonic() - self._origin
