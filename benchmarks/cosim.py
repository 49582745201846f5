"""How much of a fuzzing run lies outside the simulator, and what a second worker gains.

HIL_RTL_BENCH may name a bench file with `rtl`, to measure that NPU too.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.row import Row
from testkit.benches import HIL
from testkit.data import ROOT

JOBS = 2000
RTL_CYCLES_PER_SECOND = 580_000  # the retroSoC's NPU under Verilator
# Version 1 of the protocol. It works for as long as RTL would, the golden simulator's own time included.
PACED_PROGRAM = f"""
import runpy, time
from harness.sim.npu import Npu
run = Npu.run
def paced(*arguments):
    started = time.process_time()
    result = run(*arguments)
    seconds = result.counters.active_cycles / {RTL_CYCLES_PER_SECOND}
    while time.process_time() - started < seconds:
        pass
    with open("simulated", "a") as log:
        print(seconds, file=log)
    return result
Npu.run = paced
runpy.run_path({str(ROOT / "examples" / "cosim_npu.py")!r}, run_name="__main__")
"""


class Timing(NamedTuple):
    wall: float
    cpu: float  # of all processes
    simulator: float
    cases: object


def measure() -> Iterator[Row]:
    boards = {
        "version 1 at 0.58 M cycles a second": [
            "--npu-command",
            shlex.join([sys.executable, "-c", PACED_PROGRAM]),
        ],
        "the tiny NPU": ["--lg-env", str(ROOT / "examples" / "tiny_npu" / "boards.yaml")],
    }
    if own := os.environ.get("HIL_RTL_BENCH"):
        boards["your RTL"] = ["--lg-env", str(Path(own).absolute())]
    for name, options in boards.items():
        yield from compare(name, options, JOBS)


def compare(name: str, options: list[str], jobs: int) -> Iterator[Row]:
    _fuzz(options, 1, 1)  # builds all that is cached
    one, two = (_fuzz(options, jobs, workers) for workers in (1, 2))
    if one.cases != two.cases:
        raise RuntimeError("two workers gave other results than one")
    outside, gain = 1 - one.simulator / one.wall, one.wall / two.wall
    yield Row(
        f"{jobs:,} fuzz jobs, {name}",
        f"{one.wall:.1f} s, {one.cpu:.1f} s of CPU",
        f"the simulator: {one.simulator:.1f} s",
        f"{outside:.0%} outside it",
        "under 15 %",
        outside < 0.15,
    )
    yield Row(
        "The same with two workers",
        f"{two.wall:.1f} s, {two.cpu:.1f} s of CPU",
        f"one: {one.wall:.1f} s",
        f"{gain:.2f} times as fast",
        "1.8 times",
        gain >= 1.8,
    )


def _fuzz(options: list[str], jobs: int, workers: int) -> Timing:
    command = [HIL, "fuzz", *options, f"--jobs={jobs}", f"--workers={workers}", "--json=report.json"]
    with TemporaryDirectory() as name:
        folder, before = Path(name), os.times()
        verilated: dict[Path, float] = {}
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                verilated |= _verilated_seconds(process.pid)
                time.sleep(0.1)
        after = os.times()
        if process.returncode:
            raise RuntimeError(f"the benchmark's run did not pass: {shlex.join(command)}")
        log = folder / "simulated"
        return Timing(
            after.elapsed - before.elapsed,
            after.children_user + after.children_system - before.children_user - before.children_system,
            sum(map(float, log.read_text().split()) if log.exists() else verilated.values()),
            json.loads((folder / "report.json").read_text())["cases"],
        )


def _verilated_seconds(pid: int | str) -> dict[Path, float]:
    """The user CPU time of each Verilated program below this process."""
    folder, found = Path(f"/proc/{pid}"), {}
    with suppress(OSError):
        if (folder / "exe").readlink().suffix == ".bench":
            ticks = (folder / "stat").read_text().rpartition(")")[2].split()[11]
            found[folder] = int(ticks) / os.sysconf("SC_CLK_TCK")
        for children in folder.glob("task/*/children"):
            for child in children.read_text().split():
                found |= _verilated_seconds(child)
    return found
