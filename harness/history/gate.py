"""Fails a workload with worse metrics or other outputs than its baseline or a branch's last good run."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError
from harness.history.amounts import change
from harness.history.checkout import current_checkout, known_branches
from harness.history.comparison import Comparison, Shift, Snapshot, compare, layer_shifts
from harness.history.digests import ChangedInput, changed_inputs, digests_of
from harness.history.namesakes import Match, Setup, match
from harness.history.records import Key, Result, setup_changes
from harness.history.summary import key_of, layers_of, metrics_of, setup_of
from harness.results.metrics import GATED, LAYER_METRICS, METRICS
from harness.results.records import Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.userfiles import unknown_name

if TYPE_CHECKING:
    from harness.history.store import History

REMEMBERED_RUNS = 30
_NAMED_LAYERS = 3  # in the summary
_LISTED_LAYERS = _LISTED_INPUTS = 8
_USUAL_CAUSES = ("bitstream", "model", "toolchain", "commit")


@dataclass(frozen=True)
class GateOptions:
    """Refuses a mistake when it is made, so before any board is touched."""

    baseline: Path | None = None
    update_baseline: bool = False
    against_branch: str | None = None
    threshold_percent: float = 0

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


def apply_gate(result: WorkloadResult, options: GateOptions, history: History) -> None:
    """Adds a finding for each regression, and says what was and was not compared."""
    if not (options.baseline or options.against_branch) or not result.kind.gated:
        return
    if result.verdict is not Verdict.PASS:
        left = "the baseline was not updated" if options.update_baseline else "nothing was compared"
        result.not_checked.append(f"regressions: {left}, as the workload did not pass")
        return
    layers = {layer.name: layer.counts for layer in layers_of(result)}
    now = Snapshot(setup_of(result), metrics_of(result), layers, digests_of(result))
    if not now.metrics.keys() & set(GATED):
        result.not_checked.append("regressions: the workload has no metrics to compare")
        return
    if options.against_branch:
        _against_branch(result, now, options, history)
    if options.baseline:
        _against_file(result, now, options.baseline, options, history)


def _with_commit(now: Snapshot) -> Snapshot:
    """Git is asked only when the answer is needed, as a run gates hundreds of workloads."""
    commit, _, dirty = current_checkout()
    return now._replace(setup=now.setup | {"commit": commit + "+" * dirty}) if commit else now


def _check_branch(name: str) -> None:
    """A mistyped branch has no runs, so every run against it would pass."""
    from harness.history.store import History, default_path

    known = known_branches()
    if name not in known and default_path().exists():
        with History(default_path()) as history:
            known |= history.branches()
    if name not in known:
        problem = unknown_name("branch", name, known)
        raise InputError(f"neither git nor the history has the branch to compare with: {problem}")


def _good_results(history: History, key: Key, branch: str | None, now: Setup) -> tuple[Match, list[Result]]:
    """The latest of those that are most surely this workload's, newest first."""
    found: defaultdict[Match, list[Result]] = defaultdict(list)
    for result in history.good_results(key, branch):
        how = match(result.setup, now, Path())
        found[Match.SAME_FILE if how is Match.SAME_MODEL and "file" not in result.setup else how].append(
            result
        )
        if len(found.get(Match.SAME_FILE, ())) == REMEMBERED_RUNS:
            break
    best = min(found, default=Match.OTHER)
    return best, [] if best is Match.OTHER else found[best][:REMEMBERED_RUNS]


def _against_branch(result: WorkloadResult, now: Snapshot, options: GateOptions, history: History) -> None:
    branch = options.against_branch
    how, good = _good_results(history, key_of(result), branch, now.setup)
    if not good:
        result.not_checked.append(
            f"regressions: branch {branch} has no good run of {_subject(result)} from a clean work tree"
        )
        return
    references = [Snapshot.of(each) for each in reversed(good)]
    if commit := history.commit_of(good[0].run_id):
        references[-1] = references[-1]._replace(setup=good[0].setup | {"commit": commit})
    result.notes.append(f"the last good run of {branch} is {good[0].run_id}")
    _judge(result, now, references, references, f"branch {branch}", options, how)
    with_digests = (
        snapshot._replace(digests=history.digests(each))
        for snapshot, each in zip(reversed(references), good, strict=True)
    )
    _judge_outputs(result, now, with_digests, f"branch {branch}")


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
        outcome = "updated" if update_baseline(path, key, _with_commit(now)) else "already up to date"
        result.notes.append(f"baseline {path} {outcome}")
        return
    entries = {match(entry.setup, now.setup, folder): entry for entry in read_baseline(path).get(key, ())}
    if (how := min(entries, default=Match.OTHER)) is Match.OTHER:
        result.not_checked.append(f"regressions: baseline {path} has no entry for {_subject(result)}")
        return
    past = [Snapshot.of(each) for each in reversed(_good_results(history, key, None, in_history)[1])]
    _judge(result, now, [entries[how]], past, f"baseline {path}", options, how)
    _judge_outputs(result, now, [entries[how]], f"baseline {path}")


