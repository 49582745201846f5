import random
from collections import Counter

import pytest

from harness.history.noise import Scatter, find_steps, trimmed_mean
from harness.history.references import Lineage
from harness.history.trends import steps_of
from testkit.gate_trials import Bench, alarm_rate, step_finding_rates
from testkit.history_samples import failed_result, git, model_result, store


@pytest.mark.parametrize(
    ("t", "freedom", "tail"),
    [(12.706, 1, 0.025), (6.965, 2, 0.01), (4.032, 5, 0.005), (4.144, 10, 0.001), (2.045, 29, 0.025)],
)
def test_the_margin_agrees_with_printed_tables(t, freedom, tail, monkeypatch):
    monkeypatch.setattr("harness.history.noise.FALSE_ALARM_RATE", tail)
    assert Scatter(2.0, freedom).margin == pytest.approx(2 * t, rel=0.001)


def test_the_trimmed_mean_and_its_error():
    # Winsorised: 2 2 3 4 4, whose squares about 3 sum to 4; three values are kept.
    assert trimmed_mean(Counter([1, 2, 3, 4, 100]), 1) == (3, pytest.approx((4 / 6) ** 0.5, rel=1e-3))


@pytest.mark.slow
@pytest.mark.parametrize("runs", [1, 5, 8])
def test_a_3_percent_step_in_1_percent_noise_is_caught(runs):
    bench = Bench(cases=10, case_noise=0.01, runs=runs)
    assert alarm_rate(bench, 0.03, 200) >= 0.95
    assert alarm_rate(bench, 0, 200) <= 0.01


@pytest.mark.slow
def test_noise_from_run_to_run_is_learnt_and_a_missed_step_is_caught_later():
    bench = Bench(cases=1, run_noise=0.01, runs=30)
    assert alarm_rate(bench, 0, 500) <= 0.01
    assert alarm_rate(bench, 0.03, 200, within_runs=5) >= 0.95


def test_steps_are_found_and_not_invented():
    found, invented = step_finding_rates(300)
    assert found >= 0.95
    assert invented <= 0.01


def test_every_step_of_a_long_series_is_found_once():
    rng = random.Random(3)
    levels = [100] * 500 + [110] * 7 + [100] * 133 + [90] * 359 + [120]
    assert find_steps([level * rng.gauss(1, 0.01) for level in levels]) == [500, 507, 640, 999]


def test_branches_and_failures_do_not_make_steps_on_the_trunk(history, tmp_path):
    git(tmp_path, "branch", "slow")
    for branch, cycles in [
        ("main", 10),
        ("main", 10),
        ("slow", 30),
        ("main", 10),
        ("slow", 30),
        ("main", 20),
    ]:
        git(tmp_path, "switch", branch)
        store(history, model_result(cycles=cycles))
    store(history, failed_result(tmp_path / "job.jsonl"))
    [key] = history.keys()
    steps = steps_of(history.series(key), Lineage(history))
    assert steps == [("cycles", 2, 1, 10, 30), ("cycles", 5, 3, 10, 20)]
