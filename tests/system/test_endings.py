"""However a run ends, its failures stand, and status 1 means that the board disagreed."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness.history.records import problems
from harness.history.store import History
from testkit.benches import DIGITS, HIL, hil, virtual_target, write_bench
from tests.unit.compiler.builder import Model

WRONG = ("--defect", "stuck-lane")
# Signals its own process once some inputs have been judged.
INTERRUPTER = """
import os
from harness.results.cases import CaseLog
append = CaseLog.append
def append_and_signal(log, case):
    append(log, case)
    if len(log) == 16 and type(log) is CaseLog:
        os.kill(os.getpid(), {number})
CaseLog.append = append_and_signal
"""


def stored(folder):
    with History(folder / ".hil/history.sqlite") as history:
        [run] = history.runs()
        return run.verdict, history.results(run.id)


def bench_importing(folder, code):
    (folder / "extra.py").write_text(code)
    with write_bench(folder).open("a") as file:
        file.write("imports: [extra.py]\n")


@pytest.mark.parametrize(
    ("number", "more", "status", "verdict"),
    [
        (signal.SIGINT, WRONG, 1, "fail"),
        (signal.SIGTERM, (), 130, "error"),
        (signal.SIGHUP, WRONG, 1, "fail"),
    ],
)
def test_an_interrupted_soak_keeps_its_results(tmp_path, number, more, status, verdict):
    if signal.getsignal(number) is signal.SIG_IGN:  # as in a background job, which `hil` respects
        number = signal.SIGTERM
    bench_importing(tmp_path, INTERRUPTER.format(number=int(number)))
    done = hil(tmp_path, "run", DIGITS, "--random", 4, "--duration", "4m", *more)
    assert (done.status, done.report["verdict"], len(done.report["cases"])) == (status, verdict, 16)
    assert "STOPPED digits on virtual after 16 cases: interrupted" in done.text
    assert ("FAIL digits" in done.text) == bool(more)
    assert "A pass on" not in done.text
    run_verdict, [result] = stored(tmp_path)
    assert (run_verdict, result.verdict) == ("fail" if more else "incomplete", verdict)
    assert problems(result)[-1] == "stopped after 16 cases: interrupted"


@pytest.mark.parametrize(("more", "status"), [(WRONG, 1), ((), 2), ((*WRONG, "--split"), 1)])
def test_a_bad_input_late_in_a_set_loses_nothing(tmp_path, more, status):
    rows = np.random.default_rng(0).random((20, 64), np.float32)
    rows[19, 3] = np.nan
    np.save(tmp_path / "late.npy", rows)
    write_bench(tmp_path, a=virtual_target())
    done = hil(tmp_path, "run", DIGITS, "--inputs", "late.npy", "--encoding", "real", *more)
    assert (done.status, len(done.report["cases"])) == (status, 16)
    assert "error: " in done.text and "late.npy[19]" in done.text
    assert [result.verdict for result in stored(tmp_path)[1]] == ["fail" if more else "error"]


def test_a_bad_input_hides_no_wrong_plan_on_the_simulator(tmp_path):
    rows = np.zeros((100, 64), np.float32)
    rows[99, 3] = np.nan
    np.save(tmp_path / "late.npy", rows)
    other = Model((1, 64))
    other.dense(other.input, 10)
    done = hil(tmp_path, "simulate", DIGITS, "--inputs", "late.npy", "--reference", other.save(tmp_path))
    assert (done.status, done.report["verdict"]) == (1, "fail")
    assert done.report["cases"] and "does not compute" in done.text and "late.npy[99]" in done.text


@pytest.mark.parametrize(("more", "status"), [((), 3), (("--json", "/dev/full", "--min-top1", "1"), 1)])
def test_a_full_disk_is_no_disagreement_and_hides_none(tmp_path, more, status):
    with Path("/dev/full").open("w") as full:
        command = [HIL, "run", "builtin:digits", *(more or ("--limit", "1"))]
        done = subprocess.run(command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, timeout=300)
    assert done.returncode == status
    assert b"No space" in done.stderr and b"Traceback" not in done.stderr


def test_a_closed_pipe_leaves_pytest_s_status_and_report_alone(tmp_path):
    write_bench(tmp_path)
    (tmp_path / "test_a.py").write_text(f"def test(board): board.run_model({str(DIGITS)!r}, random=1)")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "pytest", "--hil-json=report.json"]
    done = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=writer, timeout=300)
    os.close(writer)
    assert (done.returncode, json.loads((tmp_path / "report.json").read_text())["verdict"]) == (0, "pass")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (("run", DIGITS, "--random", "1", "-v"), 0),
        (("fuzz", "--jobs", "1", "--defect", "npu-absent"), 3),
        (("run", "missing.tflite", "--random", "1"), 2),
    ],
)
def test_a_closed_pipe_leaves_the_status_alone(tmp_path, arguments, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([HIL, *arguments], cwd=tmp_path, stdout=writer, stderr=writer, timeout=300)
    os.close(writer)
    assert done.returncode == status


@pytest.mark.parametrize("fault", ["BrokenPipeError(32, 'gone')", "EOFError()", "SystemExit('no')"])
def test_what_typer_ends_with_1_is_a_bench_failure(tmp_path, fault):
    code = f"import harness.bench.access as access\ndef fail(*_): raise {fault}\naccess.open_board = fail\n"
    bench_importing(tmp_path, code)
    assert subprocess.run([HIL, "fuzz"], cwd=tmp_path, timeout=300).returncode == 3


@pytest.mark.parametrize("mistake", [("--no-such-option",), ("--repeat", "0")])
def test_a_usage_error_removes_the_old_report(tmp_path, mistake):
    (tmp_path / "report.json").write_text(json.dumps({"schema": 1, "verdict": "pass"}, indent=1))
    done = hil(tmp_path, "run", DIGITS, *mistake)
    assert (done.status, done.report) == (2, None)


def test_a_usage_error_removes_nothing_else(tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(DIGITS.read_bytes())
    assert hil(tmp_path, "run", "--json", model, report=False).status == 2
    assert model.read_bytes() == DIGITS.read_bytes()
