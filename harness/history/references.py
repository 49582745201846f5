"""Chooses the runs that a result is compared with: those of the nearest ancestor on a branch."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from harness.history import checkout
from harness.history.graph import CommitGraph
from harness.history.records import INCOMPLETE, Result, RunRecord, by_key
from harness.history.store import History
from harness.results.records import Verdict


class Reference(NamedTuple):
    run: RunRecord
    doubt: str = ""  # why it may not be an ancestor

    def __str__(self) -> str:
        return f"run {self.run.id} of commit {self.run.revision}" + (f" ({self.doubt})" if self.doubt else "")


class Candidates:
    """One workload's runs that may be a reference on a branch: finished, and of a known, clean commit."""

    def __init__(self, verdicts: Iterable[tuple[RunRecord, str]], branch: str | None) -> None:
        self._branch = branch
        self._by_commit: defaultdict[str, list[tuple[RunRecord, str]]] = defaultdict(list)
        for run, verdict in sorted(verdicts, key=lambda pair: pair[0].id, reverse=True):
            if run.commit and not run.dirty and run.verdict != INCOMPLETE:
                self._by_commit[run.commit].append((run, verdict))

    def along(
        self, ancestors: Iterable[str], main_line: Container[str], head: str, before: str = "~"
    ) -> Iterator[RunRecord]:
        """The good runs of these commits whose ids are below `before`, nearest first.

        A commit of the branch's `main_line` may have run under another name, as before a fast-forward.
        Such a run may have had no gate, so it never clears `head` itself, or a branch that is red.
        """
        borrowed: list[RunRecord] = []
        for commit in ancestors:
            runs = [(run, verdict) for run, verdict in self._by_commit.get(commit, ()) if run.id < before]
            own = [(run, verdict) for run, verdict in runs if run.branch == self._branch]
            if good := [run for run, verdict in own if verdict == Verdict.PASS]:
                yield from borrowed + good
                borrowed = []
            elif any(verdict == Verdict.FAIL for _, verdict in own):
                borrowed = []
            elif commit in main_line and commit != head:
                borrowed += [run for run, verdict in runs if verdict == Verdict.PASS]
        yield from borrowed

    def by_date(self, graph: CommitGraph) -> list[RunRecord]:
        """The branch's own good runs, newest commit first. A pull request's commit may be a trial merge."""
        good = [
            run
            for runs in self._by_commit.values()
            for run, verdict in runs
            if verdict == Verdict.PASS and run.branch == self._branch
        ]
        pushed = [run for run in good if not run.facts.get("pull_request")]
        return sorted(pushed or good, key=graph.order, reverse=True)


class Lineage:
    """A history's runs on its commit graph, for whoever reads it later, with or without a clone."""

    def __init__(self, history: History, default_branch: str | None = None) -> None:
        self._history, self._chosen_branch = history, default_branch
        self.runs = {run.id: run for run in reversed(history.runs())}  # oldest first

    @cached_property
    def graph(self) -> CommitGraph:
        return CommitGraph(self._history.commits(), self.runs.values())

    @cached_property
    def default_branch(self) -> str | None:
        """The user's choice, else the CI's or git's, here or where the runs were made, else a usual name."""
        if self._chosen_branch:
            return self._chosen_branch
        branches = dict.fromkeys(run.branch for run in self.runs.values() if run.branch)
        stored = (run.facts.get("default_branch") for run in reversed(self.runs.values()))
        names = (checkout.stated_default_branch(), *stored, *checkout.USUAL_DEFAULT_BRANCHES)
        only = next(iter(branches)) if len(branches) == 1 else None
        return next((name for name in names if name in branches), only)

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

    def references(self, series: Sequence[Result]) -> dict[str, Reference]:
        """By run id, what each result of one key is compared with.

        That is the run that its gate took, or else the one that a gate on the default branch would have.
        """
        candidates = Candidates(((self.runs[r.run_id], r.verdict) for r in series), self.default_branch)
        by_date, present = candidates.by_date(self.graph), {result.run_id for result in series}
        found: dict[str, Reference] = {}
        last_good: dict[str | None, RunRecord] = {}
        for result in sorted(series, key=lambda result: result.run_id):
            run, gated = self.runs[result.run_id], result.details.get("compared_with", {})
            if gated.get("run") in present:
                found[run.id] = Reference(self.runs[gated["run"]], gated["doubt"])
            elif reference := self._nearest(run, candidates, by_date):
                found[run.id] = reference
            elif (earlier := last_good.get(run.branch)) and earlier is not run:
                found[run.id] = Reference(earlier, "the branch's previous pass, as no ancestor has one")
            if result.verdict == Verdict.PASS:
                last_good[run.branch] = run
        return found

    @cached_property
    def _main_line(self) -> set[str]:
        own = [run for run in self.runs.values() if run.commit and run.branch == self.default_branch]
        return set(self.graph.first_parents(max(own, key=self.graph.order).commit)) if own else set()

    def _nearest(self, run: RunRecord, candidates: Candidates, by_date: list[RunRecord]) -> Reference | None:
        if not run.commit or not by_date:
            return None
        gaps = []

        def known_ancestors(start: str) -> Iterator[str]:
            for commit in self.graph.ancestors(start):
                yield commit
                if commit not in self.graph.commits:
                    gaps.append(commit)
                    return

        if nearest := next(
            candidates.along(known_ancestors(run.commit), self._main_line, run.commit, run.id), None
        ):
            return Reference(nearest)
        place = self.graph.order(run)
        older = (other for other in by_date if other.id < run.id and self.graph.order(other) < place)
        newest = next(older, None) if gaps else None
        return newest and Reference(newest, "chosen by date, as the ancestry was not stored")


class CloneAncestry:
    """Where the checkout stands to a branch. Git is asked once, as a run gates hundreds of workloads."""

    def __init__(self, history: History, branch: str, head: checkout.Checkout) -> None:
        self._lineage, self._branch, self._head = Lineage(history), branch, head
        self._shallow = checkout.is_shallow()
        self._ancestors = checkout.ancestors(head.commit) if head.commit else []
        tips = checkout.tips_of(branch)
        self._main_line = set(checkout.ancestors(*tips, first_parent=True))
        if tips and not self._shallow:
            on_branch = set(checkout.ancestors(*tips))
            self._ancestors = [commit for commit in self._ancestors if commit in on_branch]

    def references(self, verdicts: Iterable[tuple[str, str]]) -> Iterator[Reference]:
        """Nearest first, from the run id and the verdict of each result of one key."""
        runs, head = self._lineage.runs, self._head
        candidates = Candidates(
            ((runs[run], verdict) for run, verdict in verdicts if run in runs), self._branch
        )
        visible = list(candidates.along(self._ancestors, self._main_line, head.commit or ""))
        yield from map(Reference, visible)
        if head.commit and not self._shallow:
            return
        why = "this shallow clone hides the ancestry" if head.commit else no_commit(head)
        doubt = f"the newest commit of {self._branch} by its stored date, as {why}"
        seen = {run.id for run in visible}
        yield from (
            Reference(run, doubt) for run in candidates.by_date(self._lineage.graph) if run.id not in seen
        )


def no_commit(head: checkout.Checkout) -> str:
    return str(head.facts.get("git_error", "the repository has no commit"))
