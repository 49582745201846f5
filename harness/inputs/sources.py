"""Inputs for a model, from the files that users have or from a seed."""

from collections import Counter
from functools import lru_cache
from pathlib import Path

import numpy as np

from harness.errors import InputError, as_input_error
from harness.inputs.arrays import ArrayFile
from harness.inputs.audio import read_clip
from harness.inputs.encoding import DataKind, Values, choose_encoding, convert, describe, real_range
from harness.inputs.images import IMAGE_SUFFIXES, read_image
from harness.inputs.index import InputRow
from harness.inputs.options import Encoding, InputOptions, option
from harness.inputs.sets import MAX_INPUTS, InputSet, RandomInputs, Sample
from harness.inputs.survey import Survey
from harness.package.model import EdgeTensor

SATURATED_SHARE = 0.1


def open_inputs(path: Path, edge: EdgeTensor, options: InputOptions) -> InputSet:
    """The inputs in a file or folder. Sizes, shapes and labels are checked now, values when read."""
    return _FileInputs(path, edge, options)


def random_inputs(edge: EdgeTensor, count: int, seed: int, remark: str = "") -> InputSet:
    if not 1 <= count <= MAX_INPUTS:
        raise InputError(f"the number of random inputs must be from 1 to {MAX_INPUTS:,}, not {count}")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    return RandomInputs(edge.size, count, seed, remark)


class _FileInputs(InputSet):
    def __init__(self, path: Path, edge: EdgeTensor, options: InputOptions) -> None:
        survey = Survey(path, edge, options)
        self._edge, self._folder, self._index = edge, survey.folder, survey.index
        self._count = min(len(self._index), options.limit or MAX_INPUTS)
        self._array = lru_cache(maxsize=1)(ArrayFile)
        self._clip, self._features = lru_cache(maxsize=1)(read_clip), survey.features
        self.class_names = survey.classes.names
        self.needs_class_names = bool(options.class_names) or survey.classes.used
        self._encodings = {kind: options.encoding or self._choose(path, kind) for kind in self._index.kinds()}
        self._notes = [describe(kind, encoding, edge) for kind, encoding in self._encodings.items()]
        self._notes += sorted(survey.notes)
        if self._count < len(self._index):
            self._notes.append(f"only the first {self._count} of {len(self._index)} inputs are used")
        self._saturated = bytearray(self._count)
        self._worst = (0, "")
        self._sample(0)  # an encoding that does not suit the values shows at once

    def __len__(self) -> int:
        return self._count

    @property
    def labels(self) -> Counter[int]:
        return self._index.labels(self._count)

    @property
    def notes(self) -> list[str]:
        clipped, name = self._worst
        if not clipped:
            return list(self._notes)
        low, high = real_range(self._edge)
        warning = (
            f"warning: {self._saturated.count(1)} of {self._count} inputs saturate: in {name}, "
            f"{clipped / self._edge.size:.0%} of the values lie outside the model's range of {low:.4g} to "
            f"{high:.4g}; check their scaling, or {option('encoding', 'NAME')}"
        )
        return [*self._notes, warning]

    def _choose(self, path: Path, kind: DataKind) -> Encoding:
        samples = (self._read(entry) for entry in self._index if entry.kind is kind)
        with as_input_error(path, ValueError):
            return choose_encoding(kind, self._edge, samples)

    def _sample(self, position: int) -> Sample:
        entry = self._index[position]
        values, encoding = self._read(entry), self._encodings[entry.kind]
        if entry.kind is DataKind.BYTES and encoding == "int8":
            values = values.view(np.int8)
        try:
            data, clipped = convert(values, encoding, self._edge)
        except ValueError as error:
            which = "" if entry.name == entry.file else f", input {entry.name}"
            raise InputError(f"{self._folder / entry.file}{which}: {error}") from None
        if clipped > SATURATED_SHARE * self._edge.size:
            self._saturated[position] = 1
            self._worst = max(self._worst, (clipped, entry.name))
        real = values.astype(np.float32).ravel() if encoding == "real" else None
        return Sample(entry.name, data, entry.label, real, entry.file if entry.clip else None)

    def _read(self, entry: InputRow) -> Values:
        if entry.parsed is not None:
            values = np.frombuffer(entry.parsed, np.float32)
            return values.astype(np.uint8) if entry.kind is DataKind.BYTES else values
        path = self._folder / entry.file
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return read_image(path, self._edge)
        if path.suffix.lower() in (".npy", ".npz"):
            return self._array(path, entry.key).row(entry.row, self._edge.size)
        if path.suffix.lower() == ".wav" and self._features:
            values = self._clip(path, self._features)[entry.row : entry.row + 1]
        else:
            dtype = np.dtype("<f4" if entry.kind is DataKind.FLOATS else "u1")
            count = self._edge.size + (entry.start is None)  # a whole file must end there
            with as_input_error(path):
                values = np.fromfile(path, dtype, count, offset=entry.start or 0)
        if values.size != self._edge.size:
            raise InputError(f"{path}: changed size during the run")
        return values
