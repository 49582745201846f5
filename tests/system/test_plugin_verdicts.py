"""Under pytest, the status, JUnit and the JSON tell one story, and a check that is asked for is made."""

import json

import pytest
import yaml

from testkit.benches import DIGIT_INPUTS, DIGITS, virtual_target, write_bench
from testkit.pytest_runs import run_pytest

NAMED = ("--lg-env", "boards.yaml")
HEAD = f"import pytest\nMODEL, INPUTS = {str(DIGITS)!r}, {str(DIGIT_INPUTS)!r}\n"
# Like the plug-ins for reruns, it reports only the last attempt.
RERUN = """
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item, nextitem):
    if "rerun" in item.name:
        runtestprotocol(item, log=False, nextitem=item.parent)
        item._initrequest()
        runtestprotocol(item, nextitem=nextitem)
        return True
"""
HIDDEN_FAILURES = """
attempts = []
disagree = lambda board: board.run_model(MODEL, inputs=INPUTS, limit=1, labels="wrong.csv", min_top1=1)

def test_rerun(board):
    attempts.append(1)
    disagree(board) if len(attempts) == 1 else board.run_model(MODEL, random=1)

@pytest.mark.xfail
def test_expected(board):
    disagree(board)

def test_caught(board):
    with pytest.raises(pytest.fail.Exception):
        disagree(board)

@pytest.mark.xfail
def test_own_assertion(board):
    assert not board.run_model(MODEL, random=1)
"""
NO_DISAGREEMENT = """
def test_unwritable_cache(board, monkeypatch):
    monkeypatch.setenv("HIL_CACHE", __file__)
    board.run_model(MODEL, random=1)

@pytest.mark.xfail
def test_mistake(board):
    board.run_modle(MODEL)

@pytest.mark.timeout(1, func_only=True)
def test_time_out(board):
    board.run_model(MODEL, random=1)

@pytest.mark.timeout(0.1, method="thread", func_only=True)
def test_time_out_by_thread(board):
    __import__("time").sleep(60)
"""
INTERRUPTED = """
def test_soak(board, monkeypatch):
    from harness.inputs.sets import RandomInputs

    def sample(inputs, position, make=RandomInputs._sample):
        if position == 64:  # the first that the check against the model does not read
            raise KeyboardInterrupt
        return make(inputs, position)

    monkeypatch.setattr(RandomInputs, "_sample", sample)
    board.run_model(MODEL, random=100)
"""
SCORES = """
@pytest.mark.parametrize("share", [85, float("nan"), -1, "0.9", True])
def test_no_share(board, share):
    board.run_model(MODEL, inputs=INPUTS, min_top1=share)

@pytest.mark.parametrize("inputs", [{"random": 2}, {"inputs": "mixed/b.csv"}, {"inputs": "mixed"}])
def test_no_labels(board, inputs):
    board.run_model(MODEL, min_top1=0.1, **inputs, **({} if "random" in inputs else {"encoding": "uint8"}))
"""
FEATURES = """
@pytest.mark.lg_feature("camera")
def test_camera(board): pass

@pytest.mark.lg_feature(["lab"])
def test_lab(board): pass

@pytest.mark.lg_xfail_feature("camera")
def test_known(board):
    assert False
"""


def project(folder, tests, **targets):
    write_bench(folder, **targets)
    (folder / "test_board.py").write_text(HEAD + tests)
    return folder


def test_junit_shows_every_failure_behind_status_1(tmp_path):
    (tmp_path / "conftest.py").write_text(RERUN)
    (tmp_path / "wrong.csv").write_text("label\n" + "7\n" * 40)
    outcome = run_pytest(project(tmp_path, HIDDEN_FAILURES), *NAMED)
    assert outcome.status == 1
    assert outcome.junit == {
        "test_rerun[virtual]": ["failure"],
        "test_expected[virtual]": ["failure"],
        "test_caught[virtual]": ["failure"],
        "test_own_assertion[virtual]": ["skipped"],
    }


