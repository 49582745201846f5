"""The parts of a plan that lie outside `layout.module`: their linker script, and the memory around them."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.jobs.memory import free_ram
from harness.jobs.spec import LINE_BYTES
from harness.npu.descriptor import DESCRIPTOR_BYTES, Span, align_up
from harness.package.model import Package
from harness.toolchain.flash_image import SECTOR_BYTES
from harness.toolchain.image import Image

# Watched beyond what a memory holds of the plan, as far as its free part goes.
BEYOND_BYTES = 32_768

# NPU cycles depend on where a burst meets a 4 KiB line, so a region starts on one wherever it lies.
_VARIABLES = {"arena": (LINE_BYTES, ".bss.hil_plan"), "traffic": (64, ".bss.hil_traffic")}
_CONSTANTS = {
    "weights": (LINE_BYTES, ".rodata.rs_*_npu_weights"),
    "params": (LINE_BYTES, ".rodata.rs_*_npu_params"),
    "code": (64, ".text .text.*"),
    "traffic": (4, ".traffic"),
}
_WORDS = {"arena": "the arena", "weights": "the weights", "params": "the parameters", "code": "the code"}


class Area(NamedTuple):
    """What one memory holds."""

    memory: str
    room: Span
    parts: tuple[str, ...]
    is_flash: bool

    def variables(self, image: Image) -> Span:
        return image.between(f"hil_{self.memory}_variables", f"hil_{self.memory}_variables_end")

    def constants(self, image: Image) -> Span:
        return image.between(f"hil_{self.memory}_constants", f"hil_{self.memory}_constants_end")

    def end(self, image: Image) -> int:
        return max(self.variables(image).end, self.constants(image).end)

    def surroundings(self, image: Image) -> Iterator[Span]:
        """The RAM before, between and after the parts."""
        variables, constants = self.variables(image), self.constants(image)
        starts = self.room.address, variables.end, constants.end
        ends = variables.address, constants.address, min(self.end(image) + BEYOND_BYTES, self.room.end)
        gaps = (Span(start, end - start) for start, end in zip(starts, ends, strict=True))
        return (gap for gap in gaps if gap.size > 0 and not self.is_flash)

    def sections(self) -> Iterator[str]:
        start = f"{self.room.address:#x}"
        for kind, table, load in (("variables", _VARIABLES, " (NOLOAD)"), ("constants", _CONSTANTS, "")):
            inputs = [table[part] for part in table if part in self.parts]
            name, first = f"hil_{self.memory}_{kind}", inputs[0][0] if inputs else 4
            if inputs:
                contents = " ".join(f". = ALIGN({line}); *({pattern})" for line, pattern in inputs)
                yield f".{name} ALIGN({start}, {first}){load} : {{ {contents} . = ALIGN(8); }}"
                yield f"{name} = ADDR(.{name}); {name}_end = {name} + SIZEOF(.{name});"
            else:
                yield f"{name} = ABSOLUTE({start}); {name}_end = {name};"
            start = f"{name}_end"


def areas_of(package: Package, spec: BoardSpec, with_traffic: bool) -> list[Area]:
    """Refuses parts that cannot fit, whatever size the code has."""
    placement, home = package.placement, spec.module_memory
    placement.check(spec)
    chosen = {part: memory for part, memory in placement.parts.items() if memory != home}
    if with_traffic and placement.traffic:
        chosen["traffic"] = placement.traffic
    areas = []
    for name in dict.fromkeys(chosen.values()):
        is_flash = spec.memories[name].kind == "flash"
        parts = tuple(part for part, memory in chosen.items() if memory == name)
        areas.append(area := Area(name, _room(spec, name), parts, is_flash))
        sizes = [size for part, size in part_sizes(package).items() if part in parts]
        _check_room(package, area, sum(align_up(size, LINE_BYTES) for size in sizes[:-1]) + sum(sizes[-1:]))
    return areas


def part_sizes(package: Package) -> dict[str, int]:
    """Of the parts whose size is known before the build. The descriptors go with the arena."""
    table = align_up(len(package.descriptors) * DESCRIPTOR_BYTES + 1, LINE_BYTES)
    return {
        "arena": table + package.arena_bytes + package.state_bytes,
        "weights": len(package.weights),
        "params": len(package.params),
    }


def linker_script(areas: list[Area]) -> bytes:
    """It comes before module/link.ld, which gets what this leaves."""
    lines = "".join(f"    {line}\n" for area in areas for line in area.sections())
    return f"SECTIONS\n{{\n{lines}}}\n".encode()


def check_linked(package: Package, areas: list[Area], image: Image, addresses: dict[str, int]) -> None:
    """`addresses` says where each part has gone."""
    for area in areas:
        _check_room(package, area, area.end(image) - area.room.address)
        for part in area.parts:
            if part in addresses and not area.room.contains(Span(addresses[part], 1)):
                raise InputError(
                    f"{package.workload}: {_WORDS[part]} cannot be moved to {area.memory}, "
                    "as the C plan chooses a section of its own"
                )


def _room(spec: BoardSpec, name: str) -> Span:
    memory = spec.memories[name]
    if memory.kind == "ram":
        return free_ram(spec).get(name, Span(memory.base, 0))
    # The lower half is left to `hil flash`, and the last sector to `hil doctor`.
    half = align_up(memory.size // 2, SECTOR_BYTES)
    return Span(memory.base + half, max(0, memory.size - half - SECTOR_BYTES))


def _check_room(package: Package, area: Area, needed: int) -> None:
    if needed <= area.room.size:
        return
    parts = " and ".join(_WORDS.get(part, "the traffic") for part in area.parts)
    remedy = "; `--arena tight` needs less" if "arena" in area.parts and package.keeps_every_layer else ""
    raise InputError(
        f"{package.workload}: {area.memory} has {area.room.size:,} bytes free, and at least {needed:,} "
        f"are needed for {parts}{remedy}"
    )
