"""The 128-byte record that describes one layer."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Annotated, NamedTuple, Self, get_args

DESCRIPTOR_WORDS = 32
DESCRIPTOR_BYTES = 128
ABI_VERSION = 0x0100_0000
ALIGNMENT = 64
LANES = 8
MAX_DIMENSION = 4096
MAX_KERNEL = 16
MAX_K_SLICE = 1024
MAX_TILE_POSITIONS = 8


class Opcode(IntEnum):
    CONV2D = 1
    DEPTHWISE3X3 = 2
    FULLY_CONNECTED = 3
    ADD = 4
    MAX_POOL = 5
    AVERAGE_POOL = 6
    GLOBAL_AVERAGE_POOL = 7
    CLAMP = 8


WEIGHTED_OPCODES = frozenset({Opcode.CONV2D, Opcode.DEPTHWISE3X3, Opcode.FULLY_CONNECTED})


class Span(NamedTuple):
    address: int
    size: int

    @property
    def end(self) -> int:
        return self.address + self.size

    def overlaps(self, other: "Span") -> bool:
        return max(self.address, other.address) < min(self.end, other.end)

    def contains(self, other: "Span") -> bool:
        return self.address <= other.address and other.end <= self.end


class Field(NamedTuple):
    word: int
    shift: int = 0
    bits: int = 32
    signed: bool = False


_RECORD = struct.Struct(f"<{DESCRIPTOR_WORDS}I")


@dataclass(frozen=True, slots=True, kw_only=True)
class Descriptor:
    """The fields of a record. Reserved bits are not kept, so validation works on the raw words."""

    opcode: Annotated[int, Field(0, 0, 8)]
    input0_base: Annotated[int, Field(2)] = 0
    input1_base: Annotated[int, Field(3)] = 0
    output_base: Annotated[int, Field(4)] = 0
    param_base: Annotated[int, Field(5)] = 0
    h: Annotated[int, Field(6, 0, 16)] = 0
    w: Annotated[int, Field(6, 16, 16)] = 0
    cin: Annotated[int, Field(7, 0, 16)] = 0
    cout: Annotated[int, Field(7, 16, 16)] = 0
    oh: Annotated[int, Field(8, 0, 16)] = 0
    ow: Annotated[int, Field(8, 16, 16)] = 0
    input0_row_bytes: Annotated[int, Field(9)] = 0
    output_row_bytes: Annotated[int, Field(10)] = 0
    input1_row_bytes: Annotated[int, Field(11)] = 0
    kh: Annotated[int, Field(12, 0, 8)] = 0
    kw: Annotated[int, Field(12, 8, 8)] = 0
    stride_h: Annotated[int, Field(12, 16, 8)] = 0
    stride_w: Annotated[int, Field(12, 24, 8)] = 0
    pad_top: Annotated[int, Field(13, 0, 8)] = 0
    pad_bottom: Annotated[int, Field(13, 8, 8)] = 0
    pad_left: Annotated[int, Field(13, 16, 8)] = 0
    pad_right: Annotated[int, Field(13, 24, 8)] = 0
    tile_h: Annotated[int, Field(14, 0, 8)] = 0
    tile_w: Annotated[int, Field(14, 8, 8)] = 0
    k_slice: Annotated[int, Field(15)] = 0
    input0_bytes: Annotated[int, Field(16)] = 0
    input1_bytes: Annotated[int, Field(17)] = 0
    output_bytes: Annotated[int, Field(18)] = 0
    param_bytes: Annotated[int, Field(19)] = 0
    input0_zero: Annotated[int, Field(20, 0, 8, signed=True)] = 0
    input1_zero: Annotated[int, Field(21, 0, 8, signed=True)] = 0
    output_zero: Annotated[int, Field(22, 0, 8, signed=True)] = 0
    act_min: Annotated[int, Field(23, 0, 8, signed=True)] = 0
    act_max: Annotated[int, Field(23, 8, 8, signed=True)] = 0
    weight_base: Annotated[int, Field(24)] = 0
    weight_bytes: Annotated[int, Field(25)] = 0

    @classmethod
    def from_words(cls, words: Sequence[int]) -> Self:
        values = {}
        for name, field in FIELDS.items():
            value = (words[field.word] >> field.shift) & ((1 << field.bits) - 1)
            if field.signed and value >> (field.bits - 1):
                value -= 1 << field.bits
            values[name] = value
        return cls(**values)

    def words(self) -> tuple[int, ...]:
        words = [ABI_VERSION] + [0] * (DESCRIPTOR_WORDS - 1)
        for name, field in FIELDS.items():
            value = getattr(self, name)
            lowest = -(1 << (field.bits - 1)) if field.signed else 0
            if not lowest <= value < lowest + (1 << field.bits):
                raise ValueError(f"{name} = {value} does not fit its {field.bits} bits")
            words[field.word] |= (int(value) & ((1 << field.bits) - 1)) << field.shift
        return tuple(words)

    def to_bytes(self) -> bytes:
        return pack_words(self.words())

    def relocated(self, *, arena: int, weights: int, params: int) -> Self:
        """This record with each pointer in use moved from an offset to an address."""
        return replace(
            self,
            input0_base=self.input0_base + arena,
            input1_base=self.input1_base + arena if self.opcode == Opcode.ADD else 0,
            output_base=self.output_base + arena,
            param_base=self.param_base + params if self.param_bytes else 0,
            weight_base=self.weight_base + weights if self.weight_bytes else 0,
        )

    @property
    def full_k(self) -> int:
        """The length of the whole reduction behind one output."""
        if self.opcode in (Opcode.CONV2D, Opcode.FULLY_CONNECTED):
            return self.kh * self.kw * self.cin
        if self.opcode == Opcode.GLOBAL_AVERAGE_POOL:
            return self.h * self.w
        return self.kh * self.kw

    @property
    def groups(self) -> int:
        return -(-self.cout // LANES)

    @property
    def input0_span(self) -> Span:
        return Span(self.input0_base, (self.h - 1) * self.input0_row_bytes + self.w * self.cin)

    @property
    def input1_span(self) -> Span:
        if self.opcode != Opcode.ADD:
            return Span(0, 0)
        return Span(self.input1_base, (self.h - 1) * self.input1_row_bytes + self.w * self.cin)

    @property
    def output_span(self) -> Span:
        """Every byte that the layer writes, row gaps included."""
        return Span(self.output_base, (self.oh - 1) * self.output_row_bytes + self.ow * self.cout)

    @property
    def weight_span(self) -> Span:
        return Span(self.weight_base, self.weight_bytes)

    @property
    def param_span(self) -> Span:
        return Span(self.param_base, self.param_bytes)


FIELDS: dict[str, Field] = {field.name: get_args(field.type)[1] for field in fields(Descriptor)}


def pack_words(words: Sequence[int]) -> bytes:
    return _RECORD.pack(*words)


def unpack_words(records: bytes) -> list[tuple[int, ...]]:
    """The words of each record in a descriptor array."""
    return list(_RECORD.iter_unpack(records))


def pack_descriptors(descriptors: Iterable[Descriptor]) -> bytes:
    return b"".join(descriptor.to_bytes() for descriptor in descriptors)


def unpack_descriptors(records: bytes) -> list[Descriptor]:
    return [Descriptor.from_words(words) for words in unpack_words(records)]


def align_up(value: int, alignment: int = ALIGNMENT) -> int:
    return -(-value // alignment) * alignment
