"""A package that does not compute its model fails through every front, though the board runs it rightly."""

from dataclasses import replace

import pytest

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.compiler.plan import render_plan
from harness.package.store import write_package
from testkit.benches import DIGITS, hil, write_bench
from testkit.pytest_runs import run_pytest
from tests.unit.reference.test_check import rehash, with_layer

WRONG = "the plan does not compute digits.tflite: operator"
TESTS = f"""
from harness.suite.models import *

def test_own(board):
    board.run_model("wrong", random=1, reference={str(DIGITS)!r})
"""


@pytest.fixture
def folder(tmp_path):
    package = with_layer(compile_model(DIGITS, CompileOptions(workload="digits")), 2, act_max=0)
    write_package(replace(package, source=render_plan(package, "none")[1]), tmp_path / "wrong")
    rehash(tmp_path / "wrong")
    write_bench(tmp_path)
    return tmp_path


@pytest.mark.parametrize("command", [["simulate"], ["run", "--split"]])
def test_the_commands(folder, command):
    done = hil(folder, *command, "wrong", "--random", 1, "--reference", DIGITS)
    assert done.status == 1 and done.report["findings"][0]["summary"].startswith(WRONG)
    assert [case["verdict"] for case in done.report["cases"]] == ["pass"]


def test_a_workload_and_run_model(folder):
    entry = "{name: w, model: wrong, random: 1, reference: 'builtin:digits'}"
    (folder / "workloads.yaml").write_text(f"workloads: [{entry}]")
    (folder / "test_it.py").write_text(TESTS)
    done = run_pytest(folder, "--lg-env", "boards.yaml")
    assert done.status == 1
    assert [finding["summary"][: len(WRONG)] for finding in done.report["findings"]] == [WRONG] * 2
