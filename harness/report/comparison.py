"""The JSON of `hil compare`."""

import json
from pathlib import Path
from typing import Any

from harness.errors import as_input_error
from harness.history.comparison import Change, Comparison
from harness.history.records import OPERATOR_METRICS
from harness.history.sides import Pair, Side, SideEntry, paired_entries
from harness.report.json_report import SCHEMA

Record = dict[str, Any]


def write_comparison(path: Path, before: Side, after: Side, counter: str) -> None:
    pairs = [_pair(pair, counter) for pair in paired_entries(before.entries, after.entries)]
    document = {
        "schema": SCHEMA,
        "verdict": "compared",
        "from": before.title,
        "to": after.title,
        "pairs": pairs,
    }
    with as_input_error(path):
        path.write_text(json.dumps(document, indent=1, default=lambda scalar: scalar.item()) + "\n")


def _pair(pair: Pair, counter: str) -> Record:
    comparison = pair.comparison()
    sides = {"before": pair.before and _entry(pair.before), "after": pair.after and _entry(pair.after)}
    return sides | (_differences(comparison, counter) if comparison else {})


def _entry(entry: SideEntry) -> Record:
    return entry.key._asdict() | {
        "run": entry.run and entry.run.id,
        "verdict": entry.verdict,
        "problems": entry.problems,
        "setup": entry.snapshot.setup,
    }


def _differences(comparison: Comparison, counter: str) -> Record:
    columns = {name: comparison.by_operator(name) for name in (*OPERATOR_METRICS, counter)}
    return {
        "figures": {name: _change(each) for name, each in comparison.metrics.items()},
        "operators": [
            {
                "name": pair.name,
                "layers_before": pair.before.layers,
                "layers_after": pair.after.layers,
                "changed": pair.edits,
                "figures": {
                    name: _change(column[row]) for name, column in columns.items() if column[row].exists
                },
            }
            for row, pair in enumerate(comparison.operators)
        ],
        "shared_inputs": len(comparison.shared_inputs),
        "first_changed_layer": comparison.first_changed_layer,
        "changed_inputs": [
            {
                "name": new.name,
                "label": new.label,
                "predicted_before": old.predicted,
                "predicted_after": new.predicted,
                "first_changed_layer": layer,
            }
            for old, new, layer in comparison.changed_inputs
        ],
    }


def _change(change: Change) -> Record:
    record = {
        "before": change.before,
        "after": change.after,
        "percent": change.percent,
        "status": change.status,
    }
    return record | ({"remark": change.remark} if change.remark else {})
