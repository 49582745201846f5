"""Each opcode at its edges."""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from harness.boards.spec import BoardSpec
from harness.jobs.build import build_job
from harness.jobs.raw import RawJob
from harness.jobs.spec import DENSE_OPCODES, LINE_BYTES, PADS, WINDOWED_OPCODES, LayerSpec, Place
from harness.npu.descriptor import MAX_DIMENSION, MAX_K_SLICE, MAX_KERNEL, WEIGHTED_OPCODES, Opcode
from harness.npu.encoding import ADD_LEFT_SHIFT, MAX_SHIFT, MIN_SHIFT

INT32_MAX = 2**31 - 1
HALF = 2**30  # as a multiplier

# A name, and the fields in which a layer differs from the plain one of its opcode.
Edges = Iterator[tuple[str, dict[str, Any]]]

_EVERY_BYTE = np.arange(-128, 128).reshape(16, 16, 1)
_ONE_POSITION = {"h": 1, "w": 1, "tile_h": 1, "tile_w": 1}
_SINGLE_OUTPUT = (Opcode.FULLY_CONNECTED, Opcode.GLOBAL_AVERAGE_POOL)
# Bias, multiplier and shift: ties in the first rounding, the second and both, then the ends of each range.
_SCALES = np.array(
    [
        *((0, HALF, shift, 0) for shift in (0, -1, -2, 1, 2)),
        *((0, INT32_MAX, shift, 0) for shift in (0, -1, -3)),
        (77, 0, 0, 0),
        (0, 1, 23, 0),
        (1 << 24, HALF, -24, 0),
        (-3 << 24, HALF, -24, 0),
        (INT32_MAX - 127, INT32_MAX, MIN_SHIFT, 0),
        (-INT32_MAX + 127, INT32_MAX, MIN_SHIFT, 0),
        (INT32_MAX - 127, INT32_MAX, 0, 0),
        (-INT32_MAX + 127, INT32_MAX, 0, 0),
    ]
)


def plain_layer(opcode: Opcode, channels: int = 11) -> LayerSpec:
    """A small layer with a lane tail, padding and clipped tiles."""
    zeros: dict[str, Any] = {"input0_zero": -7, "input1_zero": 12, "output_zero": 5, "seed": int(opcode)}
    layer = LayerSpec(opcode, cin=channels, cout=channels, **zeros)
    if opcode != Opcode.FULLY_CONNECTED:
        layer = replace(layer, h=3, w=5, kh=3, kw=3, pad_top=1, pad_bottom=1, pad_left=1, pad_right=1)
    return layer if opcode in _SINGLE_OUTPUT else replace(layer, tile_h=2, tile_w=2)


def edge_jobs(opcode: Opcode, spec: BoardSpec) -> Iterator[RawJob]:
    families = [_values, _lanes, _slices, _addresses, _limits]
    families += [_tiles, _row_gaps] * (opcode not in _SINGLE_OUTPUT) + [_windows] * (
        opcode in WINDOWED_OPCODES
    )
    families += [_requantizing] * (opcode in WEIGHTED_OPCODES) + [_adding] * (opcode == Opcode.ADD)
    families += [_averaging] * (opcode in (Opcode.AVERAGE_POOL, Opcode.GLOBAL_AVERAGE_POOL))
    for family in families:
        for edge, changes in family(opcode):
            name = f"{opcode.name.lower()}-{edge}"
            yield build_job(
                name, [replace(plain_layer(opcode), seed=zlib.crc32(name.encode()), **changes)], spec
            )


def _window(kh: int, kw: int, *pads: int) -> dict[str, int]:
    return {"kh": kh, "kw": kw} | dict(zip(PADS, pads or (0, 0, 0, 0), strict=True))


def _smallest(opcode: Opcode) -> dict[str, int]:
    """One byte in and one out."""
    window = _window(3, 3, 1, 1, 1, 1) if opcode == Opcode.DEPTHWISE3X3 else _window(1, 1)
    return _ONE_POSITION | {"cin": 1, "cout": 1} | window


