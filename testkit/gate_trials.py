"""Seeded histories of a physical board, for counting the gate's alarms."""

import random
from typing import NamedTuple

from harness.history.comparison import Snapshot, compare
from harness.history.gate import REMEMBERED_RUNS
from harness.history.noise import find_steps
from harness.history.summary import metrics_of
from harness.results.workload import Kind
from testkit.history_samples import noisy_result

LEVEL = 1_000_000


class Bench(NamedTuple):
    cases: int
    runs: int  # good ones before the step
    case_noise: float = 0
    run_noise: float = 0  # shared by all cases of a run

    def run(self, rng: random.Random, level: float) -> Snapshot:
        result = noisy_result(rng, level * rng.gauss(1, self.run_noise), self.cases, self.case_noise)
        return Snapshot({}, metrics_of(result), {})


def alarm_rate(bench: Bench, step: float, trials: int, within_runs: int = 1) -> float:
    """A run that passes joins the good ones, as it does on a branch."""
    rng = random.Random(1)
    alarms = 0
    for _ in range(trials):
        past = [bench.run(rng, LEVEL) for _ in range(bench.runs)]
        for _ in range(within_runs):
            now = bench.run(rng, LEVEL * (1 + step))
            if compare(past, now, kind=Kind("kernel"), board_kind="physical", past=past).worse:
                alarms += 1
                break
            past = [*past, now][-REMEMBERED_RUNS:]
    return alarms / trials


def step_finding_rates(trials: int) -> tuple[float, float]:
    """How often a 3 % step is placed within two runs of its own, and how often a flat series shows one."""
    rng = random.Random(2)
    found = invented = 0
    for _ in range(trials):
        flat = [LEVEL * rng.gauss(1, 0.01) for _ in range(60)]
        at = rng.randrange(15, 45)
        stepped = flat[:at] + [value * 1.03 for value in flat[at:]]
        found += any(abs(step - at) <= 2 for step in find_steps(stepped))
        invented += bool(find_steps(flat))
    return found / trials, invented / trials
