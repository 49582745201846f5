"""Which of a board's memories holds each part of a plan, and where the core makes competing traffic."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import StringConstraints

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.userfiles import UserModel, unknown_name, validate

PARTS = ("arena", "weights", "params", "code")
NO_TRAFFIC = "none"

# A mapping, or text such as "arena=sram,weights=flash", or several such texts.
Places = Mapping[str, Any] | str | Iterable[str] | None

_Memory = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)] | None


class Placement(UserModel):
    """A part with no memory lies in the board's `layout.module`."""

    arena: _Memory = None
    weights: _Memory = None
    params: _Memory = None
    code: _Memory = None
    traffic: _Memory = None

    @classmethod
    def of(cls, places: Places, traffic: str | None, where: str) -> Self:
        memories: dict[str, Any] = {}
        for written, memory in _pairs(places, where):
            if (part := part_named(written, where)) in memories:
                raise InputError(f"{where}: {part} is placed twice")
            memories[part] = memory
        quiet = str(traffic).strip().lower() == NO_TRAFFIC
        return validate(cls, memories | {"traffic": None if quiet else traffic}, where)

    @property
    def parts(self) -> dict[str, str]:
        return {part: memory for part in PARTS if (memory := getattr(self, part))}

    def title(self, name: str) -> str:
        """So that the history keeps each placement of a model apart."""
        chosen = ", ".join(f"{part} in {memory}" for part, memory in self if memory)
        return f"{name} ({chosen})" if chosen else name

    def check(self, spec: BoardSpec) -> None:
        """Refuses what no plan could have on this board."""
        if self.traffic and not spec.has_npu:
            raise InputError("traffic: the board has no NPU for the core to compete with")
        for part, name in ((part, name) for part, name in self if name):
            if name not in spec.memories:
                raise InputError(f"{part}: {unknown_name('memory', name, spec.memories)}")
            if (memory := spec.memories[name]).kind == "ram":
                continue
            if part in ("arena", "traffic"):
                raise InputError(f"{part}: it needs a RAM, and {name} is read-only during a run")
            if memory is not spec.flash:
                raise InputError(f"{part}: the board's port cannot program {name}")


def part_named(written: object, where: str) -> str:
    part = str(written).strip().lower().replace("parameters", "params")
    if part not in PARTS:
        raise InputError(f"{where}: {unknown_name('part of a plan', written, PARTS)}")
    return part


def _pairs(places: Places, where: str) -> list[tuple[object, object]]:
    if isinstance(places, Mapping):
        return list(places.items())
    texts = [places] if isinstance(places, str) or not isinstance(places, Iterable | None) else places or ()
    pairs: list[tuple[object, object]] = []
    for text in (part for each in texts for part in re.findall("[^,;]+", str(each).strip()) or [""]):
        if not (match := re.fullmatch(r"([^=:]+)[=:]([^=:]+)", text)):
            raise InputError(f"{where}: write PART=MEMORY, such as arena=sram, not '{text.strip():.60}'")
        pairs.append((match[1], match[2]))
    return pairs
