"""Every run, in one SQLite file that several processes may write at once."""

import hashlib
import json
import secrets
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from harness.errors import InputError
from harness.folders import state_folder
from harness.history import database
from harness.history.checkout import Checkout, current_checkout, recent_commits
from harness.history.comparison import Snapshot
from harness.history.digests import InputRecord, digests_of
from harness.history.graph import Commit
from harness.history.records import INCOMPLETE, Key, LayerRecord, Measurement, Result, RunRecord
from harness.history.summary import descriptors_of, key_of, layers_of, metrics_of, setup_of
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
        self._digests = self._reader(lambda data: {key: InputRecord(*row) for key, row in data.items()}, 4)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def begin_run(self, command: str, labels: Mapping[str, str], checkout: Checkout | None = None) -> str:
        commit, branch, dirty, facts = checkout or current_checkout()
        if commit and not checkout:
            self.add_commits(recent_commits(commit))
        now = datetime.now(UTC)
        run_id = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}-{secrets.token_hex(4)}"
        started = f"{now:%Y-%m-%dT%H:%M:%SZ}"
        row = (run_id, started, command, commit, branch, dirty, json.dumps(dict(labels)), INCOMPLETE)
        self._write(("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row), *_fact_rows(run_id, facts))
        return run_id

    def add_commits(self, commits: Iterable[Commit]) -> None:
        query = "INSERT OR IGNORE INTO commits VALUES (?, ?, ?, ?)"
        self._write(*((query, (c.id, c.date, " ".join(c.parents), c.subject)) for c in commits))

    def add_facts(self, run_id: str, facts: Mapping[str, object]) -> None:
        """Any JSON about the whole run. It comes back as `RunRecord.facts`."""
        self._write(*_fact_rows(run_id, facts))

    def record(self, run_id: str, result: WorkloadResult) -> None:
        inserts: list[_Statement] = []

        def keep(content: bytes) -> str:
            digest = hashlib.sha256(content).hexdigest()[:24]
            inserts.append(("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest, zlib.compress(content))))
            return digest

        parts = (setup_of(result), metrics_of(result), layers_of(result), _details_of(result, keep))
        digests = [keep(_json(part).encode()) for part in parts]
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
            tables = {"blobs", "results", "commits", "run_facts"} - database.missing_tables(
                self._connection, "other"
            )
            self._write(
                *((f"INSERT OR IGNORE INTO {table} SELECT * FROM other.{table}", ()) for table in tables),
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
        rows = self._rows(query, branch, branch, limit)
        facts: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        oldest = rows[-1][0] if rows else ""
        for run_id, name, value in self._rows("SELECT * FROM run_facts WHERE run_id >= ?", oldest):
            facts[run_id][name] = json.loads(value)
        return [
            RunRecord(
                run, started, command, commit, name, bool(dirty), json.loads(labels), verdict, facts[run]
            )
            for run, started, command, commit, name, dirty, labels, verdict in rows
        ]

    def commits(self) -> list[Commit]:
        rows = self._rows("SELECT * FROM commits")
        return [Commit(name, date, tuple(parents.split()), subject) for name, date, parents, subject in rows]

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

    def verdicts(self, key: Key) -> list[tuple[str, str]]:
        """The run id and the verdict of each result, which is much quicker to read than the series."""
        query = "SELECT run_id, verdict FROM results WHERE board = ? AND board_kind = ? AND workload = ?"
        return self._rows(query, *key)

    def passes(self, key: Key, run_id: str | None = None) -> Iterator[Result]:
        """Passing results of one finished run, or of all, newest first."""
        clause = (
            "JOIN runs ON runs.id = run_id WHERE board = ? AND board_kind = ? AND workload = ?"
            f" AND results.verdict = ? AND runs.verdict != ? AND run_id {'=' if run_id else '>'} ?"
            " ORDER BY run_id DESC, results.id DESC"
        )
        return self._results(clause, *key, Verdict.PASS, INCOMPLETE, run_id or "")

    def branches(self) -> set[str]:
        return {name for (name,) in self._rows("SELECT DISTINCT branch FROM runs") if name}

    def snapshot(self, result: Result, run: RunRecord | None = None) -> Snapshot:
        """All that a comparison needs. The first release stored neither digests nor descriptors."""
        details = result.details
        return Snapshot.of(result)._replace(
            setup=result.setup | ({"commit": run.commit + "+" * run.dirty} if run and run.commit else {}),
            digests=self._digests(details["digests"]) if "digests" in details else {},
            descriptors=self._plain(details["descriptors"]) if "descriptors" in details else {},
        )

    def blob(self, digest: str) -> bytes:
        try:
            [(packed,)] = self._rows("SELECT zlib FROM blobs WHERE digest = ?", digest)
            content = zlib.decompressobj().decompress(packed, _MAX_BLOB_BYTES)
        except (ValueError, TypeError, zlib.error):
            content = None
        if content is None or hashlib.sha256(content).hexdigest()[:24] != digest:
            raise database.damaged(self.path, f"record {digest} is missing or altered")
        return content

    def _reader(self, build: Callable[[Any], Any], kept: int = 256) -> Callable[[str], Any]:
        return lru_cache(kept)(lambda digest: build(json.loads(self.blob(digest))))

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


def _json(value: object) -> str:
    return json.dumps(value, default=lambda scalar: scalar.item())  # NumPy's scalars


def _fact_rows(run_id: str, facts: Mapping[str, object]) -> list[_Statement]:
    query = "INSERT OR REPLACE INTO run_facts VALUES (?, ?, ?)"
    return [(query, (run_id, name, _json(value))) for name, value in facts.items()]


def _storable(values: Sequence[object]) -> list[object]:
    """A name taken from a file name need not be valid Unicode."""
    return [v.encode(errors="backslashreplace").decode() if isinstance(v, str) else v for v in values]


def _details_of(result: WorkloadResult, keep: Callable[[bytes], str]) -> dict[str, Any]:
    digests, descriptors = digests_of(result), descriptors_of(result)
    details = {
        "digests": digests and keep(_json(digests).encode()),
        "descriptors": descriptors and keep(_json(descriptors).encode()),
        "compared_with": result.compared_with,
        "sweep": result.sweep and asdict(result.sweep),
        "same_causes": result.same_causes,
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
