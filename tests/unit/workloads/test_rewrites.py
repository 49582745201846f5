import pytest

from harness.npu.result import Latency
from harness.workloads.models.golden import estimate_model
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.rewrites import FREE_REWRITES, Rewrite, cost_warnings, rewrites_of
from testkit.data import ROOT, public_model


def test_each_free_rewrite_is_one_that_the_compiler_notes():
    sources = "".join(path.read_text() for path in (ROOT / "harness" / "compiler").rglob("*.py"))
    assert [part for part in FREE_REWRITES if part not in sources] == []


def test_only_a_rewrite_that_adds_work_and_has_most_of_the_cycles_is_warned_of():
    assert not cost_warnings([Rewrite("the missing bias is zero", ["a"], 1), Rewrite("copied", ["b"], 0.5)])
    assert (
        "51% of the cycles go to a rewrite of b: copied" in cost_warnings([Rewrite("copied", ["b"], 0.51)])[0]
    )


@pytest.mark.slow
def test_the_long_depthwise_kernels_of_the_streaming_wakeword_model_are_its_cost():
    package = obtain_package(public_model("str_ww_ref_model"), "separate")
    layers = estimate_model("sww", package, Latency()).layers
    dearest = rewrites_of(package, layers)[0]
    assert dearest.operators == [f"depthwise_conv_2d_{index}" for index in (2, 4, 6)]
    parts = sum(layer.golden.active_cycles for layer in layers if "." in layer.name)
    assert dearest.share == pytest.approx(parts / sum(layer.golden.active_cycles for layer in layers))
