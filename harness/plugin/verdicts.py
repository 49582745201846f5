"""A workload's verdict as a test's outcome."""

import pytest

from harness.errors import BenchError
from harness.report.terminal import trouble
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult


def passed(result: WorkloadResult) -> WorkloadResult:
    """A disagreement is the test's failure; anything else but a pass is its error."""
    said = "\n".join(trouble(result))
    if result.verdict is Verdict.FAIL:
        raise pytest.fail.Exception(said, pytrace=False) from None
    if result.verdict is not Verdict.PASS:
        raise BenchError(result.name, said or "nothing was tested") from None
    return result
