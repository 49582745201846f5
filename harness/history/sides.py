"""The two sides of `hil compare`: which results they hold, and which of those are set side by side."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import NamedTuple

from harness.history.comparison import Comparison, Snapshot, compare
from harness.history.records import Key, Result, RunRecord, by_key, problems
from harness.history.references import Lineage
from harness.history.store import History
from harness.history.summary import key_of, snapshot_of
from harness.results.metrics import metric_named
from harness.results.workload import Kind, WorkloadResult


class SideEntry(NamedTuple):
    key: Key
    kind: Kind
    verdict: str
    snapshot: Snapshot
    run: RunRecord | None = None  # none for what was simulated just now
    problems: Sequence[str] = ()

    @classmethod
    def stored(cls, history: History, result: Result, run: RunRecord) -> "SideEntry":
        return cls(
            result.key, result.kind, result.verdict, history.snapshot(result, run), run, problems(result)
        )

    @classmethod
    def simulated(cls, result: WorkloadResult) -> "SideEntry":
        found = [finding.summary for finding in result.findings]
        return cls(key_of(result), result.kind, result.verdict, snapshot_of(result), None, found)


class Side(NamedTuple):
    title: str
    entries: list[SideEntry]


class Pair(NamedTuple):
    before: SideEntry | None
    after: SideEntry | None

    def comparison(self) -> Comparison | None:
        if not (self.before and self.after):
            return None
        # Of two kinds of board, the rules of the noisier hold.
        first, second = self.before.key.board_kind, self.after.key.board_kind
        noisier = first if metric_named("active_cycles").is_noisy(first) else second
        return compare([self.before.snapshot], self.after.snapshot, kind=self.after.kind, board_kind=noisier)


def paired_entries(before: Sequence[SideEntry], after: Sequence[SideEntry]) -> list[Pair]:
    """One workload on one board; else one workload on two boards; else two workloads on one board."""
    partners: dict[int, SideEntry] = {}
    free = dict(enumerate(before))
    likenesses: list[Callable[[Key], Hashable]] = [lambda key: key, lambda key: key.workload]
    if all(len({entry.key.workload for entry in side}) == 1 for side in (before, after)):
        likenesses.append(lambda key: key.place)
    if len(before) == len(after) == 1:
        likenesses.append(lambda key: None)
    for likeness in likenesses:
        waiting: dict[Hashable, list[int]] = {}
        for place, entry in free.items():
            waiting.setdefault(likeness(entry.key), []).append(place)
        for place, entry in enumerate(after):
            if place not in partners and (alike := waiting.get(likeness(entry.key))):
                partners[place] = free.pop(alike.pop(0))
    pairs = [Pair(partners.get(place), entry) for place, entry in enumerate(after)]
    return pairs + [Pair(entry, None) for entry in free.values()]


def run_side(history: History, run: RunRecord, only: str | None = None) -> Side:
    """With `only`, the results of that board or workload."""
    results = by_key(history.results(run.id)).values()
    chosen = [each for each in results if only in (None, each.key.board, each.key.workload)]
    return Side(run.heading, [SideEntry.stored(history, result, run) for result in chosen])


def newest_side(history: History, name: str, default_branch: str | None = None) -> Side:
    """How a board or a workload stands: on the default branch, or else wherever it last ran."""
    lineage, entries = Lineage(history, default_branch), []
    results_of = cache(lambda run_id: by_key(history.results(run_id)))
    for key in history.keys():  # noqa: SIM118 - not a mapping
        verdicts = history.verdicts(key) if name in (key.board, key.workload) else []
        if runs := [lineage.runs[run] for run, _ in verdicts if run in lineage.runs]:
            own = [run for run in runs if run.branch == lineage.default_branch]
            run = max(own or runs, key=lineage.graph.order)
            entries.append(SideEntry.stored(history, results_of(run.id)[key], run))
    return Side(f"the newest results of {name}", entries)


def references_side(history: History, side: Side, default_branch: str | None = None) -> Side:
    """What each of these results is compared with by the gate and on the dashboard."""
    lineage, entries = Lineage(history, default_branch), []
    doubts: dict[str, None] = {}
    for entry in side.entries:
        series = [result for result in history.series(entry.key) if result.run_id in lineage.runs]
        if entry.run and (reference := lineage.references(series).get(entry.run.id)):
            results = by_key(result for result in series if result.run_id == reference.run.id)
            entries.append(SideEntry.stored(history, results[entry.key], reference.run))
            doubts[reference.doubt] = None
    return Side("; ".join(filter(None, ["each workload's reference", *doubts])), entries)
