"""Faults of the benchmark `false_passes` that only one check stands against."""

import contextlib

import pytest

from harness.errors import ExitStatus
from testkit.mutations import sources
from testkit.mutations.trials import Trials


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    with contextlib.closing(Trials(tmp_path_factory.mktemp("trials"))) as trials:
        trials.control()
        yield trials


@pytest.mark.parametrize(
    ("stage", "kind", "message"),
    [
        ("comparison", "golden values missing", "this is a fault in npu-hil"),
        ("report", "a lost case", "but 7 were judged"),
        ("report", "a case twice", "but 9 were judged"),
        ("report", "a damaged file of cases", "cases is damaged"),
        ("report", "a failure called a pass", "was called a pass in spite of this: output"),
    ],
)
def test_a_fault_of_the_harness_is_neither_a_pass_nor_blamed_on_the_board(trials, stage, kind, message):
    assert trials.outcome(stage, kind, 0).status == ExitStatus.BENCH_FAILED
    assert message in trials.said


def test_a_wrong_weight_that_the_first_inputs_do_not_show_is_found(trials):
    assert trials.outcome("compiler", "a weight bit", 29).status == ExitStatus.DISAGREED
    assert "the plan does not compute digits.tflite" in trials.said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"profile->npu_wait_cycles = cycles() - start;", "npu_wait_cycles: 0, so"),
        (b"inference.inference_cycles += hil_cycles() - start;", "though its steps took"),
    ],
)
def test_times_that_no_model_predicts_must_add_up(trials, monkeypatch, line, message):
    def without_line(files, *_):
        return {name: text.replace(line, b"") for name, text in files.items()}, ""

    monkeypatch.setattr(sources, "with_slip", without_line)
    assert trials.outcome("firmware", "a line of the module", 0).status == ExitStatus.DISAGREED
    assert message in trials.said
