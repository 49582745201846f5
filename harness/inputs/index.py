"""The list of a run's inputs, kept in a temporary database so that its length costs no memory."""

import os
import re
import sqlite3
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from harness.errors import without_controls
from harness.inputs.encoding import DataKind
from harness.userfiles import composed, folded

_SCHEMA = """
PRAGMA cache_size = -256;
CREATE TABLE files (name BLOB PRIMARY KEY, composed, folded, base, stem, pattern, by_number) WITHOUT ROWID;
CREATE INDEX by_folded ON files (folded);
CREATE INDEX by_base ON files (base);
CREATE INDEX by_stem ON files (stem);
CREATE TABLE entries (position INTEGER PRIMARY KEY, name, file, kind, key, row, label, parsed, start, clip);
"""
_LOOSELY = "folded = :folded OR base = :folded OR stem = :folded"
_DIGITS = re.compile("[0-9]+")


class InputRow(NamedTuple):
    name: str
    file: str
    kind: DataKind
    key: str = ""  # the array of an .npz
    row: int = 0
    label: int | None = None
    parsed: bytes | None = None  # the float32 values of a CSV row, which is parsed only once
    start: int | None = None  # of a window in a raw file, in bytes
    clip: bool = False  # its file is one recording, of which it is a window


class Index:
    def __init__(self) -> None:
        # SQLite keeps a database with no name on disk, and deletes it when it is closed.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SCHEMA)
        self._count = 0

    def add_files(self, names: Iterable[str]) -> None:
        self._database.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", map(_file_row, names))

    def files(self, *, by_number: bool) -> Iterator[str]:
        """In the order of their characters, or with 2 before 10."""
        query = f"SELECT name FROM files ORDER BY {'by_number,' * by_number} composed, name"
        return (os.fsdecode(name) for (name,) in self._database.execute(query))

    def files_are_numbered(self) -> bool:
        """Whether most names differ in their numbers alone. The digits of a hash count nothing."""
        query = "SELECT 2 * count(DISTINCT pattern) <= count(*) FROM files"
        return bool(self._database.execute(query).fetchone()[0])

    def has_files(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM files").fetchone())

    def files_like(self, name: str) -> list[str]:
        """Files with this name but for Unicode form, or else letter case or a missing folder or suffix."""
        names = {"folded": os.fsencode(folded(name)), "composed": os.fsencode(composed(name))}
        for condition in ("folded = :folded AND composed = :composed", _LOOSELY):
            if found := self._database.execute(
                f"SELECT name FROM files WHERE {condition} LIMIT 2", names
            ).fetchall():
                return [os.fsdecode(each) for (each,) in found]
        return []

    def count_unused_files(self) -> int:
        query = "SELECT count(*) FROM files WHERE name NOT IN (SELECT file FROM entries)"
        return int(self._database.execute(query).fetchone()[0])

    def append(self, entry: InputRow) -> None:
        printable = without_controls(os.fsencode(entry.name).decode(errors="replace"))
        row = (self._count, printable, os.fsencode(entry.file), entry.kind.name, *entry[3:])
        self._database.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._count += 1

    def set_label(self, position: int, label: int) -> None:
        self._database.execute("UPDATE entries SET label = ? WHERE position = ?", (label, position))

    def make_tables_floats(self) -> None:
        query = "UPDATE entries SET kind = ? WHERE parsed NOT NULL AND kind = ?"
        self._database.execute(query, (DataKind.FLOATS.name, DataKind.WHOLE.name))

    def labels(self, first: int) -> Counter[int]:
        """How many of the first entries have each."""
        query = "SELECT label, count(*) FROM entries WHERE position < ? AND label NOT NULL GROUP BY label"
        return Counter(dict(self._database.execute(query, (first,))))

    def kinds(self) -> list[DataKind]:
        return [DataKind[name] for (name,) in self._database.execute("SELECT DISTINCT kind FROM entries")]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, position: int) -> InputRow:
        query = "SELECT * FROM entries WHERE position = ?"
        _, name, file, kind, *rest = self._database.execute(query, (position,)).fetchone()
        return InputRow(name, os.fsdecode(file), DataKind[kind], *rest)

    def __iter__(self) -> Iterator[InputRow]:
        return map(self.__getitem__, range(self._count))


def _file_row(name: str) -> tuple[bytes, ...]:
    exact, loose = composed(name), PurePath(folded(name))
    by_number = _DIGITS.sub(lambda digits: digits[0].zfill(20), exact)
    parts = name, exact, str(loose), loose.name, loose.stem, _DIGITS.sub("0", exact), by_number
    return tuple(map(os.fsencode, parts))
