"""What the benchmarks on a board share."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness.inputs.options import InputOptions
from harness.inputs.sources import open_inputs, random_inputs
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.data import public_model

KWS = public_model("kws_ref_model")
VWW = public_model("vww_96_int8")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def timed_run(session: BoardSession, model: Path, inputs: int | Path) -> tuple[WorkloadResult, float]:
    """A run that must pass, and its wall time."""
    package = obtain_package(model)
    if isinstance(inputs, int):
        samples = random_inputs(package.input, inputs, 0)
    else:
        samples = open_inputs(inputs, package.input, InputOptions())
    started = time.monotonic()
    result = ModelWorkload(model.stem, package, samples).run(session)
    seconds = time.monotonic() - started
    if result.verdict is not Verdict.PASS:
        raise RuntimeError(f"the benchmark's run did not pass: {result}")
    return result, seconds
