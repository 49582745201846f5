"""Latencies and tolerances from stall counters."""

import random

import pytest

from harness.boards.ports import load_spec
from harness.bringup.calibration.fit import Bursts, Stalls, UnexplainedError, fit, runs_needed
from harness.bringup.calibration.jobs import measuring_jobs, stalls_of
from harness.bringup.calibration.run import MAX_RUNS, NOISY_RUNS
from harness.npu.result import Latency


@pytest.fixture(scope="module")
def mixes():
    spec = load_spec({})
    sdram = spec.memories["sdram"].span
    return [(job.name, stalls_of(job, sdram, Latency()).bursts) for job in measuring_jobs(spec, "sdram")]


def measured(mixes, stalls_of):
    jobs, wanted = [Stalls(*mix) for mix in mixes], NOISY_RUNS
    while len(jobs[0].runs) < wanted:
        for job in jobs:
            job.runs += [round(stalls_of(job)) for _ in range(wanted - len(job.runs))]
        wanted = min(runs_needed(jobs), MAX_RUNS)
    return jobs


@pytest.mark.slow
def test_latencies_are_recovered_and_the_tolerance_covers_every_job(mixes):
    draw = random.Random(0)
    for _ in range(300):
        latency = Latency(*(draw.choice([1, 2, draw.randint(3, 20), draw.randint(21, 100)]) for _ in "rw"))
        latency = Latency(*latency[:2], *(draw.choice([0, 0, 1, draw.randint(2, 20)]) for _ in "rw"))
        jitter = draw.choice([0, 0.01, 0.05, 0.1, 0.2])
        found, tolerance = fit(
            measured(mixes, lambda job, at=latency, most=jitter: job.at(at) * (1 + draw.uniform(0, most)))
        )
        assert found == latency
        assert tolerance <= (1.3 if min(latency[:2]) > 20 and jitter > 0.01 else 5) * jitter
        for bursts in [(3, 1, 14), (4, 2, 14), (9, 5, 20, 3), (40, 3, 14), (10_000, 3000, 500, 9000)]:
            golden = Stalls("", Bursts(*bursts)).at(latency)
            assert round(golden * jitter * 0.9999) <= golden * tolerance


def test_the_longest_latency_that_a_board_can_state(mixes):
    assert fit(measured(mixes, lambda job: job.at(Latency(10_000, 9_999)))) == (Latency(10_000, 9_999), 0)


@pytest.mark.parametrize(
    "stalls_of",
    [
        lambda job: job.at(Latency(12, 6)) + 2000,  # a cost for each job
        lambda job: job.at(Latency(12, 6)) + job.bursts.read_gaps // 2,  # a pause after every second beat
        lambda job: job.at(Latency(12, 6)) * random.uniform(1, 1.9),
        lambda job: 40,
    ],
)
def test_a_memory_that_no_timing_explains_gets_none(mixes, stalls_of):
    with pytest.raises(UnexplainedError, match="no latencies and gaps explain"):
        fit(measured(mixes, stalls_of))
