"""The NPU against the portable engine."""

import pytest

from harness.folders import SUITE
from harness.inputs.options import InputOptions
from harness.inputs.selection import select_inputs
from harness.plugin.board import BoardUnderTest
from harness.plugin.verdicts import passed
from harness.workloads.models.packages import obtain_package

__all__ = ["test_speedup"]


@pytest.mark.models
@pytest.mark.needs("npu")
def test_speedup(board: BoardUnderTest) -> None:
    from harness.workloads.models.speedup import SpeedupWorkload

    session = board._session
    package = obtain_package(SUITE / "data" / "digits.tflite", cache=session.board.spec.cache)
    inputs = select_inputs(package.inputs, SUITE / "data" / "digits.csv", None, 0, InputOptions(limit=3))
    passed(SpeedupWorkload("digits-speedup", package, inputs).run(session))
