"""Stored runs as plain text: a list, one run, and two side by side."""

from collections.abc import Iterable, Iterator, Sequence

from harness.history.amounts import number
from harness.history.comparison import Change, Comparison
from harness.history.explanation import output_changes
from harness.history.records import RunRecord, remarks
from harness.history.sides import Side, paired_entries
from harness.history.store import History

_LISTED_INPUTS = 20
_MARKS = {"worse": "worse", "better": "better", "tolerated": "within its noise"}


def list_runs(history: History, runs: Sequence[RunRecord]) -> Iterator[str]:
    rows = [("run", "verdict", "passed", "commit", "branch", "boards", "labels")]
    for run in runs:
        results = history.results(run.id)
        passed = f"{sum(result.verdict == 'pass' for result in results)}/{len(results)}"
        boards = ", ".join(dict.fromkeys(result.key.place for result in results))
        rows.append((run.id, run.verdict, passed, run.revision, run.branch or "", boards, run.label_text))
    return _table(rows)


def show_run(history: History, run: RunRecord) -> Iterator[str]:
    yield run.heading
    yield f"command: {run.command}"
    yield from (f"{name}: {value}" for name, value in run.facts.items() if isinstance(value, str))
    for result in history.results(run.id):
        yield ""
        yield f"{result.key}: {result.verdict}"
        yield from (f"  {name}: {value}" for name, value in result.setup.items())
        yield from (f"  {line}" for line in remarks(result))
        rows = [
            (
                name,
                number(seen.value),
                number(seen.p99),
                "" if seen.golden is None else number(seen.golden),
            )
            for name, seen in result.metrics.items()
        ]
        if rows:
            yield from _table([("metric", "median", "p99", "golden"), *rows], "  ")


def show_comparison(before: Side, after: Side, layer_metric: str) -> Iterator[str]:
    yield f"from {before.title}"
    yield f"to   {after.title}"
    for pair in paired_entries(before.entries, after.entries):
        yield ""
        old, new = pair
        if old and new and (comparison := pair.comparison()):
            what = str(new.key) if old.key == new.key else f"{old.key} -> {new.key}"
            yield f"{what}: {old.verdict} -> {new.verdict}"
            for word, side, entry in (("from", before, old), ("to", after, new)):
                if entry.run and entry.run.heading != side.title:
                    yield f"  {word} {entry.run.heading}"
            yield from (f"  {line}" for line in new.problems)
            yield from _differences(comparison, layer_metric)
        elif alone := new or old:
            where = f"run {alone.run.id}" if alone.run else (after if new else before).title
            yield f"{alone.key}: only in {where}, so not compared"
            yield from (f"  {line}" for line in alone.problems)


def _differences(comparison: Comparison, layer_metric: str) -> Iterator[str]:
    yield from (f"  changed {line}" for line in (*comparison.setup, *comparison.edits))
    if comparison.before.digests or comparison.after.digests:
        yield from (f"  {line}" for line in output_changes(comparison, _LISTED_INPUTS))
    rows = [
        (each.name, each.text, _mark(each)) for each in comparison.metrics.values() if each.status != "same"
    ]
    yield from _table(rows, "  ")
    yield f"  {len(comparison.metrics) - len(rows)} metrics are the same"
    if comparison.operators:
        layers = [
            (each.name, each.text, "" if each.status != "not compared" else ", ".join(pair.edits))
            for pair, each in zip(comparison.operators, comparison.by_operator(layer_metric), strict=True)
            if each.exists
        ]
        yield from _table([("operator", layer_metric, ""), *layers], "  ")


def _mark(change: Change) -> str:
    if change.before is None or change.after is None:
        return "only one side has it"
    return _MARKS.get(change.status) or f"not compared: {change.remark}"


def _table(rows: Sequence[Iterable[str]], indent: str = "") -> Iterator[str]:
    """Never cut or wrapped, so that ids can be copied and lines can be searched."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield indent + "  ".join(map(str.ljust, row, widths)).rstrip()
