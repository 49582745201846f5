"""Writes that the NPU should not make turn a run red, though every output is right."""

from pathlib import Path

import pytest

from harness.inputs.sources import random_inputs
from harness.jobs.build import build_job
from harness.jobs.raw import read_jobs, write_jobs
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.results.records import Verdict
from harness.virtual.npu_defects import INVENTED_DEFECTS
from harness.workloads.conformance.run import ConformanceWorkload
from harness.workloads.fuzz.run import FuzzWorkload
from harness.workloads.jobs.replay import JobsWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on, virtual_target
from testkit.diagnosis import BareNpu, bare_session, fails_on, fails_on_simulator

NEAR = {
    "write-past-end": "just past the output of layer",
    "write-40-past-end": "40 bytes past the output of layer",
    "write-before-start": "48 bytes before the output of layer",
    "damages-input": "in the input",
    "damages-descriptor": "in the descriptors",
}
FAR = {"damages-weights": "in the weights", "write-far-away": "stray write at"}


def run_digits(folder, defect, arena="separate"):
    package = obtain_package(DIGITS, arena)
    with session_on(folder, virtual_target(virtual={"defects": [defect]})) as session:
        return ModelWorkload("digits", package, random_inputs(package.input, 3, 0)).run(session)


def said(result):
    assert result.verdict is Verdict.FAIL, result
    problems = [problem for case in result.cases for problem in case.problems]
    return "\n".join([*problems, *(line for one in result.findings for line in (one.summary, *one.details))])


def bare(defect):
    return BareNpu([INVENTED_DEFECTS[defect]()])


@pytest.mark.parametrize("defect", ["write-past-end", "damages-input", "damages-descriptor"])
def test_a_write_near_a_models_tensors_fails_each_input(tmp_path, defect):
    result = run_digits(tmp_path, defect)
    assert result.cases.verdicts == {Verdict.FAIL: 3}
    assert all(any(NEAR[defect] in text for text in case.problems) for case in result.cases), said(result)


@pytest.mark.parametrize("defect", FAR)
def test_a_write_further_off_fails_the_run_and_is_traced_to_an_input(tmp_path, defect):
    result = run_digits(tmp_path, defect)
    assert FAR[defect] in said(result) and result.cases.verdicts == {Verdict.PASS: 3}
    assert [one.summary.partition(":")[0] for one in result.findings] == [next(iter(result.cases)).name]


def test_a_tight_plan_which_has_no_gaps_is_watched_layer_by_layer(tmp_path):
    assert "layer by layer: stray write: layer 0" in said(run_digits(tmp_path, "write-40-past-end", "tight"))


@pytest.mark.parametrize("defect", [*list(NEAR)[1:], *FAR])
def test_fuzzing_finds_it_and_leaves_a_reproducer(tmp_path, defect):
    with bare_session(tmp_path, bare(defect)) as session:
        result, _ = FuzzWorkload(0, 12).run(session)
    assert "stray write" in said(result)
    path = Path(result.findings[0].reproducer)
    assert fails_on(bare(defect), path) and not fails_on_simulator(path)


def test_conformance_finds_damaged_operands(tmp_path):
    with bare_session(tmp_path, bare("damages-weights")) as session:
        assert "in the weights of layer 0" in said(ConformanceWorkload("fully_connected").run(session))


def test_a_far_write_is_traced_to_its_job_among_others(tmp_path):
    board, path = bare("write-far-away"), tmp_path / "jobs.jsonl"
    opcodes = {"first": Opcode.CONV2D, "culprit": Opcode.FULLY_CONNECTED, "last": Opcode.CONV2D}
    write_jobs(path, [build_job(name, [LayerSpec(opcode=opcodes[name])], board.spec) for name in opcodes])
    with bare_session(tmp_path, board) as session:
        result = JobsWorkload("jobs", path).run(session)
    assert result.cases.verdicts == {Verdict.PASS: 3}
    assert "became 11 22 33 44" in said(result)
    (finding,) = result.findings
    assert [job.name for job in read_jobs(Path(finding.reproducer))] == ["culprit"]
