"""The SQLite file: its schema, its version, and what its errors mean."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import BenchError, InputError

VERSION = 1
LOCK_SECONDS = 60.0
_APPLICATION_ID = int.from_bytes(b"nHIL")

# A result names its set-up, figures, layers and details by digest. Most repeat from run to run,
# so they are stored and parsed once. The default rollback journal keeps the history one file.
_SCHEMA = (
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, started TEXT NOT NULL, command TEXT NOT NULL, git_commit TEXT, branch TEXT,
        dirty INTEGER NOT NULL, labels TEXT NOT NULL, verdict TEXT NOT NULL)""",
    """CREATE TABLE results (
        run_id TEXT NOT NULL, id TEXT NOT NULL, board TEXT NOT NULL, board_kind TEXT NOT NULL,
        workload TEXT NOT NULL, kind TEXT NOT NULL, verdict TEXT NOT NULL, seconds REAL NOT NULL,
        setup TEXT NOT NULL, figures TEXT NOT NULL, layers TEXT NOT NULL, details TEXT NOT NULL,
        PRIMARY KEY (run_id, id)) WITHOUT ROWID""",
    "CREATE INDEX results_by_key ON results (board, board_kind, workload, run_id)",
    "CREATE TABLE blobs (digest TEXT PRIMARY KEY, zlib BLOB NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
# The first release has no such tables and ignores them, so it can still share a file with this one.
_LATER_TABLES = {
    "commits": "(id TEXT PRIMARY KEY, date INTEGER NOT NULL, parents TEXT NOT NULL, subject TEXT NOT NULL)",
    "run_facts": "(run_id TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (run_id, name))",
}


def connect(path: Path, *, create: bool) -> sqlite3.Connection:
    if not create and not path.is_file():
        raise InputError(f"{path}: no history here; `hil run` and pytest write one")
    with explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None)
        try:
            if create and _is_blank(connection):
                _create_schema(connection)
            _check_version(connection, path)
            for table in missing_tables(connection):  # reading changes no file
                place = "main" if create else "temp"
                connection.execute(f"CREATE TABLE IF NOT EXISTS {place}.{table} {_LATER_TABLES[table]}")
        except BaseException:
            connection.close()
            raise
    return connection


def missing_tables(connection: sqlite3.Connection, schema: str = "main") -> set[str]:
    return _LATER_TABLES.keys() - {
        name for (name,) in connection.execute(f"SELECT name FROM {schema}.sqlite_master")
    }


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BenchError("history", f"{path}: {error.strerror}") from None
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise damaged(path, error) from None
        if code == sqlite3.SQLITE_BUSY:
            raise BenchError(
                "history", f"{path}: another process kept it locked for {LOCK_SECONDS:g} s"
            ) from None
        raise BenchError("history", f"{path}: {error}") from None


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: damaged, or not a history ({cause}); move it away to start a new one")


def _is_blank(connection: sqlite3.Connection) -> bool:
    query = "SELECT (SELECT count(*) FROM sqlite_master) + user_version FROM pragma_user_version"
    return not connection.execute(query).fetchone()[0]


def _create_schema(connection: sqlite3.Connection) -> None:
    with transaction(connection):
        if _is_blank(connection):  # another worker may have been first
            for statement in _SCHEMA:
                connection.execute(statement)


def _check_version(connection: sqlite3.Connection, path: Path) -> None:
    found = connection.execute("PRAGMA user_version").fetchone()[0]
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path}: not a history of npu-hil")
    if found > VERSION:
        raise InputError(f"{path}: history version {found} is newer than {VERSION}; upgrade npu-hil")