def _values(opcode: Opcode) -> Edges:
    yield "plain", {}
    for first, second in itertools.product((-128, 127), repeat=2):
        if opcode <= Opcode.ADD or first == second:
            zeros = {"input0_zero": first, "input1_zero": second, "output_zero": second}
            yield f"zero-points({first},{second})", zeros
    for low, high in ((-128, -128), (127, 127), (-1, 0), (-7, 30), (-127, 126)):
        yield f"bounds({low},{high})", {"act_min": low, "act_max": high}
    for value in (-128, 127):
        yield f"inputs-all({value})", {"input0_data": np.array(value), "input1_data": np.array(value)}
    if opcode in WEIGHTED_OPCODES:
        for name, bounds in (("full", {}), ("narrow", {"act_min": -20, "act_max": 20})):
            yield f"saturation-{name}", {"param_data": np.array([0, INT32_MAX, -2, 0])} | bounds
    elif opcode != Opcode.GLOBAL_AVERAGE_POOL:
        ramp = {"h": 16, "w": 16, "cin": 1, "input0_data": _EVERY_BYTE}
        yield "every-byte", ramp | {"act_min": -100, "act_max": 100}


def _lanes(opcode: Opcode) -> Edges:
    for channels in (*range(1, 10), 16, 17, 64):
        yield f"channels({channels})", {"cin": 3 if opcode in DENSE_OPCODES else channels, "cout": channels}
    if opcode in DENSE_OPCODES:
        for channels in (1, 7, 8, 9):
            yield f"input-channels({channels})", {"cin": channels}


def _slices(opcode: Opcode) -> Edges:
    full = plain_layer(opcode).full_k
    for length in sorted({1, 2, 8, full - 1} & set(range(1, full))):
        yield f"k-slice({length})", {"k_slice": length}
    for terms in (MAX_K_SLICE, MAX_K_SLICE + 1):
        if opcode in DENSE_OPCODES:
            yield f"reduction({terms})", _smallest(opcode) | {"cin": terms, "cout": 2}
        elif opcode == Opcode.GLOBAL_AVERAGE_POOL:
            yield f"reduction({terms})", {"h": 1, "w": terms, "cin": 2}


def _addresses(opcode: Opcode) -> Edges:
    for offset in range(1, 8):
        places = {"input0": Place(offset), "input1": Place(offset + 2), "output": Place(8 - offset)}
        yield f"unaligned({offset})", places
    for channels in (29, 33):
        yield f"unaligned-channels({channels})", {"cin": channels, "cout": channels, "output": Place(5)}
    across, last_line = Place(LINE_BYTES - 3, LINE_BYTES), Place(LINE_BYTES - 64, LINE_BYTES)
    tensors, constants = ("input0", "input1", "output"), ("weight", "param")
    yield "across-4k-lines", dict.fromkeys(tensors, across) | dict.fromkeys(constants, last_line)
    yield "spare-allocation", dict.fromkeys(tensors, Place(slack=13))
    if opcode != Opcode.FULLY_CONNECTED:
        yield "input-row-gaps", {"input0": Place(gap=5), "input1": Place(gap=70_000)}
        yield "input-row-gap(70000)", {"input0": Place(gap=70_000)}


def _limits(opcode: Opcode) -> Edges:
    smallest = _smallest(opcode)
    yield "smallest", smallest
    for field in ("cin", "cout") if opcode in DENSE_OPCODES else ("cin",):
        yield f"{field}({MAX_DIMENSION})", smallest | {field: MAX_DIMENSION}
    if opcode in DENSE_OPCODES:
        for sign in (-1, 1):
            largest = {"input0_data": np.array(127), "input0_zero": -128, "weight_data": np.array(sign * 127)}
            scale = {"param_data": np.array([0, HALF, -20, 0])}
            yield f"largest-sum({sign:+})", smallest | {"cin": MAX_DIMENSION} | largest | scale
    if opcode != Opcode.FULLY_CONNECTED:
        for axis, size in itertools.product("hw", (257, MAX_DIMENSION - 1, MAX_DIMENSION)):
            tile = 1 if opcode == Opcode.GLOBAL_AVERAGE_POOL else 8
            yield f"{axis}({size})", smallest | {axis: size, f"tile_{axis}": tile}
    if opcode not in _SINGLE_OUTPUT and opcode not in WEIGHTED_OPCODES:
        # Eight such positions are more than the NPU stages at once.
        yield "wide-tile", smallest | {"w": 8, "tile_w": 8, "cin": 1036}


def _tiles(opcode: Opcode) -> Edges:
    for height, width in ((1, 1), (1, 8), (8, 1), (2, 4), (4, 2), (3, 2), (1, 7)):
        yield (
            f"tile({height}x{width})",
            {"h": 9, "w": 9, "cin": 2, "cout": 3, "tile_h": height, "tile_w": width},
        )


