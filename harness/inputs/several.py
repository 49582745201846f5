"""The inputs of a model that takes several tensors: an array of an .npz file for each."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.inputs.arrays import array_keys
from harness.inputs.options import InputOptions, option
from harness.inputs.sets import InputSet, Sample
from harness.inputs.sources import open_inputs, random_inputs
from harness.package.model import EdgeTensor

# What a converter puts around the name that the model's author gave.
_SIGNATURE = re.compile(r"^serving_default_|:\d+$")


def open_for(path: Path, edges: Sequence[EdgeTensor], options: InputOptions) -> InputSet:
    return open_inputs(path, edges[0], options) if len(edges) == 1 else _JoinedInputs(path, edges, options)


def random_for(edges: Sequence[EdgeTensor], count: int, seed: int, remark: str = "") -> InputSet:
    return random_inputs(replace(edges[0], shape=(sum(edge.size for edge in edges),)), count, seed, remark)


class _JoinedInputs(InputSet):
    """Each sample has the bytes of all the model's inputs, end to end."""

    def __init__(self, path: Path, edges: Sequence[EdgeTensor], options: InputOptions) -> None:
        if options.array:
            raise InputError(f"{path}: {option('array', 'NAME')} is for a model with one input")
        self._path, self._keys = path, _keys(_first_archive(path, edges), edges)
        self._names = [edge.name for edge in edges]
        self._parts = [
            open_inputs(path, edge, options.model_copy(update={"array": key}))
            for edge, key in zip(edges, self._keys, strict=True)
        ]
        self.class_names = self._parts[0].class_names
        self.needs_class_names = self._parts[0].needs_class_names
        if len({len(part) for part in self._parts}) > 1:
            counts = ", ".join(
                f"{key} has {len(part):,}" for key, part in zip(self._keys, self._parts, strict=True)
            )
            raise InputError(f"{path}: its arrays must hold the same number of inputs, but {counts}")

    def __len__(self) -> int:
        return len(self._parts[0])

    @property
    def labels(self) -> Counter[int]:
        return self._parts[0].labels

    def _sample(self, position: int) -> Sample:
        samples = [part[position] for part in self._parts]
        if len({sample.name for sample in samples}) > 1:
            raise InputError(
                f"{self._path}: at {samples[0].name}, the arrays hold different numbers of inputs"
            )
        return samples[0]._replace(data=np.concatenate([sample.data for sample in samples]))

    @property
    def notes(self) -> list[str]:
        notes = [part.notes for part in self._parts]
        shared = [note for note in notes[0] if all(note in others for others in notes)]
        own = (
            f"input {index}, '{name}': {'; '.join(note for note in each if note not in shared)}"
            for index, (name, each) in enumerate(zip(self._names, notes, strict=True))
        )
        return [*own, *shared]


def _first_archive(path: Path, edges: Sequence[EdgeTensor]) -> Path:
    if not path.exists():
        raise InputError(f"{path}: No such file or directory")
    files = path.glob("[!.]*") if path.is_dir() else [path]
    if first := min((file for file in files if file.suffix.lower() == ".npz"), default=None):
        return first
    raise InputError(f"{path}: the model has {len(edges)} inputs, so give an .npz file with {_wanted(edges)}")


def _keys(path: Path, edges: Sequence[EdgeTensor]) -> list[str]:
    """One way of naming must serve for all, as a tensor called input_1 is often the first."""
    held = array_keys(path)
    folded = {key.casefold(): key for key in held}
    for names in (
        [f"input_{index}" for index in range(len(edges))],
        [edge.name for edge in edges],
        [_SIGNATURE.sub("", edge.name) for edge in edges],
    ):
        keys = [name if name in held else folded.get(name.casefold(), "") for name in names]
        if all(keys) and len(set(keys)) == len(edges):
            return keys
    raise InputError(
        f"{path}: the model needs {_wanted(edges)}; the file has {', '.join(held[:20]) or 'none'}"
    )


def _wanted(edges: Sequence[EdgeTensor]) -> str:
    arrays = ", ".join(f"input_{index} {edge.shape}" for index, edge in enumerate(edges))
    return f"the arrays {arrays}, or the same under the names {', '.join(repr(edge.name) for edge in edges)}"
