"""A slower memory, followed from `hil run` through the gate and the history to an export and the site."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import yaml

from harness.bench.benchfile import BUILT_IN
from testkit.benches import DIGITS
from testkit.history_samples import commit, hil

HIL = Path(sys.executable).with_name("hil")


def run_with_memory(latency, rtl_revision, *flags):
    """The bench file states the latency too, so the board agrees with its golden values."""
    bench = yaml.safe_load(BUILT_IN.read_text())
    resources = bench["targets"]["virtual"]["resources"]
    resources["NpuBoard"] |= {"memory_latency": {"read": latency, "write": 1}, "rtl_revision": rtl_revision}
    resources["VirtualBoard"] = {"read_latency": latency}
    Path("boards.yaml").write_text(yaml.safe_dump(bench, sort_keys=False))
    command = [
        HIL,
        "run",
        DIGITS,
        "--random",
        "2",
        "--baseline",
        "baseline.json",
        "--json",
        "run.json",
        *flags,
    ]
    status = subprocess.run(command, timeout=300).returncode
    return status, json.loads(Path("run.json").read_text())


def test_a_regression_that_agrees_with_the_golden_values_is_caught_and_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old = commit(tmp_path)[:10]
    assert run_with_memory(1, "r1", "--update-baseline")[0] == 0
    new = commit(tmp_path)[:10]
    status, report = run_with_memory(20, "r2", "--against-branch", "main", "--label", "lab=north")

    assert (status, report["verdict"]) == (1, "fail")
    assert {case["verdict"] for case in report["cases"]} == {"pass"}
    by_branch, by_file = (finding["summary"] for finding in report["findings"])
    assert by_branch.startswith("regression against branch main")
    assert by_file.startswith("regression against baseline baseline.json: active_cycles")
    assert "in layers depthwise_conv_2d_1, conv_2d_0" in by_file

    assert f"{new}  main    virtual (virtual)  lab=north" in hil("history")
    assert "changed rtl: r1 -> r2" in hil("history", "compare", old, new)
    assert f"changed commit: {old} -> {new}" in hil("export", "--format", "markdown")
    row = next(csv.DictReader(hil("export", "--format", "csv").splitlines()))
    cycles = str(report["cases"][0]["counters"]["active_cycles"])
    assert (row["figure"], row["measured"], row["golden"]) == ("active_cycles", cycles, cycles)

    hil("dashboard", "--out", "site")
    overview = Path("site/index.html").read_text()
    assert all(text in overview for text in ("regression against branch main", "new rtl", new))
