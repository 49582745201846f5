"""One input set on several boards, some of which die."""

import contextlib
import json
import os
import signal

import pytest

from harness.bench.benchfile import read_bench_file
from harness.bench.locks import locked
from harness.history.store import History
from harness.inputs.options import InputOptions
from harness.inputs.sources import open_inputs
from harness.report.json_report import write_report
from harness.results.records import Verdict
from harness.results.workload import overall_verdict
from harness.run.run import Run, RunOptions
from harness.workloads.models import golden
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.split import SplitModel, run_split
from testkit.benches import DIGIT_INPUTS, DIGITS, virtual_target, write_bench
from testkit.lab import eventually, processes_with


@pytest.fixture(autouse=True)
def no_process_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HIL_LOCKS", f"{tmp_path}/locks")
    yield
    assert not processes_with(f"{tmp_path}/locks")


def digits():
    return open_inputs(DIGIT_INPUTS, obtain_package(DIGITS).input, InputOptions())


def split(folder, targets, *, after_each=lambda done: None, min_top1=None, say=print, **options):
    @contextlib.contextmanager
    def progress(title, steps):
        done = iter(range(1, 10 * steps))
        yield lambda: after_each(next(done))

    bench = read_bench_file(write_bench(folder, **targets))
    with contextlib.closing(Run("test", RunOptions(progress=progress, **options))) as run:
        return run_split(run, bench, list(targets), SplitModel("digits", DIGITS), digits(), min_top1, say)


def report_of(folder, results):
    write_report(folder / "report.json", overall_verdict(results), results)
    return json.loads((folder / "report.json").read_text())


def kill(folder, module):
    """One of this test's own processes."""
    pid = next(pid for pid, line in processes_with(f"{folder}/locks").items() if module in line)
    os.kill(pid, signal.SIGKILL)


def test_the_inputs_of_a_board_that_dies_go_to_the_others(tmp_path):
    """The board dies in its first batch, while a board that is held elsewhere is not waited for."""

    def after_each(done):
        if done == 3:
            # The other board is let in only now, so the one that has inputs is the one that dies.
            kill(tmp_path, "harness.virtual")
            gate.close()

    def behind_lock(name):
        target = virtual_target()
        target["resources"]["CmsisDapProbe"] = {"serial": name, "name": "unused"}
        target["resources"]["VirtualBoard"]["name"] = "board"
        target["drivers"]["PyOCDDriver"] = {"bindings": {"probe": "board"}}
        return target

    said = []
    targets = {"dies": virtual_target(), "lives": behind_lock("late"), "busy": behind_lock("never")}
    with contextlib.ExitStack() as gate, locked("probe never", 1):
        gate.enter_context(locked("probe late", 1))
        dead, alive = split(tmp_path, targets, after_each=after_each, min_top1=0.95, say=said.append)
    report, expected = (
        report_of(tmp_path, [dead, alive]),
        golden.simulate("", obtain_package(DIGITS), digits(), None),
    )

    assert "the virtual board ended" in dead.bench_error
    assert f"{8 - len(dead.cases) % 8} inputs went back" in dead.bench_error
    assert alive.bench_error is None
    assert "busy was not free in time" in alive.notes
    assert any(text.startswith("busy: waiting") for text in said)
    assert [(case["name"], case["verdict"], case["output"]) for case in report["cases"]] == [
        (case.name, "pass", case.output) for case in expected.cases
    ]
    assert [case["board"] for case in report["cases"]] == ["dies"] * len(dead.cases) + ["lives"] * len(
        alive.cases
    )
    assert report["top1"] == {"correct": expected.cases.correct, "total": 40}
    [finding] = report["findings"]
    assert f"top-1 is {expected.cases.correct} of 40, below the 95%" in finding["summary"]
    with History(tmp_path / ".hil/history.sqlite") as history:
        assert [key.board for key in history.keys()] == ["dies", "lives"]  # noqa: SIM118


def test_a_wrong_answer_stands_when_its_process_is_killed_and_the_rest_is_listed(tmp_path):
    def after_each(done):
        if done == 10:
            kill(tmp_path, "split_worker")

    bad = virtual_target(virtual={"defects": ["stuck-lane"]})
    [result] = split(tmp_path, {"bad": bad}, after_each=after_each, min_top1=0.5)
    eventually(lambda: not processes_with(f"{tmp_path}/locks"), "the board's end")

    assert result.verdict is Verdict.FAIL
    assert "ended with status -9" in result.bench_error
    assert result.cases.verdicts[Verdict.FAIL] >= 8
    assert result.cases.verdicts.keys() == {Verdict.FAIL, Verdict.NOT_RUN}
    assert [case.name for case in result.cases] == [sample.name for sample in digits()]
