"""The example NPU under Verilator, sound and with each of its defects."""

import json
import re
import struct
from pathlib import Path

import pytest
import yaml

from harness.errors import InputError
from harness.jobs.build import build_job
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.npu.result import Fault
from harness.results.records import Verdict
from harness.run.jobs import BoardJobs
from harness.workloads.conformance.run import ConformanceWorkload
from harness.workloads.fuzz.run import FuzzWorkload
from harness.workloads.jobs.replay import JobsWorkload
from testkit.benches import session_on, virtual_target
from testkit.data import ROOT

EXAMPLE = ROOT / "examples" / "tiny_npu"
POOL = LayerSpec(Opcode.MAX_POOL, h=4, w=4, cin=2, cout=2, kh=2, kw=2)


def tiny(*defects, **virtual):
    target = yaml.safe_load((EXAMPLE / "boards.yaml").read_text())["targets"]["tiny"]
    board = target["resources"]["VirtualBoard"]
    board["rtl"] |= {"sources": str(EXAMPLE / "rtl"), "plusargs": list(defects)}
    board |= virtual
    return target


def problems_of(result):
    return " ".join(text for case in result.cases if case.verdict is Verdict.FAIL for text in case.problems)


def after_a_failed_read(session):
    """The first 32 bursts fetch the descriptor."""
    session.board.connect()
    session.board.strategy.power.process.command("fail-burst 40")
    return BoardJobs(session.scoreboard).check(build_job("pool", [POOL], session.board.spec))


def test_the_sound_npu_passes_the_register_rules_and_the_fuzzer(tmp_path):
    with session_on(tmp_path, tiny()) as session:
        rules = ConformanceWorkload("registers").run(session)
        assert set(rules.cases.verdicts) == {Verdict.PASS}
        assert (rules.findings, len(rules.cases) > 25) == ([], True)
        assert ConformanceWorkload("faults").run(session).verdict is Verdict.PASS
        fuzzed, _ = FuzzWorkload(0, 30, disturb=True).run(session)
        assert (fuzzed.verdict, fuzzed.cases.verdicts[Verdict.PASS]) == (Verdict.PASS, 30)
        assert after_a_failed_read(session).result.fault_code == Fault.AXI_READ


def test_defects_of_the_register_block_and_of_bus_errors_show(tmp_path):
    with session_on(tmp_path, tiny("unmasked_irq", "ignored_error")) as session:
        assert after_a_failed_read(session).result.done
        rules = ConformanceWorkload("registers").run(session)
    said = problems_of(rules) + " ".join(finding.summary for finding in rules.findings)
    assert rules.verdict is Verdict.FAIL
    assert "IRQ: the line is high" in said


def test_back_pressure_shows_a_broken_axi_rule_and_is_the_same_for_a_seed(tmp_path):
    with session_on(tmp_path, tiny("impatient_read")) as session:
        board, job = session.board, build_job("pool", [POOL], session.board.spec)
        board.connect()
        cycles = []
        for seed in (1, 2, 1):
            board.restart_npu(seed)
            outcome = BoardJobs(session.scoreboard).check(job)
            assert outcome.case.problems == ["AXI: ARVALID fell before ARREADY"]
            cycles.append(outcome.result.counters.active_cycles)
    assert cycles[0] == cycles[2] != cycles[1]


def test_an_abort_that_hangs_is_found_by_disturbing(tmp_path):
    with session_on(tmp_path, tiny("abort_hangs")) as session:
        result, _ = FuzzWorkload(0, 60, disturb=True).run(session)
        (finding,) = result.findings
        assert "abort" in finding.summary
        assert "hung" in problems_of(JobsWorkload("again", Path(finding.reproducer)).run(session))


def test_two_workers_find_what_one_does_and_each_finding_replays(tmp_path):
    def fuzz(workers):
        result, coverage = FuzzWorkload(0, 50, tmp_path / "found", workers=workers).run(session)
        return result.findings, [(case.verdict, case.counters) for case in result.cases], coverage.hits

    def replay(finding, waveform=None):
        return JobsWorkload("again", Path(finding.reproducer), waveform).run(session)

    target = tiny("unsigned_max", "stray_write", "unreset_flag")
    with session_on(tmp_path, target) as session:
        alone = fuzz(1)
    with session_on(tmp_path, target) as session:
        assert fuzz(2) == alone
        values, stray, power_on = (
            next(finding for finding in alone[0] if words in finding.summary)
            for words in ("wrong values in MAX_POOL", "stray write", "first job after power-on")
        )
        assert len(alone[0]) == 3
        assert "stray write at 0x388" in problems_of(replay(stray))

        (note,) = replay(values, tmp_path / "values.fst").notes
        start, wrong = map(int, re.findall(r"(?:starts|wrong byte is written) at (\d+) ns", note))
        (last,) = struct.unpack_from(">Q", (tmp_path / "values.fst").read_bytes(), 17)  # in the FST header
        assert 0 < start < wrong < last

        assert "fault 9" in problems_of(replay(power_on))
        file = Path(power_on.reproducer)
        file.write_text(json.dumps(json.loads(file.read_text()) | {"seed": 0}))
        assert replay(power_on).verdict is Verdict.PASS


def test_a_waveform_needs_rtl(tmp_path):
    job = tmp_path / "job.jsonl"
    job.write_text(
        '{"name": "j", "memory": [], "expect": [], "job_base": 64, "job_count": 1, "result_code": 2}'
    )
    with session_on(tmp_path, virtual_target()) as session, pytest.raises(InputError, match="`rtl`"):
        JobsWorkload("job", job, tmp_path / "job.fst").run(session)
