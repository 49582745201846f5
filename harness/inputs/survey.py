"""Finding the inputs in a file or folder, and checking all that is cheap to check."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.inputs.arrays import ArrayFile, choose_arrays
from harness.inputs.csvfiles import read_csv
from harness.inputs.encoding import Kind
from harness.inputs.images import IMAGE_SUFFIXES, check_image
from harness.inputs.index import Entry, Index
from harness.inputs.labels import LABEL_FILES, LabelRow, read_labels
from harness.inputs.options import InputOptions, option
from harness.inputs.sets import MAX_INPUTS
from harness.package.model import EdgeTensor

TABLE_SUFFIXES = frozenset({".csv", ".tsv"})
INPUT_SUFFIXES = IMAGE_SUFFIXES | TABLE_SUFFIXES | {".bin", ".raw", ".npy", ".npz"}
_KNOWN = "inputs are .bin, .npy, .npz, .csv or image files"


class Survey:
    """Fills `index` with every input at `path`, in order and with its label."""

    def __init__(self, path: Path, edge: EdgeTensor, options: InputOptions) -> None:
        self._path, self._edge, self._options = path, edge, options
        self._label_file = options.labels
        self._fractions = False
        self.index = Index()
        self.notes: set[str] = set()
        try:
            self.folder = path if path.is_dir() else path.parent
            self.index.add_files(self._list_folder() if path.is_dir() else self._only_file())
            self._add_all()
        except OSError as error:
            raise InputError(f"{error.filename or path}: {error.strerror}") from None
        if not len(self.index):
            raise InputError(f"{path}: holds no inputs; {_KNOWN}, and subfolders are not searched")
        if self._fractions:
            self.index.make_tables_floats()

    def _only_file(self) -> list[str]:
        self._path.stat()
        if self._path.name.lower() in LABEL_FILES:
            raise InputError(f"{self._path}: is a label file; give its folder as the inputs")
        return [self._path.name]

    def _list_folder(self) -> Iterator[str]:
        given = self._options.labels
        ignored = 0
        with os.scandir(self._path) as listing:
            for item in listing:
                if item.name.startswith((".", "~$")) or (given and item.name == given.name):
                    continue
                if item.name.lower() in LABEL_FILES:
                    if self._label_file != given:
                        raise InputError(
                            f"{self._path}: has two label files; give {option('labels', 'FILE')}"
                        )
                    self._label_file = given or self._path / item.name
                elif _suffix(item.name) in INPUT_SUFFIXES and not item.is_dir():
                    yield item.name
                else:
                    ignored += 1
        if ignored:
            self.notes.add(f"other files and folders ignored: {ignored}")

    def _add_all(self) -> None:
        labels = self._label_file
        if labels is None:
            self._add_files()
        elif _suffix(labels.name) == ".npy":
            self._add_files()
            self._label_in_order(labels, ArrayFile(labels).labels(), first=0)
        else:
            rows = read_labels(labels, INPUT_SUFFIXES)
            first = next(rows)
            if first.file is None or (first.file == "0" and self.folder != self._path):
                self._add_files()
                self._label_in_order(labels, _in_row_order(labels, chain([first], rows)), first=0)
            else:
                self._add_listed(labels, chain([first], rows))

    def _add_files(self) -> None:
        for name in self.index.files():
            self._add(name)

    def _add_listed(self, labels: Path, rows: Iterable[LabelRow]) -> None:
        for row in rows:
            name = (row.file or "").replace("\\", "/").removeprefix("./")
            if not (self.folder / name).is_file():
                alike = self.index.files_like(name)
                if len(alike) != 1:
                    raise InputError(f"{labels}, line {row.line}: there is no '{name:.200}' in {self.folder}")
                name = alike[0]
            if self.folder == self._path or name == self._path.name:
                self._add(name, row.label)
        if unused := self.index.count_unused_files():
            self.notes.add(f"input files left out, as {labels.name} does not list them: {unused}")

    def _label_in_order(self, where: object, labels: Iterable[int], first: int) -> None:
        wanted, count = len(self.index) - first, 0
        for count, label in enumerate(labels, 1):
            if count > wanted:
                raise InputError(f"{where}: has more labels than the {wanted} inputs")
            self.index.set_label(first + count - 1, label)
        if count < wanted:
            raise InputError(f"{where}: has {count} labels for {wanted} inputs")

    def _add(self, name: str, label: int | None = None) -> None:
        path, suffix = self.folder / name, _suffix(name)
        if not path.is_file():
            raise InputError(f"{path}: is not a regular file")
        if suffix in (".npy", ".npz"):
            self._add_array(path, name, label)
        elif suffix in TABLE_SUFFIXES:
            self._add_table(path, name, label)
        elif suffix in IMAGE_SUFFIXES:
            self.notes.update(check_image(path, self._edge, self._options.resize))
            self._append(Entry(name, name, Kind.PIXELS, label=label))
        elif suffix in INPUT_SUFFIXES:
            self._append(Entry(name, name, self._kind_of_raw_file(path), label=label))
        else:
            raise InputError(f"{path}: unknown kind of file; {_KNOWN}")

    def _append(self, entry: Entry) -> None:
        if len(self.index) == MAX_INPUTS:
            raise InputError(f"{self._path}: holds more than the limit of {MAX_INPUTS:,} inputs")
        self.index.append(entry)

    def _kind_of_raw_file(self, path: Path) -> Kind:
        size, wanted, encoding = path.stat().st_size, self._edge.size, self._options.encoding
        if size == wanted:
            return Kind.BYTES
        hint = ""
        if size == 4 * wanted:
            if encoding not in ("int8", "uint8") and (encoding or self._edge.dtype == "float32"):
                return Kind.FLOATS
            hint = f"; if it holds float32 values, give {option('encoding', 'real')}"
        raise InputError(
            f"{path}: has {size} bytes, but the model takes {wanted}, as {self._edge.shape}{hint}"
        )

    def _add_array(self, path: Path, name: str, label: int | None) -> None:
        key, labels_key = "", None
        if _suffix(name) == ".npz":
            key, labels_key = choose_arrays(path, self._edge, self._options.array)
            self.notes.add(f"inputs from the array '{key}'")
        array = ArrayFile(path, key)
        first, count, kind = len(self.index), array.count_inputs(self._edge), array.kind
        if count > MAX_INPUTS:
            raise InputError(f"{array.where}: holds more than the limit of {MAX_INPUTS:,} inputs")
        for row in range(count):
            self._append(Entry(f"{name}[{row}]" if count > 1 else name, name, kind, key, row, label))
        if labels_key and self._label_file is None:
            labels = ArrayFile(path, labels_key)
            if labels_key.lower().startswith("label") or _are_classes(labels):
                self._label_in_order(labels.where, labels.labels(), first)
                self.notes.add(f"labels from the array '{labels_key}'")

    def _add_table(self, path: Path, name: str, label: int | None) -> None:
        inputs = read_csv(path, self._edge, self.notes)
        head = list(islice(inputs, 2))
        for row, item in enumerate(chain(head, inputs)):
            self._fractions = self._fractions or bool((item.values != np.round(item.values)).any())
            case = item.name or (f"{name}[{row}]" if len(head) > 1 else name)
            known = item.label if label is None else label
            self._append(Entry(case, name, Kind.WHOLE, label=known, parsed=item.values.tobytes()))


def _suffix(name: str) -> str:
    return Path(name).suffix.lower()


def _in_row_order(path: Path, rows: Iterable[LabelRow]) -> Iterator[int]:
    """Labels that stand alone, or beside row numbers as pandas writes them."""
    for position, row in enumerate(rows):
        if row.file not in (None, str(position)):
            raise InputError(f"{path}, line {row.line}: expected row number {position}, not '{row.file:.40}'")
        yield row.label


def _are_classes(array: ArrayFile) -> bool:
    """An array called `y` or `target` may just as well hold the targets of a regression."""
    try:
        return all(label >= 0 for label in array.labels())
    except InputError:
        return False
