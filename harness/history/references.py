"""Chooses the runs that a result is compared with: those of the nearest ancestor on a branch."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from harness.errors import InputError
from harness.history import checkout
from harness.history.graph import CommitGraph
from harness.history.records import INCOMPLETE, Result, RunRecord, by_key
from harness.history.store import History
from harness.results.records import Verdict
from harness.userfiles import unknown_name


class ReferenceRun(NamedTuple):
    run: RunRecord
    doubt: str = ""  # why it may be the wrong one

    def __str__(self) -> str:
        return f"run {self.run.id} of commit {self.run.revision}" + (f" ({self.doubt})" if self.doubt else "")


class Candidates:
    """One workload's runs that may be a reference on a branch: finished passes of a known, clean commit."""

    def __init__(self, verdicts: Iterable[tuple[RunRecord, str]], branch: str | None) -> None:
        self._branch = branch
        self._by_commit: defaultdict[str, list[RunRecord]] = defaultdict(list)
        for run, verdict in sorted(verdicts, key=lambda pair: pair[0].id, reverse=True):
            known = not (run.dirty or run.is_from_fork)
            if run.commit and known and run.verdict != INCOMPLETE and verdict == Verdict.PASS:
                self._by_commit[run.commit].append(run)

    def along(self, ancestors: Iterable[str], main_line: Container[str]) -> Iterator[RunRecord]:
        """The runs of these commits, nearest first.

        A commit of the branch's `main_line` may have run under another name, as before a fast-forward.
        Such a run counts only if it passed the branch's gate, or it would accept a regression unasked.
        """
        for commit in ancestors:
            runs = self._by_commit.get(commit, ())
            yield from (run for run in runs if run.branch == self._branch)
            if commit in main_line:
                others = (run for run in runs if run.branch != self._branch)
                yield from (run for run in others if run.facts.get("against_branch", "") == self._branch)

    def of_any_branch(self, commits: Iterable[str]) -> list[RunRecord]:
        return [run for commit in commits for run in self._by_commit.get(commit, ())]

    def by_date(self, graph: CommitGraph) -> list[RunRecord]:
        """The branch's own runs, newest commit first. A pull request's commit may be a trial merge."""
        own = [run for runs in self._by_commit.values() for run in runs if run.branch == self._branch]
        pushed = [run for run in own if not run.facts.get("pull_request")]
        return sorted(pushed or own, key=graph.order, reverse=True)


