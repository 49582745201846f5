"""Relations between the fields of a layer. They are common enough to be reached by drawing again."""

from collections.abc import Callable, Collection, Hashable
from itertools import product

from harness.jobs.spec import DENSE_OPCODES, WINDOWED_OPCODES, LayerSpec
from harness.npu.descriptor import LANES, Opcode

_ALL = frozenset(Opcode)
_TILED = WINDOWED_OPCODES | {Opcode.ADD, Opcode.CLAMP}
_REDUCING = WINDOWED_OPCODES | {Opcode.FULLY_CONNECTED, Opcode.GLOBAL_AVERAGE_POOL}
_ORDERS = ("<", "=", ">")
_BOTH = list(product((False, True), repeat=2))

Relation = tuple[Collection[Opcode], Collection[Hashable], Callable[[LayerSpec], Hashable]]


def _order(opcodes: Collection[Opcode], first: str, second: str) -> dict[str, Relation]:
    def measure(layer: LayerSpec) -> str:
        one, other = getattr(layer, first), getattr(layer, second)
        return _ORDERS[(one >= other) + (one > other)]

    return {f"{first} against {second}": (opcodes, _ORDERS, measure)}


def _last_slice(layer: LayerSpec) -> str:
    if layer.k_slice == layer.full_k:
        return "the only one"
    rest = layer.full_k % layer.k_slice
    return {layer.k_slice - 1: "one short", 1: "one term", 0: "whole"}.get(rest, "partial")


def _unread(layer: LayerSpec) -> tuple[bool, bool]:
    return (
        bool((layer.h + layer.pad_top + layer.pad_bottom - layer.kh) % layer.stride_h),
        bool((layer.w + layer.pad_left + layer.pad_right - layer.kw) % layer.stride_w),
    )


RELATIONS: dict[str, Relation] = {
    **_order(_TILED | {Opcode.GLOBAL_AVERAGE_POOL}, "h", "w"),
    **_order(DENSE_OPCODES, "cin", "cout"),
    **_order(WINDOWED_OPCODES, "h", "kh"),
    **_order(WINDOWED_OPCODES, "w", "kw"),
    **_order(WINDOWED_OPCODES, "h", "oh"),
    **_order(WINDOWED_OPCODES, "w", "ow"),
    **_order(WINDOWED_OPCODES - {Opcode.DEPTHWISE3X3}, "kh", "stride_h"),
    **_order(WINDOWED_OPCODES - {Opcode.DEPTHWISE3X3}, "kw", "stride_w"),
    **_order(WINDOWED_OPCODES, "pad_top", "pad_bottom"),
    **_order(WINDOWED_OPCODES, "pad_left", "pad_right"),
    **_order({Opcode.CONV2D}, "k_slice", "cin"),
    **_order({Opcode.ADD}, "input0_zero", "input1_zero"),
    **_order(DENSE_OPCODES | {Opcode.DEPTHWISE3X3, Opcode.ADD}, "input0_zero", "output_zero"),
    **_order(_ALL, "output_zero", "act_min"),
    **_order(_ALL, "output_zero", "act_max"),
    "bounds equal": (_ALL, (True,), lambda layer: layer.act_min == layer.act_max),
    "inputs aliased": ({Opcode.ADD}, (False, True), lambda layer: layer.aliased),
    "tile clipped below, right": (
        _TILED,
        _BOTH,
        lambda layer: (bool(layer.oh % layer.tile_h), bool(layer.ow % layer.tile_w)),
    ),
    "last row, column unread": (WINDOWED_OPCODES, _BOTH, _unread),
    "last K slice": (_REDUCING, ("the only one", "whole", "one term", "one short"), _last_slice),
    "lanes in a later group": (
        _ALL,
        range(LANES),
        lambda layer: layer.cout % LANES if layer.cout > LANES else None,
    ),
}
