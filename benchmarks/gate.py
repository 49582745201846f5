"""How often the gate catches a 3 % step in 1 % noise, and how often it cries wolf."""

from benchmarks.row import Row
from testkit.gate_trials import Bench, alarm_rate, step_finding_rates

TRIALS = 1000
_BENCHES = {
    "10 cases a run, baseline file alone": Bench(cases=10, case_noise=0.01, runs=1),
    "10 cases a run, 30 earlier runs": Bench(cases=10, case_noise=0.01, runs=30),
    "1 case a run, 30 earlier runs, in the first run": Bench(cases=1, case_noise=0.01, runs=30),
}


def measure() -> list[Row]:
    rows = []
    for name, bench in _BENCHES.items():
        rows.append(_row(f"Gate, {name}", alarm_rate(bench, 0.03, TRIALS), alarm_rate(bench, 0, TRIALS)))
    single = Bench(cases=1, case_noise=0.01, runs=30)
    caught, false = alarm_rate(single, 0.03, TRIALS, within_runs=5), alarm_rate(single, 0, TRIALS)
    rows.append(_row("Gate, 1 case a run, 30 earlier runs, within 5 runs", caught, false))
    rows.append(_row("Dashboard, a step amid 60 runs of 1 case", *step_finding_rates(TRIALS)))
    return rows


def _row(what: str, caught: float, false: float) -> Row:
    return Row(
        what,
        f"catches {caught:.1%} of 3 % steps",
        f"{TRIALS:,} seeded histories, 1 % noise",
        f"{false:.1%} false alarms",
        "95 % caught, 1 % false",
        caught >= 0.95 and false <= 0.01,
    )
