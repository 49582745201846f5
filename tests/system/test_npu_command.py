"""A program as the NPU, from the bench file and from the command line."""

import shlex
import sys

import pytest

from harness.results.records import Verdict
from harness.workloads.conformance.run import ConformanceWorkload
from testkit.benches import DIGITS, hil, session_on, virtual_target
from testkit.data import ROOT, measurements_file
from testkit.pytest_runs import run_pytest

EXAMPLE = shlex.join([sys.executable, str(ROOT / "examples" / "cosim_npu.py")])
SLOW = f"{EXAMPLE} --read-latency 12 --write-latency 6"


def _answering(statement):
    script = f"import sys\nfor line in sys.stdin:\n    if line.startswith('run'): {statement}"
    return shlex.join([sys.executable, "-S", "-u", "-c", script])


def test_the_program_of_a_bench_file_conforms_at_its_stated_latency(tmp_path):
    target = virtual_target({"memory_latency": {"read": 12, "write": 6}}, {"npu_command": SLOW})
    with session_on(tmp_path, target) as session:
        for group in ("faults", "memories", "add"):
            result = ConformanceWorkload(group).run(session)
            assert (set(result.cases.verdicts), result.not_checked) == ({Verdict.PASS}, []), group


def test_register_rules_that_would_meet_only_our_model_are_not_checked(tmp_path):
    (tmp_path / "test_board.py").write_text("from harness.suite.conformance import *\n")
    outcome = run_pytest(tmp_path, "--hil-npu-command", EXAMPLE, "-k", "registers or clamp", CI="true")
    assert (outcome.status, outcome.junit["test_conformance[virtual-registers]"]) == (0, ["skipped"])
    rules = {c["name"]: c["verdict"] for c in outcome.report["cases"] if c["workload"].endswith("registers")}
    assert set(rules.values()) == {"not run"}
    [said] = (line for line in outcome.text.splitlines() if "not checked: register rules" in line)
    assert all(name in rules and name in said for name in ("abort", "watchdog", "reset-values"))


def test_the_program_of_the_command_line_is_what_computes(tmp_path):
    command = f"{SLOW} --defect macs-accumulate"
    jobs = tmp_path / "jobs.jsonl"
    jobs.write_text(2 * measurements_file("vectors.jsonl").read_text().splitlines(keepends=True)[0])
    done = hil(tmp_path, "replay", jobs, "--npu-command", command)
    assert done.status == 1
    assert [case["verdict"] for case in done.report["cases"]] == ["pass", "fail"]
    assert "useful_macs" in done.report["findings"][0]["summary"]


@pytest.mark.parametrize(
    ("statement", "said"), [("sys.exit(7)", "status 7"), ("print('no' + 'ise')", "noise")]
)
def test_a_program_that_dies_or_answers_nonsense_is_status_3(tmp_path, statement, said):
    done = hil(tmp_path, "run", DIGITS, "--random", 2, "--npu-command", _answering(statement))
    assert (done.status, done.report["verdict"]) == (3, "error")
    assert said in done.text


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("sys.exit('%Fatal: an assertion')", "%Fatal: an assertion"),
        ("print('ok 1')", "not a line of version 2"),
    ],
)
def test_a_simulator_of_ports_that_dies_or_answers_nonsense_is_a_bench_error(tmp_path, statement, said):
    script = f"import sys\nfor line in sys.stdin: {statement}"
    virtual = {"npu_command": shlex.join([sys.executable, "-S", "-u", "-c", script]), "npu_protocol": 2}
    with session_on(tmp_path, virtual_target(virtual=virtual)) as session:
        result = ConformanceWorkload("clamp").run(session)
    assert result.verdict is Verdict.ERROR
    assert said in result.bench_error
