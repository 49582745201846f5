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
    generator: float  # CPU time of the thread that draws jobs while the simulator runs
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
    # By CPU time, which other load on the machine changes little. It leaves out all waiting.
    yield from _rows(f"{name}, by CPU time", one.simulator, one.cpu - one.generator, two.cpu / 2)
    yield from _rows(f"{name}, by the clock", one.simulator, one.wall, two.wall)


def _rows(name: str, simulator: float, one: float, two: float) -> Iterator[Row]:
    outside, gain = 1 - simulator / one, one / two
    peer, result = f"the simulator: {simulator:.1f} s", f"{outside:.1%} outside it"
    yield Row(f"Fuzzing {name}", f"{one:.1f} s", peer, result, "under 15 %", outside < 0.15)
    peer, result = f"one: {one:.1f} s", f"{gain:.2f} times as fast"
    yield Row("The same with two workers", f"{two:.1f} s", peer, result, "1.8 times", gain >= 1.8)


def _fuzz(options: list[str], jobs: int, workers: int) -> Timing:
    command = [HIL, "fuzz", *options, f"--jobs={jobs}", f"--workers={workers}", "--json=report.json"]
    with TemporaryDirectory() as name:
        folder, before = Path(name), os.times()
        verilated: dict[Path, float] = {}
        threads: dict[Path, float] = {}
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                verilated |= _verilated_seconds(process.pid)
                threads |= _side_thread_seconds(process.pid)
                time.sleep(0.2)
        after = os.times()
        if process.returncode:
            raise RuntimeError(f"the benchmark's run did not pass: {shlex.join(command)}")
        log = folder / "simulated"
        return Timing(
            after.elapsed - before.elapsed,
            after.children_user + after.children_system - before.children_user - before.children_system,
            sum(map(float, log.read_text().split()) if log.exists() else verilated.values()),
            sum(threads.values()),
            json.loads((folder / "report.json").read_text())["cases"],
        )


def _user_seconds(folder: Path) -> float:
    return int((folder / "stat").read_text().rpartition(")")[2].split()[11]) / os.sysconf("SC_CLK_TCK")


def _side_thread_seconds(pid: int) -> dict[Path, float]:
    with suppress(OSError):
        return {
            task: _user_seconds(task) for task in Path(f"/proc/{pid}/task").iterdir() if task.name != str(pid)
        }
    return {}


def _verilated_seconds(pid: int | str) -> dict[Path, float]:
    """The user CPU time of each Verilated program below this process."""
    folder, found = Path(f"/proc/{pid}"), {}
    with suppress(OSError):
        if (folder / "exe").readlink().suffix == ".bench":
            found[folder] = _user_seconds(folder)
        for children in folder.glob("task/*/children"):
            for child in children.read_text().split():
                found |= _verilated_seconds(child)
    return found
