"""Choosing each layer's shape, tile and K slice: clear of the RTL's defects first, then the fewest cycles."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from harness.compiler import forms
from harness.compiler.layers.primitives import UNIT_GAIN
from harness.compiler.program import (
    SMALLER_MODEL,
    LoweredLayer,
    LoweredStep,
    Operand,
    Program,
    Work,
    describe,
)
from harness.compiler.views import Buffer
from harness.errors import InputError
from harness.npu.descriptor import Descriptor, Opcode
from harness.npu.encoding import pack_channel_params, pack_weights
from harness.package.limits import MAX_DESCRIPTORS
from harness.package.model import NOMINAL_BASES
from harness.sim.hazards import hazards
from harness.sim.timing import predict, total

# Cycles rise with the number of passes, so only the few best by that count are worth timing.
_FINALISTS = 3
# An extra layer and its buffer must earn their place.
_WORTHWHILE = 0.9
_WIDEST_UNFOLDED = 24
_LARGEST_UNFOLDED = 1 << 18


def tune(program: Program) -> list[Work]:
    """One layer per descriptor. Steps on the CPU stay as they are."""
    tuned: list[Work] = []
    for layer in program.layers:
        if isinstance(layer, LoweredStep):
            tuned.append(layer)
            continue
        program.operator = layer.operator
        parts = _tuned(layer, upstream=program.upstream)
        unfolded = [] if program.upstream else [part for step in _unfolded(layer) for part in _tuned(step)]
        if unfolded and _total_cycles(unfolded) < _WORTHWHILE * _total_cycles(parts):
            program.note("each row of the window is first copied into one pixel, which is quicker to fetch")
            parts = unfolded
        else:
            _note(program, layer.descriptor, [part.descriptor for part in parts])
        tuned += parts
        _check_count(layer, len(tuned))
    return tuned


def _tuned(layer: LoweredLayer, *, upstream: bool = False) -> list[LoweredLayer]:
    descriptor = replace(layer.descriptor, weight_bytes=len(layer.weights), param_bytes=len(layer.params))
    if whole := _whole(descriptor, upstream=upstream):
        return [replace(layer, descriptor=whole)]
    pieces = list(islice(forms.split_form(descriptor), MAX_DESCRIPTORS + 1))
    _check_count(layer, len(pieces))
    return [replace(layer, descriptor=_finalists([piece])[0]) for piece in pieces]


def _check_count(layer: LoweredLayer, count: int) -> None:
    if count > MAX_DESCRIPTORS:
        cause = f"the plan would pass the limit of {MAX_DESCRIPTORS:,} descriptors"
        raise InputError(f"{describe(layer.operator)}: {cause}; {SMALLER_MODEL}")


def _unfolded(layer: LoweredLayer) -> list[LoweredLayer]:
    """Every tap is a fetch of its own, so with few channels it pays to join a row's taps beforehand."""
    own, (source, *_) = layer.descriptor, layer.inputs
    joined, zero = own.kw * own.cin, own.input0_zero
    if own.opcode != Opcode.CONV2D or min(own.kh, own.kw) == 1 or joined > _WIDEST_UNFOLDED:
        return []
    if own.h * own.ow * joined > _LARGEST_UNFOLDED or not forms.is_legal(own):
        return []
    rows = Operand(Buffer(own.h * own.ow * joined), source.quantization)
    join = replace(own, oh=own.h, kh=1, stride_h=1, pad_top=0, pad_bottom=0, cout=joined, output_base=0)
    join = replace(join, output_row_bytes=own.ow * joined, output_zero=zero, act_min=-128, act_max=127)
    rest = replace(own, w=own.ow, kw=1, stride_w=1, pad_left=0, pad_right=0, cin=joined)
    rest = replace(rest, input0_base=0, input0_row_bytes=join.output_row_bytes)
    weights = pack_weights(np.eye(joined, dtype=np.int8))
    params = pack_channel_params(np.zeros(joined), *UNIT_GAIN)
    return [
        replace(layer, descriptor=join, output=rows, weights=weights, params=params),
        replace(layer, descriptor=rest, inputs=(rows,)),
    ]


def _total_cycles(layers: list[LoweredLayer]) -> int:
    return sum(_cycles(layer.descriptor) for layer in layers)


def _whole(layer: Descriptor, *, upstream: bool) -> Descriptor | None:
    """The layer as one descriptor, unless several would do better."""
    if upstream and forms.is_legal(layer):
        return forms.upstream_tiling(layer)
    shapes = forms.single_forms(layer)
    if not shapes:
        return None
    best = min(_finalists(shapes), key=_cycles)
    pieces = islice(forms.split_form(layer), MAX_DESCRIPTORS)
    if _trips(best) and not any(_trips(_finalists([piece])[0]) for piece in pieces):
        return None
    return best


def _finalists(shapes: list[Descriptor]) -> list[Descriptor]:
    """The safe tilings with the least work, then upstream's so that ours is never slower."""
    tilings = sorted((tiled for shape in shapes for tiled in forms.tilings(shape)), key=_work)
    finalists = list(islice((tiled for tiled in tilings if not _trips(tiled)), _FINALISTS))
    if not _trips(usual := forms.upstream_tiling(shapes[0])):
        finalists.append(usual)
    return [sliced for tiled in finalists or tilings[:1] for sliced in forms.slicings(tiled)]


def _work(layer: Descriptor) -> tuple[int, int]:
    return forms.pass_count(layer) * layer.groups, layer.oh * layer.ow


def nominal_cycles(job: Sequence[Descriptor]) -> int:
    bases = NOMINAL_BASES
    placed = [layer.relocated(arena=bases.arena, weights=bases.weights, params=bases.params) for layer in job]
    return total(predict(placed)).active_cycles


def _cycles(layer: Descriptor) -> int:
    return nominal_cycles([layer])


def _trips(layer: Descriptor) -> bool:
    return bool(hazards(layer, None))


def _note(program: Program, before: Descriptor, chosen: list[Descriptor]) -> None:
    old, new = (f"{layer.oh}x{layer.ow}x{layer.cout}" for layer in (before, chosen[0]))
    if len(chosen) > 1:
        program.note(f"a layer is cut into {len(chosen)} descriptors, for its size, stride or an RTL defect")
    elif old != new:
        program.note(f"{old} outputs are laid out as {new}")
