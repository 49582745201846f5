"""Each --hil-* option, by what it does. A run is a process, so one run serves several options."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness.history.store import History
from harness.options import offered_by
from testkit.benches import virtual_target, write_bench
from testkit.pytest_runs import run_pytest

DIGITS = {"name": "digits", "model": "builtin:digits", "limit": 2}
ABSENT = {"name": "absent", "model": "$HIL_DATA/no-such.tflite", "random": 1}
ON_A = ("--hil-board", "a")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two boards, in a clean work tree on the branch `trunk`."""
    folder = tmp_path_factory.mktemp("project")
    write_bench(folder, a=virtual_target(), b=virtual_target())
    (folder / "workloads.yaml").write_text(yaml.safe_dump({"workloads": [DIGITS]}))
    (folder / "other.yaml").write_text(yaml.safe_dump({"workloads": [DIGITS, ABSENT]}))
    (folder / "test_board.py").write_text("from harness.suite.models import *\n")
    (folder / ".gitignore").write_text("*\n")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-qb", "trunk"], cwd=folder, check=True)
    subprocess.run([*git, "commit", "-qm", "Start", "--allow-empty"], cwd=folder, check=True)
    return folder


def run(folder, *options):
    return run_pytest(folder, "--lg-env", "boards.yaml", *options)


@pytest.fixture(scope="module")
def first(project):
    soak = ("--hil-repeat", "3", "--hil-reset-each", "--log-file", "steps.log", "--log-file-level", "INFO")
    stored = ("--hil-label", "lab=north", "--hil-baseline", "baseline.json", "--hil-update-baseline")
    done = run(project, *ON_A, *soak, *stored, "--hil-json", "first.json", "--hil-timeline", "timeline.json")
    assert done.status == 0, done.text
    return json.loads((project / "first.json").read_text())


@pytest.fixture(scope="module")
def second(project, first):
    """Against a baseline whose arena was 10 % smaller, and which read 2 % less."""
    baseline = json.loads((project / "baseline.json").read_text())
    baseline["entries"][0]["figures"]["arena_bytes"]["mean"] *= 0.9
    baseline["entries"][0]["figures"]["dma_read_bytes"]["mean"] *= 0.98
    (project / "better.json").write_text(json.dumps(baseline))
    gates = ("--hil-baseline", "better.json", "--hil-threshold", "5", "--hil-against-branch", "trunk")
    return run(
        project, *ON_A, *gates, "--hil-duration", "0.5s", "--hil-workloads", "other.yaml", "--hil-strict"
    )


def test_board_repeat_and_json(first):
    assert [case["board"] for case in first["cases"]] == ["a"] * 6


def test_reset_each(project, first):
    assert (project / "steps.log").read_text().count("reset the board ...") >= 6


def test_timeline(project, first):
    events = json.loads((project / "timeline.json").read_text())["traceEvents"]
    tracks = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert {"wire", "core", "layers"} <= tracks


def test_halt_on_failure(tmp_path):
    write_bench(tmp_path, a=virtual_target())
    (tmp_path / "test_own.py").write_text(
        "def test_first(board):\n    assert board.read_register(0) == 0\n"
        "def test_second(board):\n    open('touched', 'w')\n"
    )
    done = run(tmp_path, "--hil-halt-on-failure")
    assert done.status == 1 and "gdb-multiarch" in done.text, done.text
    assert not (tmp_path / "touched").exists()


def test_label(project, first):
    with History(project / ".hil/history.sqlite") as history:
        assert {"lab": "north"} in [stored.labels for stored in history.runs()]


def test_update_baseline(project, first):
    [entry] = json.loads((project / "baseline.json").read_text())["entries"]
    assert entry["figures"]["active_cycles"]["mean"] == first["cases"][0]["counters"]["active_cycles"]
    # Without these the gate could not tell other outputs from other inputs.
    assert entry["setup"]["inputs"] and len(entry["digests"]) == 2


def test_baseline_and_threshold(second):
    [finding] = second.report["findings"]
    assert second.status == 1
    assert "better.json: arena_bytes" in finding["summary"]
    assert "dma_read_bytes" not in finding["summary"]


def test_against_branch(second):
    notes = second.report["workloads"][0]["notes"]
    assert [note for note in notes if note.startswith("no regression") and note.endswith("branch trunk")]


def test_duration(second):
    digits = second.report["workloads"][0]
    assert digits["seconds"] >= 0.5
    assert digits["figures"]["inferences"] == len(second.report["cases"]) >= 2


def test_workloads_and_strict(second):
    assert "absent is unavailable" in second.text
    assert "1 failed, 1 error" in second.text


def test_a_red_run_makes_no_remark_about_passes(second):
    assert "says nothing about silicon" not in second.text


def test_split(project):
    done = run(project, "--hil-split")
    assert done.status == 0, done.text
    assert [case["position"] for case in done.report["cases"]] == [0, 1]


def test_defect(project):
    done = run(project, *ON_A, "--hil-defect", "npu-absent")
    assert (done.report["verdict"], "expected IP_ID" in done.text) == ("error", True)


def test_npu_command(project):
    script = "import sys\nfor line in sys.stdin:\n    if line.startswith('run'): sys.exit(7)"
    done = run(project, *ON_A, "--hil-npu-command", shlex.join([sys.executable, "-S", "-c", script]))
    assert (done.report["verdict"], "status 7" in done.text) == ("error", True)


def test_this_file_leaves_out_no_option():
    source = Path(__file__).read_text()
    assert [flag for _, flag, *_ in offered_by("pytest") if f'"--hil-{flag}"' not in source] == []