def test_what_is_no_disagreement_is_an_error_and_status_3(tmp_path):
    drivers = {"ExternalPowerDriver": {"cmd_on": "sleep 2", "cmd_off": "sleep 2", "delay": 0.0}}
    desk = {
        "resources": {"NpuBoard": {"reply_timeout": 0.1}, "RawSerialPort": {"port": f"{tmp_path}/tty"}},
        "drivers": {"SerialDriver": {}, **drivers, "NpuStrategy": {}},
    }
    outcome = run_pytest(project(tmp_path, NO_DISAGREEMENT, desk=desk), *NAMED)
    assert "Timeout" in outcome.text
    assert (outcome.status, outcome.report["verdict"], outcome.history[0]) == (3, "error", "error")
    assert list(outcome.junit.values()) == [["error"]] * 4


def test_a_score_that_cannot_be_judged_is_refused(tmp_path):
    (tmp_path / "mixed").mkdir()
    header, row = DIGIT_INPUTS.read_text().splitlines()[:2]
    (tmp_path / "mixed/a.csv").write_text(f"{header}\n{row}\n")
    (tmp_path / "mixed/b.csv").write_text(3 * (",".join("0" * 64) + "\n"))
    outcome = run_pytest(project(tmp_path, SCORES), *NAMED)
    assert (outcome.status, list(outcome.junit.values())) == (2, [["error"]] * 8)
    assert "a label for every input, and mixed has 1 of 4" in outcome.text


def test_labgrids_features_hold_board_by_board(tmp_path):
    project(tmp_path, FEATURES, a=virtual_target() | {"features": ["camera"]}, b=virtual_target())
    with (tmp_path / "boards.yaml").open("a") as file:
        file.write("features: [lab]\n")
    assert run_pytest(tmp_path, *NAMED).junit == {
        "test_camera[a]": [],
        "test_lab[a]": [],
        "test_lab[b]": [],
        "test_known[a]": ["skipped"],
        "test_known[b]": ["failure"],
    }


def test_files_named_yml_are_the_ones_that_count(tmp_path):
    project(tmp_path, "from harness.suite.models import *\n", mine=virtual_target())
    (tmp_path / "boards.yaml").rename(tmp_path / "boards.yml")
    (tmp_path / "Workloads.yml").write_text(
        yaml.dump({"workloads": [{"name": "own", "model": "builtin:digits"}]})
    )
    assert "test_workload[mine-own]" in run_pytest(tmp_path, "--collect-only", "-q").text
    (tmp_path / "workloads.yaml").touch()
    both = run_pytest(tmp_path)
    assert both.status == 2
    assert "both exist" in both.text


@pytest.mark.parametrize("mistake", ["--no-such-option", "--hil-repeat=often"])
def test_a_usage_error_removes_the_old_report(tmp_path, mistake):
    (report := tmp_path / "report.json").write_text(json.dumps({"schema": 1, "verdict": "pass"}, indent=1))
    assert run_pytest(tmp_path, mistake).status == pytest.ExitCode.USAGE_ERROR
    assert not report.exists()


def test_a_refusal_leaves_no_old_junit_file(tmp_path):
    (junit := tmp_path / "junit.xml").write_text("<testsuites/>")
    assert run_pytest(tmp_path, "--lg-env", "absent.yaml").status == 2
    assert not junit.exists()


def test_an_option_that_no_test_used_is_named(tmp_path):
    outcome = run_pytest(project(tmp_path, "def test_plain(): pass"), "--hil-workloads=a", "--hil-repeat=9")
    assert "not checked: no test made use of --hil-workloads, --hil-repeat" in outcome.text


@pytest.mark.parametrize("workers", ["0", "1"])
def test_ctrl_c_keeps_the_failures_so_far(tmp_path, workers):
    outcome = run_pytest(project(tmp_path, INTERRUPTED), *NAMED, "--hil-defect=stuck-lane", "-n", workers)
    assert (outcome.status, outcome.report["verdict"]) == (1, "fail")
    assert outcome.history == ("fail", [("virtual", "digits", "fail")])
    assert "FAIL digits on virtual" in outcome.text
