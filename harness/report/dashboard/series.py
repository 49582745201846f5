"""One workload on one board: its results along the commits, their references, and their trend."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.history.comparison import Comparison, compare
from harness.history.records import Key, Result, RunRecord
from harness.history.references import Lineage
from harness.history.store import History
from harness.history.trends import LevelChange, steps_of
from harness.results.metrics import GATED

_HEADLINES = ("active_cycles", "cycles")


class Series:
    """`results` has one for each run, in the order of the commits. An `at` is a position in it."""

    def __init__(self, history: History, lineage: Lineage, key: Key, results: Sequence[Result]) -> None:
        self._history, self.key = history, key
        self._runs: Mapping[str, RunRecord] = lineage.runs
        self.branches = lineage.by_branch(results)
        self.results = lineage.ordered(result for own in self.branches.values() for result in own)
        self.positions = {result.run_id: at for at, result in enumerate(self.results)}
        self.references = lineage.references(self.results)
        self.steps = steps_of(self.results, lineage)

    def run(self, at: int) -> RunRecord:
        return self._runs[self.results[at].run_id]

    def reference(self, at: int) -> int | None:
        found = self.references.get(self.results[at].run_id)
        return self.positions[found.run.id] if found else None

    def compare(self, base: int, at: int) -> Comparison:
        new = self.results[at]
        before, after = map(self._history.snapshot, (self.results[base], new))
        return compare([before], after, kind=new.kind, board_kind=new.key.board_kind)

    def trend(self, run_places: Mapping[str, int]) -> dict[str, Any]:
        """A column for each metric, with a value for each result."""
        names = dict.fromkeys(name for result in self.results for name in result.metrics)
        return {
            "runs": [run_places[result.run_id] for result in self.results],
            "verdicts": [result.verdict for result in self.results],
            "references": [self.reference(at) for at in range(len(self.results))],
            "metrics": [(name, self._column(name)) for name in gated_first([*names])],
            "steps": [self._step(step) for step in self.steps],
        }

    def _column(self, name: str) -> dict[str, list[float | None]]:
        seen = [result.metrics.get(name) for result in self.results]
        return {
            "measured": [each.mean if each else None for each in seen],
            "golden": [each.golden if each else None for each in seen],
        }

    def _step(self, step: LevelChange) -> dict[str, Any]:
        """With the two results' values and not the levels around them, as a comparison of the two gives."""
        before, after = (self.results[at].metrics[step.metric].mean for at in (step.since, step.at))
        return {"metric": step.metric, "at": step.at, "before": before, "after": after}


def gated_first(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: GATED.index(name) if name in GATED else len(GATED))


def headline(result: Result) -> dict[str, Any] | None:
    """The one metric that a list shows."""
    name = next((name for name in _HEADLINES if name in result.metrics), None)
    return {"metric": name, "value": result.metrics[name].mean} if name else None
