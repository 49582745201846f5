"""Made-up results for the tests and benchmarks of the history."""

import random
import subprocess
from collections.abc import Sequence
from pathlib import Path

from typer.testing import CliRunner

from harness.cli.app import app
from harness.history.store import History
from harness.npu.result import Counters
from harness.results.records import BoardInfo, Case, Finding, LayerMetrics, Verdict, WrongBytes
from harness.results.workload import Kind, WorkloadResult, overall_verdict
from harness.workloads.models import MODEL

VIRTUAL = BoardInfo(name="mini", kind="virtual", core_hz=72_000_000, npu_hz=72_000_000, npu_version="1.0")
PHYSICAL = BoardInfo(name="fpga", kind="physical", bitstream_sha256="ab" * 32, rtl_revision="r7")
REPRODUCER = b'{"name": "conv1"}\n'
LAYERS = (40_000, 25_000, 35_000)


def model_result(
    name: str = "kws", board: BoardInfo = VIRTUAL, layers: Sequence[int] = LAYERS, cases: int = 3, **cpu: int
) -> WorkloadResult:
    result = WorkloadResult(name=name, kind=MODEL, board=board, model_sha256="cd" * 32, toolchain="gcc 12")
    total = Counters()
    for index, cycles in enumerate(layers):
        counters = Counters(active_cycles=cycles, dma_stall_cycles=1000, dma_read_bytes=512)
        phases = {"compute": cycles - 1000, "memory": 1000}
        result.layers.append(
            LayerMetrics(
                name=f"conv{index}", opcode="CONV", golden=counters, measured=counters, phases=phases
            )
        )
        total = total.plus(counters)
    for index in range(cases):
        result.cases.append(
            Case(name=f"in{index}", verdict=Verdict.PASS, counters=total, golden_counters=total, cpu=cpu)
        )
    result.metrics["arena_bytes"] = 16_000
    return result


def noisy_result(rng: random.Random, level: float, cases: int, noise: float = 0.01) -> WorkloadResult:
    """A kernel on a physical board, whose cycles scatter from case to case."""
    result = WorkloadResult(name="dot", kind=Kind("kernel"), board=PHYSICAL)
    for index in range(cases):
        cycles = round(level * rng.gauss(1, noise))
        result.cases.append(Case(name=str(index), verdict=Verdict.PASS, cpu={"cycles": cycles}))
    return result


def failed_result(reproducer: Path, name: str = "kws", board: BoardInfo = VIRTUAL) -> WorkloadResult:
    reproducer.write_bytes(REPRODUCER)
    result = model_result(name, board)
    result.cases.append(Case(name="in3", verdict=Verdict.FAIL, problems=["2 output bytes differ"]))
    wrong = WrongBytes(
        layer="conv1", shape=(2, 3, 4), count=2, indices=[7, 23], expected=[1, 2], actual=[0, 3]
    )
    result.findings.append(
        Finding(
            summary="conv1 is wrong", details=["channel 3"], reproducer=str(reproducer), wrong_bytes=wrong
        )
    )
    return result


def hil(*arguments: object) -> str:
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout_bytes.decode()


def store(history: History, *results: WorkloadResult) -> str:
    run_id = history.begin_run("hil run", {})
    for result in results:
        history.record(run_id, result)
    history.finish_run(run_id, overall_verdict(results))
    return run_id


def git(folder: Path, *arguments: str) -> str:
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder: Path) -> str:
    """A new commit, in a repository that is made on branch main if there is none."""
    if not (folder / ".git").exists():
        git(folder, "init", "--initial-branch=main")
    git(folder, "commit", "--allow-empty", "--message=step")
    return git(folder, "rev-parse", "HEAD")
