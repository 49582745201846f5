"""Finding the inputs in a file or folder, and checking all that is cheap to check."""

import operator
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.inputs.arrays import ArrayFile, choose_arrays
from harness.inputs.audio import RECIPES, choose_features, count_clip
from harness.inputs.classes import Classes, read_class_names
from harness.inputs.csvfiles import read_csv
from harness.inputs.encoding import DataKind
from harness.inputs.images import IMAGE_SUFFIXES, check_image
from harness.inputs.index import Index, InputRow
from harness.inputs.labels import LABEL_FILES, LabelRow, Window, read_labels
from harness.inputs.listing import INPUT_SUFFIXES, RAW_SUFFIXES, TABLE_SUFFIXES, Listing, suffix_of
from harness.inputs.options import InputOptions, option
from harness.inputs.sets import MAX_INPUTS
from harness.package.model import EdgeTensor
from harness.userfiles import as_stored

_KNOWN = "inputs are .bin, .npy, .npz, .csv, .wav or image files"


class Survey:
    """Fills `index` with every input at `path`, in order and with its label."""

    def __init__(self, path: Path, edge: EdgeTensor, options: InputOptions) -> None:
        self._path, self._edge, self._options = as_stored(path), edge, options
        self._label_file = options.labels and as_stored(options.labels)
        self._fractions = self._in_subfolders = False
        self.index = Index()
        self.notes: set[str] = set()
        self.features = choose_features(edge, options.features)
        self.classes = Classes(
            RECIPES[self.features].class_names if self.features and not options.features else ()
        )
        if options.class_names:
            self.classes = Classes(read_class_names(as_stored(options.class_names)))
        try:
            self.folder = self._path if self._path.is_dir() else self._path.parent
            if self.folder == self._path:
                self._list_folder()
            else:
                self.index.add_files(self._only_file())
            self._add_all()
        except OSError as error:
            raise InputError(f"{error.filename or path}: {error.strerror}") from None
        if not len(self.index):
            raise InputError(f"{path}: holds no inputs; {_KNOWN}, here or in a folder for each class")
        if self._fractions:
            self.index.make_tables_floats()

    def _only_file(self) -> list[str]:
        self._path.stat()
        if self._path.name.lower() in LABEL_FILES:
            raise InputError(f"{self._path}: is a label file; give its folder as the inputs")
        return [self._path.name]

    def _list_folder(self) -> None:
        listing = Listing(self._path, self._options)
        self.index.add_files(listing.files())
        self._label_file = self._label_file or listing.label_file
        self._in_subfolders = not self.index.has_files()
        if self._in_subfolders:
            self.index.add_files(listing.files_of_subfolders())
        ignored = (
            listing.ignored + len(listing.names_files) + len(listing.subfolders) * (not self._in_subfolders)
        )
        if len(listing.names_files) == 1 and not self._options.class_names:
            ignored -= self._take_class_names(listing.names_files[0])
        if ignored:
            self.notes.add(f"other files and folders ignored: {ignored}")

    def _take_class_names(self, path: Path) -> bool:
        """A labels.txt may just as well hold each input's label."""
        try:
            names = read_class_names(path)
        except InputError:
            return False
        first_words = (re.split(r"[\s,;]", name)[0] for name in names)
        if len(set(names)) < len(names) or any(
            w.isdigit() or suffix_of(w) in INPUT_SUFFIXES for w in first_words
        ):
            return False
        self.classes = Classes(names)
        self.notes.add(f"class names from {path.name}")
        return True

    def _add_all(self) -> None:
        labels = self._label_file
        if labels is None:
            self._add_files()
        elif suffix_of(labels.name) == ".npy":
            self._add_files()
            self._label_in_order(labels, ArrayFile(labels).labels(self.classes), first=0)
        else:
            rows = read_labels(labels, INPUT_SUFFIXES, self.classes)
            first = next(rows)
            if first.file is None or (first.file == "0" and self.folder != self._path):
                self._add_files()
                self._label_in_order(labels, _in_row_order(labels, chain([first], rows)), first=0)
            else:
                self._add_listed(labels, chain([first], rows))

    def _add_files(self) -> None:
        by_number = self.index.files_are_numbered()
        if any(map(operator.ne, self.index.files(by_number=True), self.index.files(by_number=False))):
            order = "their numbers (2 before 10)" if by_number else "their characters (10 before 2)"
            advice = "; for another order, name each file in the label file" * bool(self._label_file)
            self.notes.add(f"files taken in the order of {order}{advice}")
        for name in self.index.files(by_number=by_number):
            self._add(name, None if self._label_file else self._label_by_name(name))

    def _label_by_name(self, name: str) -> int | None:
        if self._in_subfolders:
            folder = name.partition("/")[0]
            self.notes.add("labels from the names of the folders")
            try:
                return (
                    self.classes.of_name(folder)
                    if self.classes.knows(folder)
                    else self.classes.of_label(folder)
                )
            except ValueError as error:
                raise InputError(f"{self.folder / folder}: each folder is a class, and {error}") from None
        # ToyADMOS and DCASE call their clips normal_id_01_... and anomaly_id_01_...
        word, marked, _ = name.partition("_id_")
        if self.features == "mlperf-anomaly" and marked and word in ("normal", "anomaly"):
            self.notes.add("labels from the names of the files")
            return int(word == "anomaly")
        return None

    def _add_listed(self, labels: Path, rows: Iterable[LabelRow]) -> None:
        for row in rows:
            name = (row.file or "").replace("\\", "/").removeprefix("./")
            if not (self.folder / name).is_file():
                alike = self.index.files_like(name)
                if not alike and as_stored(self.folder / name).is_file():
                    alike = [str(as_stored(self.folder / name).relative_to(self.folder))]
                if len(alike) != 1:
                    what = "are several files like" if alike else "is no"
                    raise InputError(
                        f"{labels}, line {row.line}: there {what} '{name:.200}' in {self.folder}"
                    )
                name = alike[0]
            if self.folder == self._path or name == self._path.name:
                self._add(name, row.label, row.window)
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

    def _add(self, name: str, label: int | None, window: Window | None = None) -> None:
        path, suffix = self.folder / name, suffix_of(name)
        if not path.is_file():
            raise InputError(f"{path}: is not a regular file")
        if suffix in (".npy", ".npz"):
            self._add_array(path, name, label)
        elif suffix in TABLE_SUFFIXES or suffix == ".txt":  # which a folder does not offer
            self._add_table(path, name, label)
        elif suffix in IMAGE_SUFFIXES:
            self.notes.update(check_image(path, self._edge, self._options.resize))
            self._append(InputRow(name, name, DataKind.PIXELS, label=label))
        elif suffix == ".wav":
            self._add_rows(
                InputRow(name, name, DataKind.FLOATS, label=label),
                count_clip(path, self.features, self.notes),
            )
        elif suffix in RAW_SUFFIXES:
            size = path.stat().st_size
            # Two further columns beside a file of just one input need not be a window.
            if window and (window.size == size or size not in (self._edge.size, 4 * self._edge.size)):
                self._add_windows(path, name, label, window)
            else:
                self._append(InputRow(name, name, self._kind_of_raw_file(path), label=label))
        else:
            raise InputError(f"{path}: unknown kind of file; {_KNOWN}")

    def _append(self, entry: InputRow) -> None:
        if len(self.index) == MAX_INPUTS:
            raise InputError(f"{self._path}: holds more than the limit of {MAX_INPUTS:,} inputs")
        self.index.append(entry)

    def _add_rows(self, entry: InputRow, count: int) -> None:
        clip = count > 1 and (entry.label is not None or suffix_of(entry.file) == ".wav")
        for row in range(count):
            self._append(
                entry._replace(name=f"{entry.name}[{row}]" if count > 1 else entry.name, row=row, clip=clip)
            )

    def _add_windows(self, path: Path, name: str, label: int | None, window: Window) -> None:
        size, wanted = path.stat().st_size, self._edge.size
        floats = window.size == 4 * wanted and self._options.encoding not in ("int8", "uint8")
        if not floats and window.size != wanted:
            raise InputError(
                f"{path}: its windows have {window.size} bytes, but the model takes {wanted} bytes, "
                f"or {4 * wanted} as float32 with {option('encoding', 'real')}"
            )
        if window.stride < 1 or (floats and window.stride % 4):
            raise InputError(f"{path}: a stride of {window.stride} bytes is not one or more whole values")
        if size < window.size:
            raise InputError(f"{path}: has {size} bytes, which is less than one window of {window.size}")
        self.notes.add(f"files cut into windows of {window.size} bytes, {window.stride} bytes apart")
        kind = DataKind.FLOATS if floats else DataKind.BYTES
        for row, start in enumerate(range(0, size - window.size + 1, window.stride)):
            self._append(InputRow(f"{name}[{row}]", name, kind, label=label, start=start, clip=True))

    def _kind_of_raw_file(self, path: Path) -> DataKind:
        size, wanted, encoding = path.stat().st_size, self._edge.size, self._options.encoding
        if size == wanted:
            return DataKind.BYTES
        hint = ""
        if size == 4 * wanted:
            if encoding not in ("int8", "uint8") and (encoding or self._edge.dtype == "float32"):
                return DataKind.FLOATS
            hint = f"; if it holds float32 values, give {option('encoding', 'real')}"
        raise InputError(
            f"{path}: has {size} bytes, but the model takes {wanted}, as {self._edge.shape}{hint}"
        )

    def _add_array(self, path: Path, name: str, label: int | None) -> None:
        key, labels_key, keys = "", None, list[str]()
        if suffix_of(name) == ".npz":
            key, labels_key, keys = choose_arrays(path, self._edge, self._options.array)
            self.notes.add(f"inputs from the array '{key}'")
        array = ArrayFile(path, key)
        first, count, kind = len(self.index), array.count_inputs(self._edge), array.kind
        if count > MAX_INPUTS:
            raise InputError(f"{array.where}: holds more than the limit of {MAX_INPUTS:,} inputs")
        self._add_rows(InputRow(name, name, kind, key, label=label), count)
        if labels_key and self._label_file is None and label is None:
            labels = ArrayFile(path, labels_key)
            if labels_key.lower().startswith("label") or _are_classes(labels, self.classes):
                self._label_in_order(labels.where, labels.labels(self.classes), first)
                self.notes.add(f"labels from the array '{labels_key}'")
                keys.remove(labels_key)
        if unused := [each for each in keys if each != key]:
            self.notes.add(f"arrays not used: {', '.join(unused):.200}")

    def _add_table(self, path: Path, name: str, label: int | None) -> None:
        inputs = read_csv(path, self._edge, self.classes, self.notes)
        head = list(islice(inputs, 2))
        for row, item in enumerate(chain(head, inputs)):
            self._fractions = self._fractions or bool((item.values != np.round(item.values)).any())
            case = item.name or (f"{name}[{row}]" if len(head) > 1 else name)
            known = item.label if label is None else label
            clip = label is not None and len(head) > 1
            self._append(
                InputRow(case, name, item.kind, label=known, parsed=item.values.tobytes(), clip=clip)
            )


def _in_row_order(path: Path, rows: Iterable[LabelRow]) -> Iterator[int]:
    """Labels that stand alone, or beside row numbers as pandas writes them."""
    for position, row in enumerate(rows):
        if row.file not in (None, str(position)):
            raise InputError(f"{path}, line {row.line}: expected row number {position}, not '{row.file:.40}'")
        yield row.label


def _are_classes(array: ArrayFile, classes: Classes) -> bool:
    """An array called `y` or `target` may just as well hold the targets of a regression."""
    try:
        return all(label >= 0 for label in array.labels(classes))
    except InputError:
        return False
