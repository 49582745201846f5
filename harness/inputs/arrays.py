"""Rows of .npy and .npz files, read without loading the array."""

import math
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from harness.errors import InputError, as_input_error
from harness.inputs.classes import Classes
from harness.inputs.encoding import DataKind, Values
from harness.inputs.labels import MAX_CLASSES
from harness.inputs.options import option
from harness.inputs.tables import LABEL_HEADINGS
from harness.package.model import EdgeTensor
from harness.userfiles import unknown_name

MAX_FORTRAN_BYTES = 256 << 20
SKIP_BYTES = 1 << 18
# ST's `validate` pairs m_inputs_1 with m_outputs_1, and in_0 with out_0.
_ANSWERS = {"inputs": "outputs", "input": "output", "in": "out"}
_BAD_HEADER = (ValueError, TypeError, SyntaxError, TokenError)
_BAD_ARCHIVE = (EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextmanager
def _reading(where: object) -> Iterator[None]:
    try:
        with as_input_error(where):
            yield
    except _BAD_HEADER + _BAD_ARCHIVE as error:
        raise InputError(f"{where}: not a readable NumPy file: {error}") from None


class ArrayFile:
    """An .npy file, or the array `key` of an .npz. Reading on is cheap; an .npz rewinds to go back."""

    def __init__(self, path: Path, key: str = "") -> None:
        self.where = f"{path}, array '{key}'" if key else str(path)
        self._zipped = bool(key)
        self._whole: Values | None = None
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        with _reading(self.where):
            if key:
                archive = stack.enter_context(zipfile.ZipFile(path))
                self._file: IO[bytes] = stack.enter_context(archive.open(f"{key}.npy"))
                size = archive.getinfo(f"{key}.npy").file_size
            else:
                self._file, size = stack.enter_context(path.open("rb")), path.stat().st_size
            version = npy.read_magic(self._file)
            read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
            self.shape, self._fortran, self.dtype = read_header(self._file)
            self._start = self._file.tell()
            self._bytes = math.prod(self.shape) * self.dtype.itemsize
            if self.numeric and (min(self.shape, default=0) < 0 or self._start + self._bytes > size):
                raise ValueError(f"it is cut short of its shape, {self.shape}")

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "iuf"

    @property
    def kind(self) -> DataKind:
        if self.dtype.kind == "f":
            return DataKind.FLOATS
        return {"int8": DataKind.INT8, "uint8": DataKind.PIXELS}.get(self.dtype.name, DataKind.WHOLE)

    def count_inputs(self, edge: EdgeTensor) -> int:
        if not self.numeric:
            raise InputError(f"{self.where}: holds {self.dtype}, not integers or floats")
        if _is_one_input(self.shape, edge):
            return 1
        if self.shape and _is_one_input(self.shape[1:], edge):
            return self.shape[0]
        raise _wrong_shape(self.where, self.shape, edge)

    def row(self, position: int, size: int) -> Values:
        """The `position`th run of `size` values, in C order."""
        with _reading(self.where):
            if self._fortran:
                return self._in_c_order()[position * size : (position + 1) * size]
            return self._read(position * size, size)

    def _read(self, first: int, count: int) -> Values:
        target = self._start + first * self.dtype.itemsize
        if self._zipped:
            # Left to itself, zipfile would unpack 16 MiB at a time on its way there.
            for step in range(0 if target < self._file.tell() else self._file.tell(), target, SKIP_BYTES):
                self._file.seek(step)
        self._file.seek(target)
        return np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count)

    def _in_c_order(self) -> Values:
        if self._whole is None:
            if self._bytes > MAX_FORTRAN_BYTES:
                raise InputError(
                    f"{self.where}: too large for Fortran order; save np.ascontiguousarray of it"
                )
            self._whole = self._read(0, math.prod(self.shape)).reshape(self.shape, order="F").ravel()
        return self._whole

    def labels(self, classes: Classes) -> Iterator[int]:
        """Class numbers, stored as such, one-hot or as names."""
        width = math.prod(self.shape[1:])
        names = self.dtype.kind == "U" and width == 1 and 0 < self.dtype.itemsize <= SKIP_BYTES
        if not (self.numeric or names) or not 0 < width <= MAX_CLASSES:
            raise InputError(f"{self.where}: labels must be class numbers, one-hot rows or names")
        for position in range(self.shape[0] if self.shape else 1):
            row = self.row(position, width)
            with as_input_error(f"{self.where}, row {position}", ValueError):
                if width > 1 and not np.count_nonzero(row) == row.max() == 1:
                    raise ValueError("the label is not one-hot")
                yield int(row.argmax()) if width > 1 else classes.of_label(str(row[0]))


def _is_one_input(shape: tuple[int, ...], edge: EdgeTensor) -> bool:
    """Either side may be flat. Other shapes must agree, or a transposed input would go unnoticed."""
    given, wanted = ([side for side in sides if side != 1] for sides in (shape, edge.shape))
    return math.prod(shape) == edge.size and (given == wanted or len(given) == 1 or len(wanted) == 1)


def _wrong_shape(where: object, shape: tuple[int, ...], edge: EdgeTensor) -> InputError:
    return InputError(f"{where}: has shape {shape}, but the model takes inputs of shape {edge.shape}")


def check_shape(where: object, shape: tuple[int, ...], edge: EdgeTensor) -> None:
    if not _is_one_input(shape, edge):
        raise _wrong_shape(where, shape, edge)


def array_keys(path: Path) -> list[str]:
    with _reading(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def choose_arrays(path: Path, edge: EdgeTensor, wanted: str | None) -> tuple[str, str | None, list[str]]:
    """The key of an .npz file's inputs, that of their labels, and all its keys."""
    keys = array_keys(path)
    if wanted is not None and wanted not in keys:
        raise InputError(f"{path}: {unknown_name('array', wanted, keys)}")
    chosen = wanted or _only_fitting_array(path, keys, edge)
    # x_test goes with y_test, and test_images with test_labels.
    names = [
        "_".join(heading if at == swapped else word for at, word in enumerate(words))
        for words in [chosen.lower().split("_"), [""]]
        for swapped in range(len(words))
        for heading in sorted(LABEL_HEADINGS, key=lambda heading: (not heading.startswith("label"), heading))
    ]
    names.append("_".join(_ANSWERS.get(word, word) for word in chosen.lower().split("_")))
    others = {key.lower(): key for key in keys if key != chosen}
    return chosen, next((others[name] for name in names if name in others), None), keys


def _only_fitting_array(path: Path, keys: list[str], edge: EdgeTensor) -> str:
    candidates = [key for key in keys if key.lower() not in LABEL_HEADINGS]
    if len(candidates) == 1:
        return candidates[0]
    shapes = {key: ArrayFile(path, key).shape for key in candidates}
    fitting = [key for key, s in shapes.items() if _is_one_input(s, edge) or _is_one_input(s[1:], edge)]
    if len(fitting) > 1:
        raise InputError(f"{path}: {', '.join(fitting)} all fit the model; give {option('array', 'NAME')}")
    if not fitting:
        held = ", ".join(f"{key} {shape}" for key, shape in shapes.items()) or "none"
        raise InputError(f"{path}: no array holds inputs of shape {edge.shape}; it has {held}")
    return fitting[0]
