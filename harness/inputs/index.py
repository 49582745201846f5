"""The list of a run's inputs, kept in a temporary database so that its length costs no memory."""

import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from harness.inputs.encoding import Kind

_SCHEMA = """
PRAGMA cache_size = -256;
CREATE TABLE files (name BLOB PRIMARY KEY, folded BLOB, stem BLOB) WITHOUT ROWID;
CREATE INDEX by_folded ON files (folded);
CREATE INDEX by_stem ON files (stem);
CREATE TABLE entries (position INTEGER PRIMARY KEY, name, file, kind, key, row, label, parsed);
"""


class Entry(NamedTuple):
    name: str
    file: str
    kind: Kind
    key: str = ""  # the array of an .npz
    row: int = 0
    label: int | None = None
    parsed: bytes | None = None  # the float32 values of a CSV row, which is parsed only once


class Index:
    def __init__(self) -> None:
        # SQLite keeps a database with no name on disk, and deletes it when it is closed.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SCHEMA)
        self._count = 0

    def add_files(self, names: Iterable[str]) -> None:
        rows = (tuple(map(os.fsencode, (n, n.casefold(), PurePath(n).stem.casefold()))) for n in names)
        self._database.executemany("INSERT INTO files VALUES (?, ?, ?)", rows)

    def files(self) -> Iterator[str]:
        return (
            os.fsdecode(name) for (name,) in self._database.execute("SELECT name FROM files ORDER BY name")
        )

    def files_like(self, name: str) -> list[str]:
        """Files with this name but for letter case or a missing suffix."""
        query = "SELECT name FROM files WHERE folded = :name OR stem = :name LIMIT 2"
        return [
            os.fsdecode(n) for (n,) in self._database.execute(query, {"name": os.fsencode(name.casefold())})
        ]

    def count_unused_files(self) -> int:
        query = "SELECT count(*) FROM files WHERE name NOT IN (SELECT file FROM entries)"
        return int(self._database.execute(query).fetchone()[0])

    def append(self, entry: Entry) -> None:
        printable = os.fsencode(entry.name).decode(errors="replace")
        row = (self._count, printable, os.fsencode(entry.file), entry.kind.name, *entry[3:])
        self._database.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._count += 1

    def set_label(self, position: int, label: int) -> None:
        self._database.execute("UPDATE entries SET label = ? WHERE position = ?", (label, position))

    def make_tables_floats(self) -> None:
        self._database.execute("UPDATE entries SET kind = ? WHERE parsed NOT NULL", (Kind.FLOATS.name,))

    def kinds(self) -> list[Kind]:
        return [Kind[name] for (name,) in self._database.execute("SELECT DISTINCT kind FROM entries")]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, position: int) -> Entry:
        query = "SELECT * FROM entries WHERE position = ?"
        _, name, file, kind, *rest = self._database.execute(query, (position,)).fetchone()
        return Entry(name, os.fsdecode(file), Kind[kind], *rest)

    def __iter__(self) -> Iterator[Entry]:
        return map(self.__getitem__, range(self._count))
