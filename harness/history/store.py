"""Every run, in one SQLite file that several processes may write at once."""

import hashlib
import json
import secrets
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from harness.errors import InputError
from harness.folders import state_folder
from harness.history import database
from harness.history.checkout import current_checkout
from harness.history.digests import InputRecord, digests_of
from harness.history.records import INCOMPLETE, Key, LayerRecord, Measurement, Result, RunRecord
from harness.history.summary import key_of, layers_of, metrics_of, setup_of
from harness.results.records import Finding, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.userfiles import read_bytes

MAX_REPRODUCER_BYTES = 8 << 20
_MAX_BLOB_BYTES = 64 << 20
# A result is stored with the traits of its kind. The first release stored only these names.
_FIRST_RELEASE_KINDS = {
    "model": {"inferences": True},
    "jobs": {"varied_cases": True},
    "conformance": {"varied_cases": True, "pooled": True},
    "fuzz": {"gated": False},
    "doctor": {"gated": False},
}
_Statement = tuple[str, Sequence[object]]


def default_path() -> Path:
    return state_folder() / "history.sqlite"


class History:
    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        self._connection = database.connect(path, create=create)
        self._plain = self._reader(lambda data: data)
        self._metrics = self._reader(lambda data: {name: Measurement(*row) for name, row in data.items()})
        self._layers = self._reader(lambda data: [LayerRecord(*row) for row in data])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def begin_run(self, command: str, labels: Mapping[str, str]) -> str:
        checkout = current_checkout()
        now = datetime.now(UTC)
        run_id = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}-{secrets.token_hex(4)}"
        row = (run_id, f"{now:%Y-%m-%dT%H:%M:%SZ}", command, *checkout, json.dumps(dict(labels)), INCOMPLETE)
        self._write(("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row))
        return run_id

    def record(self, run_id: str, result: WorkloadResult) -> None:
        inserts: list[_Statement] = []

        def keep(content: bytes) -> str:
            digest = hashlib.sha256(content).hexdigest()[:24]
            inserts.append(("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest, zlib.compress(content))))
            return digest

        parts = (setup_of(result), metrics_of(result), layers_of(result), _details_of(result, keep))
        # NumPy's scalars turn into Python's through item().
        digests = [keep(json.dumps(part, default=lambda value: value.item()).encode()) for part in parts]
        result_id = f"{time.time_ns():x}{secrets.token_hex(2)}"
        row = (run_id, result_id, *key_of(result), result.kind.name, result.verdict, result.seconds, *digests)
        self._write(*inserts, (f"INSERT INTO results VALUES ({', '.join('?' * len(row))})", row))

    def finish_run(self, run_id: str, verdict: Verdict) -> None:
        self._write(("UPDATE runs SET verdict = ? WHERE id = ?", (verdict, run_id)))

    def merge(self, source: Path) -> int:
        """Adds what `source` has and this history lacks. Returns the number of new runs."""
        with History(source, create=False) as other:
            [(state,)] = other._rows("PRAGMA quick_check(1)")
        if state != "ok":
            raise database.damaged(source, " ".join(state.split()))
        if source.samefile(self.path):
            return 0
        [(before,)] = self._rows("SELECT count(*) FROM runs")
        self._rows("ATTACH ? AS other", str(source.absolute()))
        try:
            self._write(
                ("INSERT OR IGNORE INTO blobs SELECT * FROM other.blobs", ()),
                ("INSERT OR IGNORE INTO results SELECT * FROM other.results", ()),
                (
                    "INSERT INTO runs SELECT * FROM other.runs WHERE true"
                    " ON CONFLICT (id) DO UPDATE SET verdict = excluded.verdict WHERE verdict = ?",
                    (INCOMPLETE,),
                ),
            )
        finally:
            self._rows("DETACH other")
        [(after,)] = self._rows("SELECT count(*) FROM runs")
        return int(after - before)

    def runs(self, *, branch: str | None = None, limit: int = -1) -> list[RunRecord]:
        """Newest first."""
        query = "SELECT * FROM runs WHERE ? IS NULL OR branch = ? ORDER BY id DESC LIMIT ?"
        return [
            RunRecord(run_id, started, command, commit, name, bool(dirty), json.loads(labels), verdict)
            for run_id, started, command, commit, name, dirty, labels, verdict in self._rows(
                query, branch, branch, limit
            )
        ]

    def results(self, run_id: str) -> list[Result]:
        """In the order they were recorded."""
        return list(self._results("WHERE run_id = ? ORDER BY id", run_id))

    def keys(self) -> list[Key]:
        query = "SELECT DISTINCT board, board_kind, workload FROM results ORDER BY 1, 2, 3"
        return [Key(*row) for row in self._rows(query)]

    def series(self, key: Key) -> list[Result]:
        """Oldest first."""
        clause = "WHERE board = ? AND board_kind = ? AND workload = ? ORDER BY run_id, id"
        return list(self._results(clause, *key))

    def good_results(self, key: Key, branch: str | None) -> Iterator[Result]:
        """Passing results of finished runs, newest first. Those of a branch leave out dirty work trees."""
        clause = (
            "JOIN runs ON runs.id = run_id WHERE board = ? AND board_kind = ? AND workload = ?"
            " AND results.verdict = ? AND runs.verdict != ? AND (? IS NULL OR branch = ? AND NOT dirty)"
            " ORDER BY run_id DESC, results.id DESC"
        )
        return self._results(clause, *key, Verdict.PASS, INCOMPLETE, branch, branch)

    def branches(self) -> set[str]:
        return {name for (name,) in self._rows("SELECT DISTINCT branch FROM runs") if name}

    def commit_of(self, run_id: str) -> str | None:
        return next((row[0] for row in self._rows("SELECT git_commit FROM runs WHERE id = ?", run_id)), None)

    def digests(self, result: Result) -> dict[str, InputRecord]:
        """Those of each input. Empty for what is not a model, and for what the first release stored."""
        rows = json.loads(self.blob(result.details["digests"])) if "digests" in result.details else {}
        return {key: InputRecord(*row) for key, row in rows.items()}

    def blob(self, digest: str) -> bytes:
        try:
            [(packed,)] = self._rows("SELECT zlib FROM blobs WHERE digest = ?", digest)
            content = zlib.decompressobj().decompress(packed, _MAX_BLOB_BYTES)
        except (ValueError, TypeError, zlib.error):
            content = None
        if content is None or hashlib.sha256(content).hexdigest()[:24] != digest:
            raise database.damaged(self.path, f"record {digest} is missing or altered")
        return content

    def _reader(self, build: Callable[[Any], Any]) -> Callable[[str], Any]:
        return lru_cache(256)(lambda digest: build(json.loads(self.blob(digest))))

    def _results(self, clause: str, *values: object) -> Iterator[Result]:
        for row in self._rows(f"SELECT results.* FROM results {clause}", *values):
            run_id, _, board, board_kind, workload, kind, verdict, seconds = row[:8]
            setup, metrics, layers, details = row[8:]
            details = dict(self._plain(details))
            kind = Kind(**details.pop("kind", None) or {"name": kind, **_FIRST_RELEASE_KINDS.get(kind, {})})
            parts = self._plain(setup), self._metrics(metrics), self._layers(layers), details
            yield Result(run_id, Key(board, board_kind, workload), kind, Verdict(verdict), seconds, *parts)

    def _rows(self, query: str, *values: object) -> list[Any]:
        """Fetched at once, so that a slow reader does not hold up the writers."""
        with database.explained(self.path):
            return self._connection.execute(query, _storable(values)).fetchall()

    def _write(self, *statements: _Statement) -> None:
        with database.explained(self.path), database.transaction(self._connection):
            for query, values in statements:
                self._connection.execute(query, _storable(values))


def _storable(values: Sequence[object]) -> list[object]:
    """A name taken from a file name need not be valid Unicode."""
    return [v.encode(errors="backslashreplace").decode() if isinstance(v, str) else v for v in values]


def _details_of(result: WorkloadResult, keep: Callable[[bytes], str]) -> dict[str, Any]:
    digests = digests_of(result)
    details = {
        "digests": digests and keep(json.dumps(digests, default=lambda value: value.item()).encode()),
        "kind": asdict(result.kind),
        "cases": dict(result.cases.verdicts),
        "findings": [_finding(finding, keep) for finding in result.findings],
        "failures": [{"name": case.name, "problems": case.problems} for case in result.cases.failures],
        "waived": dict(result.cases.waived),
        "notes": result.notes,
        "not_checked": result.not_checked,
        "recoveries": result.recoveries,
        "bench_error": result.bench_error,
        "stopped": result.stopped and f"stopped {result.stopped}",
        "unavailable": result.unavailable,
    }
    return {name: value for name, value in details.items() if value}


def _finding(finding: Finding, keep: Callable[[bytes], str]) -> dict[str, Any]:
    stored = asdict(finding)
    if finding.reproducer:
        path = Path(finding.reproducer)
        try:
            stored["reproducer"] = {"name": path.name, "digest": keep(read_bytes(path, MAX_REPRODUCER_BYTES))}
        except InputError as error:
            stored["reproducer"] = None
            stored["details"].append(f"The reproducer was not stored: {error}")
    return stored
