"""The files of a package, and the relocations that its descriptors imply."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

from harness.npu.descriptor import FIELDS, Descriptor, Opcode, pack_descriptors
from harness.package.model import Package

MANIFEST = "npu.json"
DESCRIPTORS = "descriptors.bin"
WEIGHTS = "weights.bin"
PARAMS = "params.bin"


class Relocation(NamedTuple):
    descriptor_index: int
    word_index: int
    region: str
    offset: int


def header_name(prefix: str) -> str:
    return f"{prefix}_npu.h"


def source_name(prefix: str) -> str:
    return f"{prefix}_npu.c"


def contents(package: Package) -> dict[str, bytes]:
    """Every file but the manifest, by name."""
    return {
        DESCRIPTORS: pack_descriptors(package.descriptors),
        WEIGHTS: package.weights,
        PARAMS: package.params,
        header_name(package.prefix): package.header.encode(),
        source_name(package.prefix): package.source.encode(),
    }


def staged_tables(package: Package) -> dict[str, list[int]]:
    """The words of a staged plan's C tables, by name. C has no empty arrays, so some may be missing."""
    steps = [step.after for step in package.cpu_steps]
    tables = {
        "inputs": [word for edge in package.inputs for word in edge.span],
        "outputs": [word for edge in package.outputs for word in edge.span],
        "jobs": [word for job in package.jobs for word in (job.start, len(job), bisect(steps, job.start))],
        "steps": [word for step in package.cpu_steps for word in step.words()],
        "variables": [word for variable in package.variables for word in astuple(variable)],
    }
    return {name: words for name, words in tables.items() if words}


def relocations(descriptors: Sequence[Descriptor]) -> list[Relocation]:
    """One for each pointer in use, in word order."""
    return [
        Relocation(index, FIELDS[field].word, region, getattr(descriptor, field))
        for index, descriptor in enumerate(descriptors)
        for field, region, in_use in (
            ("input0_base", "arena", True),
            ("input1_base", "arena", descriptor.opcode == Opcode.ADD),
            ("output_base", "arena", True),
            ("param_base", "params", descriptor.param_bytes > 0),
            ("weight_base", "weights", descriptor.weight_bytes > 0),
        )
        if in_use
    ]
