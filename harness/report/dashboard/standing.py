"""How a workload stands on a branch, and when a red result or an unfinished run stops being news."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from harness.history.records import INCOMPLETE, Result, RunRecord, is_regression
from harness.history.references import Lineage
from harness.report.dashboard.findings import words_of
from harness.report.dashboard.runs import Runs
from harness.results.records import Verdict

AGE_LIMIT = timedelta(days=14)
# The most urgent first.
CAUSES = ("wrong values", "failed check", "regression", "error", "did not finish", "not run")
_CHECKS = ("test", "doctor")  # a test's own assertion, and the checks of the bench
# They differ from one CI job to the next, and do not change what is tested.
_INCIDENTAL_OPTIONS = ("--label", "--hil-label", "--json", "--hil-json", "--junitxml", "--junit-xml")


class Standing(NamedTuple):
    result: Result  # the one that speaks for the branch
    first_red: Result | None = None
    last_pass: Result | None = None
    newer: Result | None = None  # which could not tell whether the failure is still there


def standing_of(own: Sequence[Result], runs: Mapping[str, RunRecord]) -> Standing:
    """From one branch's results of one key, in the order of their commits. Only a pass clears a failure."""
    clean = {runs[result.run_id].commit: result for result in own if not runs[result.run_id].dirty}
    broken = {commit for commit, result in clean.items() if commit and result.verdict is Verdict.FAIL}
    # Changes that were not committed do not mend a commit.
    own = [each for each in own if not (runs[each.run_id].dirty and runs[each.run_id].commit in broken)]
    red = [*takewhile(lambda result: result.verdict is not Verdict.PASS, reversed(own))]
    if not red:
        return Standing(own[-1])
    shown = next((result for result in red if result.verdict is Verdict.FAIL), red[0])
    last_pass = own[-len(red) - 1] if len(red) < len(own) else None
    return Standing(shown, red[-1], last_pass, None if shown is red[0] else red[0])


def cause_of(result: Result) -> str:
    if result.verdict is not Verdict.FAIL:
        return result.verdict
    if result.kind.name in _CHECKS:
        return "failed check"
    findings = result.details.get("findings", ())
    # The gate also fails a model that gives other outputs than before, or is right less often.
    slower = [f for f in findings if is_regression(f) and not _is_about_values(f["summary"])]
    return "regression" if findings and len(slower) == len(findings) else "wrong values"


def _is_about_values(summary: str) -> bool:
    return any(words in summary for words in ("other outputs", ": top1_percent ", ": auc "))


class Ageing:
    """Made once `runs` has all its results."""

    def __init__(self, runs: Runs, lineage: Lineage, home: str | None) -> None:
        self._runs, self._home = runs, home
        self._by_time = sorted(runs.ordered, key=lambda run: run.id)
        tests = (run for run in self._by_time if not run.facts.get("bench_check"))
        passes = [run for run in tests if run.verdict == Verdict.PASS]
        self._last_pass_on = {key.place: run for run in passes for key, _ in runs.verdicts(run)}
        self._last_pass_of = {run.branch: run for run in passes}
        self._ancestors = cache(lambda commit: set(lineage.graph.ancestors(commit)))

    def reason(self, run: RunRecord, place: str | None = None, home_pass: RunRecord | None = None) -> str:
        """Why this run is no longer news, if so. `home_pass` is the workload's on the default branch."""
        later = self._last_pass_on.get(place or "")
        if words_of(run.command)[:2] == ["hil", "replay"] and later and later.id > run.id:
            return "a replay, and the board has passed a run since"
        if run.branch != self._home and home_pass and self._is_merged(run, home_pass):
            return f"merged into {self._home}, where it passes"
        # A default branch that nobody has run since stays red, however busy the others are.
        clock = self._last_pass_of.get(run.branch) if run.branch == self._home else self._by_time[-1]
        if clock and datetime.fromisoformat(clock.started) - datetime.fromisoformat(run.started) > AGE_LIMIT:
            return f"not run again for over {AGE_LIMIT.days} days"
        return ""

    def _is_merged(self, run: RunRecord, into: RunRecord) -> bool:
        moved_on = into.id > run.id and into.commit not in (None, run.commit)
        return moved_on and not run.dirty and run.commit in self._ancestors(into.commit)

    def unfinished_runs(self) -> Iterator[RunRecord]:
        """Those that were killed, or are red with no red result, until the same job has run to its end.

        Nobody knows what such a run would have tested, so only its own command makes up for it.
        """
        covered: dict[tuple[str | None, ...], set[object]] = {}
        for run in reversed(self._by_time):
            results = self._runs.verdicts(run)
            job, keys = (run.branch, *_job_words(run.command)), {key for key, _ in results}
            explained = any(verdict in (Verdict.FAIL, Verdict.ERROR) for _, verdict in results)
            broken = run.verdict == INCOMPLETE or not (run.verdict == Verdict.PASS or explained)
            if broken and not (job in covered and keys <= covered[job]):
                yield run
            covered.setdefault(job, set()).update(keys)  # of several that broke off, the newest is listed


def _job_words(command: str) -> list[str]:
    words = words_of(command)
    return [
        word
        for word, before in zip(words, ["", *words], strict=False)
        if before not in _INCIDENTAL_OPTIONS and word.partition("=")[0] not in _INCIDENTAL_OPTIONS
    ]
