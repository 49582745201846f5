"""Boards for tests: in this process for speed, or through the `hil` command as a user has it."""

import contextlib
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from harness.bench.access import open_board
from harness.bench.benchfile import BUILT_IN, read_bench_file
from harness.folders import SUITE
from harness.run.run import Run, RunOptions
from harness.run.session import BoardSession

DIGITS = SUITE / "data" / "digits.tflite"
DIGIT_INPUTS = SUITE / "data" / "digits.csv"
HIL = str(Path(sys.executable).with_name("hil"))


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
