"""Fails a workload with worse metrics or other outputs than its baseline or its nearest good ancestor."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.errors import InputError
from harness.history.checkout import Checkout, current_checkout, known_branches
from harness.history.comparison import Comparison, Snapshot, compare
from harness.history.explanation import other_outputs, regression
from harness.history.namesakes import Match, Setup, match
from harness.history.records import Result
from harness.history.references import CloneAncestry
from harness.history.store import History, default_path
from harness.history.summary import key_of, snapshot_of
from harness.results.metrics import GATED
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult
from harness.userfiles import unknown_name

REMEMBERED_RUNS = 30


@dataclass(frozen=True)
class GateOptions:
    """Refuses a mistake when it is made, so before any board is touched."""

    baseline: Path | None = None
    update_baseline: bool = False
    against_branch: str | None = None
    threshold_percent: float = 0
    _ancestries: dict[Path, CloneAncestry] = field(default_factory=dict, init=False, compare=False)

    def __post_init__(self) -> None:
        if not 0 <= self.threshold_percent < float("inf"):
            raise InputError(f"the threshold must be a percentage of 0 or more, not {self.threshold_percent}")
        if self.update_baseline and not self.baseline:
            raise InputError("updating the baseline needs a baseline file to write")
        if self.against_branch == "":
            raise InputError("the name of the branch to compare with is empty")
        if self.threshold_percent and not (self.baseline or self.against_branch):
            raise InputError("a threshold needs a baseline file or a branch to compare with")
        if self.baseline and self.baseline.exists():
            from harness.history.baseline import read_baseline

            read_baseline(self.baseline)
        elif self.baseline and not self.update_baseline:
            raise InputError(f"{self.baseline}: no such baseline; a run that updates the baseline writes it")
        if self.against_branch:
            _check_branch(self.against_branch)

    @cached_property
    def checkout(self) -> Checkout:
        return current_checkout()

    def ancestry(self, history: History) -> CloneAncestry:
        if history.path not in self._ancestries:
            self._ancestries[history.path] = CloneAncestry(history, self.against_branch or "", self.checkout)
        return self._ancestries[history.path]


def apply_gate(result: WorkloadResult, options: GateOptions, history: History) -> None:
    """Adds a finding for each regression, and says what was and was not compared."""
    if not (options.baseline or options.against_branch) or not result.kind.gated:
        return
    if result.verdict is not Verdict.PASS:
        left = "the baseline was not updated" if options.update_baseline else "nothing was compared"
        result.not_checked.append(f"regressions: {left}, as the workload did not pass")
        return
    now = snapshot_of(result)
    if commit := options.checkout.commit:
        now.setup["commit"] = commit + "+" * options.checkout.dirty
    if not now.metrics.keys() & set(GATED):
        result.not_checked.append("regressions: the workload has no metrics to compare")
        return
    if options.against_branch:
        _against_branch(result, now, options, history)
    if options.baseline:
        _against_file(result, now, options.baseline, options, history)


def _check_branch(name: str) -> None:
    """A mistyped branch has no runs, so every run against it would pass."""
    known = known_branches()
    if name not in known and default_path().exists():
        with History(default_path()) as history:
            known |= history.branches()
    if name not in known:
        problem = unknown_name("branch", name, known)
        raise InputError(f"neither git nor the history has the branch to compare with: {problem}")


def _most_alike(results: Iterable[Result], now: Setup) -> tuple[Match, list[Result]]:
    """The first of those that are most surely this workload's."""
    found: defaultdict[Match, list[Result]] = defaultdict(list)
    for result in results:
        how = match(result.setup, now, Path())
        named = how is Match.SAME_MODEL and "file" not in result.setup
        found[Match.SAME_FILE if named else how].append(result)
        if len(found.get(Match.SAME_FILE, ())) == REMEMBERED_RUNS:
            break
    best = min(found, default=Match.OTHER)
    return best, [] if best is Match.OTHER else found[best][:REMEMBERED_RUNS]


