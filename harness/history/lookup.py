"""Finds the run that a user means."""

import re

from harness.errors import InputError
from harness.history.records import RunRecord
from harness.history.store import History

_SHORTEST_PART = 4


def find_run(history: History, name: str) -> RunRecord:
    """`latest`, a branch, a commit, or either end of a run id. `~N` goes N matching runs back."""
    runs = history.runs()
    if not runs:
        raise InputError(f"{history.path}: no runs yet")
    steps = re.search(r"~(\d{1,9})$", name)
    stem, back = (name[: steps.start()], int(steps[1])) if steps else (name, 0)
    matches = runs if stem == "latest" else [run for run in runs if run.branch == stem]
    if not matches and len(stem) >= _SHORTEST_PART:
        matches = _by_id_or_commit(runs, stem)
    if not matches:
        raise InputError(f"{history.path}: no run, commit or branch '{stem}'; `hil history` lists them")
    if back >= len(matches):
        raise InputError(f"{history.path}: no run '{name}', as '{stem}' has only {len(matches)}")
    return matches[back]


def _by_id_or_commit(runs: list[RunRecord], part: str) -> list[RunRecord]:
    part = part.lower()
    by_id = [run for run in runs if run.id.startswith(part) or run.id.endswith(part)]
    by_commit = [run for run in runs if (run.commit or "").startswith(part.removesuffix("+"))]
    if len(by_id) + len({run.commit for run in by_commit}) > 1:
        raise InputError(f"'{part}' fits several runs or commits; give more of it")
    return by_id or by_commit
