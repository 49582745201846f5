"""A board that is only an NPU and its memory."""

from pathlib import Path

from harness.bench.board import NpuAge
from harness.boards.ports import load_spec
from harness.link.reports import JobReport
from harness.npu.result import IDEAL_MEMORY
from harness.virtual.npu_backend import create_npu
from testkit.diagnosis import BareNpu


def board_spec(**settings):
    settings = {"port": "retrosoc-mini", "memory_latency": {"read": 1, "write": 1}} | settings
    return load_spec(settings, Path(), "test")


class BareBoard(BareNpu):
    def __init__(self, defects=(), known=(), **settings):
        super().__init__(can_reset=False)
        self.spec = board_spec(known_defects=list(known), **settings)
        self.npu = create_npu(list(defects), IDEAL_MEMORY, None)
        self.npu_age = NpuAge(1, 0)

    def run_job(self, base, count, max_cycles, writes=()):
        for address, data in writes:
            assert any(
                m.kind == "ram" and m.base <= address < m.span.end for m in self.spec.memories.values()
            )
            self.memory.write(address, data)
        self.npu_age = self.npu_age._replace(jobs=self.npu_age.jobs + 1)
        return JobReport(self.npu.run(self.memory, base, count))
