"""Label files: MLPerf Tiny's `file, classes, label`, or `file, label`, or one label to a row."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError, as_input_error
from harness.inputs.classes import Classes
from harness.inputs.options import option
from harness.inputs.tables import (
    HEAD_ROWS,
    LABEL_HEADINGS,
    NAME_HEADINGS,
    Row,
    column,
    columns,
    heading,
    number,
    read_rows,
)

LABEL_FILES = ("y_labels.csv", "labels.csv", "labels.npy")
MAX_CLASSES = 1 << 16
_COUNT_HEADING = re.compile(r"n|.*(classes|count|total|num).*")
_PREDICTION_HEADING = re.compile(r"y?(pred|score|conf|prob).*")
_COLUMNS = "columns are 'file, classes, label' unless a header names 'file' and 'label'"


class Window(NamedTuple):
    """In bytes."""

    size: int
    stride: int


class LabelRow(NamedTuple):
    line: int
    file: str | None
    label: int
    window: Window | None = None


def read_labels(path: Path, input_suffixes: frozenset[str], classes: Classes) -> Iterator[LabelRow]:
    rows = read_rows(path, MAX_CLASSES)
    head = list(islice(rows, HEAD_ROWS))
    start = _first_data_row(head, tuple(input_suffixes - {".csv"}), classes)
    if start is None:
        raise InputError(
            f"{path}: holds no labels; rows are 'file, label', where a label is a class number. "
            f"For names of classes, give {option('class_names', 'FILE')}"
        )
    with as_input_error(path, ValueError):
        read = _row_reader(head[start - 1].cells if start else [], head[start:], classes)
    for row in chain(head[start:], rows):
        with as_input_error(f"{path}, line {row.line}", ValueError):
            yield read(row)


def label_column(header: list[str], first: list[str], headings: frozenset[str]) -> int | None:
    """Of several, one that holds a number, and then the one headed `label`."""

    def rank(at: int) -> tuple[bool, bool]:
        return at >= len(first) or number(first[at]) is None, heading(header[at]) != "label"

    return min(columns(header, headings), key=rank, default=None)


def _first_data_row(head: list[Row], suffixes: tuple[str, ...], classes: Classes) -> int | None:
    """Titles and a header may stand above it. A title may hold a number, if a header follows."""
    numeric = [any(number(cell) is not None for cell in row.cells) for row in head]
    # A header of one-hot columns names several classes.
    labelled = [
        has or sum(map(classes.knows, row.cells)) == 1 for has, row in zip(numeric, head, strict=True)
    ]
    for at, row in enumerate(head):
        if any(cell.lower().endswith(suffixes) for cell in row.cells):
            return max((above + 1 for above in range(at) if not labelled[above]), default=0)
    if not any(labelled):
        return None
    start = labelled.index(True)
    first = head[start].cells
    # pandas heads the columns of an array with their numbers.
    numbering = first == [str(at) for at in range(len(first))] and len(first) > 2
    return start + (numbering and start + 1 < len(head) and _hot(head[start + 1].cells) is not None)


def _row_reader(header: list[str], head: list[Row], classes: Classes) -> Callable[[Row], LabelRow]:
    first = head[0].cells
    label_at = label_column(header, first, LABEL_HEADINGS)
    file_at = column(header, NAME_HEADINGS - {"id", "index"}) or 0

    def by_heading(row: Row) -> LabelRow:
        cells = row.cells + [""] * len(header)
        label = classes.of_label(cells[label_at or 0])
        window = _window(row.cells) if label_at == 2 and _is_count(header[1]) else None
        return LabelRow(row.line, None if file_at == label_at else cells[file_at], label, window)

    if label_at is not None:
        return by_heading
    if sum(map(classes.knows, header)) > 1:
        return _one_hot_by_heading(header, classes)
    named = number(first[0]) is None or header[:1] == [""]
    if _hot(first[named:]) is not None:
        votes = sum(_hot(row.cells[named:]) is not None for row in head)
        if len(first) > 3 or votes == len(head):
            return lambda row: _one_hot(row, first, named)
    if _lacks_its_labels(head):
        raise ValueError("the third column is empty; columns are 'file, classes, label'")
    if len(header) == len(first):
        taken = header[min(2, len(header) - 1)]
        if _PREDICTION_HEADING.fullmatch(heading(taken)) or (len(header) > 2 and not _is_count(header[1])):
            raise ValueError(f"cannot tell which of '{', '.join(header):.200}' is the label; head it 'label'")
    return lambda row: _by_position(row, first, classes)


def _is_count(cell: str) -> bool:
    return bool(_COUNT_HEADING.fullmatch(heading(cell)))


def _lacks_its_labels(rows: list[Row]) -> bool:
    """Whether rows read `file, classes,`, so that the number of classes would pass for the label."""
    emptied = all(row.padded and len(row.cells) == 2 for row in rows)
    return emptied and len(rows) > 1 and len({row.cells[1] for row in rows}) == 1


def _hot(cells: list[str]) -> int | None:
    values = list(map(number, cells))
    is_one_hot = len(values) > 1 and values.count(1) == 1 and values.count(0) == len(values) - 1
    return values.index(1) if is_one_hot else None


def _one_hot_by_heading(header: list[str], classes: Classes) -> Callable[[Row], LabelRow]:
    file_at = column(header, NAME_HEADINGS - {"id", "index"})
    if file_at is None and not classes.knows(header[0]):
        file_at = 0
    places = [at for at, cell in enumerate(header) if at != file_at and classes.knows(cell)]

    def read(row: Row) -> LabelRow:
        cells = row.cells + [""] * len(header)
        if (hot := _hot([cells[at] for at in places])) is None:
            raise ValueError(f"is not one-hot under '{', '.join(header[at] for at in places):.200}'")
        return LabelRow(
            row.line, None if file_at is None else cells[file_at], classes.of_name(header[places[hot]])
        )

    return read


def _one_hot(row: Row, first: list[str], named: bool) -> LabelRow:
    _check_width(row, first)
    if (label := _hot(row.cells[named:])) is None:
        raise ValueError("the label is not one-hot, as the first row's is")
    return LabelRow(row.line, row.cells[0] if named else None, label)


def _by_position(row: Row, first: list[str], classes: Classes) -> LabelRow:
    _check_width(row, first)
    cells, width = row.cells, len(first)
    if width > 2 and all(0 <= (number(cell) or 0) <= 1 and number(cell) is not None for cell in cells):
        raise ValueError("holds scores, where a label is a class number or a one-hot row")
    label = classes.of_label(cells[min(2, width - 1)])
    if width > 2 and not label < (number(cells[1]) or 0):
        raise ValueError(
            f"the label {label} is not below the number of classes, '{cells[1]:.40}'; {_COLUMNS}"
        )
    if width > 2 and number(cells[1]) != number(first[1]):
        raise ValueError(f"the number of classes changes from {first[1]:.40} to {cells[1]:.40}; {_COLUMNS}")
    return LabelRow(row.line, cells[0] if width > 1 else None, label, _window(cells))


def _check_width(row: Row, first: list[str]) -> None:
    if len(row.cells) != len(first):
        raise ValueError(f"has {len(row.cells)} columns, but the first row has {len(first)}")


def _window(cells: list[str]) -> Window | None:
    sizes = [value for value in map(number, cells[3:]) if value is not None and value.is_integer()]
    return Window(*map(int, sizes)) if len(cells) == 5 and len(sizes) == 2 else None
