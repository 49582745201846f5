"""The coverage table for one layer: each boundary that a field has, and relations between fields."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from random import Random
from typing import Any, NamedTuple

from harness.jobs.spec import DENSE_OPCODES, OPERANDS, PADS, WINDOWED_OPCODES, LayerSpec
from harness.npu.descriptor import LANES, MAX_DIMENSION, MAX_K_SLICE, MAX_KERNEL, WEIGHTED_OPCODES, Opcode
from harness.npu.encoding import MAX_SHIFT, MIN_SHIFT
from harness.workloads.fuzz.operands import BYTE_EDGES, STYLES
from harness.workloads.fuzz.places import BOUNDARIES, MEETINGS, meeting_of
from harness.workloads.fuzz.relations import RELATIONS
from harness.workloads.fuzz.scaling import LARGEST_ADD_SHIFT, SCALINGS
from harness.workloads.fuzz.shapes import TILES, Requests

ALL = frozenset(Opcode)
_SPATIAL = ALL - {Opcode.FULLY_CONNECTED}
_TILED = _SPATIAL - {Opcode.GLOBAL_AVERAGE_POOL}
_ANY_KERNEL = WINDOWED_OPCODES - {Opcode.DEPTHWISE3X3}
_WITH_PARAMS = WEIGHTED_OPCODES | {Opcode.ADD}
_USERS = dict(zip(OPERANDS, (ALL, {Opcode.ADD}, ALL, WEIGHTED_OPCODES, _WITH_PARAMS), strict=True))
_EVERY_SIZE_UP_TO = 64


class Draft(NamedTuple):
    layer: LayerSpec
    styles: Mapping[str, str]


class BinRow(NamedTuple):
    """A row of bins: one for each value, and unless `pooled`, for each opcode."""

    group: str
    name: str
    opcodes: Collection[Opcode]
    values: Collection[Hashable]
    measure: Callable[[Draft], Hashable]
    request: Callable[[Random, Opcode, Any], Requests]
    pooled: bool = False


def layer_axes(memories: Sequence[str]) -> list[BinRow]:
    parts = _dimensions(), _windows(), _schedules(), _quantization(), _data(), _addresses(memories)
    return [*(axis for part in parts for axis in part), *_relations()]


def _around_powers(lowest: int, highest: int) -> list[int]:
    near = {(1 << bits) + step for bits in range(highest.bit_length() + 1) for step in (-1, 0, 1)}
    return sorted(value for value in near if lowest <= value <= highest)


def _field(group: str, name: str, opcodes: Collection[Opcode], values: Iterable[int]) -> BinRow:
    return BinRow(group, name, opcodes, set(values), attrgetter(f"layer.{name}"), lambda _, __, v: {name: v})


def _pooled(axis: BinRow) -> BinRow:
    return axis._replace(name=f"{axis.name}, any opcode", pooled=True)


def _band(value: int) -> int:
    """The start of the quarter of an octave that holds `value`."""
    shift = max(value.bit_length() - 3, 0)
    return value >> shift << shift


def _in_band(random: Random, start: int) -> int:
    return start + random.randrange(1 << max(start.bit_length() - 3, 0))


def _bands(axis: BinRow, lowest: int, end: int) -> BinRow:
    """The values between the boundaries."""
    return axis._replace(
        name=f"{axis.name}, from",
        values={_band(value) for value in range(lowest, end, 8)},
        measure=lambda draft: _band(axis.measure(draft)),  # type: ignore[arg-type]
        request=lambda random, opcode, start: axis.request(random, opcode, _in_band(random, start)),
    )


def _dimensions() -> Iterator[BinRow]:
    sizes = [*range(1, _EVERY_SIZE_UP_TO + 1), *_around_powers(_EVERY_SIZE_UP_TO, 1025), MAX_DIMENSION]
    for name, opcodes in (("h", _SPATIAL), ("w", _SPATIAL), ("cin", ALL), ("cout", DENSE_OPCODES)):
        axis = _field("dimensions", name, opcodes, sizes)
        yield axis
        yield _bands(axis, _EVERY_SIZE_UP_TO, 512)
        yield _pooled(_bands(axis, 512, MAX_DIMENSION))
        yield _pooled(
            axis._replace(values={*range(65, 129), *_around_powers(2047, MAX_DIMENSION), 768, 3072})
        )
    for name in ("oh", "ow"):
        yield _field("dimensions", name, WINDOWED_OPCODES, [*range(1, 18), *_around_powers(31, 257)])
        yield _pooled(_field("dimensions", name, WINDOWED_OPCODES, _around_powers(511, MAX_DIMENSION)))
    for name, names, opcode, highest in (
        ("full_k", ("kh", "kw", "cin"), Opcode.CONV2D, 1 << 15),
        ("full_k", ("h", "w"), Opcode.GLOBAL_AVERAGE_POOL, 1 << 17),
    ):
        yield _product(f"{name} as {' x '.join(names)}", names, {opcode}, highest)
    yield _product("positions", ("oh", "ow"), _TILED, 1 << 13)
    yield _product("bytes in a row", ("w", "cin"), _SPATIAL, 1 << 14)
    yield _product("weights", ("cin", "cout"), DENSE_OPCODES, 1 << 16)
    yield _product("bytes in a pass", ("tile_w", "cin"), _TILED - {Opcode.CONV2D}, 1 << 14)
    yield _product("bytes in a pass of CONV2D", ("tile_w", "cout"), {Opcode.CONV2D}, 1 << 14)


def _product(name: str, factors: Sequence[str], opcodes: Collection[Opcode], end: int) -> BinRow:
    """Buffers and counters overflow with a product of fields, none of which need be large."""

    def measure(draft: Draft) -> int:
        product = 1
        for factor in factors:
            product *= getattr(draft.layer, factor)
        return 1 << (product - 1).bit_length() >> 1

    def request(random: Random, _: Opcode, above: int) -> Requests:
        left, requests = int(above * random.uniform(1, 1.2)) + 1, dict[str, Any]()
        for factor in factors[:-1]:
            most = {"kh": MAX_KERNEL, "kw": MAX_KERNEL, "tile_w": 8}.get(factor, int(left**0.5) + 1)
            requests[factor] = random.randint(most // 2 + 1, most)
            left = -(-left // requests[factor])
        if width := requests.pop("tile_w", None):
            requests |= {"ow": width, "tile": (1, width)}
        return requests | {factors[-1]: left}

    values = {1 << bits for bits in range(8, end.bit_length() - 1)}
    return BinRow("dimensions", f"{name}, above", opcodes, values, measure, request)


def _windows() -> Iterator[BinRow]:
    sizes = range(1, MAX_KERNEL + 1)
    for name in ("kh", "kw"):
        yield _field("windows", name, _ANY_KERNEL, sizes)
    for name in PADS:
        yield _field("windows", name, _ANY_KERNEL, range(MAX_KERNEL))
    yield _pooled(_fields("kernel", ("kh", "kw"), _ANY_KERNEL, [(h, w) for h in sizes for w in sizes]))
    yield _fields("square kernel", ("kh", "kw"), _ANY_KERNEL, [(size, size) for size in sizes])
    yield _fields("strides", ("stride_h", "stride_w"), WINDOWED_OPCODES, [(1, 1), (1, 2), (2, 1), (2, 2)])
    pads = [(n % 3, n // 3 % 3, n // 9 % 3, n // 27) for n in range(81)]
    yield _fields("pads", PADS, {Opcode.DEPTHWISE3X3}, pads)


def _fields(
    name: str, names: Sequence[str], opcodes: Collection[Opcode], values: Iterable[Hashable]
) -> BinRow:
    measure = attrgetter(*(f"layer.{one}" for one in names))
    return BinRow(
        "windows", name, opcodes, set(values), measure, lambda _, __, v: dict(zip(names, v, strict=True))
    )


def _schedules() -> Iterator[BinRow]:
    def tile(random: Random, _: Opcode, shape: tuple[int, int]) -> Requests:
        return {"tile": shape, "oh": shape[0] + random.randrange(4), "ow": shape[1] + random.randrange(4)}

    def k_slice(random: Random, opcode: Opcode, length: int) -> Requests:
        reduction = length * random.choice((1, 1, 2)) + random.choice((0, 1, random.randrange(length)))
        if opcode in DENSE_OPCODES:
            return {"k_slice": length, "cin": reduction}
        if opcode == Opcode.GLOBAL_AVERAGE_POOL:
            return {"k_slice": length, "w": reduction}
        side = min(MAX_KERNEL, int(reduction**0.5) + 1)
        return {"k_slice": length, "kh": side, "kw": side}

    yield BinRow(
        "tiles and slices", "tile", _TILED, set(TILES), attrgetter("layer.tile_h", "layer.tile_w"), tile
    )
    for opcodes, longest in (
        (DENSE_OPCODES | {Opcode.GLOBAL_AVERAGE_POOL}, MAX_K_SLICE),
        ({Opcode.MAX_POOL, Opcode.AVERAGE_POOL}, MAX_KERNEL**2),
        ({Opcode.DEPTHWISE3X3}, 9),
    ):
        lengths = {*range(1, min(longest, 17) + 1), *_around_powers(1, longest)}
        yield _field("tiles and slices", "k_slice", opcodes, lengths)._replace(request=k_slice)


def _quantization() -> Iterator[BinRow]:
    for name, opcodes in (
        ("input0_zero", ALL),
        ("input1_zero", {Opcode.ADD}),
        ("output_zero", _WITH_PARAMS),
        ("act_min", ALL),
        ("act_max", ALL),
    ):
        axis = _field("zero points and bounds", name, opcodes, BYTE_EDGES)
        yield axis
        if name.endswith("zero"):
            yield _pooled(axis._replace(values=range(-128, 128)))


def _data() -> Iterator[BinRow]:
    def style(name: str, opcodes: Collection[Opcode], values: Collection[str]) -> BinRow:
        return BinRow(
            "data", name, opcodes, values, lambda draft: draft.styles[name], lambda _, __, v: {name: v}
        )

    def shift(name: str, opcodes: Collection[Opcode], word: int, highest: int) -> BinRow:
        def measure(draft: Draft) -> int | None:
            params = draft.layer.param_data
            return None if params is None else int(params.flat[2 + 2 * word])

        requests = {"scaling": "any shift", "shift word": word}
        shifts = range(MIN_SHIFT, highest + 1)
        return BinRow(
            "data", name, opcodes, shifts, measure, lambda _, __, value: requests | {"shift": value}
        )

    def deep_sum(random: Random, opcode: Opcode, styles: tuple[str, str]) -> Requests:
        zero = 127 if styles[0] == "lowest" else -128
        requests = {
            "input0 data": styles[0],
            "weight data": styles[1],
            "input0_zero": zero,
            "scaling": "fitted",
        }
        return requests | {"cin": random.randint(520, 1100) if opcode in DENSE_OPCODES else 3}

    def ends(draft: Draft) -> Hashable:
        deep = draft.layer.full_k >= 520 or draft.layer.opcode not in DENSE_OPCODES
        return deep and (draft.styles["input0 data"], draft.styles["weight data"])

    for operand in ("input0", "input1", "weight"):
        yield style(f"{operand} data", _USERS[operand], STYLES)
    yield style("scaling", _WITH_PARAMS, SCALINGS)
    yield shift("shift", WEIGHTED_OPCODES, 0, MAX_SHIFT)
    for word, name in enumerate(("input0", "input1", "output")):
        yield shift(f"{name} shift", {Opcode.ADD}, word, 8 if name == "output" else LARGEST_ADD_SHIFT)
    corners = [(first, second) for first in ("lowest", "highest") for second in ("lowest", "highest")]
    yield BinRow("data", "largest sums", WEIGHTED_OPCODES, corners, ends, deep_sum)


def _addresses(memories: Sequence[str]) -> Iterator[BinRow]:
    for operand in OPERANDS:
        yield from _places_of(operand, memories)
    yield BinRow(
        "addresses",
        "channels and output address mod 8",
        ALL,
        {(channels, offset) for channels in range(1, 5 * LANES + 1) for offset in range(8)},
        lambda draft: (draft.layer.cout, draft.layer.output.offset % 8),
        lambda _, opcode, v: {"cout" if opcode in DENSE_OPCODES else "cin": v[0], "output offset": v[1]},
        pooled=True,
    )


def _places_of(operand: str, memories: Sequence[str]) -> Iterator[BinRow]:
    place, opcodes = attrgetter(f"layer.{operand}"), _USERS[operand]

    def axis(
        what: str, values: Iterable[Hashable], measure: Callable[[Draft], Hashable], **more: int
    ) -> BinRow:
        name = f"{operand} {what}"
        return BinRow("addresses", name, opcodes, set(values), measure, lambda _, __, v: {name: v, **more})

    def meeting(draft: Draft) -> Hashable:
        return meeting_of(place(draft), draft.layer.size(operand) - place(draft).slack)

    yield axis("memory", memories[1:], lambda draft: place(draft).memory)

    def meet(_: Random, opcode: Opcode, value: tuple[str, int]) -> Requests:
        # Depthwise weights fill whole multiples of 64 bytes only from 57 channels on.
        wide = (opcode, operand, value[0]) == (Opcode.DEPTHWISE3X3, "weight", "ends at")
        return {f"{operand} meeting": value, "cin": 64 if wide else None}

    # ADD's 32 bytes of parameters cannot reach a line.
    reaching = WEIGHTED_OPCODES if operand == "param" else opcodes
    meetings = axis("meeting", [(kind, BOUNDARIES[0]) for kind in MEETINGS], meeting)
    yield meetings._replace(opcodes=reaching, request=meet)
    yield _pooled(axis("meeting", [("crosses", boundary) for boundary in BOUNDARIES[1:]], meeting))
    if operand in ("weight", "param"):
        return
    yield axis("offset", range(8), lambda draft: place(draft).offset % 8)
    yield _pooled(axis("offset", range(64), lambda draft: place(draft).offset % 64))
    rows = attrgetter("layer.oh" if operand == "output" else "layer.h")
    gap = axis("gap", range(9), lambda draft: place(draft).gap if rows(draft) > 1 else -1, oh=2)
    gap = gap._replace(opcodes=set(opcodes) & (_TILED if operand == "output" else _SPATIAL))
    yield gap
    yield gap._replace(name=f"long {gap.name}", values={64, 256, 4096, 9000})
    yield _pooled(gap._replace(values={*_around_powers(15, 8193), 16384, 32768, 65536}))


def _relations() -> Iterator[BinRow]:
    for name, (opcodes, values, measure) in RELATIONS.items():
        yield BinRow("relations", name, opcodes, values, _of_layer(measure), lambda *_: {})


def _of_layer(measure: Callable[[LayerSpec], Hashable]) -> Callable[[Draft], Hashable]:
    return lambda draft: measure(draft.layer)
