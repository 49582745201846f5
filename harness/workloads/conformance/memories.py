"""Operands in each memory that a board lists."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from harness.boards.spec import BoardSpec
from harness.jobs.build import build_job
from harness.jobs.memory import UnbuildableError
from harness.jobs.raw import RawJob
from harness.jobs.spec import OPERANDS, LayerSpec, Place
from harness.npu.descriptor import ALIGNMENT, LANES, Opcode
from harness.npu.encoding import unpack_weights
from harness.workloads.conformance.edges import plain_layer

_SEARCHED_FLASH_BYTES = 4096
_FORBIDDEN_WEIGHT = 0x80

Read = Callable[[int, int], bytes]


def memory_jobs(spec: BoardSpec, read: Read, not_checked: list[str]) -> Iterator[RawJob]:
    """Jobs for each memory. `read` gives the board's bytes; an unusable memory goes to `not_checked`."""
    for name, memory in spec.memories.items():
        try:
            if memory.kind == "ram":
                yield from _ram_jobs(name, spec)
            else:
                yield from _flash_jobs(name, spec, read)
        except UnbuildableError as error:
            not_checked.append(f"operands in {name}: {error}")


def _ram_jobs(name: str, spec: BoardSpec) -> Iterator[RawJob]:
    there, first, add = Place(memory=name), plain_layer(spec.opcodes[0]), plain_layer(Opcode.ADD)
    yield build_job(f"descriptors-in-{name}", [first], spec, there)
    for operand in (one for one in OPERANDS if one == "input1" or one in first.operands):
        moved: dict[str, Any] = {operand: there}
        yield build_job(
            f"{operand}-in-{name}", [replace(add if operand == "input1" else first, **moved)], spec
        )
    # Narrow memories split a beat, so the tensors start within one.
    places: dict[str, Any] = dict.fromkeys(OPERANDS, Place(3, memory=name)) | {
        "weight": there,
        "param": there,
    }
    yield build_job(
        f"everything-in-{name}", [replace(layer, **places) for layer in (first, add)], spec, there
    )


def _flash_jobs(name: str, spec: BoardSpec, read: Read) -> Iterator[RawJob]:
    """Jobs whose weights are what the flash holds already, though not at 0, which means no weights."""
    flash = spec.memories[name]
    start = flash.base + ALIGNMENT
    held = read(start, min(_SEARCHED_FLASH_BYTES, flash.size - ALIGNMENT))
    tensor = np.frombuffer(held[1:ALIGNMENT], np.int8)
    layer = LayerSpec(
        Opcode.CLAMP, w=len(tensor), input0=Place(address=start + 1), input0_data=tensor[:, None]
    )
    yield build_job(f"input0-in-{name}", [layer], spec)

    windows = {start + at: held[at : at + ALIGNMENT] for at in range(0, len(held) - ALIGNMENT + 1, ALIGNMENT)}
    usable = [address for address, data in windows.items() if _FORBIDDEN_WEIGHT not in data]
    if not usable:
        raise UnbuildableError(f"its first {len(held):,} bytes hold no {ALIGNMENT} that are legal as weights")
    address = max(usable, key=lambda address: len(set(windows[address])))
    cin = ALIGNMENT // LANES
    weights = unpack_weights(windows[address], LANES, cin).reshape(LANES, 1, 1, cin)
    layer = LayerSpec(
        Opcode.CONV2D, w=4, cin=cin, cout=LANES, weight=Place(address=address), weight_data=weights
    )
    yield build_job(f"weight-in-{name}", [layer], spec)
