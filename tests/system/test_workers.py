"""`hil fuzz --workers`."""

import shlex
import sys

import pytest

from harness.errors import InputError
from harness.results.records import Verdict
from harness.workloads.fuzz.run import FuzzWorkload
from harness.workloads.fuzz.trials import TrialRunner
from testkit.benches import session_on, virtual_target
from testkit.data import ROOT


def test_a_defect_that_carries_state_is_found_alike_by_one_worker_and_by_two(tmp_path):
    program = [sys.executable, str(ROOT / "examples" / "cosim_npu.py"), "--defect", "macs-accumulate"]

    def fuzz(workers):
        with session_on(tmp_path, virtual_target(virtual={"npu_command": shlex.join(program)})) as session:
            result, _ = FuzzWorkload(0, 40, tmp_path / "found", workers=workers).run(session)
        return result.findings, list(result.cases)

    findings, cases = fuzz(2)
    assert [finding.known_defect for finding in findings] == ["macs-accumulate"]
    assert (findings, cases) == fuzz(1)


def test_a_twin_that_dies_ends_the_run_with_an_error(tmp_path, monkeypatch):
    run = TrialRunner.run

    def run_or_die(runner, *arguments):
        if (board := runner.session.board) is not session.board:
            board.strategy.power.process.process.kill()
        run(runner, *arguments)

    monkeypatch.setattr(TrialRunner, "run", run_or_die)
    with session_on(tmp_path) as session:
        result, _ = FuzzWorkload(0, 1000, workers=2).run(session)
    assert (result.verdict, len(result.cases)) == (Verdict.ERROR, 1000)
    assert "the virtual board ended" in result.bench_error
    assert result.cases.verdicts[Verdict.NOT_RUN]


def test_a_board_that_cannot_be_copied_is_refused(tmp_path):
    with session_on(tmp_path) as session:
        session.board.open_twin = None
        with pytest.raises(InputError, match="--workers"):
            FuzzWorkload(0, 10, workers=2).run(session)
