"""The workloads of workloads.yaml."""

import pytest

from harness.plugin.board import BoardUnderTest
from harness.workloads.catalog import WorkloadEntry

__all__ = ["test_workload"]


@pytest.mark.models
@pytest.mark.splits
def test_workload(board: BoardUnderTest, hil_workload: WorkloadEntry) -> None:
    board._run_workload(hil_workload)
