"""Finds the run, board or workload that a user means."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from harness.errors import InputError
from harness.history.checkout import commit_named
from harness.history.records import RunRecord
from harness.history.references import Lineage
from harness.history.sides import Side, newest_side, run_side
from harness.history.store import History
from harness.userfiles import unknown_name

_SHORTEST_PART = 4


def find_side(history: History, name: str, default_branch: str | None = None) -> Side:
    """A run, a board or a workload. RUN@BOARD and RUN@WORKLOAD are a part of a run."""
    names = {part for key in history.keys() for part in (key.board, key.workload)}  # noqa: SIM118
    if name in names and name not in ("latest", *history.branches()):
        return newest_side(history, name, default_branch)
    run_name, at, part = name.partition("@")
    if not at or name in history.branches():
        return run_side(history, find_run(history, name, names))
    side = run_side(history, run := find_run(history, run_name or "latest"), part)
    if not side.entries:
        known = {
            each for result in history.results(run.id) for each in (result.key.board, result.key.workload)
        }
        raise InputError(f"run {run.id}: {unknown_name('board or workload', part, known)}")
    return side


def find_run(
    history: History, name: str, others: Collection[str] = (), *, bench_checks: bool = False
) -> RunRecord:
    """`latest`, a branch, a commit, a tag, or either end of a run id. `~N` goes N matching runs back.

    `others` are the boards and workloads that `name` could have been too. Without `bench_checks`, a run
    of `hil doctor` is taken only if no other fits, as its pass must not stand in for the tests' verdict.
    """
    lineage = Lineage(history)
    runs = [*reversed(lineage.runs.values())]
    if not runs:
        raise InputError(f"{history.path}: no runs yet")
    steps = re.search(r"~(\d{1,9})$", name)
    stem = name[: steps.start()] if steps else name
    back = int(steps[1]) if steps else 0
    matches: list[RunRecord] = runs
    if stem != "latest":
        matches = sorted((run for run in runs if run.branch == stem), key=lineage.graph.order, reverse=True)
    if not matches and len(stem) >= _SHORTEST_PART:
        matches = _by_id_or_commit(runs, stem)
    if not matches and (commit := commit_named(name)):
        matches, back = [run for run in runs if run.commit == commit], 0
        if not matches:
            raise InputError(f"{history.path}: no run of '{name}', which is commit {commit[:10]}")
    if not matches:
        what = "file, run, commit, branch, board or workload" if others else "run, commit or branch"
        close = get_close_matches(stem, [*others, *history.branches(), "latest"], 1)
        advice = f"did you mean '{close[0]}'?" if close else "`hil history` lists them"
        raise InputError(f"{history.path}: no {what} '{stem}'; {advice}")
    if not bench_checks:
        matches = [run for run in matches if not run.facts.get("bench_check")] or matches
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
