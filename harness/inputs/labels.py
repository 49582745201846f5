"""Label files: MLPerf Tiny's `file, classes, label`, or `file, label`, or one label to a row."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError
from harness.inputs.tables import (
    HEAD_ROWS,
    LABEL_HEADINGS,
    NAME_HEADINGS,
    Row,
    column,
    number,
    read_rows,
)

LABEL_FILES = ("y_labels.csv", "labels.csv", "labels.npy")
MAX_LABEL = 1 << 24


class LabelRow(NamedTuple):
    line: int
    file: str | None
    label: int


def class_number(value: float | None, shown: object) -> int:
    if value is None or not 0 <= value < MAX_LABEL or value != int(value):
        raise ValueError(f"the label '{shown!s:.40}' is not a class number (0, 1, 2, ...)")
    return int(value)


def read_labels(path: Path, input_suffixes: frozenset[str]) -> Iterator[LabelRow]:
    rows = read_rows(path)
    head = list(islice(rows, HEAD_ROWS))
    start = _first_data_row(head, tuple(input_suffixes - {".csv"}))
    if start is None:
        raise InputError(f"{path}: holds no labels; rows are 'file, label', where a label is a class number")
    header, first = head[start - 1].cells if start else [], head[start]
    label_at = column(header, LABEL_HEADINGS)
    file_at = column(header, NAME_HEADINGS - {"id", "index"}) or 0
    if label_at is None and _lacks_its_labels(head[start:]):
        raise InputError(f"{path}: the third column is empty; columns are 'file, classes, label'")
    for row in chain(head[start:], rows):
        try:
            if label_at is None:
                yield _by_position(row, len(first.cells))
            else:
                cells = row.cells + [""] * len(header)
                label = class_number(number(cells[label_at]), cells[label_at])
                yield LabelRow(row.line, None if file_at == label_at else cells[file_at], label)
        except ValueError as error:
            raise InputError(f"{path}, line {row.line}: {error}") from None


def _first_data_row(head: list[Row], suffixes: tuple[str, ...]) -> int | None:
    """Titles and a header may stand above it. A title may hold a number, if a header follows."""
    numeric = [any(number(cell) is not None for cell in row.cells) for row in head]
    for at, row in enumerate(head):
        if any(cell.lower().endswith(suffixes) for cell in row.cells):
            return max((above + 1 for above in range(at) if not numeric[above]), default=0)
    return numeric.index(True) if any(numeric) else None


def _lacks_its_labels(rows: list[Row]) -> bool:
    """Whether rows read `file, classes,`, so that the number of classes would pass for the label."""
    emptied = all(row.padded and len(row.cells) == 2 for row in rows)
    return emptied and len(rows) > 1 and len({row.cells[1] for row in rows}) == 1


def _by_position(row: Row, width: int) -> LabelRow:
    cells = row.cells
    if len(cells) != width:
        raise ValueError(f"has {len(cells)} columns, but the first row has {width}")
    cell = cells[min(2, width - 1)]
    label = class_number(number(cell), cell)
    if width > 2 and not label < (number(cells[1]) or 0):
        raise ValueError(
            f"the label {label} is not below the number of classes, '{cells[1]:.40}'; "
            "columns are 'file, classes, label' unless a header names 'file' and 'label'"
        )
    return LabelRow(row.line, cells[0] if width > 1 else None, label)