def _subject(result: WorkloadResult) -> str:
    key = key_of(result)
    return str(key._replace(workload=result.source or key.workload))


def _judge(
    result: WorkloadResult,
    now: Snapshot,
    references: list[Snapshot],
    past: list[Snapshot],
    source: str,
    options: GateOptions,
    how: Match,
) -> None:
    comparison = compare(
        references,
        now,
        kind=result.kind,
        board_kind=result.board.kind,
        past=past,
        threshold_percent=options.threshold_percent,
    )
    result.not_checked += [f"regressions: {gap}" for gap in comparison.gaps]
    if comparison.worse:
        result.findings.append(_regression(comparison, references[-1], _with_commit(now), source))
    elif how is Match.POSSIBLE:
        result.not_checked.append(
            f"regressions: what {source} has under the name {result.name} may be another workload's; "
            "this one is no worse than that"
        )
    elif comparison.compared:
        result.notes.append(f"no regression in {comparison.compared} metrics against {source}")
    if comparison.better and how is not Match.POSSIBLE:
        changed = (
            "" if references[-1].setup.get("model") == now.setup.get("model") else "the model has changed; "
        )
        result.notes.append(f"{changed}better than {source}: {'; '.join(map(_describe, comparison.better))}")


def _judge_outputs(
    result: WorkloadResult, now: Snapshot, references: Iterable[Snapshot], source: str
) -> None:
    """One model must give the same outputs for the same inputs. `references` are newest first."""
    if not now.digests:
        return
    gap = f"{source} has another model"
    for before in references:
        if before.setup.get("model") != now.setup.get("model"):
            continue
        same_outputs = before.setup.get("outputs") == now.setup["outputs"]
        same_inputs = "inputs" in now.setup and before.setup.get("inputs") == now.setup["inputs"]
        common = len(now.digests.keys() & before.digests.keys())
        changed = changed_inputs(before.digests, now.digests, list(before.layers), list(now.layers))
        if changed or (same_inputs and not same_outputs):
            result.findings.append(_other_outputs(changed, common, before, _with_commit(now), source))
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


def _other_outputs(
    changed: list[ChangedInput], common: int, before: Snapshot, now: Snapshot, source: str
) -> Finding:
    details = [
        new.name
        + (
            f": class {old.predicted} -> {new.predicted}"
            if old.predicted != new.predicted
            else ": same class"
        )
        + (f"; {layer} is the first layer that differs" if layer else "")
        for old, new, layer in changed[:_LISTED_INPUTS]
    ]
    details += [f"and {len(changed) - _LISTED_INPUTS} more"] * (len(changed) > _LISTED_INPUTS)
    details += [f"changed {line}" for line in setup_changes(before.setup, now.setup)]
    which = f"{len(changed):,} of {common:,}" if changed else f"some after the first {common:,}"
    summary = f"regression against {source}: the same model gives other outputs for the same inputs ({which})"
    return Finding(summary=summary, details=details)


def _regression(comparison: Comparison, before: Snapshot, now: Snapshot, source: str) -> Finding:
    details: list[str] = []
    blamed: list[str] = []
    for shift in comparison.worse:
        details.append(_describe(shift))
        causes = _layers_behind(shift.name, before, now)
        blamed = blamed or [cause.name for cause in causes]
        if shift.name in LAYER_METRICS:
            details += [f"  layer {_describe(cause)}" for cause in causes[:_LISTED_LAYERS]]
            details += [f"  and {len(causes) - _LISTED_LAYERS} more"] * (len(causes) > _LISTED_LAYERS)
    details += [f"changed {line}" for line in setup_changes(before.setup, now.setup)]
    if same := [part for part in _USUAL_CAUSES if now.setup.get(part, "") == before.setup.get(part)]:
        details.append(f"unchanged: {', '.join(same)}")
    first, *others = comparison.worse
    summary = f"regression against {source}: {_describe(first)}"
    if others:
        summary += f", also {', '.join(shift.name for shift in others)}"
    if blamed:
        more = f" and {len(blamed) - _NAMED_LAYERS} more" if len(blamed) > _NAMED_LAYERS else ""
        summary += f"; in layer{'s' * (len(blamed) > 1)} {', '.join(blamed[:_NAMED_LAYERS])}{more}"
    return Finding(summary=summary, details=details)


def _layers_behind(metric: str, before: Snapshot, now: Snapshot) -> list[Shift]:
    """The layers that rose, most first, less those too small to matter beside the first."""
    if not (before.layers and now.layers):
        return []
    counter = "active_cycles" if METRICS[metric].poll_cycles else metric
    shifts = layer_shifts(counter, before.layers, now.layers)
    rises = sorted((s for s in shifts if s.after > s.before), key=lambda s: s.before - s.after)
    return [s for s in rises if (s.after - s.before) * 20 >= rises[0].after - rises[0].before]


def _describe(shift: Shift) -> str:
    return f"{shift.name} {change(shift.before, shift.after)}"
