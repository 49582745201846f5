"""The stored commit graph. It orders runs by what they tested, not by when they ran."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from harness.errors import InputError
from harness.history.records import RunRecord


class Commit(NamedTuple):
    id: str
    date: int  # the committer's, in seconds since 1970
    parents: tuple[str, ...]
    subject: str


class Rank(NamedTuple):
    """Sorts a commit after its ancestors, and otherwise by date."""

    date: float
    generation: int  # of the ancestors with the same date


class CommitGraph:
    """It has gaps: where a clone was shallow, and for all that the first release stored."""

    def __init__(self, commits: Iterable[Commit], runs: Iterable[RunRecord]) -> None:
        self.commits = {commit.id: commit for commit in commits}
        self._first_runs: dict[str | None, RunRecord] = {}
        for run in sorted(runs, key=lambda run: run.id):
            self._first_runs.setdefault(run.commit, run)
        self._places: dict[str, Rank] = {}
        parents = {name: commit.parents for name, commit in self.commits.items()}
        try:
            for name in TopologicalSorter(parents).static_order():
                if commit := self.commits.get(name):
                    before = (self._places[parent] for parent in commit.parents if parent in self._places)
                    after = (Rank(date, generation + 1) for date, generation in before)
                    self._places[name] = max([Rank(commit.date, 0), *after])
        except CycleError:
            raise InputError("the history is damaged: a commit is its own ancestor") from None

    def order(self, run: RunRecord) -> tuple[Rank, str, str]:
        """Sorts runs, oldest commit first. A commit of unknown date has that of its first run."""
        first = self._first_runs.get(run.commit, run) if run.commit else run
        place = self._places.get(run.commit or "") or Rank(
            datetime.fromisoformat(first.started).timestamp(), 0
        )
        return place, first.id, run.id

    def ancestors(self, start: str) -> Iterator[str]:
        """The commit, then those before it, nearest first. One that is not in `commits` is a gap."""
        waiting, seen = [(0.0, 0, start)], {start}
        while waiting:
            *_, name = heapq.heappop(waiting)
            yield name
            for parent in self.commits[name].parents if name in self.commits else ():
                if parent not in seen:
                    seen.add(parent)
                    date, generation = self._places.get(parent) or self._places[name]
                    heapq.heappush(waiting, (-date, -generation, parent))

    def left_aside(self, tips: Collection[str]) -> set[str]:
        """Commits that leave the line of these tips before its end, as a fork's or a dropped one does."""
        line = {commit for tip in tips for commit in self.first_parents(tip)}
        aside: set[str] = set()
        for name in self._places:  # parents first
            parent = next(iter(self.commits[name].parents), None)
            if name not in line and (parent in aside or (parent in line and parent not in tips)):
                aside.add(name)
        return aside.difference(*map(self.ancestors, tips))

    def first_parents(self, start: str | None) -> Iterator[str]:
        while start:
            yield start
            start = next(iter(self.commits[start].parents), None) if start in self.commits else None
