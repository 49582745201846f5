"""What release 0.1.0 shipped and wrote still works. testkit/released/README.md describes the files."""

import json
import lzma
import shlex
import shutil
import sys
import zipfile

import pytest
import yaml
from labgrid.factory import target_factory
from labgrid.remote.config import ResourceConfig
from typer.testing import CliRunner

from harness.bench.benchfile import read_bench_file
from harness.cli.app import app
from harness.diagnosis.files import save_reproducer
from harness.diagnosis.rig import Scenario
from harness.history.store import History
from harness.jobs.raw import read_jobs
from harness.qualify.run import qualify
from harness.workloads.catalog import Unavailable
from testkit.benches import DIGIT_INPUTS, DIGITS, session_on, virtual_target, write_bench
from testkit.data import ROOT
from testkit.pytest_runs import run_pytest

RELEASED = ROOT / "testkit" / "released"
EXAMPLES = RELEASED / "examples"
THREE_DIGITS = ("--inputs", DIGIT_INPUTS, "--limit", 3)
REPORT = json.loads((RELEASED / "report.json").read_text())


@pytest.fixture
def hil(tmp_path, monkeypatch):
    """In this process, for speed. Gives the report, if the command writes one, and else what it printed."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        reports = arguments[0] in ("run", "replay", "flash")
        command = [*map(str, arguments), *(["--json", "report.json"] * reports)]
        done = CliRunner().invoke(app, command, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return json.loads((tmp_path / "report.json").read_text()) if reports else done.output

    return invoke


def fields(value, path=""):
    """Every key of a JSON document, as a path."""
    if isinstance(value, list):
        return {found for item in value for found in fields(item, path)}
    if isinstance(value, dict):
        return {path}.union(*(fields(item, f"{path}/{key}") for key, item in value.items()))
    return {path}


def answers(report):
    return [(case["name"], case["output"], case["counters"]) for case in report["cases"]]


def test_the_baseline_passes_and_the_report_and_history_go_on(hil, tmp_path):
    (tmp_path / ".hil").mkdir()
    shutil.copyfile(RELEASED / "history.sqlite", tmp_path / ".hil/history.sqlite")
    report = hil("run", DIGITS, *THREE_DIGITS, "--baseline", RELEASED / "baseline.json")
    [workload] = report["workloads"]
    assert any(note.startswith("no regression in 10 metrics") for note in workload["notes"])
    assert workload["not_checked"] == []

    assert fields(REPORT) - fields(report) == set()
    assert (answers(report), report["top1"]) == (answers(REPORT), REPORT["top1"])

    with History(tmp_path / ".hil/history.sqlite") as history:
        _, old = history.runs()
        [result] = history.results(old.id)
    assert (old.verdict, old.labels, len(result.layers)) == ("pass", {"release": "0.1.0"}, 8)
    stored = {name: {"median": seen.value, "p99": seen.p99} for name, seen in result.metrics.items()}
    assert stored.items() >= REPORT["workloads"][0]["measured"].items()
    assert "conv_2d_0 8,932, the same" in " ".join(hil("history", "compare").split())
    assert '"active_cycles","cycles",68649' in hil("export", "--format", "csv", "--run", old.id)


def test_the_flash_image_boots_runs_a_model_and_replaces_itself(hil, tmp_path):
    image = lzma.decompress((RELEASED / "flash.bin.xz").read_bytes())
    (tmp_path / "flash.bin").write_bytes(image)
    no_jtag = virtual_target(virtual={"flash_file": "flash.bin", "jtag": False}, without=["PyOCDDriver"])
    write_bench(tmp_path, virtual=no_jtag)
    assert answers(hil("run", DIGITS, *THREE_DIGITS)) == answers(REPORT)
    assert (tmp_path / "flash.bin").read_bytes().startswith(image)
    assert [case["name"] for case in hil("flash")["cases"]] == ["verify", "boot"]


def test_the_package_runs(hil):
    report = hil("run", RELEASED / "package", *THREE_DIGITS)
    assert [case["output"] for case in report["cases"]] == [case["output"] for case in REPORT["cases"]]


def test_the_reproducer_shows_its_defect_and_is_written_again_alike(hil, tmp_path):
    jobs = RELEASED / "reproducer.jsonl"
    hil("replay", jobs, "--simulator")
    hil("replay", jobs, "--defect", "ties-round-up", status=1)
    again = save_reproducer(tmp_path, "again", Scenario(tuple(read_jobs(jobs))))
    assert json.loads(again.read_text()).items() >= json.loads(jobs.read_text()).items()
    for path in (RELEASED / "reproducer").iterdir():
        assert (again.with_suffix("") / path.name).read_text() == path.read_text()


def test_an_archive_still_has_every_field_of_the_released_one(tmp_path, monkeypatch):
    """No command reads an archive, so what must last is what users' scripts find in one."""
    monkeypatch.setattr("harness.workloads.conformance.run.GROUPS", ("memories",))
    with session_on(tmp_path) as session:
        qualify(session, dict.fromkeys(("kws", "vww"), Unavailable("not at hand")), tmp_path / "new.zip")
    with zipfile.ZipFile(RELEASED / "qualification.zip") as old, zipfile.ZipFile(tmp_path / "new.zip") as new:
        for name in old.namelist():
            assert fields(json.loads(old.read(name))) - fields(json.loads(new.read(name))) == set()


def test_what_init_wrote_and_the_kernel_example_pass(tmp_path):
    shutil.copytree(RELEASED / "init", tmp_path, dirs_exist_ok=True)
    shutil.copytree(EXAMPLES / "kernels", tmp_path, dirs_exist_ok=True)
    done = run_pytest(tmp_path, "--lg-env", "boards.yaml", "-k", "test_workload or test_own_kernels")
    assert done.status == 0, done.text
    assert "3 passed, 4 skipped" in done.text  # the four MLPerf Tiny models are not at hand


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("boards/*.yaml")), ids=lambda path: path.stem)
def test_an_example_bench_file_loads(path):
    assert list(read_bench_file(path).boards) == list(yaml.safe_load(path.read_text())["targets"])


def test_the_example_exporter_file_names_resources_that_exist():
    groups = ResourceConfig(str(EXAMPLES / "exporter.yaml"), {"hostname": "lab"}).data
    assert {name for group in groups.values() for name in group} <= target_factory.resources.keys()


@pytest.mark.parametrize(
    "board",
    [
        ("--lg-env", EXAMPLES / "boards/measured-rtl.yaml"),
        ("--lg-env", EXAMPLES / "boards/qemu.yaml", "--board", "qemu-rv32"),
        ("--lg-env", EXAMPLES / "ports/boards.yaml"),
        ("--npu-command", shlex.join([sys.executable, str(EXAMPLES / "cosim_npu.py")])),
    ],
    ids=["measured-rtl", "qemu", "port", "cosim"],
)
def test_an_example_board_runs_a_model(hil, board):
    assert hil("run", DIGITS, "--random", 1, *board)["verdict"] == "pass"
