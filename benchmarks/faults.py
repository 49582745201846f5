"""Seeded bench faults, one to a run. A quarter strike a board whose tensors are always wrong."""

import multiprocessing
import random
import sys
from collections import Counter

from benchmarks._boards import scratch
from benchmarks.row import Row
from harness.results.records import Verdict
from testkit.faults.campaign import FAULTS, Round, campaign_in

FAULTS_PER_BOARD = 250
BOARD_DEFECTS = (None, None, None, "stuck-lane")
# These take milliseconds and have the most places to strike; the others wait for time-outs.
FREQUENT = ("flipped bit", "lost bytes", "repeated bytes")


def measure() -> list[Row]:
    with multiprocessing.get_context("spawn").Pool(len(BOARD_DEFECTS)) as pool:
        boards = pool.starmap(_play, enumerate(BOARD_DEFECTS))
    rounds = [played for board in boards for played in board]
    sound = [p for board, defect in zip(boards, BOARD_DEFECTS, strict=True) if not defect for p in board]
    survivable = [played for played in sound if played.fault != "hung NPU"]
    passed = sum(played.verdict is Verdict.PASS for played in survivable)
    broken = sum(bool(played.violations) for played in rounds)
    kinds = Counter(played.fault for played in rounds)
    return [
        Row(
            f"{len(rounds):,} faults of {len(kinds)} kinds, each at least {min(kinds.values())} times",
            f"{broken} runs with a false pass, a false blame or a miscounted input",
            "none",
            f"longest run {max(played.seconds for played in rounds):.0f} s",
            "none in 1,000",
            not broken,
        ),
        Row(
            "Of those on a sound NPU, runs that recovered and passed",
            str(passed),
            f"all {len(survivable)}",
            f"{passed / len(survivable):.1%}",
        ),
    ]


def _play(board: int, defect: str | None) -> list[Round]:
    rng = random.Random(board)
    weights = [4 if fault in FREQUENT else 1 for fault in FAULTS]
    rounds: list[Round] = []
    with scratch() as folder, campaign_in(folder, defect) as campaign:
        while len(rounds) < FAULTS_PER_BOARD:
            seed = rng.getrandbits(32)
            played = campaign.play(rng.choices(list(FAULTS), weights)[0], seed)
            if played.violations or played.verdict is Verdict.ERROR:
                print(f"board {board}, seed {seed}: {played}", file=sys.stderr)
            if played.struck or played.violations:
                rounds.append(played)
    return rounds
