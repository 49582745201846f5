"""Puts a comparison into words: what got worse, in which layers and for which inputs, and what changed."""

from collections.abc import Sequence

from harness.history.comparison import Comparison
from harness.history.records import OPERATOR_METRICS
from harness.results.records import Finding

_NAMED = 3  # layers or inputs, in a summary
_LISTED = 8
_USUAL_CAUSES = ("bitstream", "driver", "model", "toolchain", "commit")
_ACCURACY = "top1_percent"


def regression(comparison: Comparison, source: str) -> Finding:
    details: list[str] = []
    edits = {pair.name: pair.edits for pair in comparison.operators}
    for change in comparison.worse:
        details.append(str(change))
        if change.name == _ACCURACY:
            details += [f"  {line}" for line in output_changes(comparison)]
        elif change.name in OPERATOR_METRICS:
            details += [
                f"  {line}" for line in _few([f"layer {c}" for c in comparison.operators_behind(change.name)])
            ]
    causes = next(filter(None, (comparison.operators_behind(each.name) for each in comparison.worse)), [])
    behind = tuple(f" in {cause.name}" for cause in causes)
    likeliest_first = sorted(comparison.edits, key=lambda line: not line.endswith(behind))
    details += _few([f"changed {line}" for line in likeliest_first])
    details += [f"changed {line}" for line in comparison.setup]
    before, after = comparison.before.setup, comparison.after.setup
    if same := [part for part in _USUAL_CAUSES if after.get(part, "") == before.get(part)]:
        details.append(f"unchanged: {', '.join(same)}")
    # Wrong answers matter more than slow ones, and a layer that only got slower is not their cause.
    first, *others = sorted(comparison.worse, key=lambda change: change.name != _ACCURACY)
    summary = f"regression against {source}: {first}"
    if first.name == _ACCURACY:
        if lost := [each.after.name for each in comparison.changed_inputs if each.lost]:
            summary += f"; now wrong: {_names(lost)}"
        if layer := comparison.first_changed_layer:
            summary += f"; bytes first change in layer {layer}"
    if others:
        summary += f"{';' if first.name == _ACCURACY else ','} also {', '.join(each.name for each in others)}"
    if causes and first.name != _ACCURACY:
        summary += f"; in layer{'s' * (len(causes) > 1)} {_names([cause.name for cause in causes])}"
        if 0 < len(edited := edits[causes[0].name]) <= _NAMED:
            summary += f" ({', '.join(edited)}{f' in {causes[0].name}' * (len(causes) > 1)})"
    return Finding(summary=summary, details=details)


def other_outputs(comparison: Comparison, source: str) -> Finding:
    changed, common = comparison.changed_inputs, len(comparison.shared_inputs)
    details = _few([str(each) for each in changed]) + _few([f"changed {line}" for line in comparison.edits])
    details += [f"changed {line}" for line in comparison.setup]
    which = f"{len(changed):,} of {common:,}" if changed else f"some after the first {common:,}"
    summary = f"regression against {source}: the same model gives other outputs for the same inputs ({which})"
    return Finding(summary=summary, details=details)


def output_changes(comparison: Comparison, listed: int = _LISTED) -> list[str]:
    """Which inputs flipped and where the bytes first change, or why that is not known."""
    if not (comparison.before.digests and comparison.after.digests):
        return ["inputs were not compared: one side did not record them"]
    changed, common = comparison.changed_inputs, len(comparison.shared_inputs)
    if not common:
        return ["inputs were not compared: the two sides share none"]
    if not changed:
        return [f"all {common:,} shared inputs give the same outputs"]
    flipped = [each for each in changed if each.flipped]
    lines = [
        f"{len(changed):,} of {common:,} shared inputs give other outputs, and {len(flipped):,} another class"
    ]
    if layer := comparison.first_changed_layer:
        lines.append(f"{layer} is the first layer whose bytes changed")
    if skipped := _not_comparable(comparison):
        lines.append(f"bytes were not compared in {_names(skipped)}, which the two plans do not have alike")
    return lines + _few([str(each) for each in flipped or changed], listed)


def _not_comparable(comparison: Comparison) -> list[str]:
    """The operators before the first changed layer whose bytes may have changed unseen."""
    names = []
    for pair in comparison.operators:
        if comparison.first_changed_layer in pair.after.layers:
            break
        names += [] if pair.matching_layers else [pair.name]
    return names


def _few(lines: list[str], most: int = _LISTED) -> list[str]:
    return lines[:most] + [f"and {len(lines) - most:,} more"] * (len(lines) > most)


def _names(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
