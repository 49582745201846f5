"""Changes to a layer that keep it legal, and keep as much of its data and its sums as they can."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.jobs.data import products, with_data
from harness.jobs.memory import UnbuildableError
from harness.jobs.spec import DENSE_OPCODES, LINE_BYTES, LayerSpec, Place
from harness.npu.descriptor import MAX_K_SLICE, Opcode

DATA = ("input0_data", "input1_data", "weight_data", "param_data")


class Dimension(NamedTuple):
    """The names of the fields that go with rows, or with columns."""

    axis: int
    extent: str
    outputs: str
    kernel: str
    stride: str
    before: str
    after: str


SIDES = (
    Dimension(0, "h", "oh", "kh", "stride_h", "pad_top", "pad_bottom"),
    Dimension(1, "w", "ow", "kw", "stride_w", "pad_left", "pad_right"),
)


def edited(layer: LayerSpec, **changes: Any) -> LayerSpec:
    """The layer with changes, and its tile, K slice, pads and data fitted. May raise UnbuildableError."""
    new = layer.changed(**changes)
    pads = {
        pad: min(getattr(new, pad), max(getattr(new, side.kernel) - 1, 0))
        for side in SIDES
        for pad in (side.before, side.after)
    }
    new = new.changed(**pads)
    if min(*new.input_shape, *new.output_shape) < 1:
        raise UnbuildableError("no output is left")
    whole = layer.k_slice == min(layer.full_k, MAX_K_SLICE) and "k_slice" not in changes
    new = new.changed(
        tile_h=min(new.tile_h, new.oh),
        tile_w=min(new.tile_w, new.ow),
        k_slice=min(MAX_K_SLICE if whole else new.k_slice, new.full_k, MAX_K_SLICE),
        input0_data=_fitted(new.input0_data, new.input_shape),
        input1_data=_fitted(new.input1_data, new.input_shape),
        weight_data=_fitted(new.weight_data, new.weight_shape),
        param_data=new.param_data if new.weight_data is None else _fitted(new.param_data, (new.cout, 4)),
    )
    return new.changed(**{name: _anchored(layer, new, name) for name in new.operands if name not in changes})


def redrawn(layer: LayerSpec, seed: int, operands: tuple[str, ...] = DATA) -> LayerSpec:
    return with_data(layer.changed(**dict.fromkeys(operands), seed=seed))


def with_sums_of(old: LayerSpec, new: LayerSpec) -> LayerSpec:
    """`new` with biases that give its first position the sums that it has in `old`."""
    if new.weight_data is None or new.param_data is None or old.output_shape != new.output_shape:
        return new
    params = new.param_data.copy()
    params[:, 0] = (params[:, 0] + _first_sums(old) - _first_sums(new)).clip(-(1 << 31), (1 << 31) - 1)
    return new.changed(param_data=params)


def window(layer: LayerSpec, side: Dimension, outputs: range, taps: range | None = None) -> LayerSpec:
    """The layer cut to some rows or columns of its output and kernel, with the input that they read."""
    stride, extent = getattr(layer, side.stride) or 1, getattr(layer, side.extent)
    taps = taps or range(getattr(layer, side.kernel) or 1)
    start = outputs.start * stride + taps.start - getattr(layer, side.before)
    end = start + (len(outputs) - 1) * stride + len(taps)
    kept = range(max(start, 0), min(end, extent))
    changes = {side.extent: len(kept), side.kernel: len(taps)}
    changes |= {side.before: kept.start - start, side.after: end - kept.stop}
    data = {name: _taken(getattr(layer, name), kept, side.axis) for name in DATA[:2]}
    return edited(layer, **changes, **data, weight_data=_taken(layer.weight_data, taps, side.axis + 1))


def output_channels(layer: LayerSpec, kept: range) -> LayerSpec:
    changes: dict[str, Any] = {"cout": len(kept), "weight_data": _taken(layer.weight_data, kept, 0)}
    if layer.opcode != Opcode.ADD:
        changes["param_data"] = _taken(layer.param_data, kept, 0)
    if layer.opcode not in DENSE_OPCODES:
        changes |= {"cin": len(kept), **{name: _taken(getattr(layer, name), kept, 2) for name in DATA[:2]}}
    return edited(layer, **changes)


def input_channels(layer: LayerSpec, kept: range) -> LayerSpec:
    tensor, weights = _taken(layer.input0_data, kept, 2), _taken(layer.weight_data, kept, 3)
    return edited(layer, cin=len(kept), input0_data=tensor, weight_data=weights)


def moved(place: Place, distance: int) -> Place:
    if place.address is not None:
        return place._replace(address=place.address + distance)
    return place._replace(offset=(place.offset + distance) % place.align)


def _first_sums(layer: LayerSpec) -> NDArray[np.int64]:
    assert layer.input0_data is not None and layer.weight_data is not None
    return np.asarray(products(layer, layer.input0_data, layer.weight_data)[0, 0])


def _taken(data: NDArray[Any] | None, kept: range, axis: int) -> NDArray[Any] | None:
    return None if data is None else data.take(np.array(kept, np.intp), axis)


def _fitted(data: NDArray[Any] | None, shape: tuple[int, ...]) -> NDArray[Any] | None:
    """Cut to `shape`, or repeated up to it."""
    if data is None or data.shape == shape:
        return data
    return data[np.ix_(*(np.arange(size) % had for size, had in zip(shape, data.shape, strict=True)))]


def _anchored(old: LayerSpec, new: LayerSpec, operand: str) -> Place:
    """Keep an operand's end at the 4 KiB line, or at the next operand, where it was."""
    place: Place = getattr(old, operand)
    start = place.offset if place.address is None else place.address
    end = start + old.size(operand) - place.slack
    on_line = not end % LINE_BYTES and (place.address is not None or place.align >= LINE_BYTES)
    if not on_line and all(getattr(old, other).address != end for other in old.operands):
        return place
    distance = old.size(operand) - new.size(operand)
    return place if operand in ("weight", "param") and distance % 64 else moved(place, distance)
