"""One finding for each cause, with none missed, on an NPU that has many defects at once."""

from itertools import islice
from pathlib import Path

import pytest

from harness.diagnosis.diagnose import Failure
from harness.diagnosis.investigation import investigation_of
from harness.diagnosis.isolate import cycles_of
from harness.jobs.build import build_job, descriptors_of
from harness.jobs.spec import LayerSpec
from harness.link.reports import JobReport
from harness.npu.descriptor import Opcode
from harness.results.records import Verdict
from harness.results.workload import Kind
from harness.run.scoreboard import Scoreboard
from harness.sim.known_defects import known_defects
from harness.workloads.conformance.run import ConformanceWorkload
from harness.workloads.fuzz.run import FuzzWorkload
from harness.workloads.fuzz.stream import JobStream
from testkit.diagnosis import BareNpu, Slip, bare_session, board_spec, size_of

pytestmark = pytest.mark.slow

OF_JOBS = [
    "macs-accumulate",
    "pool-setup-from-previous",
    "stale-pool-sums",
    "stale-row-gap",
    "stale-unaligned-store",
    "weight-minus-128",
    "wide-output",
]


def test_conformance_names_each_known_defect_once_and_an_unknown_one_never(tmp_path):
    unknown = Slip(lambda layer: layer.opcode == Opcode.FULLY_CONNECTED and layer.cout == 9, "flip")
    board = BareNpu([*known_defects(OF_JOBS), unknown])
    with bare_session(tmp_path, board) as session:
        groups = ("fully_connected", "clamp", "global_average_pool", "faults")
        findings = [one for group in groups for one in ConformanceWorkload(group).run(session).findings]
    assert sorted(one.known_defect or "" for one in findings) == ["", *OF_JOBS]
    for one in findings:
        assert (f"  known_defects: [{one.known_defect}]" in one.details) == bool(one.known_defect)


def test_with_every_defect_waived_the_fuzzer_steers_around_the_triggers():
    scoreboard = Scoreboard(BareNpu(known_defects=["all-measured"]))

    def unsent(spec):
        jobs = islice(JobStream(spec, 0, True), 120)
        return sum(bool(scoreboard.obstacle(descriptors_of(one.job))) for one in jobs)

    assert unsent(scoreboard.board.spec) == 0
    assert unsent(board_spec()) > 6


def test_a_bus_rule_that_every_job_breaks_is_one_finding_and_hides_nothing(tmp_path):
    class Impatient(BareNpu):
        def run_job(self, base, *arguments):
            result = super().run_job(base, *arguments).result
            return JobReport(result, f"AXI: a read burst crosses 4 KiB, at address {base:#x}")

    board = Impatient([Slip(lambda layer: layer.opcode == Opcode.ADD, "dma_read_bytes")])
    with bare_session(tmp_path, board) as session:
        result, _ = FuzzWorkload(0, 20).run(session)
    bus, counter = sorted(result.findings, key=lambda finding: -finding.occurrences)
    assert ("AXI: a read burst crosses 4 KiB" in bus.summary, bus.occurrences) == (True, 20)
    assert "dma_read_bytes is off in ADD" in counter.summary


@pytest.mark.parametrize("effect", ["flip", "useful_macs"])
def test_a_long_job_is_shrunk_in_the_cycles_of_a_few_runs(tmp_path, effect):
    class Metered(BareNpu):
        cycles = 0

        def run_job(self, *arguments):
            report = super().run_job(*arguments)
            self.cycles += report.result.counters.active_cycles
            return report

    wide = LayerSpec(Opcode.CONV2D, h=12, w=12, cin=32, cout=32, kh=3, kw=3)
    layers = [*[wide] * 4, LayerSpec(Opcode.FULLY_CONNECTED, cin=64, cout=12), wide]
    board = Metered([Slip(lambda layer: layer.opcode == Opcode.FULLY_CONNECTED, effect)])
    job = build_job("model", layers, board.spec)
    with bare_session(tmp_path, board) as session, session.workload("model", Kind("test")) as result:
        investigation = investigation_of(session, result)
        investigation.report(Failure(investigation.rig.run(job), []))
    (finding,) = result.findings
    assert (result.verdict, size_of(Path(finding.reproducer))) == (Verdict.FAIL, (1, 1))
    assert any("layer 4 (FULLY_CONNECTED)" in line for line in finding.details)
    assert any("the difference comes from layer 4" in line for line in finding.details) == (effect != "flip")
    assert board.cycles < 4 * sum(cycles_of(descriptors_of(job)))
