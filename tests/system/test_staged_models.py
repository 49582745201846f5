"""Several inputs and outputs, steps on the CPU and state, on the virtual board."""

from dataclasses import replace

import numpy as np
import pytest

from harness.errors import BenchError
from harness.inputs.options import InputOptions
from harness.inputs.selection import select_inputs
from harness.npu.result import Latency
from harness.results.records import Verdict
from harness.workloads.models.golden import estimate_model
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.plan import PlanModule
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import SLOW_CORE, hil, session_on, virtual_target, write_bench
from testkit.data import public_model
from tests.unit.compiler.reference import interpreter
from tests.unit.compiler.staged_models import every_step, recurrent, streaming


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with session_on(tmp_path_factory.mktemp("staged")) as session:
        yield session


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return every_step().save(tmp_path_factory.mktemp("stages"))


def run(session, package, count=2):
    inputs = select_inputs(package.inputs, None, count, 0, InputOptions())
    return ModelWorkload("model", package, inputs).run(session)


def on_the_runtime(path, steps):
    reference, outputs = interpreter(path), []
    for step in steps:
        reference.set_input(step, 0)
        reference.invoke()
        outputs.append(reference.get_output(0).ravel().tolist())
    return outputs


def test_the_command_takes_arrays_and_reports_every_output_and_the_cpu_s_share(stages, tmp_path):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-128, 128, (2, *shape), np.int8) for shape in ((1, 14, 14, 3), (1, 12))]
    np.savez(tmp_path / "pairs.npz", input_1=arrays[1], input_0=arrays[0])
    done = hil(tmp_path, "run", stages, "--inputs", "pairs.npz")
    (workload,) = done.report["workloads"]
    assert (done.status, workload["not_checked"]) == (0, []), done.text
    reference = interpreter(stages)
    for row, case in enumerate(done.report["cases"]):
        for number, array in enumerate(arrays):
            reference.set_input(array[row], number)
        reference.invoke()
        assert case["outputs"] == [reference.get_output(n).ravel().tolist() for n in range(3)]
        assert case["output"] == case["outputs"][0] and len(case["digests"]) == len(workload["layers"])
    steps = [layer["cpu_cycles"] for layer in workload["layers"] if layer["opcode"].startswith("CPU")]
    assert sum(steps) == done.report["cases"][0]["golden_cpu"]["cpu_step_cycles"]
    assert f"{workload['figures']['cpu_step_percent']:.1f} % of an inference" in done.text
    estimate = estimate_model("model", obtain_package(stages), Latency())
    assert estimate.metrics["cpu_step_cycles"] == pytest.approx(sum(steps), 0.05)


@pytest.mark.parametrize(
    ("board", "virtual"),
    [
        ({"cache": "zicbom", **SLOW_CORE}, {"cache": "zicbom"}),
        ({"known_defects": ["macs-accumulate"]}, {"defects": ["macs-accumulate"]}),
    ],
    ids=["cache", "waiver"],
)
def test_the_tight_plan_passes_on_other_boards(board, virtual, stages, tmp_path):
    with session_on(tmp_path, virtual_target(board, virtual)) as session:
        result = run(session, obtain_package(stages, "tight", session.board.spec.cache))
    assert (result.verdict, result.not_checked) == (Verdict.PASS, []), result.cases.failures


def test_a_wrong_step_on_the_cpu_is_named(session, stages):
    package = obtain_package(stages)
    result = run(session, replace(package, source=package.source.replace("*a.at > *b.at", "*a.at < *b.at")))
    assert "(CPU MAXIMUM, maximum_" in result.cases.failures[0].problems[0]
    assert any("suspect the core" in detail for detail in result.findings[0].details)


def test_a_defect_in_a_later_job_gets_a_reproducer(stages, tmp_path):
    with session_on(tmp_path, virtual_target(virtual={"defects": ["stuck-lane"]})) as session:
        result = run(session, obtain_package(stages), 1)
    assert result.verdict is Verdict.FAIL and result.findings[0].reproducer


def test_state_stays_on_the_board_and_survives_a_recovery(session, monkeypatch):
    path, infer, sent = public_model("microwakeword_vad"), PlanModule.infer, []

    def losing_the_fourth_answer(plan, *arguments):
        timed = infer(plan, *arguments)
        sent.append(timed.restored_bytes)
        if len(sent) == 4:
            raise BenchError("link", "the answer was lost")
        return timed

    monkeypatch.setattr(PlanModule, "infer", losing_the_fourth_answer)
    package = obtain_package(path)
    result = run(session, package, 12)
    assert (result.verdict, len(result.recoveries)) == (Verdict.PASS, 1)
    assert sent == [0, 0, 0, 0, package.state_bytes, *[0] * 8]
    steps = [
        sample.data.reshape(1, 3, 40) for sample in select_inputs(package.inputs, None, 12, 0, InputOptions())
    ]
    assert [case.output for case in result.cases] == on_the_runtime(path, steps)


def test_lstms_run_on_the_board_s_core(session, tmp_path):
    result = run(session, obtain_package(recurrent().save(tmp_path)), 6)
    assert (result.verdict, result.not_checked) == (Verdict.PASS, []), result.cases.failures


def test_a_plan_that_loses_its_state_fails(session, tmp_path):
    package = obtain_package(streaming().save(tmp_path))
    stale = package.source.replace("copy(state, &workspace->arena[variables[i].written]", "copy(state, state")
    problems = run(session, replace(package, source=stale)).cases.failures[0].problems
    assert problems == ["state: the bytes that it leaves for the next input differ"]


def test_the_inputs_stay_consecutive_steps_when_boards_share_them(tmp_path):
    path, steps = (
        streaming().save(tmp_path),
        np.random.default_rng(0).integers(-128, 128, (20, 1, 1, 1, 8), np.int8),
    )
    np.save(tmp_path / "steps.npy", steps)
    write_bench(tmp_path, one=virtual_target(), two=virtual_target())
    done = hil(tmp_path, "run", path, "--inputs", "steps.npy", "--split")
    assert done.status == 0, done.text
    assert [case["output"] for case in done.report["cases"]] == on_the_runtime(path, steps)


def test_the_state_outlasts_a_reset_before_each_input(tmp_path):
    with session_on(tmp_path, reset_each=True) as session:
        result = run(session, obtain_package(streaming().save(tmp_path), "tight"), 3)
    assert result.verdict is Verdict.PASS, result.cases.failures
