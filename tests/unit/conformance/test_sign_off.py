import math

import pytest

from harness.inputs.sets import RandomInputs
from harness.qualify import criteria
from harness.qualify.criteria import Corpus
from harness.results.records import BoardInfo, Case, Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.run.run import RunOptions
from harness.workloads.models import MODEL, soak
from tests.unit.conformance.fakes import board_spec

PASS, FAIL, NOT_RUN = Verdict.PASS, Verdict.FAIL, Verdict.NOT_RUN


@pytest.mark.parametrize(("errors", "trials"), [(0, 1), (0, 1000), (1, 10), (7, 300), (299, 300)])
def test_the_bound_is_the_rate_at_which_so_few_errors_have_a_chance_of_one_in_twenty(errors, trials):
    rate = soak.upper_bound(errors, trials)
    chance = sum(math.comb(trials, k) * rate**k * (1 - rate) ** (trials - k) for k in range(errors + 1))
    assert chance == pytest.approx(0.05, rel=1e-4)


def test_the_bound_at_its_extremes():
    assert soak.upper_bound(5, 5) == 1
    assert soak.upper_bound(0, 10**8) == pytest.approx(2.9957e-8, rel=1e-4)
    assert soak.upper_bound(500_000, 10**6) == pytest.approx(0.5 + 1.6449 * 0.0005, abs=2e-6)


def test_a_duration_ends_within_a_pass_but_never_within_the_first(monkeypatch):
    inputs = RandomInputs(4, 3, 0, "")
    assert len(list(soak.passes(inputs, RunOptions(duration=1e-9)))) == 3
    monkeypatch.setattr(soak, "time", type("Clock", (), {"monotonic": iter(range(100)).__next__}))
    names = [sample.name for sample in soak.passes(inputs, RunOptions(duration=5))]
    assert names[3:] == ["random-0#2", "random-1#2", "random-2#2", "random-0#3"]


def result_of(*verdicts, waived=(), **fields):
    result = WorkloadResult(name="x", kind=MODEL, board=BoardInfo(name="b", kind="physical"), **fields)
    result.cases.extend(Case(name="c", verdict=verdict, waived=list(waived)) for verdict in verdicts)
    return result


@pytest.mark.parametrize(
    ("result", "inputs", "verdict"),
    [
        (result_of(PASS), 1000, PASS),
        (result_of(PASS), 999, NOT_RUN),
        (result_of(PASS, FAIL), 2, FAIL),
        (result_of(PASS, waived=["macs-accumulate"]), 1000, PASS),
        (result_of(PASS, waived=["stale-pool-sums"]), 1000, FAIL),
        (result_of(PASS, NOT_RUN, bench_error="uart: silent"), 1000, NOT_RUN),
        (result_of(unavailable="no model"), 0, NOT_RUN),
    ],
)
def test_bit_exactness(result, inputs, verdict):
    assert criteria.bit_exact("kws", Corpus(result, None, inputs)).verdict is verdict


@pytest.mark.parametrize(
    ("speed", "core_hz", "inputs", "verdict"),
    [
        (result_of(PASS, metrics={"npu_speedup": 9}), 72_000_000, 1000, PASS),
        (result_of(PASS, metrics={"npu_speedup": 9}), 24_000_000, 1000, NOT_RUN),
        (result_of(PASS, metrics={"npu_speedup": 9}), 72_000_000, 20, NOT_RUN),
        (result_of(PASS, findings=[Finding(summary="too slow")]), 72_000_000, 1000, FAIL),
        (None, 72_000_000, 1000, NOT_RUN),
    ],
)
def test_speed(speed, core_hz, inputs, verdict):
    corpus = Corpus(result_of(PASS), speed, inputs)
    assert criteria.speed("kws", corpus, board_spec(core_hz=core_hz)).verdict is verdict


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        (result_of(PASS), PASS),
        (result_of(PASS, NOT_RUN), NOT_RUN),
        (result_of(FAIL), FAIL),
        (result_of(), NOT_RUN),
    ],
)
def test_conformance_passes_only_whole(second, verdict):
    assert criteria.conformance([result_of(PASS), second]).verdict is verdict
