"""The points that a sweep has done, on disk, so that the same sweep goes on where it was stopped."""

import contextlib
import hashlib
import json
from dataclasses import asdict

from harness.folders import state_folder
from harness.results.sweep import Point, settings_text


class Journal:
    """`identity` is any JSON that holds all that the points depend on."""

    def __init__(self, identity: object) -> None:
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24]
        self._path = state_folder() / "sweeps" / f"{digest}.jsonl"

    def read(self) -> dict[str, Point]:
        """By `settings_text`."""
        points = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with contextlib.suppress(ValueError, TypeError):  # a line that was cut off is run again
                point = Point(**json.loads(line))
                points[settings_text(point.settings)] = point
        return points

    def add(self, point: Point) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a") as file:
            file.write("\n" + json.dumps(asdict(point)))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
