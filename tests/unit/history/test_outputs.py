"""The gate on a model's outputs."""

from pathlib import Path

import pytest

from harness.history import baseline
from harness.history.gate import GateOptions, apply_gate
from harness.results.records import Case, Verdict
from testkit.history_samples import model_result, store


def answered(outputs, model="cd" * 32, prefix="in", waived=()):
    """`outputs` maps an input's digest to its one output, which the last two layers' digests follow."""
    result = model_result(cases=0)
    result.model_sha256 = model
    for position, (digest, output) in enumerate(outputs.items()):
        case = Case(name=f"{prefix}{position}", verdict=Verdict.PASS, input_digest=digest, output=[output])
        case.digests, case.predicted, case.waived = [digest, output, output], output, list(waived)
        result.cases.append(case)
    return result


@pytest.fixture(params=["file", "branch"])
def against(request, history):
    def gated(before, now):
        if request.param == "branch":
            store(history, before)
            options = GateOptions(against_branch="main", threshold_percent=50)
        else:
            apply_gate(before, GateOptions(Path("baseline.json"), update_baseline=True), history)
            options = GateOptions(Path("baseline.json"), threshold_percent=50)
        apply_gate(now, options, history)
        return now

    return gated


def test_the_same_outputs_pass(against):
    result = against(answered({1: 5, 2: 6}), answered({1: 5, 2: 6}))
    assert (result.verdict, result.not_checked) == ("pass", [])


@pytest.mark.parametrize("now", [{1: 5, 2: 7}, {3: 0, 2: 7}])
def test_other_outputs_fail_whatever_the_inputs_are_called(against, now):
    [finding] = against(answered({2: 6, 1: 5}), answered(now, prefix="x")).findings
    assert "the same model gives other outputs for the same inputs (1 of " in finding.summary
    assert finding.details[0] == "x1: class 6 -> 7; conv1 is the first layer that differs"


def test_a_change_past_the_inputs_that_are_kept_fails_too(against, monkeypatch):
    monkeypatch.setattr(baseline, "KEPT_INPUTS", 1)
    assert against(answered({1: 5, 2: 6}), answered({1: 5, 2: 7})).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("now", "reason"),
    [
        (answered({1: 7}, model="ef" * 32), "has another model"),
        (answered({2: 7}), "has other inputs"),
        (answered({1: 5, 2: 7}), "only 1 of the inputs"),
    ],
)
def test_outputs_that_cannot_be_compared_are_listed(against, now, reason):
    result = against(answered({1: 5}), now)
    assert result.verdict == "pass"
    assert reason in result.not_checked[-1]


def test_a_reference_without_digests_cannot_tell_inputs_from_outputs(against):
    result = against(undigested(5), answered({1: 7}))
    assert result.verdict == "pass"
    assert "does not record its inputs" in result.not_checked[-1]


def undigested(output):
    result = model_result(cases=0)
    result.cases.append(Case(name="in0", verdict=Verdict.PASS, output=[output]))
    return result


def test_a_waived_output_is_not_held_against_a_board(against):
    assert against(answered({1: 5}), answered({1: 7}, waived=["stale-pool-sums"])).verdict == "pass"


def test_a_branch_s_later_run_on_other_inputs_hides_nothing(history):
    store(history, answered({1: 5}))
    store(history, answered({2: 6}))
    apply_gate(now := answered({1: 7}), GateOptions(against_branch="main"), history)
    assert now.verdict == "fail"
