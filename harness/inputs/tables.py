"""Rows of cells from a CSV file, as spreadsheets, scripts and editors save it."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError

MAX_LINE_CHARACTERS = 32 << 20
HEAD_ROWS = 24  # titles and the header come within so many
SEPARATORS = "\t;|,"  # the comma comes last, as beside any other it is a decimal mark
LABEL_HEADINGS = frozenset({"label", "labels", "class", "classid", "classindex", "target", "y", "truelabel"})
NAME_HEADINGS = frozenset({"name", "file", "filename", "path", "image", "input", "id", "index", "sample"})


class Row(NamedTuple):
    line: int
    cells: list[str]
    padded: bool  # whether empty cells followed


def read_rows(path: Path) -> Iterator[Row]:
    """Every row that holds something, without padding or empty cells at its end."""
    lines = _lines(path)
    head = list(islice(lines, HEAD_ROWS))
    last = next((line.strip() for line in reversed(head) if any(map(str.isdigit, line))), "")
    separator = next((mark for mark in SEPARATORS if mark in last), " ")
    reader = csv.reader(chain(head, lines), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(reader.line_num, cells, len(cells) < len(row))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{path}: a line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
                    )
                if "\0" in line:
                    raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'")
                yield "\n" if line.startswith("# ") else line
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def column(header: list[str], headings: frozenset[str]) -> int | None:
    """The first column with one of these headings, in any letter case and spacing."""
    return next(
        (at for at, cell in enumerate(header) if re.sub(r"[\W_]", "", cell.lower()) in headings), None
    )
