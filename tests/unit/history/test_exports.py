import csv
import io
import json
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from prometheus_client import parser as prometheus
from prometheus_client.openmetrics import parser as openmetrics

from harness.results.records import Case, Verdict
from testkit.history_samples import PHYSICAL, VIRTUAL, failed_result, hil, model_result, store

ODD = '=1+1;"</script><b>\\ |`x` [a](b) @all\n# é'


@pytest.fixture
def stored(history, tmp_path):
    store(history, model_result("older"))
    labelled = model_result(board=PHYSICAL)
    for predicted, cycles in ((1, 10), (1, 10), (1, 10), (0, 14)):
        cpu = {"cycles": cycles}
        labelled.cases.append(Case(name="x", verdict=Verdict.PASS, cpu=cpu, label=1, predicted=predicted))
    labelled.metrics["npu_speedup"] = 31.5
    labelled.not_checked.append("stall cycles")
    odd = failed_result(tmp_path / "job.jsonl", ODD, replace(VIRTUAL, name="@board"))
    return store(history, labelled, odd, model_result(ODD, odd.board))


def test_github_benchmark_has_only_metrics_that_should_be_small(stored):
    entries = json.loads(hil("export", "--format", "github-benchmark"))
    values = {entry["name"]: (entry["value"], entry["unit"]) for entry in entries}
    assert len(values) == len(entries)
    assert values["fpga (physical)/kws/active_cycles"] == (100_000, "cycles")
    assert values["fpga (physical)/kws/top1_error_percent"] == (25, "percent")
    assert not any("speedup" in name or "older" in name for name in values)
    assert all(isinstance(entry.get(key, ""), str) for entry in entries for key in ("range", "extra"))


def test_bencher(stored):
    report = json.loads(hil("export", "--format", "bencher"))
    assert list(report) == ["fpga (physical)/kws", f"@board (virtual)/{ODD}"]
    assert report["fpga (physical)/kws"]["cycles"] == {"value": 10, "upper_value": 14}
    assert report["fpga (physical)/kws"]["npu_speedup"] == {"value": 31.5}


@pytest.mark.parametrize("parser", [openmetrics, prometheus])
def test_prometheus_reads_the_metrics(stored, parser):
    families = parser.text_string_to_metric_families(hil("export", "--format", "openmetrics"))
    samples = [sample for family in families for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert len(values) == len(samples)
    assert all(sample.timestamp is None for sample in samples)
    assert values["npu_hil_run_passed",] == 0
    assert values["npu_hil_workload_passed", "@board", "virtual", ODD] == 0  # though its repeat passed
    assert values["npu_hil_cycles", "fpga", "physical", "kws", "p99"] == 14
    assert values["npu_hil_layer_active_cycles", "fpga", "physical", "kws", "conv1", "measured"] == 25_000


def test_csv_holds_no_formula(stored):
    rows = list(csv.DictReader(io.StringIO(hil("export", "--format", "CSV"), newline="")))
    assert {(row["board"], row["workload"]) for row in rows} == {("fpga", "kws"), ("'@board", f"'{ODD}")}
    layer = next(row for row in rows if (row["layer"], row["figure"]) == ("conv1", "compute_cycles"))
    assert (layer["run"], layer["unit"], layer["measured"], layer["golden"]) == (
        stored,
        "cycles",
        "24000",
        "24000",
    )


def test_markdown_puts_the_failure_first_and_keeps_names_text(stored):
    html = MarkdownIt("commonmark").enable("table").render(hil("export", "--format", "markdown"))
    assert html.startswith("<h2>npu-hil: fail</h2>")
    assert html.index("conv1 is wrong") < html.index("<table>") < html.index("stall cycles")
    assert "<td><code>=1+1;&quot;&lt;/script&gt;&lt;b&gt;\\ |`x` [a](b) @all # é</code></td>" in html
    assert "<b>" not in html
    assert "<a " not in html
    assert html.count("<td") == 3 * 8


def test_an_unfinished_run_is_not_exported_as_a_pass(history):
    history.record(history.begin_run("pytest", {}), model_result())
    assert hil("export", "--format", "markdown").startswith("## npu-hil: incomplete")
    assert "\nnpu_hil_run_passed 0\n" in hil("export", "--format", "openmetrics")
