"""The NPU against its specification."""

from typing import TYPE_CHECKING

import pytest

from harness.plugin.verdicts import passed
from harness.results.records import Verdict
from harness.workloads.conformance.groups import GROUPS

if TYPE_CHECKING:
    from harness.run.session import BoardSession

__all__ = ["test_conformance"]


@pytest.mark.conformance
@pytest.mark.needs("npu")
@pytest.mark.usefixtures("board")
@pytest.mark.parametrize("group", GROUPS)
def test_conformance(hil_session: "BoardSession", group: str) -> None:
    from harness.workloads.conformance.run import ConformanceWorkload

    result = ConformanceWorkload(group).run(hil_session)
    if result.verdict is Verdict.NOT_RUN and result.unavailable:
        pytest.skip(f"not checked: {result.unavailable}")
    passed(result)
