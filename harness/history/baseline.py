"""The baseline file: JSON with one line for each metric, layer and input, so that its diffs read well."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from filelock import FileLock, Timeout
from pydantic import Field

from harness.errors import BenchError, InputError
from harness.folders import cache_folder, replacing
from harness.history.comparison import Snapshot
from harness.history.digests import InputRecord, shortened
from harness.history.namesakes import Match, match, still_there
from harness.history.records import OPERATOR_METRICS, Key, Measurement
from harness.results.metrics import GATED
from harness.userfiles import UserModel, read_bytes, unknown_name, validate

VERSION = 1
MAX_BYTES = 16 << 20
# A baseline is committed and reviewed, so it keeps fewer digests than the history does.
KEPT_INPUTS, KEPT_WITH_LAYERS = 1000, 20
_LOCK_SECONDS = 60

_Amount = Annotated[float, Field(ge=0, le=1e20)]


class _Mean(UserModel):
    mean: _Amount
    error: _Amount = 0
    cases: int = Field(default=1, ge=1, le=1 << 40)


class _BaselineEntry(UserModel):
    board: str
    board_kind: str
    workload: str
    setup: dict[str, str] = Field(default_factory=dict)
    metrics: dict[str, _Mean] = Field(alias="figures")
    layers: dict[str, dict[str, Annotated[int, Field(ge=0, lt=1 << 64)]]] = Field(default_factory=dict)
    descriptors: dict[str, dict[str, str]] = Field(default_factory=dict)
    digests: dict[str, InputRecord] = Field(default_factory=dict)


class _File(UserModel):
    version: Literal[1]
    entries: list[_BaselineEntry]


def read_baseline(path: Path) -> dict[Key, list[Snapshot]]:
    """A key has an entry for each file of its name. Their paths start from the baseline's folder."""
    return _parse(path, read_bytes(path, MAX_BYTES))


def update_baseline(path: Path, key: Key, now: Snapshot) -> bool:
    """Replaces one entry. Returns False, leaving the file alone, if only the commit would change."""
    path = path.resolve()
    lock = cache_folder("locks") / f"baseline-{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    try:
        with FileLock(lock, timeout=_LOCK_SECONDS):
            entries = read_baseline(path) if path.exists() else {}
            before = entries.get(key, [])
            if _entry(key, _without_commit(now)) in (_entry(key, _without_commit(old)) for old in before):
                return False
            others = [old for old in before if not _is_replaced(old, now, path.parent)]
            _write(path, entries | {key: [*others, now]})
    except Timeout:
        raise BenchError("baseline", f"{path}: locked by another run for {_LOCK_SECONDS} s") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    return True


def _is_replaced(old: Snapshot, now: Snapshot, folder: Path) -> bool:
    found = match(old.setup, now.setup, folder)
    return found is Match.SAME_FILE or (found is Match.SAME_MODEL and not still_there(old.setup, folder))


@lru_cache(1)  # a run asks once for each of its workloads
def _parse(path: Path, content: bytes) -> dict[Key, list[Snapshot]]:
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a baseline, which is JSON: {error}") from None
    found = data.get("version") if isinstance(data, dict) else None
    if isinstance(found, int) and found > VERSION:
        raise InputError(f"{path}: baseline version {found} is newer than {VERSION}; upgrade npu-hil")
    entries: dict[Key, list[Snapshot]] = {}
    seen = set()
    for entry in validate(_File, data, path).entries:
        key = Key(entry.board, entry.board_kind, entry.workload)
        if (identity := (key, entry.setup.get("file"))) in seen:
            raise InputError(f"{path}: two entries for {key.workload} on {key.board}")
        seen.add(identity)
        if unknown := entry.metrics.keys() - set(GATED):
            raise InputError(f"{path}: {key.workload}: {unknown_name('metric', min(unknown), GATED)}")
        metrics = {
            n: Measurement(s.mean, s.mean, s.mean, None, s.error, s.cases) for n, s in entry.metrics.items()
        }
        entries.setdefault(key, []).append(
            Snapshot(entry.setup, metrics, entry.layers, entry.digests, entry.descriptors)
        )
    return entries


def _without_commit(snapshot: Snapshot) -> Snapshot:
    return snapshot._replace(setup={name: part for name, part in snapshot.setup.items() if name != "commit"})


def _write(path: Path, entries: dict[Key, list[Snapshot]]) -> None:
    in_order = sorted((key, e.setup.get("file", ""), _entry(key, e)) for key in entries for e in entries[key])
    body = ",\n".join(text for *_, text in in_order)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(f'{{"version": {VERSION}, "entries": [\n{body}\n]}}\n')


def _entry(key: Key, snapshot: Snapshot) -> str:
    metrics = {name: _sample(snapshot.metrics[name]) for name in GATED if name in snapshot.metrics}
    layers = {
        name: {metric: int(counts[metric]) for metric in OPERATOR_METRICS if metric in counts}
        for name, counts in snapshot.layers.items()
    }
    sections: dict[str, dict[str, Any]] = {"setup": snapshot.setup, "figures": metrics, "layers": layers}
    if snapshot.descriptors:
        sections["descriptors"] = dict(snapshot.descriptors)
    if snapshot.digests:
        sections["digests"] = shortened(snapshot.digests, KEPT_INPUTS, KEPT_WITH_LAYERS)
    blocks = [json.dumps(key._asdict())[1:-1]]
    for title, lines in sections.items():
        rows = ",".join(f"\n    {json.dumps(name)}: {json.dumps(value)}" for name, value in lines.items())
        blocks.append(f'\n  "{title}": {{{rows}\n  }}')
    return f"{{{','.join(blocks)}\n}}"


def _sample(seen: Measurement) -> dict[str, float]:
    mean = int(seen.mean) if seen.mean == int(seen.mean) else float(seen.mean)
    sample = {"mean": mean, "error": seen.error, "cases": seen.cases}
    return {name: value for name, value in sample.items() if value or name == "mean"}