def _row_gaps(opcode: Opcode) -> Edges:
    for gap in (1, 9, 64):
        yield f"output-row-gap({gap})", {"output": Place(gap=gap)}
    if opcode in (Opcode.CONV2D, Opcode.CLAMP):
        yield "output-row-gap(8300)", {"h": 2, "output": Place(gap=8300)}


def _windows(opcode: Opcode) -> Edges:
    for down, across in ((1, 2), (2, 1), (2, 2)):
        for h, w in ((5, 6), (6, 5)):
            yield (
                f"stride({down}x{across})-of({h}x{w})",
                {"h": h, "w": w, "stride_h": down, "stride_w": across},
            )
    for pads in ((0, 0, 0, 0), (2, 0, 0, 0), (0, 2, 0, 0), (0, 0, 2, 0), (0, 0, 0, 2), (2, 2, 2, 2)):
        yield f"padding({','.join(map(str, pads))})", {"h": 4, "w": 4} | _window(3, 3, *pads)
    yield "padding-above-the-inputs", {"input0_zero": 100, "input0_data": np.array(-90)}
    if opcode != Opcode.DEPTHWISE3X3:
        for kh, kw in ((1, 1), (2, 2), (1, MAX_KERNEL), (MAX_KERNEL, 1), (MAX_KERNEL, MAX_KERNEL)):
            yield f"kernel({kh}x{kw})", {"h": kh + 1, "w": kw + 2, "cin": 2, "cout": 2} | _window(kh, kw)
        most = _window(MAX_KERNEL, MAX_KERNEL, *[MAX_KERNEL - 1] * 4)
        yield "most-padding", {"h": 2, "w": 1, "cin": 1, "cout": 1, "stride_h": 2, "stride_w": 2} | most


def _requantizing(opcode: Opcode) -> Edges:
    """Sums that are the bias plus a known byte."""
    exact = _smallest(opcode) | {"input0_zero": 0, "output_zero": 0}
    unit = np.array(1)
    if opcode == Opcode.DEPTHWISE3X3:
        unit = np.eye(1, 9, 4).reshape(3, 3, 1)

    def with_channels(params: np.ndarray) -> dict[str, Any]:
        count = len(params)
        return exact | {"cin": 1 if opcode in DENSE_OPCODES else count, "cout": count, "param_data": params}

    if opcode == Opcode.FULLY_CONNECTED:
        terms = np.array([-127, -12, -6, -3, -2, -1, 0, 1, 2, 3, 6, 12, 127])
        operands = {"input0_data": unit, "weight_data": np.tile(terms, len(_SCALES)).reshape(-1, 1, 1, 1)}
        yield "rounding", with_channels(_SCALES.repeat(len(terms), axis=0)) | operands
    else:
        operands = {"input0_data": _EVERY_BYTE, "weight_data": unit}
        yield "rounding", with_channels(_SCALES) | operands | {"h": 16, "w": 16, "tile_h": 2, "tile_w": 4}
    longest = np.array([(bias, 101, MAX_SHIFT, 0) for bias in (-2, -1, 0, 1)])
    yield f"shift({MAX_SHIFT})", with_channels(longest) | {"weight_data": np.array(0)}


def _adding(opcode: Opcode) -> Edges:
    ramps = {
        "h": 16,
        "w": 16,
        "cin": 1,
        "input0_data": _EVERY_BYTE,
        "input1_data": _EVERY_BYTE.swapaxes(0, 1) // 3,
    }
    for name, scales in {
        "rounding": (HALF, 0, HALF, 0, HALF, -19),
        "rounding-of-inputs": (HALF, -20, HALF, -21, INT32_MAX, 0),
        "saturation": (HALF, 0, HALF, 0, HALF, -16),
        "zero-multiplier": (0, 0, HALF, 0, HALF, -18),
        "shift-limits": (HALF, 3, INT32_MAX, MIN_SHIFT, INT32_MAX, -23),
    }.items():
        yield name, ramps | {"param_data": np.array([ADD_LEFT_SHIFT, *scales, 0])}
    yield "aliased-inputs", {"aliased": True}


def _averaging(opcode: Opcode) -> Edges:
    """Pairs whose mean lies halfway, on both sides of zero."""
    lower = np.array([-128, -5, -2, -1, 0, 1, 4, 126])
    pairs = {"w": 2, "cin": len(lower), "input0_data": np.stack([lower, lower + 1])}
    yield "rounding", _ONE_POSITION | _window(1, 2) | pairs
    if opcode == Opcode.GLOBAL_AVERAGE_POOL:
        yield "largest-sum", {"h": 2, "w": MAX_DIMENSION, "cin": 2, "input0_data": np.array([-128, 127])}