def _against_branch(result: WorkloadResult, now: Snapshot, options: GateOptions, history: History) -> None:
    key, source = key_of(result), f"branch {options.against_branch}"
    references = {each.run.id: each for each in options.ancestry(history).references(history.verdicts(key))}
    how, good = _most_alike((each for run in references for each in history.passes(key, run)), now.setup)
    if not good:
        result.not_checked.append(
            f"regressions: {source} has no good run of {_subject(result)} "
            "from a clean work tree, at this commit or an ancestor"
        )
        return
    nearest = references[good[0].run_id]
    result.compared_with = {"run": nearest.run.id, "doubt": nearest.doubt}
    result.notes.append(f"the reference on {options.against_branch} is {nearest}")
    line = [*map(Snapshot.of, reversed(good[1:])), history.snapshot(good[0], nearest.run)]
    _judge(result, _compare(result, line, now, line, options), source, how)
    _judge_outputs(
        result, now, (history.snapshot(each, references[each.run_id].run) for each in good), source
    )


def _compare(
    result: WorkloadResult,
    references: list[Snapshot],
    now: Snapshot,
    past: list[Snapshot],
    options: GateOptions,
) -> Comparison:
    kind, board_kind, threshold = result.kind, result.board.kind, options.threshold_percent
    return compare(references, now, kind=kind, board_kind=board_kind, past=past, threshold_percent=threshold)


def _against_file(
    result: WorkloadResult, now: Snapshot, path: Path, options: GateOptions, history: History
) -> None:
    from harness.history.baseline import read_baseline, update_baseline

    key, folder, in_history = key_of(result), path.resolve().parent, now.setup
    if result.source:
        now = now._replace(setup=now.setup | {"file": os.path.relpath(result.source, folder)})
    if options.update_baseline and result.verdict is not Verdict.PASS:
        result.not_checked.append("regressions: the baseline was not updated, as the workload did not pass")
        return
    if options.update_baseline:
        outcome = "updated" if update_baseline(path, key, now) else "already up to date"
        result.notes.append(f"baseline {path} {outcome}")
        return
    entries = {match(entry.setup, now.setup, folder): entry for entry in read_baseline(path).get(key, ())}
    if (how := min(entries, default=Match.OTHER)) is Match.OTHER:
        result.not_checked.append(f"regressions: baseline {path} has no entry for {_subject(result)}")
        return
    past = [Snapshot.of(each) for each in reversed(_most_alike(history.passes(key), in_history)[1])]
    _judge(result, _compare(result, [entries[how]], now, past, options), f"baseline {path}", how)
    _judge_outputs(result, now, [entries[how]], f"baseline {path}")


def _subject(result: WorkloadResult) -> str:
    key = key_of(result)
    return str(key._replace(workload=result.source or key.workload))


def _judge(result: WorkloadResult, comparison: Comparison, source: str, how: Match) -> None:
    for each in comparison.metrics.values():
        if each.name in GATED and each.remark:
            prefix = f"{each.name} was not compared: " * (each.status == "not compared")
            result.not_checked.append(f"regressions: {prefix}{each.remark}")
    if comparison.worse:
        result.findings.append(regression(comparison, source))
    elif how is Match.POSSIBLE:
        result.not_checked.append(
            f"regressions: what {source} has under the name {result.name} may be another workload's; "
            "this one is no worse than that"
        )
    elif compared := len(comparison.gated("same", "tolerated", "better")):
        result.notes.append(f"no regression in {compared} metrics against {source}")
    if comparison.better and how is not Match.POSSIBLE:
        same_model = comparison.before.setup.get("model") == comparison.after.setup.get("model")
        changed = "" if same_model else "the model has changed; "
        result.notes.append(f"{changed}better than {source}: {'; '.join(map(str, comparison.better))}")


def _judge_outputs(
    result: WorkloadResult, now: Snapshot, references: Iterable[Snapshot], source: str
) -> None:
    """One model must give the same outputs for the same inputs. `references` are nearest first."""
    if not now.digests:
        return
    gap = f"{source} has another model"
    for before in references:
        if before.setup.get("model") != now.setup.get("model"):
            continue
        comparison = Comparison(before, now, {})
        same_outputs = before.setup.get("outputs") == now.setup["outputs"]
        same_inputs = "inputs" in now.setup and before.setup.get("inputs") == now.setup["inputs"]
        common = len(comparison.shared_inputs)
        if comparison.changed_inputs or (same_inputs and not same_outputs):
            result.findings.append(other_outputs(comparison, source))
        elif common and common < len(now.digests) and not same_outputs:
            result.not_checked.append(
                f"regressions: the outputs of only {common:,} of the inputs were compared: "
                f"{source} has no others"
            )
        if common or same_inputs or same_outputs:
            return
        gap = (
            f"{source} has other inputs"
            if before.digests
            else f"they differ, but {source} does not record its inputs; renew it"
        )
    result.not_checked.append(f"regressions: outputs were not compared: {gap}")
