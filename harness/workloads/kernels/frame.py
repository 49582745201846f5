"""One call laid out in memory: the stack, then each buffer between guard zones, at the module area's top."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.link.protocol import words
from harness.npu.descriptor import ALIGNMENT, Span, align_up
from harness.workloads.kernels.signature import RETURN, Array, Signature

GUARD_BYTES = 256
PAGE_BYTES = 4096
# Unused, between the module and the stack: a frame that jumps over the stack's guard lands here.
GAP_BYTES = 16 * PAGE_BYTES
SP, A0, ARGUMENT_REGISTERS = 2, 10, 8

_REGISTER_BYTES = 4 * 32
_CANARY = 0xC5A1_7E01


class Role(Enum):
    BELOW_STACK = auto()
    ABOVE_STACK = auto()
    BEFORE = auto()
    INPUT = auto()
    PAST = auto()
    CODE = auto()


class Zone(NamedTuple):
    """Bytes that the function must leave as they are."""

    role: Role
    name: str
    address: int
    data: bytes

    @property
    def span(self) -> Span:
        return Span(self.address, len(self.data))


class CallLayout:
    def __init__(self, signature: Signature, stack_bytes: int, module: Span, spec: BoardSpec) -> None:
        if spec.mabi != "ilp32" and _passes_float(signature):
            raise InputError(
                f"{signature.where}: {spec.mabi} passes floats in f registers; use a buffer or a Block"
            )
        self.signature, self.stack_bytes = signature, align_up(stack_bytes, 16)
        self.spilled_bytes = align_up(4 * len(signature.parameters[ARGUMENT_REGISTERS:]), 16)
        slots = {name: align_up(size) + 2 * GUARD_BYTES for name, size in signature.sizes.items()}
        self.end = spec.layout.module.span.end // PAGE_BYTES * PAGE_BYTES
        self.buffers: dict[str, Span] = {}
        address = self.first_slot = self.end - sum(slots.values())
        for name, size in signature.sizes.items():
            self.buffers[name] = Span(address + GUARD_BYTES, size)
            address += slots[name]
        self.registers_at = self.first_slot - _REGISTER_BYTES
        self.stack_top = self.registers_at - GUARD_BYTES - align_up(self.spilled_bytes, ALIGNMENT)
        self.stack_limit = self.stack_top - self.stack_bytes
        self.start = (self.stack_limit // PAGE_BYTES - 1) * PAGE_BYTES
        if self.start < module.end + GAP_BYTES:
            needed = self.span.size + GAP_BYTES + module.size
            raise InputError(
                f"{signature.where}: code, stack and buffers need {needed:,} "
                f"bytes, and the board's layout.module has {spec.layout.module.size:,}"
            )

    @property
    def span(self) -> Span:
        return Span(self.start, self.end - self.start)

    def word(self, name: str) -> int:
        return self.buffers[name].address if name in self.buffers else self.signature.words[name]


class CallFrame:
    """What memory and registers hold on entry. Every guard byte of the `other` frame differs."""

    def __init__(self, placement: CallLayout, expected: Mapping[str, Array], *, other: bool = False) -> None:
        self.placement = placement
        self._flip = 0x55 if other else 0
        self._random = np.random.default_rng(0)
        self.stack = Span(placement.start, placement.stack_top - placement.start)
        self.stack_pattern = self._guard(4)
        passed = [placement.word(name) for name in placement.signature.parameters]
        self.registers = [(_CANARY ^ self._flip * 0x0101_0101) + 0x0101 * number for number in range(32)]
        self.registers[SP] = placement.stack_top
        for number, word in enumerate(passed[:ARGUMENT_REGISTERS], A0):
            self.registers[number] = word
        below = self.stack_pattern * ((placement.stack_limit - placement.start) // 4)
        self.zones = [Zone(Role.BELOW_STACK, "", placement.start, below)]
        self.data = bytearray(words(*passed[ARGUMENT_REGISTERS:]))  # from the stack's top upward
        above = self._guard(placement.registers_at - self._next) + words(*self.registers)
        self._add_zone(Role.ABOVE_STACK, "", above)
        for name, span in placement.buffers.items():
            self._add_zone(Role.BEFORE, name, self._guard(GUARD_BYTES))
            if name in placement.signature.writable:
                self.data += self._content(name, expected)
            else:
                self._add_zone(Role.INPUT, name, self._content(name, expected))
            self._add_zone(Role.PAST, name, self._guard(align_up(span.size) - span.size + GUARD_BYTES))

    def on_entry(self, span: Span) -> bytes:
        start = span.address - self.placement.stack_top
        return bytes(self.data[start : start + span.size])

    @property
    def _next(self) -> int:
        return self.placement.stack_top + len(self.data)

    def _add_zone(self, role: Role, name: str, data: bytes) -> None:
        self.zones.append(Zone(role, name, self._next, data))
        self.data += data

    def _guard(self, size: int) -> bytes:
        """Guard bytes unlike any other guard's, so that copying one onto another shows, and never 0 or -1."""
        return bytes(self._random.integers(0x81, 0xAA, size, np.uint8) ^ np.uint8(self._flip))

    def _content(self, name: str, expected: Mapping[str, Array]) -> bytes:
        signature = self.placement.signature
        if name in signature.blocks:
            return words(*map(self.placement.word, signature.blocks[name]))
        if name in signature.arrays:
            return signature.arrays[name].tobytes()
        return _far_from(expected[name]) if name in expected else self._guard(signature.sizes[name])


def _far_from(expected: Array) -> bytes:
    """Initial values for an output, so that an unwritten element is wrong whatever the tolerance."""
    if expected.dtype.kind == "f":
        return np.where(np.isnan(expected), 1, np.nan).astype(expected.dtype).tobytes()
    return (np.frombuffer(expected.tobytes(), np.uint8) ^ np.uint8(0xA5)).tobytes()


def _passes_float(signature: Signature) -> bool:
    returned = signature.outputs.get(RETURN)
    return any(map(signature.has_float, signature.parameters)) or bool(
        returned and returned.dtype.kind == "f"
    )
