"""Warnings for a plan whose shapes set off defects of the measured RTL."""

from collections.abc import Iterator, Sequence

from harness.npu.descriptor import Descriptor
from harness.sim.hazards import hazards

DEFECT_WARNING = "trips the measured RTL's defect"


def defect_warnings(descriptors: Sequence[Descriptor], names: Sequence[str]) -> Iterator[str]:
    """The first descriptor follows the last, of the inference before."""
    for index, descriptor in enumerate(descriptors):
        for defect in hazards(descriptor, descriptors[index - 1]):
            yield f"{names[index]}: {DEFECT_WARNING} {defect}"
