"""What one call of a kernel did wrong, wherever it ran: registers, guard zones, the stack and outputs."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from harness.link.protocol import words
from harness.npu.descriptor import Span
from harness.workloads.kernels.frame import A0, SP, CallFrame, CallLayout, Role, Zone
from harness.workloads.kernels.module import KernelModule, Returned
from harness.workloads.kernels.signature import RETURN, Array, Output

CALLEE_SAVED = {SP: "sp", 3: "gp", 4: "tp", 8: "s0", 9: "s1"} | {16 + n: f"s{n}" for n in range(2, 12)}


class Readable(Protocol):
    def read(self, address: int, size: int) -> bytes: ...

    def digests(self, spans: Sequence[Span]) -> list[int]: ...


@dataclass(frozen=True)
class Kernel:
    """A call that is ready to be made."""

    module: KernelModule
    placement: CallLayout
    expected: Mapping[str, Array]
    layout: int
    max_instructions: int

    @property
    def module_arguments(self) -> list[int]:
        return [self.module.entry, self.placement.registers_at, self.layout]


@dataclass(frozen=True)
class CallOutcome:
    problems: list[str]
    returned: Returned | None = None
    outputs: dict[str, Array] = field(default_factory=dict)


def observe_return(kernel: Kernel, frame: CallFrame, memory: Readable, returned: Returned) -> CallOutcome:
    outputs = {name: _read_output(kernel, name, memory, returned) for name in kernel.expected}
    problems = [*_unrestored(frame, returned), *_trespasses(kernel, frame, memory)]
    for name, actual in outputs.items():
        problems += _wrong_values(kernel, frame, name, actual)
    return CallOutcome(problems, returned, outputs)


def observe_stop(
    kernel: Kernel, frame: CallFrame, memory: Readable, cause: str, stack_pointer: int
) -> CallOutcome:
    """The problems of a call that trapped or was stopped. A stack overflow, the likelier cause, is first."""
    placement = kernel.placement
    overflowed = kernel.module.span.address <= stack_pointer < placement.stack_limit
    overflow = [_overflow(placement, stack_pointer)] if overflowed else []
    return CallOutcome([*overflow, cause, *_trespasses(kernel, frame, memory, with_stack=not overflowed)])


def _unrestored(frame: CallFrame, returned: Returned) -> Iterator[str]:
    for number, name in CALLEE_SAVED.items():
        before, after = frame.registers[number], returned.registers[number]
        if before != after:
            yield f"{name} was not restored: {before:#010x} became {after:#010x}"


def _trespasses(
    kernel: Kernel, frame: CallFrame, memory: Readable, *, with_stack: bool = True
) -> Iterator[str]:
    constants = kernel.module.constants
    code = Zone(Role.CODE, "", constants.address, kernel.module.image.read(constants))
    zones = [zone for zone in (code, *frame.zones) if with_stack or zone.role is not Role.BELOW_STACK]
    if not _changed(_joined(zones), memory):
        return
    found = [(zone, _differing(zone.data, memory.read(*zone.span))) for zone in _changed(zones, memory)]
    yield from (_describe(kernel, zone, offsets) for zone, offsets in found if offsets)
    if not any(offsets for _, offsets in found):
        yield "the memory around the buffers reads differently from one time to the next"


def _joined(zones: Sequence[Zone]) -> list[Zone]:
    """The spans with neighbours merged, so that a clean call costs few digests."""
    runs = [zones[0]]
    for zone in zones[1:]:
        if runs[-1].span.end == zone.address:
            runs[-1] = runs[-1]._replace(data=runs[-1].data + zone.data)
        else:
            runs.append(zone)
    return runs


def _changed(zones: Sequence[Zone], memory: Readable) -> list[Zone]:
    digests = memory.digests([zone.span for zone in zones])
    return [zone for zone, digest in zip(zones, digests, strict=True) if digest != zlib.crc32(zone.data)]


def _differing(before: bytes, after: bytes) -> list[int]:
    offsets: list[int] = np.flatnonzero(
        np.frombuffer(before, np.uint8) != np.frombuffer(after, np.uint8)
    ).tolist()
    return offsets


def _describe(kernel: Kernel, zone: Zone, offsets: list[int]) -> str:
    first, count = offsets[0], f"{len(offsets):,} byte{'s' * (len(offsets) > 1)}"
    match zone.role:
        case Role.BELOW_STACK:
            return _overflow(kernel.placement, zone.address + first)
        case Role.ABOVE_STACK:
            return f"wrote {count} into its caller's stack frame"
        case Role.BEFORE:
            return f"wrote {count} before `{zone.name}`, from offset {first - len(zone.data)}"
        case Role.PAST:
            size = kernel.placement.buffers[zone.name].size
            return f"wrote {count} past `{zone.name}`, from offset {size + first} of its {size}"
        case Role.INPUT:
            return f"changed {count} of the input `{zone.name}`, from offset {first}"
        case Role.CODE:
            return f"wrote {count} into code or constants, from {name_address(kernel, zone.address + first)}"


def name_address(kernel: Kernel, address: int) -> str:
    symbol = kernel.module.image.locate(address)
    return f"{address:#010x}" + (f" ({symbol})" if symbol else "")


def _overflow(placement: CallLayout, lowest: int) -> str:
    return (
        f"stack overflow: used at least {placement.stack_top - lowest:,} bytes, "
        f"and stack_bytes is {placement.stack_bytes:,}"
    )


def _read_output(kernel: Kernel, name: str, memory: Readable, returned: Returned) -> Array:
    output = kernel.placement.signature.outputs[name]
    if name == RETURN:
        return output.decode(words(*returned.registers[A0 : A0 + 2]))
    return output.decode(memory.read(*kernel.placement.buffers[name]))


def _wrong_values(kernel: Kernel, frame: CallFrame, name: str, actual: Array) -> Iterator[str]:
    output, expected = kernel.placement.signature.outputs[name], kernel.expected[name]
    wrong = ~_agree(output, expected, actual)
    if name == RETURN and wrong:
        yield f"returned {actual!s}, expected {expected!s}"
    elif wrong.any():
        index = tuple(np.argwhere(wrong)[0].tolist())
        before = output.decode(frame.on_entry(kernel.placement.buffers[name]))
        bits = f"u{output.dtype.itemsize}"
        untouched = np.count_nonzero(wrong & (before.view(bits) == actual.view(bits)))
        yield (
            f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements of `{name}` differ; "
            f"at {list(index)}, expected {expected[index]!s}, got {actual[index]!s}"
            + (f"; {untouched:,} left unwritten" if untouched else "")
        )


def _agree(output: Output, expected: Array, actual: Array) -> Array:
    if output.dtype.kind == "f":
        with np.errstate(all="ignore"):
            return np.asarray(np.isclose(actual, expected, rtol=0, atol=output.tolerance, equal_nan=True))
    # The distance between two signed values always fits the unsigned type.
    bits = f"u{output.dtype.itemsize}"
    distance = np.subtract(np.maximum(expected, actual).view(bits), np.minimum(expected, actual).view(bits))
    return np.asarray(distance <= int(output.tolerance))
