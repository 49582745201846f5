"""A kind of workload that the harness has never heard of, defined here and nowhere else."""

import io
import json
from dataclasses import dataclass

import pytest
from rich.console import Console

from harness.errors import InputError
from harness.history.gate import GateOptions
from harness.history.store import History
from harness.jobs.build import build_job
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.report.json_report import write_report
from harness.report.terminal import print_summary
from harness.results.records import Verdict
from harness.results.workload import Kind
from harness.run.jobs import BoardJobs
from harness.run.run import RunOptions
from harness.run.workload import Workload
from testkit.diagnosis import BareNpu, Slip, bare_session

CLAMPS = Kind("clamps", pooled=True)


@dataclass
class Clamps(Workload):
    name: str
    rows: int
    kind: Kind = CLAMPS
    needs = frozenset({"npu"})

    def run(self, session):
        with session.running(self) as result:
            session.connect(result)
            job = build_job("clamp", [LayerSpec(Opcode.CLAMP, h=self.rows)], session.board.spec)
            result.cases.append(BoardJobs(session.scoreboard).check(job).case)
        return result


def test_it_is_judged_stored_and_reported(tmp_path):
    with bare_session(tmp_path, BareNpu([Slip(lambda layer: layer.h == 3, "flip")])) as session:
        results = [Clamps(f"rows-{rows}", rows).run(session) for rows in (2, 3)]
    assert [result.verdict for result in results] == [Verdict.PASS, Verdict.FAIL]

    with History(tmp_path / ".hil/history.sqlite", create=False) as history:
        assert [stored.kind for stored in history.results(session.run.id)] == [CLAMPS] * 2
    write_report(report := tmp_path / "report.json", Verdict.FAIL, results)
    assert [each["kind"] for each in json.loads(report.read_text())["workloads"]] == ["clamps"] * 2
    print_summary(Console(file=(terminal := io.StringIO()), width=200), results, passed=True)
    assert "clamps" in terminal.getvalue()
    assert "rows-2" not in terminal.getvalue()


@pytest.mark.parametrize(("gated", "verdict"), [(True, Verdict.FAIL), (False, Verdict.PASS)])
def test_its_kind_says_whether_it_is_gated(tmp_path, gated, verdict):
    with bare_session(tmp_path, BareNpu()) as session:
        session.run.options = RunOptions(gate=GateOptions(tmp_path / "baseline.json", update_baseline=True))
        Clamps("clamps", 2).run(session)
        session.run.options = RunOptions(gate=GateOptions(tmp_path / "baseline.json"))
        assert Clamps("clamps", 40, Kind("clamps", gated=gated)).run(session).verdict is verdict


def test_a_board_that_lacks_what_it_needs_is_refused_untouched(tmp_path):
    board = BareNpu(npu_base=None)
    with bare_session(tmp_path, board) as session, pytest.raises(InputError, match="which has no NPU"):
        Clamps("clamps", 2).run(session)
    assert (board.runs, session.run.results) == (0, [])
