"""1, 2 and 4 paced virtual boards share one set of VWW inputs.

Times are wall times. A paced board sleeps through its UART's and its NPU's time, so four fit on two cores;
but their start-up is all CPU. The target is judged on the whole run, start-up included.
"""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.row import Row
from harness.bench.benchfile import read_bench_file
from harness.inputs.sources import random_inputs
from harness.results.records import Verdict
from harness.results.workload import overall_verdict
from harness.run.run import Run, RunOptions
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.split import SplitModel, run_split
from testkit.benches import virtual_target, write_bench
from testkit.data import public_model

MODEL = SplitModel("vww", public_model("vww_96_int8"))
INPUTS = 160
TARGET_WITH_FOUR = 3.5


def _seconds(boards: int, count: int) -> tuple[float, float]:
    """From the first answer to the last, and of the whole run."""
    answers: list[float] = []

    @contextlib.contextmanager
    def progress(title: str, steps: int) -> Iterator[Callable[[], None]]:
        yield lambda: answers.append(time.perf_counter())

    targets = {f"board-{number}": virtual_target(virtual={"paced": True}) for number in range(boards)}
    inputs = random_inputs(obtain_package(MODEL.target).input, count, 0)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.closing(Run("benchmark", RunOptions(progress=progress))) as run,
    ):
        bench = read_bench_file(write_bench(Path(folder), **targets))
        started = time.perf_counter()
        results = run_split(run, bench, list(targets), MODEL, inputs)
        whole = time.perf_counter() - started
    assert overall_verdict(results) is Verdict.PASS, [result.bench_error for result in results]
    return answers[-1] - answers[0], whole


def measure() -> list[Row]:
    _seconds(1, 1)  # fills the caches
    alone, alone_whole = _seconds(1, INPUTS)
    rows = []
    for boards in (2, 4):
        shared, whole = _seconds(boards, INPUTS)
        rows.append(
            Row(
                f"{boards} paced boards sharing {INPUTS} VWW inputs",
                f"{whole:.1f} s ({shared:.1f} s from first answer to last)",
                f"1 board: {alone_whole:.1f} s ({alone:.1f} s)",
                f"{alone_whole / whole:.2f} times ({alone / shared:.2f})",
                f"{TARGET_WITH_FOUR} times" if boards == 4 else "",
                alone_whole / whole >= TARGET_WITH_FOUR if boards == 4 else None,
            )
        )
    return rows
