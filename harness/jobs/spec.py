"""One layer, described apart from any board."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, NamedTuple

from numpy.typing import NDArray

from harness.npu.descriptor import (
    ALIGNMENT,
    FIELDS,
    LANES,
    MAX_K_SLICE,
    WEIGHTED_OPCODES,
    Descriptor,
    Opcode,
)
from harness.npu.encoding import ADD_PARAM_BYTES, CHANNEL_PARAM_BYTES

LINE_BYTES = 4096  # no burst crosses a multiple of this
OPERANDS = ("input0", "input1", "output", "weight", "param")
DENSE_OPCODES = frozenset({Opcode.CONV2D, Opcode.FULLY_CONNECTED})
WINDOWED_OPCODES = frozenset({Opcode.CONV2D, Opcode.DEPTHWISE3X3, Opcode.MAX_POOL, Opcode.AVERAGE_POOL})
PADS = ("pad_top", "pad_bottom", "pad_left", "pad_right")


class Place(NamedTuple):
    """Where an operand lies. Weights, parameters and descriptors need an address that is a multiple of 64."""

    offset: int = 0  # bytes past a multiple of `align`
    align: int = ALIGNMENT
    gap: int = 0  # bytes between the rows of a tensor
    slack: int = 0  # bytes allocated beyond a tensor's end
    memory: str | None = None  # one of the board's; by default the one with the most free RAM
    address: int | None = None  # overrides offset, align and memory, and need not be RAM


ANYWHERE = Place()


@dataclass(frozen=True, eq=False)
class LayerSpec:
    """A layer's fields, named as in a descriptor, and its data. Fields that the opcode fixes are set.

    Data that is not given is drawn from `seed`, and scaled so that outputs spread over the activation range.
    Given data is broadcast to its shape.
    """

    opcode: Opcode
    _: KW_ONLY
    h: int = 1
    w: int = 1
    cin: int = 1
    cout: int = 1
    kh: int = 1
    kw: int = 1
    stride_h: int = 1
    stride_w: int = 1
    pad_top: int = 0
    pad_bottom: int = 0
    pad_left: int = 0
    pad_right: int = 0
    tile_h: int = 1
    tile_w: int = 1
    k_slice: int = 0  # 0 is the longest there can be
    input0_zero: int = 0
    input1_zero: int = 0
    output_zero: int = 0
    act_min: int = -128
    act_max: int = 127

    input0: Place = ANYWHERE
    input1: Place = ANYWHERE
    output: Place = ANYWHERE
    weight: Place = ANYWHERE
    param: Place = ANYWHERE
    chained: bool = False  # input0 is the output of the layer before, which must have its shape
    aliased: bool = False  # ADD reads one tensor as both inputs

    seed: int = 0
    input0_data: NDArray[Any] | None = None  # [H, W, Cin]
    input1_data: NDArray[Any] | None = None
    weight_data: NDArray[Any] | None = None  # [Cout, Kh, Kw, Cin]; for depthwise [Cout, 3, 3, 1]
    param_data: NDArray[Any] | None = None  # [Cout, 4]: bias, multiplier, shift, 0; for ADD its 8 words

    def __post_init__(self) -> None:
        vars(self).update(self._fixed_by_opcode())

    def _fixed_by_opcode(self) -> dict[str, int]:
        opcode, fixed = self.opcode, {}
        if opcode not in DENSE_OPCODES:
            fixed["cout"] = self.cin
        if opcode not in WINDOWED_OPCODES:
            size = int(opcode != Opcode.GLOBAL_AVERAGE_POOL)
            fixed |= dict.fromkeys(("kh", "kw", "stride_h", "stride_w"), size) | dict.fromkeys(PADS, 0)
        if opcode == Opcode.DEPTHWISE3X3:
            fixed |= {"kh": 3, "kw": 3}
        if opcode != Opcode.ADD:
            fixed |= {"input1_zero": 0, "aliased": False}
        if opcode >= Opcode.MAX_POOL:
            fixed["output_zero"] = self.input0_zero
        return fixed

    def changed(self, **changes: Any) -> "LayerSpec":
        """As `dataclasses.replace`, which is too slow for the fuzzer."""
        assert changes.keys() <= vars(self).keys()
        twin = object.__new__(LayerSpec)
        vars(twin).update(vars(self), **changes)
        twin.__post_init__()
        return twin

    @property
    def oh(self) -> int:
        return _extent(self.h + self.pad_top + self.pad_bottom, self.kh, self.stride_h)

    @property
    def ow(self) -> int:
        return _extent(self.w + self.pad_left + self.pad_right, self.kw, self.stride_w)

    @property
    def full_k(self) -> int:
        window = self.kh * self.kw or self.h * self.w
        return window * self.cin if self.opcode in DENSE_OPCODES else window

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return self.h, self.w, self.cin

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return self.oh, self.ow, self.cout

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        return self.cout, self.kh, self.kw, self.cin if self.opcode in DENSE_OPCODES else 1

    @property
    def operands(self) -> tuple[str, ...]:
        """The names of the places in use."""
        if self.opcode == Opcode.ADD:
            return "input0", "input1", "output", "param"
        return ("input0", "output", *(("weight", "param") if self.opcode in WEIGHTED_OPCODES else ()))

    def row_bytes(self, tensor: str) -> int:
        _, width, channels = self.output_shape if tensor == "output" else self.input_shape
        place: Place = getattr(self, tensor)
        return width * channels + place.gap

    def size(self, operand: str) -> int:
        """The bytes allocated to an operand."""
        if operand == "weight":
            return -(-self.cout // LANES) * LANES * self.full_k
        if operand == "param":
            return ADD_PARAM_BYTES if self.opcode == Opcode.ADD else self.cout * CHANNEL_PARAM_BYTES
        place: Place = getattr(self, operand)
        return (
            (self.oh if operand == "output" else self.h) * self.row_bytes(operand) - place.gap + place.slack
        )

    def descriptor(self, addresses: dict[str, int]) -> Descriptor:
        """The layer's descriptor, given the address of each of `operands`."""
        values = {name: int(getattr(self, name)) for name in (*SCALARS, "oh", "ow")}
        values["k_slice"] = self.k_slice or min(self.full_k, MAX_K_SLICE)
        for operand in self.operands:
            values |= {f"{operand}_base": addresses[operand], f"{operand}_bytes": self.size(operand)}
            if operand not in ("weight", "param"):
                values[f"{operand}_row_bytes"] = self.row_bytes(operand)
        return Descriptor(**values)


# The fields that a specification and a descriptor share.
SCALARS = tuple(field.name for field in fields(LayerSpec) if field.name in FIELDS)


def plainest(opcode: Opcode) -> LayerSpec:
    """The layer with one output byte and no padding."""
    side = 3 if opcode == Opcode.DEPTHWISE3X3 else 1
    return LayerSpec(opcode, h=side, w=side)


def _extent(padded: int, kernel: int, stride: int) -> int:
    return (padded - kernel) // stride + 1 if kernel else 1
