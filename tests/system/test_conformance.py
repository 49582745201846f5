"""The suite, the waivers and the soak on virtual boards. The board tests run the suite on a sound one."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from harness.inputs.options import InputOptions
from harness.inputs.selection import select_inputs
from harness.inputs.sources import random_inputs
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.npu.registers import Register
from harness.npu.result import ResultCode
from harness.package.store import load_package
from harness.results.records import Verdict
from harness.sim.known_defects import KNOWN_DEFECTS
from harness.workloads.conformance.run import ConformanceWorkload, run_conformance
from harness.workloads.conformance.softmax import softmax_package
from harness.workloads.jobs.replay import JobsWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGIT_INPUTS, DIGITS, session_on, virtual_target
from testkit.data import ROOT, public_data, public_model

PROFILE = yaml.safe_load((ROOT / "examples/boards/measured-rtl.yaml").read_text())["targets"]["measured-rtl"]
ALL = PROFILE["resources"]["NpuBoard"]["known_defects"]


def run_kws(session, count=3):
    package = load_package(public_data("upstream-package/kws"))
    return ModelWorkload("kws", package, random_inputs(package.input, count, 0)).run(session)


def verdicts(result):
    return [case.verdict for case in result.cases]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    with session_on(tmp_path_factory.mktemp("measured"), PROFILE) as session:
        yield session


def test_the_profile_passes_the_suite_and_accounts_for_every_defect(measured):
    results = run_conformance(measured)
    assert {result.verdict for result in results} == {Verdict.PASS}
    waived = {name for result in results for name in result.cases.waived}
    not_checked = " ".join(text for result in results for text in result.not_checked)
    assert waived == {
        *("stale-pool-sums", "pool-setup-from-previous", "weight-minus-128", "macs-accumulate"),
        *("abort-hangs", "timeout-resets-to-zero", "zero-count-runs"),
    }
    avoided = {name for name in KNOWN_DEFECTS if name in not_checked}
    assert avoided == {"stale-unaligned-store", "wide-output", "stale-row-gap"}
    assert not any(result.recoveries or result.notes for result in results)


def test_stale_sums_are_followed_through_timed_and_stepped_passes(measured):
    for _ in range(2):
        result = run_kws(measured)
        assert result.verdict is Verdict.PASS
        assert result.cases.waived == {"stale-pool-sums": 3, "macs-accumulate": 3}


def test_a_plan_that_would_hang_is_not_sent(measured):
    tall = LayerSpec(Opcode.CLAMP, h=256).descriptor({"input0": 0, "output": 256})
    package = replace(softmax_package("none"), descriptors=(tall,), arena_bytes=512)
    age = measured.board.npu_age
    result = ModelWorkload("tall", package, random_inputs(package.input, 2, 0)).run(measured)
    assert (verdicts(result), measured.board.npu_age) == ([Verdict.NOT_RUN] * 2, age)
    assert any("wide-output" in text for text in result.not_checked)


def test_waivers_hide_no_other_defect_from_a_model_and_a_mended_one_is_reported(tmp_path):
    target = virtual_target({"known_defects": ALL}, {"defects": ["stale-pool-sums", "add-shares-zero-point"]})
    with session_on(tmp_path, target) as session:
        result = run_kws(session)
        assert (result.verdict, set(result.cases.waived)) == (Verdict.PASS, {"stale-pool-sums"})
        assert any("macs-accumulate no longer applies" in note for note in result.notes)
        resnet = obtain_package(public_model("pretrainedResnet_quant"), "upstream")
        result = ModelWorkload("resnet", resnet, random_inputs(resnet.input, 1, 0)).run(session)
        assert (verdicts(result), result.cases.waived) == ([Verdict.FAIL], {})


@pytest.fixture(scope="module")
def stale(tmp_path_factory):
    target = virtual_target(virtual={"defects": ["stale-pool-sums", "hang-after-add"]})
    with session_on(tmp_path_factory.mktemp("stale"), target) as session:
        yield session


def with_options(session, monkeypatch, **options):
    monkeypatch.setattr(session.run, "options", replace(session.run.options, **options))
    return session


@pytest.fixture
def undiagnosed(monkeypatch):
    monkeypatch.setattr("harness.workloads.models.run.ModelStream._diagnose", lambda *arguments: None)


def test_a_reset_before_each_input_avoids_stale_sums(stale, monkeypatch, undiagnosed):
    assert verdicts(run_kws(stale))[1:] == [Verdict.FAIL] * 2
    assert verdicts(run_kws(with_options(stale, monkeypatch, reset_each=True))) == [Verdict.PASS] * 3


def test_a_soak_counts_errors(stale, monkeypatch, undiagnosed):
    stale.board.connect()
    stale.board.reset()
    result = run_kws(with_options(stale, monkeypatch, repeat=2), 2)
    errors = result.cases.verdicts[Verdict.FAIL]
    assert errors >= 3
    assert (result.metrics["inferences"], result.metrics["errors_per_inference"]) == (4, errors / 4)


def test_a_clean_soak_gives_a_bound_and_the_score_of_one_pass(measured, monkeypatch):
    package = obtain_package(DIGITS)
    inputs = select_inputs(package.inputs, DIGIT_INPUTS, None, 0, InputOptions(limit=5))
    result = ModelWorkload("digits", package, inputs).run(with_options(measured, monkeypatch, repeat=4))
    assert (result.verdict, len(result.cases), result.cases.labelled) == (Verdict.PASS, 20, 5)
    assert result.metrics["error_rate_bound"] == pytest.approx(1 - 0.05 ** (1 / 20))
    assert any("0 errors in 20 inferences" in note for note in result.notes)


def test_a_job_that_goes_wrong_only_after_an_abort_fails_that_rule(stale, monkeypatch):
    board, read = stale.board, stale.board.read
    call, aborted = board.call, []

    def calling(*arguments, **options):
        reply = call(*arguments, **options)
        aborted[:] = [board.read_register(Register.RESULT_CODE) == ResultCode.ABORTED]
        return reply

    monkeypatch.setattr(board, "call", calling)
    monkeypatch.setattr(board, "read", lambda at, size: bytes(size) if any(aborted) else read(at, size))
    monkeypatch.setattr(board, "holds", lambda module: board.strategy.runner.write(module.segments) or True)
    failures = ConformanceWorkload("registers").run(stale).cases.failures
    assert {case.name for case in failures} == {"abort", "abort-at-many-moments"}


def test_the_suite_goes_on_after_a_hang_and_leaves_a_reproducer(stale):
    result = ConformanceWorkload("sequences").run(stale)
    assert Verdict.NOT_RUN not in verdicts(result)
    assert any("hung" in text for text in result.recoveries)
    assert JobsWorkload("again", Path(result.findings[0].reproducer)).run(stale).verdict is Verdict.FAIL


def test_each_defect_that_the_register_rules_meet_is_one_named_finding(tmp_path):
    defects = ["timeout-resets-to-zero", "power-on-fault", "zero-count-runs", "abort-hangs"]
    # The counter is wrong after any job, so it is no finding of a rule.
    with session_on(tmp_path, virtual_target({}, {"defects": [*defects, "macs-accumulate"]})) as session:
        findings = ConformanceWorkload("registers").run(session).findings
    assert [finding.known_defect for finding in findings] == defects


def test_defects_of_the_registers_fail_their_rules_unless_they_are_known(tmp_path):
    defects = ["abort-hangs", "timeout-resets-to-zero", "power-on-fault"]
    with session_on(
        tmp_path, virtual_target({"known_defects": defects[2:]}, {"defects": defects})
    ) as session:
        failed = [case.name for case in ConformanceWorkload("registers").run(session).cases.failures]
    assert failed == ["reset-values", "abort-at-many-moments", "abort", "reset-during-job"]
    with session_on(tmp_path, virtual_target({}, {"defects": defects[2:]})) as session:
        assert verdicts(run_kws(session, 2)) == [Verdict.FAIL, Verdict.PASS]
    with session_on(tmp_path, virtual_target({"known_defects": defects})) as session:
        result = ConformanceWorkload("registers").run(session)
    assert (result.verdict, dict(result.cases.waived)) == (Verdict.PASS, {})
    assert ["timeout-resets-to-zero no longer applies" in note for note in result.notes] == [True]
