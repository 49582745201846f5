"""Whole `hil run` commands: what a second run saves, and how memory grows with the inputs."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks._boards import KWS, VWW, scratch, timed_run
from benchmarks.row import Row
from testkit.benches import HIL, write_bench
from testkit.faults.proxies import TO_BOARD
from testkit.faults.rig import Rig

# More than all requests before the first input, and less than an input.
FIRST_INPUT_AFTER_BYTES = 2000
# Not ru_maxrss, which starts from the parent's peak and takes in the virtual board's.
HIL_THEN_STATUS = """
import atexit
from harness.cli.app import main
atexit.register(lambda: print(open("/proc/self/status").read()))
main()
"""


def measure() -> list[Row]:
    return [_second_run(), _memory()]


def _second_run() -> Row:
    with scratch() as folder, contextlib.closing(Rig(folder)) as rig:
        with rig.session() as session:
            timed_run(session, KWS, 1)  # the board's own first job is not what is measured
        rig.command("power off")
        rig.command("power on")
        write_bench(folder, desk=rig.target(switches=False))
        first = _seconds_to_first_input(rig, folder)
        built, probe_bytes = _built(folder), rig.probe.count
        second = _seconds_to_first_input(rig, folder)
        idle = built == _built(folder) and probe_bytes == rig.probe.count
    return Row(
        "A second VWW run, from its start to its first input",
        f"{second:.2f} s, {'nothing' if idle else 'something'} compiled or loaded",
        f"the first, with an empty cache: {first:.1f} s",
        f"1/{first / second:.1f}",
        "under 1/5",
        idle and second < first / 5,
    )


def _built(folder: Path) -> dict[Path, float]:
    kinds = ("images", "packages")
    return {path: path.stat().st_mtime for kind in kinds for path in (folder / "cache" / kind).rglob("*")}


def _seconds_to_first_input(rig: Rig, folder: Path) -> float:
    sent: list[float] = []
    rig.line.at(TO_BOARD, FIRST_INPUT_AFTER_BYTES, lambda data: sent.append(time.monotonic()) or data)
    environment = os.environ | {"HIL_CACHE": str(folder / "cache")}
    started = time.monotonic()
    subprocess.run(
        [HIL, "run", VWW, "--random", "1"], cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL
    )
    return sent[0] - started


def _memory() -> Row:
    _peak_mib(1)  # compiles, which takes more than running does
    few, many = _peak_mib(1000), _peak_mib(10_000)
    return Row(
        "Peak memory of `hil run --json`, 10,000 KWS inputs",
        f"{many:.0f} MiB",
        f"1,000 inputs: {few:.0f} MiB",
        f"{many / few - 1:+.1%}",
        "within 20 %",
        many <= 1.2 * few,
    )


def _peak_mib(inputs: int) -> float:
    with scratch() as folder:
        command = [
            sys.executable,
            "-c",
            HIL_THEN_STATUS,
            "run",
            KWS,
            "--random",
            str(inputs),
            "--json",
            "report",
        ]
        done = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True)
    return int(done.stdout.partition("VmHWM:")[2].split()[0]) / 1024
