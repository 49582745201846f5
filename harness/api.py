"""The types that a board test meets, for annotations. docs/reference/fixture.md describes them."""

from harness.npu.result import Counters
from harness.plugin.board import BoardUnderTest
from harness.plugin.firmware import Firmware
from harness.results.records import Case, Finding, LayerMetrics, Verdict
from harness.results.workload import WorkloadResult
from harness.workloads.kernels.run import KernelRun
from harness.workloads.matmul.run import MatmulRun

__all__ = [
    "BoardUnderTest",
    "Case",
    "Counters",
    "Finding",
    "Firmware",
    "KernelRun",
    "LayerMetrics",
    "MatmulRun",
    "Verdict",
    "WorkloadResult",
]
