"""Rows of cells from a CSV file, as spreadsheets, scripts and editors save it."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError, as_input_error

MAX_LINE_CHARACTERS = 32 << 20
SPARE_CELLS = 1 << 15  # a spreadsheet may pad each row to its 16,384 columns
HEAD_ROWS = 24  # titles and the header come within so many
HEAD_CHARACTERS = 1 << 22
SAMPLED_LINES, SAMPLED_CHARACTERS = 3, 1 << 12
SEPARATORS = "\t;|,"  # the comma comes last, as beside any other it is a decimal mark
LABEL_HEADINGS = frozenset(
    {"label", "labels", "labelid", "class", "classid", "classindex", "classname", "category", "categoryid"}
    | {"target", "y", "truelabel", "trueclass", "truth", "groundtruth"}
)
NAME_HEADINGS = frozenset({"name", "file", "filename", "path", "image", "input", "id", "index", "sample"})
# How R, pandas, Excel, databases and Weka write a value that is missing.
MISSING = frozenset(
    {"na", "n/a", "#n/a", "<na>", "null", "none", "nil", "missing", "?", "#div/0!", "#value!"}
)


class Row(NamedTuple):
    line: int
    cells: list[str]
    padded: bool  # whether empty cells followed


def read_rows(path: Path, columns: int) -> Iterator[Row]:
    """Every row that holds something, without padding or empty cells at its end.

    A row of far more than `columns` is refused before it is split, as its cells would fill the memory.
    """
    lines, head = _lines(path), list[str]()
    for line in lines:
        head.append(line)
        if len(head) == HEAD_ROWS or sum(map(len, head)) > HEAD_CHARACTERS:
            break
    separator, most = _separator(head), columns + SPARE_CELLS
    cells_in_row = 0  # quotes let a row run over many lines

    def counted() -> Iterator[str]:
        nonlocal cells_in_row
        for at, line in enumerate(chain(head, lines), 1):
            cells_in_row += len(line.split(None, most)) if separator == " " else line.count(separator)
            if cells_in_row > most:
                raise InputError(
                    f"{path}, line {at}: has over {most:,} columns, where {columns:,} can be used"
                )
            yield line

    reader = csv.reader(counted(), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells, cells_in_row = [cell.strip() for cell in row], 0
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(reader.line_num, cells, len(cells) < len(row))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None


def _separator(head: list[str]) -> str:
    """The one that cuts the last lines into the most numbers, since a name may hold any other."""
    starts = (line[:SAMPLED_CHARACTERS].strip() for line in head)
    sample = [re.sub(r'"[^"]*"', "0", line) for line in starts if any(map(str.isalnum, line))]
    sample = sample[-SAMPLED_LINES:]
    marks = [mark for mark in SEPARATORS if any(mark in line for line in sample)]
    if not sample or not any(mark in sample[-1] for mark in marks):
        marks.append(" ")

    def merit(mark: str) -> tuple[int, int]:
        numbers = sum(number(cell) is not None for line in sample for cell in line.split(mark))
        return numbers, sum(mark in line for line in sample)

    return max(marks, key=merit)


def _lines(path: Path) -> Iterator[str]:
    with as_input_error(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        while line := file.readline(MAX_LINE_CHARACTERS + 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"{path}: a line is over the limit of {MAX_LINE_CHARACTERS:,} characters")
            if "\0" in line:
                raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'")
            yield "\n" if line.startswith("# ") else line


def number(cell: str) -> float | None:
    try:
        return float(int(cell, 16) if is_hex(cell) else cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except (ValueError, OverflowError):
        return None


def is_hex(cell: str) -> bool:
    return cell.lstrip().startswith(("0x", "0X"))


def heading(cell: str) -> str:
    """Without letter case and spacing."""
    return re.sub(r"[\W_]", "", cell.lower())


def columns(header: list[str], headings: Collection[str]) -> list[int]:
    return [at for at, cell in enumerate(header) if heading(cell) in headings]


def column(header: list[str], headings: Collection[str]) -> int | None:
    return next(iter(columns(header, headings)), None)
