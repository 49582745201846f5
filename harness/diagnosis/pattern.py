"""What the wrong bytes of a layer have in common, in words."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from harness.diagnosis.symptoms import GAP, OUTSIDE, UNWRITTEN, Damage
from harness.jobs.spec import LINE_BYTES
from harness.npu.descriptor import LANES
from harness.results.records import WrongBytes

MAPPED_BYTES = 4096
# A property is named only if as many bytes taken at random would seldom all have it.
_COINCIDENCE = 0.05


def describe_damage(damage: Damage) -> list[str]:
    layer, count = damage.descriptor, len(damage.offsets)
    values = f"expected {damage.expected[0]}, got {damage.actual[0]}"
    if damage.symptom in (GAP, OUTSIDE):
        first = f"the first at {layer.output_base + damage.offsets[0]:#010x}"
        return [f"{count} {damage.symptom}; {first}, {_stray_place(damage)}: {values}"]
    row, column, channel = (int(axis[0]) for axis in damage.coordinates)
    index = (row * layer.ow + column) * layer.cout + channel
    lines = [
        f"{count} of {layer.oh * layer.ow * layer.cout} bytes are {_amount(damage)}; "
        f"the first at index {index} (row {row}, column {column}, channel {channel}): {values}"
    ]
    shared = [*_shared_places(damage), *_shared_values(damage)]
    return lines + [f"the wrong bytes {'; '.join(shared)}"] * bool(shared)


def wrong_bytes_of(damage: Damage, layer_name: str) -> WrongBytes | None:
    if damage.symptom in (GAP, OUTSIDE):
        return None
    layer = damage.descriptor
    shape = layer.oh, layer.ow, layer.cout
    shown = slice(None, None, -(-len(damage.offsets) // MAPPED_BYTES))
    return WrongBytes(
        layer=layer_name,
        shape=shape,
        count=len(damage.offsets),
        indices=np.asarray(np.ravel_multi_index(damage.coordinates, shape))[shown].tolist(),
        expected=damage.expected[shown].tolist(),
        actual=damage.actual[shown].tolist(),
    )


def _stray_place(damage: Damage) -> str:
    layer, offset = damage.descriptor, int(damage.offsets[0])
    if damage.symptom == GAP:
        row, within = divmod(offset, layer.output_row_bytes)
        return f"byte {within - layer.ow * layer.cout} of the gap after row {row}"
    if offset < 0:
        return f"{-offset} before the output's first byte"
    return f"{offset - layer.output_span.size + 1} past the output's last byte"


def _amount(damage: Damage) -> str:
    if damage.symptom == UNWRITTEN:
        return "left unwritten"
    errors = damage.actual - damage.expected
    lowest, highest = int(errors.min()), int(errors.max())
    if damage.off_by_one:
        return "off by one" + {(1, 1): " (too high)", (-1, -1): " (too low)"}.get((lowest, highest), "")
    return f"wrong by {lowest:+}" + (f" to {highest:+}" if highest != lowest else "")


def _shared_places(damage: Damage) -> Iterator[str]:
    layer, count = damage.descriptor, len(damage.offsets)
    rows, columns, channels = damage.coordinates

    def telling(everywhere: NDArray[np.bool_], wrong: NDArray[np.int64], free_choices: int = 0) -> bool:
        return bool(everywhere[wrong].all() and everywhere.mean() ** (count - free_choices) < _COINCIDENCE)

    lane = int(channels[0]) % LANES
    if layer.cout > LANES and telling(np.arange(layer.cout) % LANES == lane, channels, 1):
        yield f"are all in lane {lane}"
    for name, wrong, extent in (
        ("channel", channels, layer.cout),
        ("row", rows, layer.oh),
        ("column", columns, layer.ow),
    ):
        low, high, axis = int(wrong.min()), int(wrong.max()), np.arange(extent)
        if telling((axis >= low) & (axis <= high), wrong, 1 if low == high else 2):
            yield f"lie in {name} {low}" if low == high else f"lie in {name}s {low} to {high}"
    for name, wrong, extent, tile in (
        ("row", rows, layer.oh, layer.tile_h),
        ("column", columns, layer.ow, layer.tile_w),
    ):
        axis = np.arange(extent)
        edges = {
            f"in the first {name} of a tile": axis % tile == 0,
            f"in the last {name} of a tile": (axis % tile == tile - 1) | (axis == extent - 1),
            f"in tiles that the output's last {name} clips": axis >= extent - extent % tile,
        }
        yield from (f"lie {edge}" for edge, there in edges.items() if telling(there, wrong))
    border = _touches_padding(damage)
    if telling(border.ravel(), rows * layer.ow + columns):
        yield "come from windows that reach into the padding"
    if not ((layer.output_base + damage.offsets) % LINE_BYTES).any() and damage.offsets[0]:
        yield "come straight after a 4 KiB line"


def _touches_padding(damage: Damage) -> NDArray[np.bool_]:
    layer = damage.descriptor
    tops = np.arange(layer.oh)[:, None] * layer.stride_h - layer.pad_top
    lefts = np.arange(layer.ow) * layer.stride_w - layer.pad_left
    return np.asarray((tops < 0) | (tops + layer.kh > layer.h) | (lefts < 0) | (lefts + layer.kw > layer.w))


def _shared_values(damage: Damage) -> Iterator[str]:
    if damage.symptom == UNWRITTEN or len(damage.offsets) < 3:
        return
    flipped = np.unique((damage.actual ^ damage.expected) & 0xFF).tolist()
    if len(flipped) == 1 and flipped[0].bit_count() == 1:
        yield f"differ only in bit {flipped[0].bit_length() - 1}"
    for verb, values in (("all read", damage.actual), ("should all be", damage.expected)):
        if (values == values[0]).all():
            yield f"{verb} {values[0]}"
