"""What GCC needs for a C plan with many weights, against the same weights as a list of numbers."""

import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks._boards import KWS, scratch
from benchmarks.row import Row
from harness.children import run_command
from harness.compiler import plan
from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.package import files
from harness.toolchain.gcc import BUILD_SECONDS, find_gcc
from testkit.data import ROOT

SMALL, LARGE = 2, 20  # megabytes of weights
TARGET_MEGABYTES = 500
# A small process starts GCC, as a child's peak memory begins at its parent's.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def _compile(megabytes: int, folder: Path) -> tuple[float, float]:
    """GCC's CPU seconds and peak megabytes. The plan is KWS's, with random bytes for weights."""
    package = replace(
        compile_model(KWS, CompileOptions()), weights=np.random.default_rng(0).bytes(megabytes * 10**6)
    )
    header, source = plan.render_plan(package, "none")
    (folder / files.header_name(package.prefix)).write_text(header)
    (folder / "plan.c").write_text(source)
    flags = ["-march=rv32imac", "-mabi=ilp32", "-O2", "-ffreestanding", f"-I{ROOT}/firmware/hal"]
    command = [sys.executable, "-c", _MEASURED, find_gcc().path, *flags, "-c", "plan.c"]
    seconds, kibibytes = run_command(command, RuntimeError, BUILD_SECONDS, cwd=folder).split()
    return float(seconds), int(kibibytes) * 1024 / 10**6


def measure() -> list[Row]:
    with scratch() as folder:
        small, large = _compile(SMALL, folder), _compile(LARGE, folder)
        with mock.patch.object(plan, "LONGEST_LIST", 10**9):
            listed = _compile(LARGE, folder)
    growth = large[0] / small[0]
    return [
        Row(
            f"GCC's memory for {LARGE} MB of weights",
            f"{large[1]:,.0f} MB",
            f"as a list of numbers: {listed[1]:,.0f} MB",
            f"{listed[1] / large[1]:.1f} times less",
            f"under {TARGET_MEGABYTES} MB",
            large[1] < TARGET_MEGABYTES,
        ),
        Row(
            f"GCC's time for {LARGE} MB of weights",
            f"{large[0]:.1f} s of CPU",
            f"for {SMALL} MB: {small[0]:.2f} s; as a list of numbers: {listed[0]:.0f} s",
            f"{growth:.1f} times as long as for {SMALL} MB",
            f"at most {LARGE // SMALL} times",
            growth <= LARGE / SMALL,
        ),
    ]
