"""Inputs in a CSV file: one to a row, or the whole table as a single input."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from harness.errors import InputError, as_input_error
from harness.inputs.arrays import check_shape
from harness.inputs.classes import Classes
from harness.inputs.encoding import DataKind, Values, image_shape
from harness.inputs.labels import label_column
from harness.inputs.tables import (
    LABEL_HEADINGS,
    MISSING,
    NAME_HEADINGS,
    Row,
    column,
    columns,
    heading,
    is_hex,
    number,
    read_rows,
)
from harness.package.model import EdgeTensor

MIN_NUMBERED_COLUMNS = 8
_LABEL_COLUMN, _NAME_COLUMN = LABEL_HEADINGS - {"y"}, NAME_HEADINGS - {"input"}  # those two hold values
# What spreadsheets call the row below the data.
SUMMARIES = frozenset(
    {"total", "totals", "subtotal", "grandtotal", "sum", "mean", "average", "avg", "summe", "gesamt", "somme"}
)


class CsvInput(NamedTuple):
    name: str | None
    values: NDArray[np.float32]
    label: int | None
    kind: DataKind = DataKind.WHOLE  # until a fraction is seen


def read_csv(path: Path, edge: EdgeTensor, classes: Classes, notes: set[str]) -> Iterator[CsvInput]:
    header, first, rest = _split_header(path, edge, notes)
    rows = chain([first], rest)
    in_hex = is_hex(first.cells[-1]) or 2 * sum(map(is_hex, first.cells)) > len(first.cells)
    shape = image_shape(edge)
    rgb = shape[2] == 3 if shape else edge.size % 3 == 0
    size = edge.size // 3 if in_hex and rgb and len(first.cells) < edge.size else edge.size
    headings = header[: len(first.cells)]
    label_at = label_column(headings, first.cells, _LABEL_COLUMN)
    name_at = 0 if headings[:1] == [""] else column(headings, _NAME_COLUMN)
    others = [at for at in (label_at, name_at) if at is not None]
    if len(first.cells) < size and label_at is None and not in_hex:
        yield _whole_table(path, rows, edge)
        return
    if others and len(first.cells) < size + len(others):
        raise InputError(
            f"{path}, line {first.line}: has {len(first.cells) - len(others)} values beside the column "
            f"'{headings[others[0]]:.40}', but the model takes {size}; "
            "if that column holds values too, give it another heading"
        )
    _note_odd_order([cell for at, cell in enumerate(headings) if at not in others], notes)
    width = size + len(others)
    for line, cells, _ in rows:
        name = cells[name_at] if name_at is not None and name_at < len(cells) else None
        if name and heading(name) in SUMMARIES:
            notes.add(f"the row '{name:.40}' was left out, as it seems to sum up the others")
            continue
        with as_input_error(f"{path}, line {line}", ValueError):
            if len(cells) != width:
                hint = "; head a column of labels 'label', and one of names 'name'" * (len(cells) > width)
                raise ValueError(f"has {len(cells)} columns, but {width} are needed for one input{hint}")
            label = None if label_at is None else classes.of_label(cells[label_at])
            values = _values([cell for at, cell in enumerate(cells) if at not in others])
            kind = DataKind.WHOLE
            if in_hex:
                values, kind = _unpacked(values, edge, notes)
        yield CsvInput(name, values, label, kind)


def _note_odd_order(headings: list[str], notes: set[str]) -> None:
    """A table that was sorted by its headings has p10 before p2. Its model may have been trained so."""
    numbered = [found for cell in headings if (found := re.fullmatch(r"(\D*)(\d{1,9})", cell))]
    if len(numbered) != len(headings) or len({found[1] for found in numbered}) != 1:
        return
    if odd := next(((a, b) for a, b in pairwise(numbered) if int(a[2]) > int(b[2])), None):
        notes.add(
            f"the columns are used in the file's order, though {odd[0][0]:.40} comes before {odd[1][0]:.40}"
        )


def _unpacked(words: Values, edge: EdgeTensor, notes: set[str]) -> tuple[Values, DataKind]:
    """Edge Impulse's 0xRRGGBB pixels, or the bytes of a C array."""
    if words.min() < 0 or words.max() > 0xFFFFFF or (words != np.round(words)).any():
        raise ValueError("holds values that are neither bytes nor 0xRRGGBB pixels")
    if words.size == edge.size and 0 < words.max() <= 0xFF:
        return words, DataKind.BYTES
    pixels = (words.astype(np.uint32)[None, :, None] >> np.array([16, 8, 0])).astype(np.uint8)
    grey = words.size == edge.size
    notes.add("values read as 0xRRGGBB pixels" + grey * ", and converted to grey")
    values = np.asarray(Image.fromarray(pixels).convert("L")) if grey else pixels
    return values.astype(np.float32).ravel(), DataKind.PIXELS


def _split_header(path: Path, edge: EdgeTensor, notes: set[str]) -> tuple[list[str], Row, Iterator[Row]]:
    """The last row above the numbers, the first row of them, and the others."""
    header: list[str] = []
    rows = read_rows(path, edge.size + 2)
    for row in rows:
        numbers = [value for value in map(number, row.cells) if value is not None]
        if not header and _numbers_columns(row, numbers, edge) and (second := next(rows, None)):
            notes.add("a first row of 0, 1, 2, ... was taken for a header, as pandas writes it")
            return row.cells, second, rows
        # A row whose values are missing is a bad input, not a title.
        values = len(numbers) + sum(cell.lower() in MISSING for cell in row.cells)
        if 2 * values > len(row.cells) or values >= edge.size:
            return header, row, rows
        if len(header) == len(row.cells) >= max(2, edge.size):
            notes.add(f"line {row.line} of {path.name} holds no numbers, and was taken for a second header")
            others = _LABEL_COLUMN | _NAME_COLUMN
            if columns(header, others) and not columns(row.cells, others):
                continue  # such as units, below the row that names the columns
        header = row.cells
    raise InputError(f"{path}: holds no rows of numbers")


def _numbers_columns(row: Row, numbers: list[float], edge: EdgeTensor) -> bool:
    unlikely_input = edge.size >= MIN_NUMBERED_COLUMNS or not row.cells[0]
    return unlikely_input and len(numbers) == edge.size and numbers == list(range(edge.size))


def _whole_table(path: Path, rows: Iterator[Row], edge: EdgeTensor) -> CsvInput:
    table: list[NDArray[np.float32]] = []
    for line, cells, _ in rows:
        with as_input_error(f"{path}, line {line}", ValueError):
            width = len(table[0]) if table else len(cells)
            if len(cells) != width or edge.size % width or (len(table) + 1) * width > edge.size:
                raise ValueError(
                    f"has {len(cells)} columns, but the model takes {edge.size} values: "
                    "give one input to a row, or one input to a file"
                )
            table.append(_values(cells))
    check_shape(path, (len(table), len(table[0])), edge)
    return CsvInput(None, np.concatenate(table), None)


def _values(cells: list[str]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        values = np.array([number(cell) for cell in cells], dtype=np.float32)  # None becomes NaN
    if not (finite := np.isfinite(values)).all():
        raise ValueError(f"'{cells[finite.argmin()]:.40}' is not a finite number")
    return values
