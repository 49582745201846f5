"""`hil qualify`, in this process and with two groups of the suite, to keep it short."""

import hashlib
import json
import zipfile

import pytest
from typer.testing import CliRunner

from harness.cli.app import app
from harness.errors import InputError
from harness.inputs.sources import random_inputs
from harness.qualify import run as qualification
from harness.results.records import Verdict
from harness.results.workload import overall_verdict
from harness.workloads.catalog import Unavailable
from harness.workloads.models.downloads import MLPERF_TINY
from harness.workloads.models.packages import obtain_package
from testkit.benches import DIGITS, session_on, virtual_target
from testkit.data import public_data


@pytest.fixture(autouse=True)
def short_suite(monkeypatch, tmp_path):
    monkeypatch.setattr("harness.workloads.conformance.run.GROUPS", ("registers", "memories"))
    monkeypatch.chdir(tmp_path)


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        summary, report = (json.loads(archive.read(name)) for name in ("qualification.json", "report.json"))
    return summary, report, {one["name"]: one["verdict"] for one in summary["criteria"]}


def test_a_virtual_board_with_a_short_input_set_is_not_qualified(tmp_path):
    clips = public_data("inputs/kws")
    done = CliRunner().invoke(app, ["qualify", "--limit", "1", "--out", "q.zip"])
    assert done.exit_code == 3, done.output
    summary, report, criteria = read_archive("q.zip")
    assert (summary["qualified"], report["verdict"], summary["board"]["kind"]) == (False, "error", "virtual")
    assert {name for name, verdict in criteria.items() if verdict != "not run"} == {"conformance"}
    assert summary["models"]["vww"]["sha256"] == MLPERF_TINY["vww"].sha256
    (first,) = summary["models"]["kws"]["inputs"]
    file = next(clips.glob(f"{first['name']}*"))
    assert first["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    assert "weight-in-flash" in summary["coverage"]["conformance-memories"]["pass"]
    assert summary["cycles"]["kws"].keys() == {"measured", "estimated"}

    before = (tmp_path / "q.zip").read_bytes()
    again = CliRunner().invoke(app, ["qualify", "--out", "q.zip"])
    assert isinstance(again.exception, InputError)
    assert (tmp_path / "q.zip").read_bytes() == before


def test_only_a_physical_board_that_meets_every_criterion_is_qualified(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.qualify.criteria.REQUIRED_INPUTS", 2)
    package = obtain_package(DIGITS)
    model = qualification.Prepared(package, random_inputs(package.input, 2, 0), [("a", "1"), ("b", "2")])
    one_clock = virtual_target({"core_hz": 72_000_000, "defines": {"CLOCK_SELECT": 1}})

    with session_on(tmp_path, one_clock) as session:

        def unmet(name, model):
            earlier = len(session.run.results)
            qualification.qualify(session, {"m": model}, tmp_path / name)
            summary, _, criteria = read_archive(tmp_path / name)
            left = {name for name, verdict in criteria.items() if verdict != "pass"}
            assert summary["qualified"] == (overall_verdict(session.run.results[earlier:]) is Verdict.PASS)
            assert summary["qualified"] == (not left)
            return left

        assert unmet("virtual.zip", model) == {"physical-board"}
        session.board.spec = session.board.spec.model_copy(update={"kind": "physical"})
        assert unmet("all.zip", model) == set()
        both = {"m-bit-exact", "m-speedup"}
        assert unmet("repeated.zip", model._replace(hashes=[("a", "1"), ("b", "1")])) == both
        assert unmet("missing.zip", Unavailable("no such model")) == both
