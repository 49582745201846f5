"""The C plan on the simulated core."""

from dataclasses import replace

import numpy as np
import pytest

from harness.bench.benchfile import BUILT_IN, read_bench_file
from harness.errors import InputError
from harness.workloads.models.cpu import CpuWindows
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.plan import PlanModule
from testkit.benches import DIGITS
from testkit.data import public_model

pytestmark = pytest.mark.slow


def windows(package):
    spec = read_bench_file(BUILT_IN).boards["virtual"]
    return CpuWindows(PlanModule(package, spec), spec).predict(np.zeros(package.output.size, np.int8))


def test_a_plan_that_never_returns_is_stopped_within_seconds():
    package = obtain_package(DIGITS)
    endless = package.source.replace("sum <<= 1", "sum <<= 0")
    assert endless != package.source
    with pytest.raises(InputError, match=r"execute fails: no return within \d\d?,\d{3},\d{3} instructions"):
        windows(replace(package, source=endless))


@pytest.mark.parametrize(("model", "released"), [("ad01_int8", 584), ("hello_world_int8", 26)])
def test_the_copy_of_an_output_is_no_slower_than_in_released_baselines(model, released):
    assert windows(obtain_package(public_model(model)))["softmax_cycles"] <= released
