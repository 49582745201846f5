"""Plans on a core whose write-back cache the NPU does not see."""

import pytest

from harness.inputs.sources import random_inputs
from harness.results.records import Verdict
from harness.workloads.conformance.run import ConformanceWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on, virtual_target


@pytest.mark.parametrize("cache", ["zicbom", "thead"])
def test_only_a_plan_that_maintains_the_cache_passes(tmp_path, monkeypatch, cache):
    monkeypatch.setattr("harness.workloads.models.run.ModelStream._diagnose", lambda *arguments: None)
    target = virtual_target({"cache": cache}, {"cache": cache, "bus_errors_trap": True})
    with session_on(tmp_path, target) as session:

        def verdicts(built_for):
            package = obtain_package(DIGITS, cache=built_for)
            result = ModelWorkload(built_for, package, random_inputs(package.input, 3, 0)).run(session)
            return [case.verdict for case in result.cases]

        assert verdicts(cache) == [Verdict.PASS] * 3
        assert verdicts("none") == [Verdict.FAIL] * 3
        # Unlike the shipped board, this core traps at a refused register access.
        assert ConformanceWorkload("registers").run(session).verdict is Verdict.PASS
