"""Inputs in a CSV file: one to a row, or the whole table as a single input."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.inputs.arrays import check_shape
from harness.inputs.labels import class_number
from harness.inputs.tables import LABEL_HEADINGS, NAME_HEADINGS, Row, column, number, read_rows
from harness.package.model import EdgeTensor

MIN_NUMBERED_COLUMNS = 8


class CsvInput(NamedTuple):
    name: str | None
    values: NDArray[np.float32]
    label: int | None


def read_csv(path: Path, edge: EdgeTensor, notes: set[str]) -> Iterator[CsvInput]:
    header, first, rest = _split_header(path, edge, notes)
    rows = chain([first], rest)
    if len(first.cells) < edge.size:
        yield _whole_table(path, rows, edge)
        return
    # Columns headed `y` or `input` are values, and so is every column of a table of just the right width.
    headings = header[: len(first.cells)] if len(first.cells) > edge.size else []
    label_at = column(headings, LABEL_HEADINGS - {"y"})
    name_at = 0 if headings[:1] == [""] else column(headings, NAME_HEADINGS - {"input"})
    width = edge.size + (label_at is not None) + (name_at is not None)
    for line, cells, _ in rows:
        try:
            if len(cells) != width:
                hint = "; head a column of labels 'label', and one of names 'name'" * (len(cells) > width)
                raise ValueError(f"has {len(cells)} columns, but {width} are needed for one input{hint}")
            label = None if label_at is None else class_number(number(cells[label_at]), cells[label_at])
            values = _values([cell for at, cell in enumerate(cells) if at not in (label_at, name_at)])
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        yield CsvInput(None if name_at is None else cells[name_at], values, label)


def _split_header(path: Path, edge: EdgeTensor, notes: set[str]) -> tuple[list[str], Row, Iterator[Row]]:
    """The last row above the numbers, the first row of them, and the others."""
    header: list[str] = []
    rows = read_rows(path)
    for row in rows:
        numbers = [value for value in map(number, row.cells) if value is not None]
        if not header and _numbers_columns(row, numbers, edge) and (second := next(rows, None)):
            notes.add("a first row of 0, 1, 2, ... was taken for a header, as pandas writes it")
            return row.cells, second, rows
        if 2 * len(numbers) > len(row.cells) or len(numbers) >= edge.size:
            return header, row, rows
        header = row.cells
    raise InputError(f"{path}: holds no rows of numbers")


def _numbers_columns(row: Row, numbers: list[float], edge: EdgeTensor) -> bool:
    unlikely_input = edge.size >= MIN_NUMBERED_COLUMNS or not row.cells[0]
    return unlikely_input and len(numbers) == edge.size and numbers == list(range(edge.size))


def _whole_table(path: Path, rows: Iterator[Row], edge: EdgeTensor) -> CsvInput:
    table: list[NDArray[np.float32]] = []
    for line, cells, _ in rows:
        try:
            width = len(table[0]) if table else len(cells)
            if len(cells) != width or edge.size % width or (len(table) + 1) * width > edge.size:
                raise ValueError(
                    f"has {len(cells)} columns, but the model takes {edge.size} values: "
                    "give one input to a row, or one input to a file"
                )
            table.append(_values(cells))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    check_shape(path, (len(table), len(table[0])), edge)
    return CsvInput(None, np.concatenate(table), None)


def _values(cells: list[str]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        values = np.array([number(cell) for cell in cells], dtype=np.float32)  # None becomes NaN
    if not (finite := np.isfinite(values)).all():
        raise ValueError(f"'{cells[finite.argmin()]:.40}' is not a finite number")
    return values
