"""The table of metrics is whole, and one line of it is all that a new metric needs."""

import csv
import io
import re
from pathlib import Path

import harness
from harness.history import comparison
from harness.history.comparison import Snapshot, compare
from harness.history.records import Key, Measurement, Result, RunRecord, named_counts
from harness.npu.result import NO_COUNTS
from harness.report.exports import WRITERS
from harness.results.metrics import METRICS, Metric
from harness.workloads.models import MODEL


def snapshot(**values):
    return Snapshot({}, {name: Measurement(value, value, value) for name, value in values.items()}, {})


def units_in_csv(**values):
    run = RunRecord("1", "2026-01-01T00:00:00+00:00", "hil", None, None, False, {}, "pass")
    result = Result("1", Key("a", "virtual", "b"), "model", "pass", 0, {}, snapshot(**values).metrics, [], {})
    return {row["figure"]: row["unit"] for row in csv.DictReader(io.StringIO(WRITERS["csv"](run, [result])))}


def test_every_metric_that_the_code_names_has_a_line():
    named = set(named_counts(NO_COUNTS))
    for path in Path(harness.__file__).parent.rglob("*.py"):
        text = path.read_text()
        named.update(re.findall(r'metrics\["(\w+)"\]', text))
        for entries in re.findall(r"(?:metrics ?\|?=|def metrics\(.*?return) ?\{(.*?)\}", text, re.DOTALL):
            named.update(re.findall(r'(?<![\w}])"(\w+)":', entries))
    assert {"npu_speedup", "image_bytes"} <= named
    assert named - METRICS.keys() == set()


def test_a_unit_comes_from_the_table_and_not_from_the_name():
    units = units_in_csv(read_latency=12, core_hz=1, later_bytes=1)
    assert units == {"read_latency": "cycles", "core_hz": "hertz", "later_bytes": ""}


def test_a_new_line_is_gated_in_its_direction_and_exported(monkeypatch):
    monkeypatch.setitem(METRICS, "rate", Metric("rate", "frames", better="higher", gated=True))
    monkeypatch.setattr(comparison, "GATED", ("rate",))  # derived from the table at import
    found = compare([snapshot(rate=30)], snapshot(rate=29), kind=MODEL, board_kind="virtual")
    assert [shift.name for shift in found.worse] == ["rate"]
    assert units_in_csv(rate=30) == {"rate": "frames"}
