"""Boards for tests: in this process for speed, or through the `hil` command as a user has it."""

import contextlib
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from harness.bench.access import open_board
from harness.bench.benchfile import BUILT_IN, read_bench_file
from harness.folders import SUITE
from harness.run.run import Run, RunOptions
from harness.run.session import BoardSession
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.plan import PlanModule

DIGITS = SUITE / "data" / "digits.tflite"
DIGIT_INPUTS = SUITE / "data" / "digits.csv"
HIL = str(Path(sys.executable).with_name("hil"))
SLOW_CORE = {"cpu_model": "hazard3", "cpu_wait_states": {"sram": 7, "sdram": 15, "flash": 8, "registers": 8}}


def virtual_target(board=None, virtual=None, drivers=None, without=()):
    """The shipped virtual board, with other settings and drivers."""
    target = yaml.safe_load(BUILT_IN.read_text())["targets"]["virtual"]
    target["resources"]["NpuBoard"] |= board or {}
    target["resources"]["VirtualBoard"] |= virtual or {}
    strategy = target["drivers"].pop("NpuStrategy")
    kept = {name: settings for name, settings in target["drivers"].items() if name not in without}
    others = dict(drivers or {})
    strategy |= others.pop("NpuStrategy", {})
    target["drivers"] = kept | others | {"NpuStrategy": strategy}
    return target


def write_bench(folder, **targets):
    path = Path(folder) / "boards.yaml"
    path.write_text(yaml.safe_dump({"targets": targets or {"virtual": virtual_target()}}, sort_keys=False))
    return path


@contextlib.contextmanager
def session_on(folder, target=None, **options):
    """A session whose history and run folder lie in `folder`."""
    bench = read_bench_file(write_bench(folder, virtual=target or virtual_target()))
    with contextlib.chdir(folder):
        run = Run("test", RunOptions(**options))
    with contextlib.closing(run), open_board(bench, "virtual") as board:
        yield BoardSession(board, run)


def one_inference(session, model, arena="separate"):
    """The board's answer for an input of zeros, with its modelled cycles."""
    board = session.board
    plan = PlanModule(obtain_package(model, arena), board.spec)
    board.connect()
    board.load(plan.image)
    return plan.infer(board, np.zeros(plan.package.input.size, np.int8), 0, 1 << 28)


@dataclass
class Finished:
    status: int
    text: str
    report: dict | None


def hil(folder, *arguments, report=True, env=None, seconds=300):
    path = Path(folder) / "report.json"
    command = [HIL, *map(str, arguments), *(["--json", str(path)] if report else [])]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, env=env, timeout=seconds)
    text = done.stdout + done.stderr
    assert "Traceback" not in text, text
    return Finished(done.returncode, text, json.loads(path.read_text()) if report and path.exists() else None)
