"""The records of a sweep."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self


class PointVerdict(StrEnum):
    PASS = "pass"
    WRONG = "wrong values"
    HANG = "hang"
    NO_BOOT = "no boot"
    NOT_RUN = "not run"

    @property
    def failed(self) -> bool:
        return self not in (PointVerdict.PASS, PointVerdict.NOT_RUN)


def value_text(value: Any) -> str:
    """As it is typed after --set."""
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def settings_text(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={value_text(value)}" for name, value in settings.items())


@dataclass(frozen=True)
class Axis:
    name: str
    values: list[Any]
    unit: str = ""
    nominal: Any = None  # None if it is not known

    @property
    def is_numeric(self) -> bool:
        return all(map(is_number, self.values))

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


@dataclass
class Point:
    settings: dict[str, Any]
    verdict: PointVerdict = PointVerdict.NOT_RUN
    figures: dict[str, float] = field(default_factory=dict)  # medians, by the names of the metrics
    first_wrong_layer: str | None = None
    problem: str | None = None  # what went wrong, or why it was not run
    presumed: str | None = None  # "pass" or "fail", where a search has left it out

    def __post_init__(self) -> None:
        self.verdict = PointVerdict(self.verdict)

    @property
    def works(self) -> bool:
        return self.verdict is PointVerdict.PASS or self.presumed == "pass"

    @property
    def fails(self) -> bool:
        return self.verdict.failed or self.presumed == "fail"


@dataclass(frozen=True)
class Edge:
    """Two neighbours along the last axis, of which one passes and the other does not."""

    row: dict[str, Any]  # the other settings
    passes_at: float
    fails_at: float


@dataclass
class Sweep:
    axes: list[Axis]
    points: list[Point]  # every combination, with the last axis changing fastest
    edges: list[Edge] = field(default_factory=list)
    ranked_by: str | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            [Axis(**each) for each in data["axes"]],
            [Point(**each) for each in data["points"]],
            [Edge(**each) for each in data["edges"]],
            data["ranked_by"],
        )

    @property
    def rows(self) -> list[list[Point]]:
        """The points that differ only along the last axis."""
        width = len(self.axes[-1].values)
        return [self.points[start : start + width] for start in range(0, len(self.points), width)]

    @property
    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(name for point in self.points for name in point.figures))
