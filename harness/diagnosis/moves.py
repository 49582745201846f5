"""The ways to make a layer simpler. Each move yields edits, the largest first."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

from harness.diagnosis.edits import (
    SIDES,
    Dimension,
    edited,
    input_channels,
    moved,
    output_channels,
    window,
    with_sums_of,
)
from harness.jobs.spec import (
    ANYWHERE,
    DENSE_OPCODES,
    LINE_BYTES,
    PADS,
    WINDOWED_OPCODES,
    LayerSpec,
    Place,
)
from harness.npu.descriptor import ALIGNMENT, LANES, MAX_DIMENSION, MAX_K_SLICE, Opcode

Edit = Callable[[LayerSpec], LayerSpec]
Focus = tuple[int, int, int]  # the row, column and channel of a wrong byte
Move = Callable[[LayerSpec, Focus], Iterator[Edit]]

_PLAIN_QUANTIZATION = {"input0_zero": 0, "input1_zero": 0, "output_zero": 0, "act_min": -128, "act_max": 127}
_SCATTERED_TRIES = 40


def smaller(value: int, lowest: int = 1) -> list[int]:
    """Rising values below `value`. They include those that keep its remainder by each power of two."""
    powers = [1 << bits for bits in range(1, value.bit_length())]
    values = {lowest, 1, 2, 3, 5, value // 2, value * 3 // 4, value * 7 // 8}
    values |= {near for power in powers for near in (power, power + 1, value % power, value - power)}
    return sorted(one for one in values | {value - 1} if lowest <= one < value)


def _parts(extent: int, focus: int) -> Iterator[range]:
    """Stretches of an axis: where the wrong byte is, then from the start, then up to the end."""
    focus = min(focus, extent - 1)
    group = focus - focus % LANES
    lengths = smaller(extent)
    parts = [range(focus, focus + 1), *map(range, lengths), range(group, focus + 1), range(focus + 1)]
    parts += [range(start, extent) for start in (focus, group, extent // 2, LANES, 1) if start < extent]
    return (part for part in dict.fromkeys(parts) if len(part) < extent)


def _setting(**changes: Any) -> Edit:
    return lambda layer: with_sums_of(layer, edited(layer, **changes))


def _positions(side: Dimension, layer: LayerSpec, focus: Focus) -> Iterator[Edit]:
    def in_place(part: range, layer: LayerSpec) -> LayerSpec:
        step = layer.cout if side.axis else layer.row_bytes("output")
        return window(layer, side, part).changed(output=moved(layer.output, part.start * step))

    pooled = layer.opcode == Opcode.GLOBAL_AVERAGE_POOL
    for part in _parts(getattr(layer, side.extent if pooled else side.outputs), focus[side.axis]):
        yield partial(window, side=side, outputs=part)
        if part.start and not pooled:
            yield partial(in_place, part)
    if layer.opcode in WINDOWED_OPCODES:
        yield from (_setting(**{side.extent: size}) for size in smaller(getattr(layer, side.extent)))


def _channels(layer: LayerSpec, focus: Focus) -> Iterator[Edit]:
    def at_same_pitch(part: range, layer: LayerSpec) -> LayerSpec:
        gap = layer.row_bytes("output") - layer.ow * len(part)
        return output_channels(layer, part).changed(output=layer.output._replace(gap=gap))

    for part in _parts(layer.cout, focus[2]):
        yield partial(output_channels, kept=part)
        if layer.output.gap and len(part) == 1:
            yield partial(at_same_pitch, part)


def _depth(layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    def keep(part: range, layer: LayerSpec) -> LayerSpec:
        return with_sums_of(layer, input_channels(layer, part))

    if layer.opcode in DENSE_OPCODES:
        yield from (partial(keep, part) for part in _parts(layer.cin, layer.cin - 1))
        if layer.cin < layer.full_k <= MAX_DIMENSION:
            pointwise = dict.fromkeys(("kh", "kw", "stride_h", "stride_w"), 1)
            yield _setting(**pointwise, h=layer.oh, w=layer.ow, cin=layer.full_k)


def _window(side: Dimension, layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    def keep(taps: range, layer: LayerSpec) -> LayerSpec:
        return with_sums_of(layer, window(layer, side, range(getattr(layer, side.outputs)), taps))

    if layer.opcode not in WINDOWED_OPCODES:
        return
    extent, outputs, kernel, stride, before, after = (getattr(layer, name) for name in side[1:])
    if layer.opcode != Opcode.DEPTHWISE3X3:
        yield from (partial(keep, taps) for taps in _parts(kernel, before))
        yield from (_setting(**{side.kernel: size}) for size in smaller(kernel))
    if stride > 1:
        yield _setting(**{side.stride: 1, side.extent: max(1, outputs - 1 + kernel - before - after)})
        yield _setting(**{side.stride: 1})
    if before and after:
        yield _setting(**{side.before: 0, side.after: 0, side.extent: extent + before + after})
    for name, pad in ((side.before, before), (side.after, after)):
        for less in smaller(pad, 0):
            yield _setting(**{name: less, side.extent: extent + pad - less})
            yield _setting(**{name: less})


def _schedule(layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    for name in ("tile_h", "tile_w"):
        yield from (_setting(**{name: size}) for size in smaller(getattr(layer, name)))
    if layer.k_slice < min(layer.full_k, MAX_K_SLICE):
        yield from (_setting(k_slice=length) for length in (MAX_K_SLICE, *smaller(layer.k_slice)))


def _quantization(layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    def recentred(operand: str, layer: LayerSpec) -> LayerSpec:
        data = (getattr(layer, f"{operand}_data").astype(int) - getattr(layer, f"{operand}_zero")).clip(
            -128, 127
        )
        return layer.changed(**{f"{operand}_zero": 0, f"{operand}_data": data})

    def unshifted(layer: LayerSpec) -> LayerSpec:
        low = layer.act_min if layer.act_min == -128 else max(layer.act_min - layer.output_zero, -128)
        high = layer.act_max if layer.act_max == 127 else min(layer.act_max - layer.output_zero, 127)
        return layer.changed(output_zero=0, act_min=low, act_max=high)

    odd = {name: plain for name, plain in _PLAIN_QUANTIZATION.items() if getattr(layer, name) != plain}
    if odd:
        yield _setting(**odd)
    yield from (_setting(**{name: plain}) for name, plain in odd.items())
    if "output_zero" in odd and layer.opcode <= Opcode.ADD:
        yield unshifted
    yield from (partial(recentred, name) for name in ("input0", "input1") if f"{name}_zero" in odd)


def _equal_fields(layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    """Shrink equal fields together, as a fault may need them to stay equal."""
    names = [
        "h",
        "w",
        "cin",
        *(["cout"] if layer.opcode in DENSE_OPCODES else []),
        "k_slice",
        "tile_h",
        "tile_w",
    ]
    names += ["kh", "kw"] if layer.opcode in WINDOWED_OPCODES - {Opcode.DEPTHWISE3X3} else []
    for value in sorted({getattr(layer, name) for name in names}):
        if len(equal := [name for name in names if getattr(layer, name) == value]) > 1:
            for size in smaller(value):
                yield _setting(**dict.fromkeys(equal, size))


def _related_fields(layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    """Shrink two sizes together, keeping their difference or their ratio."""
    for names in (("h", "w"), ("cin", "cout")):
        sizes = {name: getattr(layer, name) for name in names}
        least = min(sizes.values())
        for less in smaller(least) if least < max(sizes.values()) else ():
            yield _setting(**{name: size - least + less for name, size in sizes.items()})
            yield _setting(**{name: size * less // least for name, size in sizes.items()})


def scattered(layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    """Shrink several sizes at random, for a fault that relates them in some other way."""
    random = Random(0)
    names = ("h", "w", "cin", "cout", "kh", "kw", "k_slice", "tile_h", "tile_w", *PADS)
    sizes = {name: getattr(layer, name) for name in names if getattr(layer, name) > 1}
    # Neither a size that the opcode fixes nor a slice that is the whole reduction is one to shrink.
    sizes = {name: size for name, size in sizes.items() if getattr(layer.changed(**{name: 1}), name) == 1}
    if layer.k_slice == layer.full_k:
        sizes.pop("k_slice", None)
    for _try in range(_SCATTERED_TRIES if len(sizes) > 1 else 0):
        changes = {
            name: random.randint(1, min(size, random.choice((4, 9, size))))
            for name, size in sizes.items()
            if random.random() < 0.7
        }
        if any(size < sizes[name] for name, size in changes.items()):
            yield _setting(**changes)


def simpler_places(place: Place, size: int, step: int) -> Iterator[Place]:
    """Simpler places for an operand of `size` bytes, whose address must be a multiple of `step`."""
    start = place.offset if place.address is None else place.address
    plain = Place(gap=place.gap, slack=place.slack)
    offsets = [*smaller(start % ALIGNMENT, 0), start % ALIGNMENT]
    candidates = [plain._replace(offset=offset) for offset in offsets if not offset % step]
    if place.address is not None or place.align > ALIGNMENT:
        for align in (LINE_BYTES, 1 << 16, 1 << 20):
            if (distance := align - start % align) < size:
                befores = [before for before in (*smaller(distance), distance) if not before % step]
                candidates += [plain._replace(align=align, offset=-before % align) for before in befores]
        candidates.append(plain._replace(align=LINE_BYTES, offset=start % LINE_BYTES))
    return (one for one in candidates if _oddness(one) < _oddness(place))


def _oddness(place: Place) -> tuple[bool, int, int]:
    pinned = place.address is not None or place.memory is not None
    return pinned, place.align, place.offset if place.align == ALIGNMENT else -place.offset % place.align


def _placing(operand: str, place: Place) -> Edit:
    return lambda layer: layer.changed(**{operand: place})


def _nearer_the_line(layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    """Move an operand that crosses a 4 KiB line so close to it that a shorter one crosses too."""
    for name in layer.operands:
        place = getattr(layer, name)
        step = ALIGNMENT if name in ("weight", "param") else 1
        if place.address is not None or place.align == LINE_BYTES:
            crossing = (one for one in simpler_places(place, layer.size(name), step) if one.align > ALIGNMENT)
            yield from (_placing(name, one) for one in crossing if one.align - one.offset <= ALIGNMENT)


def _without_long_gaps(layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    """Remove long row gaps first, as they make every other trial slow."""
    for name in layer.operands:
        if (place := getattr(layer, name)).gap > ALIGNMENT:
            yield _placing(name, place._replace(gap=0))


def _places(layer: LayerSpec, _: Focus) -> Iterator[Edit]:
    if layer.aliased:
        yield lambda layer: layer.changed(aliased=False, input1=ANYWHERE)
    if layer.chained:
        yield lambda layer: layer.changed(chained=False, input0=ANYWHERE)
    if odd := [name for name in layer.operands if getattr(layer, name) != ANYWHERE]:
        yield lambda layer: layer.changed(**dict.fromkeys(odd, ANYWHERE))
    for name in odd:
        yield _placing(name, ANYWHERE)
    for name in odd:
        place = getattr(layer, name)
        if place.slack:
            yield _placing(name, place._replace(slack=0))
        step = ALIGNMENT if name in ("weight", "param") else 1
        yield from (_placing(name, one) for one in simpler_places(place, layer.size(name), step))
        yield from (_placing(name, place._replace(gap=gap)) for gap in smaller(place.gap, 0))


# The first and last moves leave the outputs as they are, so new data would not help them.
FIRST_MOVES: tuple[Move, ...] = (_nearer_the_line, _without_long_gaps)
LAST_MOVES: tuple[Move, ...] = (_places, _schedule)
SHAPE_MOVES: tuple[Move, ...] = (
    *(partial(_positions, side) for side in SIDES),
    _channels,
    _depth,
    *(partial(_window, side) for side in SIDES),
    _quantization,
    _equal_fields,
    _related_fields,
)
