"""Runs that stay green though one thing between the model and the verdict is broken."""

import contextlib
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.row import Row
from testkit.mutations.stages import STAGES
from testkit.mutations.trials import Outcome, Trials

LEAST_FAULTS = 100
MOST_SEEDS = 50


def _outcomes(trials: Trials, stage: str) -> Iterator[Outcome]:
    """A seed whose fault finds nothing to strike, such as the weights of a pool, is passed over."""
    for kind, (count, _) in STAGES[stage].items():
        outcomes = (trials.outcome(stage, kind, seed) for seed in range(MOST_SEEDS))
        yield from itertools.islice((outcome for outcome in outcomes if outcome.fault), count)
        trials.control()


def _row(what: str, outcomes: list[Outcome], target: str = "none", enough: bool = True) -> Row:
    green, false = sum(not one.status for one in outcomes), sum(one.false_pass for one in outcomes)
    seen = f"{len(outcomes) - green} red, {green - false} green with the same results"
    return Row(
        f"False passes, {what}", str(false), f"{len(outcomes)} faults", seen, target, enough and not false
    )


def measure() -> Iterator[Row]:
    everything = []
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Trials(Path(folder))) as trials:
        trials.control()
        for stage in STAGES:
            everything += (outcomes := list(_outcomes(trials, stage)))
            for outcome in outcomes:
                ending = "FALSE PASS" if outcome.false_pass else f"status {outcome.status}"
                print(f"{ending}: {outcome.fault}", file=sys.stderr)
            yield _row(stage, outcomes)
    yield _row("all stages", everything, f"none of {LEAST_FAULTS} or more", len(everything) >= LEAST_FAULTS)
