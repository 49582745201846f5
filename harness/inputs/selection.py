"""The choice between inputs from files and random ones."""

from pathlib import Path

from harness.errors import InputError
from harness.inputs.options import InputOptions
from harness.inputs.sources import InputSet, open_inputs, random_inputs
from harness.package.model import EdgeTensor


def select_inputs(
    edge: EdgeTensor, path: Path | None, count: int | None, seed: int, options: InputOptions
) -> InputSet:
    if path is not None and count is None:
        return open_inputs(path, edge, options)
    if path is not None or count is None:
        raise InputError("give either --inputs PATH or --random N")
    if unused := options.model_dump(exclude_defaults=True):
        raise InputError(f"--{next(iter(unused))} is for --inputs, not for random ones")
    return random_inputs(edge, count, seed)
