"""Random addresses, row gaps and memories for a layer's operands."""

from collections.abc import Sequence
from random import Random

from harness.jobs.spec import LINE_BYTES, LayerSpec, Place
from harness.npu.descriptor import ALIGNMENT, align_up
from harness.workloads.fuzz.shapes import Requests

# How an operand meets a boundary of the address space.
MEETINGS = ("starts at", "ends at", "crosses")
BOUNDARIES = (LINE_BYTES, 1 << 16, 1 << 20)
_FAR = 1 << 23


def draw_places(random: Random, layer: LayerSpec, requests: Requests, memories: Sequence[str]) -> LayerSpec:
    """Random places. A request is named by its operand and one of gap, offset, memory and meeting."""
    places = {}
    for operand in layer.operands:
        tensor = operand not in ("weight", "param")
        place = Place(
            gap=requests.get(f"{operand} gap", _draw_gap(random, layer) if tensor else 0),
            slack=random.choice((0, 0, 0, 0, 1, random.randrange(200))) if tensor else 0,
        )
        size = layer.changed(**{operand: place}).size(operand) - place.slack
        places[operand] = draw_address(random, place, size, operand, requests, memories)
    return layer.changed(**places, aliased=requests.get("aliased", random.random() < 0.1))


def draw_address(
    random: Random, place: Place, size: int, operand: str, requests: Requests, memories: Sequence[str]
) -> Place:
    step = 1 if operand in ("input0", "input1", "output") else ALIGNMENT
    usual = random.choice((0, random.randrange(8), random.randrange(ALIGNMENT))) if step == 1 else 0
    place = place._replace(offset=requests.get(f"{operand} offset", usual))
    if memory := requests.get(f"{operand} memory"):
        return place._replace(memory=memory)
    chance = 1 if f"{operand} offset" in requests else random.random()
    by_chance = (random.choice((*MEETINGS, "crosses", "crosses")), LINE_BYTES) if chance < 0.12 else None
    if meeting := requests.get(f"{operand} meeting", by_chance):
        kind, boundary = meeting
        before = {"starts at": 0, "ends at": size, "crosses": random.randint(1, max(1, size - step))}[kind]
        return place._replace(align=boundary, offset=-align_up(before, step) % boundary)
    if chance < 0.15 and size < LINE_BYTES:
        return place._replace(memory=random.choice(memories))
    if chance < 0.16:
        return place._replace(align=_FAR, offset=random.randrange(0, _FAR, step))
    return place


def meeting_of(place: Place, size: int) -> tuple[str, int] | None:
    """`size` leaves out the slack."""
    if place.align not in BOUNDARIES:
        return None
    end = place.offset + size
    if not place.offset:
        return "starts at", place.align
    return None if end < place.align else ("ends at" if end == place.align else "crosses", place.align)


def packed(random: Random, layer: LayerSpec, start: int) -> LayerSpec:
    """The tensors in any order with not a byte between them, from `start` on."""
    tensors = [name for name in layer.operands if name not in ("weight", "param")]
    for name in random.sample(tensors, len(tensors)):
        layer = layer.changed(**{name: Place(address=start, gap=getattr(layer, name).gap)}, aliased=False)
        start += layer.size(name)
    return layer


def _draw_gap(random: Random, layer: LayerSpec) -> int:
    if max(layer.h, layer.oh) > 64:
        return random.choice((0, 0, 0, 1))
    return random.choice((0, 0, 0, 0, random.randint(1, 8), random.randint(1, 40)))
