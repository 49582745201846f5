"""Whole runs: the list to search, and the results of each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from harness.history.records import Key, Result, RunRecord
from harness.history.references import Lineage
from harness.report.dashboard.findings import first_problem
from harness.report.dashboard.series import headline
from harness.results.records import Verdict

PAGE_RUNS = 20
_URGENCY = (Verdict.FAIL, Verdict.ERROR, Verdict.NOT_RUN, Verdict.PASS)


class _Row(NamedTuple):
    key: int
    verdict: Verdict
    cases: dict[str, int]
    cycles: float | None
    seconds: float
    problem: str | None
    not_checked: Sequence[str]


class Runs:
    """The runs of the site, in the order of their commits. Its files name a run or a key by its place."""

    def __init__(self, lineage: Lineage, branch: str | None) -> None:
        self._commits = lineage.graph.commits
        chosen = (run for run in lineage.runs.values() if branch in (None, run.branch))
        self.ordered = sorted(chosen, key=lineage.graph.order)
        self.places = {run.id: place for place, run in enumerate(self.ordered)}
        self.keys: list[Key] = []
        self._rows: defaultdict[str, list[_Row]] = defaultdict(list)

    def add(self, key: Key, results: Sequence[Result]) -> int:
        """Returns the key's place."""
        for result in results:
            details, cycles = result.details, headline(result)
            gaps = [*details.get("not_checked", ())]
            gaps += [f"not run: {details['unavailable']}"] if "unavailable" in details else []
            gaps += [f"waived: {name}" for name in details.get("waived", ())]
            row = (result.verdict, details.get("cases", {}), cycles["value"] if cycles else None)
            self._rows[result.run_id].append(
                _Row(len(self.keys), *row, round(result.seconds, 2), first_problem(result), gaps)
            )
        self.keys.append(key)
        return len(self.keys) - 1

    def verdicts(self, run: RunRecord) -> list[tuple[Key, Verdict]]:
        return [(self.keys[row.key], row.verdict) for row in self._rows[run.id]]

    def index(self) -> dict[str, Any]:
        return {
            "runs": [[*brief(run).values()] for run in self.ordered],
            "keys": [address_of(key) for key in self.keys],
        }

    def listing(self) -> dict[str, Any]:
        """Most runs have the same workloads, so each set of them is given once."""
        contents: dict[tuple[int, ...], int] = {}
        rows = []
        for run in self.ordered:
            own = self._rows[run.id]
            content = contents.setdefault(tuple(row.key for row in own), len(contents))
            counts = Counter(row.verdict for row in own)
            rows.append((run.commit, self._message(run), run.command, _labels(run), counts, content))
        return {"rows": rows, "contents": [*contents]}

    def pages(self) -> Iterator[list[dict[str, Any]]]:
        for start in range(0, len(self.ordered), PAGE_RUNS):
            yield [self._whole(run) for run in self.ordered[start : start + PAGE_RUNS]]

    def _whole(self, run: RunRecord) -> dict[str, Any]:
        return {
            "commit": run.commit,
            "message": self._message(run),
            "command": run.command,
            "labels": _labels(run),
            "facts": dict(run.facts),
            "results": sorted(self._rows[run.id], key=lambda row: _URGENCY.index(row.verdict)),
        }

    def _message(self, run: RunRecord) -> str:
        commit = self._commits.get(run.commit or "")
        return commit.subject if commit else ""


def brief(run: RunRecord) -> dict[str, Any]:
    return {name: getattr(run, name) for name in ("id", "started", "revision", "branch", "verdict")}


def address_of(key: Key) -> dict[str, str]:
    return {"board": key.board, "kind": key.board_kind, "workload": key.workload}


def _labels(run: RunRecord) -> list[str]:
    return [f"{name}={value}" for name, value in run.labels.items()]
