"""`hil fuzz` and the diagnosis of models, on the virtual board."""

import shlex
import sys
from pathlib import Path

from harness.inputs.sources import random_inputs
from harness.package.store import load_package
from harness.results.records import Verdict
from harness.sim.known_defects import known_defects
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.plan import PlanModule
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, hil, session_on, virtual_target
from testkit.data import ROOT, public_data
from testkit.diagnosis import BareNpu, fails_on, fails_on_simulator, size_of


def test_a_defect_of_a_cosimulated_npu_is_found_and_its_reproducer_fails_in_replay(tmp_path):
    program = [sys.executable, str(ROOT / "examples" / "cosim_npu.py"), "--defect", "stale-unaligned-store"]
    outside = ["--npu-command", shlex.join(program)]
    done = hil(tmp_path, "fuzz", "--seed", 2, "--jobs", 30, "--out", "found", *outside)
    assert (done.status, done.report["verdict"], len(done.report["cases"])) == (1, "fail", 30)
    assert "Coverage" in done.text
    (finding,) = done.report["findings"]
    path = tmp_path / finding["reproducer"]
    assert (path.parent, size_of(path)) == (tmp_path / "found", (1, 29))
    assert not fails_on_simulator(path)
    assert hil(tmp_path, "replay", finding["reproducer"], "--defect", "stale-unaligned-store").status == 1


def test_the_firmware_times_an_abort_and_its_hang_is_shown_at_once_and_replays(tmp_path):
    done = hil(tmp_path, "fuzz", "--jobs", 1, "--disturb", "--defect", "abort-hangs")
    (finding,) = done.report["findings"]
    assert (done.status, finding["known_defect"]) == (1, "abort-hangs")
    assert f"found {finding['summary']}" in done.text
    # The virtual NPU hangs at every moment at which it is busy.
    assert any("cycles: 0 to " in line for line in finding["details"])
    assert hil(tmp_path, "replay", finding["reproducer"], "--defect", "abort-hangs").status == 1
    assert hil(tmp_path, "replay", finding["reproducer"]).status == 0


def test_a_counter_that_adds_up_under_a_model_is_called_so(tmp_path):
    package = obtain_package(DIGITS)
    with session_on(tmp_path, virtual_target(virtual={"defects": ["macs-accumulate"]})) as session:
        (finding,) = (
            ModelWorkload("digits", package, random_inputs(package.input, 2, 0)).run(session).findings
        )
    assert (finding.known_defect, size_of(Path(finding.reproducer))) == ("macs-accumulate", (2, 2))
    details = "\n".join(finding.details)
    assert "every byte is right" in details
    assert not any(words in details for words in ("in the computation", "intermittent", "after itself"))


def test_a_folder_that_cannot_be_made_is_refused_before_any_job(tmp_path):
    (tmp_path / "taken").write_text("a file")
    done = hil(tmp_path, "fuzz", "--out", "taken/found")
    assert (done.status, done.report) == (2, None)
    assert "taken/found" in done.text


def test_a_model_that_fails_from_its_second_input_on_is_shrunk_to_two_pools(tmp_path):
    package, defects = load_package(public_data("upstream-package/kws")), ["stale-pool-sums"]
    with session_on(tmp_path, virtual_target(virtual={"defects": defects})) as session:
        result = ModelWorkload("kws", package, random_inputs(package.input, 3, 0)).run(session)
    (finding,) = result.findings
    assert finding.occurrences == result.cases.verdicts[Verdict.FAIL]
    assert "layer 9 (GLOBAL_AVERAGE_POOL" in finding.summary
    assert any("does not survive a reset" in line for line in finding.details)
    assert max(finding.wrong_bytes.indices) < 8
    assert size_of(Path(finding.reproducer)) == (2, 2)
    assert fails_on(BareNpu(known_defects(defects)), Path(finding.reproducer))


def test_without_an_npu_the_first_wrong_layer_is_described(tmp_path, monkeypatch):
    infer = PlanModule.infer
    monkeypatch.setattr(
        PlanModule, "infer", lambda plan, board, data, *rest: infer(plan, board, ~data, *rest)
    )
    package = obtain_package(DIGITS)
    with session_on(tmp_path, virtual_target({"npu_base": None})) as session:
        result = ModelWorkload("digits", package, random_inputs(package.input, 2, 0)).run(session)
    (finding,) = result.findings
    assert (finding.occurrences, finding.reproducer) == (2, None)
    assert any(
        line.startswith("it repeats, and the first wrong layer is layer 0") for line in finding.details
    )
    assert finding.wrong_bytes.count > 0