class Lineage:
    """A history's runs on its commit graph, for whoever reads it later, with or without a clone."""

    def __init__(self, history: History, default_branch: str | None = None) -> None:
        self._history, self._chosen_branch = history, default_branch
        self.runs = {run.id: run for run in reversed(history.runs())}  # oldest first
        if default_branch is not None and default_branch not in (known := history.branches()):
            raise InputError(f"{history.path}: {unknown_name('branch', default_branch, known)}")

    @cached_property
    def graph(self) -> CommitGraph:
        return CommitGraph(self._history.commits(), self.runs.values())

    @cached_property
    def default_branch(self) -> str | None:
        """The user's choice, else the CI's or git's, here or where the runs were made, else a usual name."""
        if self._chosen_branch:
            return self._chosen_branch
        branches = {run.branch for run in self.runs.values() if run.branch}
        here = checkout.stated_default_branch()
        if here in branches:  # otherwise the history may be another repository's
            return here
        stored = (run.facts.get("default_branch") for run in reversed(self.runs.values()))
        usual = (name for name in checkout.USUAL_DEFAULT_BRANCHES if name in branches)
        return next(filter(None, (*stored, *usual, *(branches if len(branches) == 1 else ()))), None)

    def ordered(self, series: Iterable[Result]) -> list[Result]:
        """Oldest commit first, so a re-run stands beside its commit's other runs."""
        return sorted(series, key=lambda result: self.graph.order(self.runs[result.run_id]))

    def by_branch(self, series: Iterable[Result]) -> dict[str | None, list[Result]]:
        """Each branch's results of one key, `ordered`, with one for each run. The last is how it stands."""
        runs: defaultdict[str, list[Result]] = defaultdict(list)
        for result in self.ordered(series):
            runs[result.run_id].append(result)
        branches: defaultdict[str | None, list[Result]] = defaultdict(list)
        for run_id, results in runs.items():
            branches[self.runs[run_id].branch] += by_key(results).values()
        return dict(branches)

    def references(self, series: Sequence[Result]) -> dict[str, ReferenceRun]:
        """By run id, what each result of one key is compared with.

        That is the run that its gate took, or else the one that a gate on the default branch would have.
        """
        candidates = Candidates(((self.runs[r.run_id], r.verdict) for r in series), self.default_branch)
        by_date, present = candidates.by_date(self.graph), {result.run_id for result in series}
        found: dict[str, ReferenceRun] = {}
        last_good: dict[str | None, RunRecord] = {}
        for result in sorted(series, key=lambda result: result.run_id):
            run, gated = self.runs[result.run_id], result.details.get("compared_with", {})
            if gated.get("run") in present:
                found[run.id] = ReferenceRun(self.runs[gated["run"]], gated["doubt"])
            elif reference := self._nearest(run, candidates, by_date):
                found[run.id] = reference
            elif (earlier := last_good.get(run.branch)) and earlier is not run:
                found[run.id] = ReferenceRun(earlier, "the branch's previous pass, as no ancestor has one")
            if result.verdict == Verdict.PASS:
                last_good[run.branch] = run
        return found

    @cached_property
    def _main_line(self) -> set[str]:
        own = [run for run in self.runs.values() if run.commit and run.branch == self.default_branch]
        return set(self.graph.first_parents(max(own, key=self.graph.order).commit)) if own else set()

    def _nearest(
        self, run: RunRecord, candidates: Candidates, by_date: list[RunRecord]
    ) -> ReferenceRun | None:
        if not run.commit or not by_date:
            return None
        gaps = []

        def known_ancestors(start: str) -> Iterator[str]:
            for commit in self.graph.ancestors(start):
                yield commit
                if commit not in self.graph.commits:
                    gaps.append(commit)
                    return

        along = candidates.along(known_ancestors(run.commit), self._main_line)
        if nearest := next((other for other in along if other.id < run.id), None):
            return ReferenceRun(nearest)
        place = self.graph.order(run)
        first_older = bisect_left(by_date, True, key=lambda other: self.graph.order(other) < place)
        older = (by_date[at] for at in range(first_older, len(by_date)))
        newest = next((other for other in older if other.id < run.id), None) if gaps else None
        return newest and ReferenceRun(newest, "chosen by date, as the ancestry was not stored")


class CloneAncestry:
    """Where the checkout stands to a branch. Git is asked once, as a run gates hundreds of workloads."""

    def __init__(self, history: History, branch: str, head: checkout.Checkout) -> None:
        self._lineage, self._branch, self._head = Lineage(history), branch, head
        self._shallow = checkout.is_shallow()
        tested = {run.commit for run in self._lineage.runs.values()}
        ancestors = checkout.ancestors(head.commit) if head.commit else []
        self._ancestors = [commit for commit in ancestors if commit in tested]
        tips = checkout.tips_of(branch)
        self._main_line = set(checkout.ancestors(*tips, first_parent=True))
        if tips and not self._shallow:
            on_branch = set(checkout.ancestors(*tips))
            self._ancestors = [commit for commit in self._ancestors if commit in on_branch]
        ends = {commit for tip in tips if self._shallow and (commit := checkout.commit_named(tip))}
        self._off_branch = self._lineage.graph.left_aside(ends) if ends else set()

    def references(self, verdicts: Iterable[tuple[str, str]]) -> list[ReferenceRun]:
        """Nearest first, from the run id and the verdict of each result of one key."""
        runs, head = self._lineage.runs, self._head
        candidates = Candidates(
            ((runs[run], verdict) for run, verdict in verdicts if run in runs), self._branch
        )
        found = {run.id: ReferenceRun(run) for run in candidates.along(self._ancestors, self._main_line)}
        if self._shallow or not head.commit:
            why = "this shallow clone hides the ancestry" if head.commit else _why_no_commit(head)
            doubt = f"the newest commit of {self._branch} by its stored date, as {why}"
            for run in candidates.by_date(self._lineage.graph):
                if run.commit not in self._off_branch:
                    found.setdefault(run.id, ReferenceRun(run, doubt))
        if found:
            return list(found.values())
        earlier = (
            commit for commit in self._ancestors if commit in self._main_line and commit != head.commit
        )
        doubt = f"it was not made on {self._branch}, which has no good run of its own"
        return [ReferenceRun(run, doubt) for run in candidates.of_any_branch(earlier)]


def _why_no_commit(head: checkout.Checkout) -> str:
    return str(head.facts.get("git_error", "the repository has no commit"))
