"""The choice between inputs from files and random ones."""

from collections.abc import Sequence
from numbers import Real
from pathlib import Path

from harness.errors import InputError
from harness.inputs.options import InputOptions
from harness.inputs.sets import InputSet
from harness.inputs.several import open_for, random_for
from harness.package.model import EdgeTensor


def select_inputs(
    edges: Sequence[EdgeTensor], path: Path | None, count: int | None, seed: int, options: InputOptions
) -> InputSet:
    if path is not None and count is None:
        return open_for(path, edges, options)
    if path is not None or count is None:
        raise InputError("give either --inputs PATH or --random N")
    if unused := options.model_dump(exclude_defaults=True):
        raise InputError(f"--{next(iter(unused)).replace('_', '-')} is for --inputs, not for random ones")
    return random_for(edges, count, seed)


def check_share(share: object, inputs: InputSet, option: str, source: object) -> None:
    """Refuses a bound on the score that would not hold the whole set to anything."""
    if share is None:
        return
    if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) <= 1:
        raise InputError(f"{option} is a share from 0 to 1, such as 0.85, not {share!r}")
    if not (labelled := inputs.labelled):
        raise InputError(f"{option} needs labels, and there are none for {source or 'random inputs'}")
    if labelled < len(inputs):
        raise InputError(
            f"{option} needs a label for every input, and {source} has {labelled:,} of {len(inputs):,}"
        )
