"""Random legal shapes, kept small enough to be quick."""

from collections.abc import Mapping
from random import Random
from typing import Any, NamedTuple

from harness.jobs.spec import WINDOWED_OPCODES, LayerSpec
from harness.npu.descriptor import MAX_DIMENSION, MAX_K_SLICE, MAX_TILE_POSITIONS, Opcode

# What a layer must have, by the names of LayerSpec's fields, `oh` and `ow`, or a style.
Requests = Mapping[str, Any]

TILES = [
    (height, width)
    for height in range(1, MAX_TILE_POSITIONS + 1)
    for width in range(1, MAX_TILE_POSITIONS // height + 1)
]
USUAL_COST = 1200
_DEAREST_CHOICE = 12_000
# The NPU gathers this many terms in about the time that a byte takes to reach the board.
_TERMS_PER_BYTE = 4


class _Room(NamedTuple):
    extent: int
    channels: int
    kernel: int


_ROOMS = [_Room(*sizes) for sizes in ((18, 40, 9), (10, 24, 5), (6, 12, 4), (4, 9, 3), (3, 3, 3), (2, 2, 2))]
_NO_ROOM = _Room(1, 1, 1)


def cost(layer: LayerSpec) -> int:
    """A layer's bytes on the link. An output goes both ways."""
    terms = layer.oh * layer.ow * -(-layer.cout // 8) * layer.full_k
    return sum(map(layer.size, layer.operands)) + layer.size("output") + terms // _TERMS_PER_BYTE


def draw_shape(random: Random, opcode: Opcode, requests: Requests, allowance: int = USUAL_COST) -> LayerSpec:
    """A random shape. The dimensions that are not requested shrink until the layer is cheap."""
    cheapest = _draw(random, opcode, requests, _NO_ROOM)
    allowance = max(allowance, min(cost(cheapest) * random.choice((1, 1, 2, 4)), _DEAREST_CHOICE))
    drawn = (_draw(random, opcode, requests, room) for room in _ROOMS)
    layer = next((one for one in drawn if cost(one) <= allowance), cheapest)
    tile_h, tile_w = requests.get("tile") or random.choice(
        [tile for tile in TILES if tile[0] <= layer.oh and tile[1] <= layer.ow]
    )
    k_slice = requests.get("k_slice") or _draw_slice(random, min(layer.full_k, MAX_K_SLICE))
    return layer.changed(tile_h=tile_h, tile_w=tile_w, k_slice=k_slice)


def _draw(random: Random, opcode: Opcode, requests: Requests, room: _Room) -> LayerSpec:
    values = {name: requests.get(name) or random.randint(1, room.channels) for name in ("cin", "cout")}
    if opcode != Opcode.FULLY_CONNECTED:
        for names in (
            ("h", "oh", "kh", "stride_h", "pad_top", "pad_bottom"),
            ("w", "ow", "kw", "stride_w", "pad_left", "pad_right"),
        ):
            drawn = _draw_axis(random, opcode, [requests.get(name) for name in names], room)
            values |= dict(zip((names[0], *names[2:]), drawn, strict=True))
    return LayerSpec(opcode).changed(**values)


def _draw_axis(random: Random, opcode: Opcode, requested: list[Any], room: _Room) -> tuple[int, ...]:
    """The input's extent, the kernel, the stride and the two pads."""
    extent, outputs, kernel, stride, *requested_pads = requested
    if opcode not in WINDOWED_OPCODES:
        return extent or outputs or random.randint(1, room.extent), 1, 1, 0, 0
    least = 1 + max(pad or 0 for pad in requested_pads)
    kernel = 3 if opcode == Opcode.DEPTHWISE3X3 else kernel or max(least, random.randint(1, room.kernel))
    stride = stride or (1 if (outputs or 0) > MAX_DIMENSION // 2 else random.choice((1, 1, 2)))
    same = (kernel - 1) // 2, kernel // 2
    pads = random.choice(((0, 0), same, *[(random.randrange(kernel), random.randrange(kernel))] * 2))
    before, after = (
        pad if request is None else request for pad, request in zip(pads, requested_pads, strict=True)
    )
    if not extent:
        outputs = outputs or random.randint(1, room.extent)
        extent = max(1, (outputs - 1) * stride + kernel - before - after + random.randrange(stride))
    if extent + before + after < kernel or max(extent, outputs or 0) > MAX_DIMENSION - kernel:
        extent, (before, after) = outputs or extent, same
    return extent, kernel, stride, before, after


def _draw_slice(random: Random, longest: int) -> int:
    choices = (longest, longest, longest - 1, (longest + 1) // 2, random.randint(1, longest), 8, 1)
    return min(longest, max(1 + longest // 64, random.choice(choices)))
