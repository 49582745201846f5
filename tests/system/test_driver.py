"""A user's NPU driver in place of ours."""

import re
import shutil
from pathlib import Path

import pytest

from harness.boards.ports import load_spec
from harness.errors import InputError
from harness.folders import FIRMWARE
from harness.inputs.options import InputOptions
from harness.inputs.selection import select_inputs
from harness.results.records import Verdict
from harness.run.driver_check import check_driver
from harness.run.session import BoardSession
from harness.toolchain.firmware import build_runner, own_driver, port_warnings
from harness.toolchain.resident import _first_release_id, fits_board
from harness.workloads.conformance.run import ConformanceWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on, virtual_target

EXAMPLE = Path(__file__).parents[2] / "examples" / "driver"
KEYS = {
    "hal": ["npu.c"],
    "hal_includes": [str(EXAMPLE / "include")],
    "hal_defines": ["SOC_NPU_BASE=0x1001b000", "SOC_HAS_ZICBOM"],
    "hal_coherent": True,
    "cache": "zicbom",
}
ACKNOWLEDGEMENT = "NPU(IRQ_STATE) = events;"


def write_driver(folder, old="", new=""):
    source = (EXAMPLE / "npu.c").read_text()
    assert not old or source.count(old) == 1
    (folder / "npu.c").write_text(source.replace(old, new))
    return folder / "npu.c"


def with_driver(session, monkeypatch, path, **keys):
    """The same board, whose modules are from now on built with another driver."""
    board = session.board
    board.connect()
    monkeypatch.setattr(board, "spec", board.spec.model_copy(update={"hal": (path,), **keys}))
    return board


def run_digits(session):
    package = obtain_package(DIGITS, cache="zicbom")
    return ModelWorkload("digits", package, select_inputs(package.inputs, None, 1, 0, InputOptions())).run(
        session
    )


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Its driver has a variable with an initial value, and alters one counter to show that it is used."""
    folder = tmp_path_factory.mktemp("driver")
    marked = "static uint32_t first = 0x80; void move(void) { ++first; }\nstatic uint64_t counter("
    path = write_driver(folder, "static uint64_t counter(", marked)
    path.write_text(
        path.read_text().replace("NPU(0x80 +", "NPU(first +").replace("counter(2)", "counter(2) + 1")
    )
    with session_on(folder, virtual_target(KEYS, {"cache": "zicbom"})) as session:
        yield session


def test_models_and_raw_jobs_both_run_through_it(session, monkeypatch):
    monkeypatch.setattr("harness.workloads.models.run.ModelStream._diagnose", lambda *_: None)
    monkeypatch.setattr("harness.diagnosis.investigation.Investigation.report", lambda *_, **__: None)
    for result in (run_digits(session), ConformanceWorkload("sequences").run(session)):
        problems = [problem for case in result.cases for problem in case.problems]
        assert problems and all("useful_macs" in problem for problem in problems)
        assert not result.findings
        assert result.board.driver_sha256 == own_driver(session.board.spec).sha256


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (ACKNOWLEDGEMENT, "", "does not acknowledge"),
        ("soc_fence(); /* before", "/*", "starts the job with no fence"),
        ("soc_fence(); /* after", "/*", "returns with no fence"),
        ("soc_flush(job->descriptor_address,", "(void)(", "read an old descriptor"),
        ("flush_each(input0);", "", "read an old input"),
        ("RS_NPU_RESULT_DONE) flush_each(output);", "0) return RS_EIO;", "read an old output"),
        ("? RS_OK : RS_EIO", "? RS_OK : RS_OK", "RS_OK for a job that ended with a fault"),
        ("= job->job_id;", "= 0;", "a small job fails"),
        ("NPU(CONTROL) = START;", "", "starts no job|returned RS_EIO"),
        ("if (!(NPU(STATUS) & RS_NPU_STATUS_READY)) return RS_EINVAL;", "return RS_ENOTSUP;", "RS_ENOTSUP"),
        ("running = *job;", "for (;;) continue;", "time limit reached at"),
    ],
)
def test_each_lapse_is_named(session, tmp_path, monkeypatch, old, new, problem):
    board = with_driver(session, monkeypatch, write_driver(tmp_path, old, new))
    (found,) = check_driver(board).problems
    assert re.search(problem, found)


def test_the_caller_flushes_and_fences_before_a_job_unless_the_driver_is_coherent(
    session, tmp_path, monkeypatch
):
    path, defines = write_driver(tmp_path, "soc_fence(); /* before", "/*"), {"SOC_NPU_BASE": 0x1001B000}
    board = with_driver(session, monkeypatch, path, hal_coherent=False, hal_defines=defines)
    assert not check_driver(board).problems


def test_a_driver_that_never_acknowledges_fails_without_blaming_the_npu(session, tmp_path, monkeypatch):
    board = with_driver(session, monkeypatch, write_driver(tmp_path, ACKNOWLEDGEMENT))
    result = ConformanceWorkload("clamp").run(BoardSession(board, session.run))
    assert result.verdict is Verdict.FAIL
    assert [finding.summary.split()[:2] for finding in result.findings] == [["driver:", "rs_npu_irq_ack"]]


def test_its_hash_follows_headers_and_defines_but_not_the_folder(tmp_path):
    def hash_in(folder, **keys):
        return own_driver(load_spec(KEYS | {"hal_includes": "include"} | keys, tmp_path / folder)).sha256

    for folder in ("a", "b b"):
        shutil.copytree(EXAMPLE, tmp_path / folder)
    first = hash_in("a")
    assert hash_in("b b") == first != hash_in("a", hal_defines={"SOC_NPU_BASE": 0x1001B000})
    with (tmp_path / "a" / "include" / "soc.h").open("a") as header:
        header.write("/* changed */\n")
    assert hash_in("a") != first


def test_a_driver_may_lie_in_the_port(tmp_path):
    port = shutil.copytree(FIRMWARE / "boards" / "retrosoc-mini", tmp_path / "port")
    shutil.copy(FIRMWARE / "hal" / "npu.c", port)
    with pytest.raises(InputError, match="name its files under `hal`"):
        build_runner(load_spec({"port": "port"}, tmp_path))
    spec = load_spec({"port": "port", "hal": "port/npu.c"}, tmp_path)
    assert "rs_npu_submit" in build_runner(spec).symbols
    assert not port_warnings(spec)
    assert not fits_board(_first_release_id(spec), spec)


@pytest.mark.parametrize(
    ("old", "new", "keys", "message"),
    [
        ("", "", {"hal": ["gone.c"]}, "gone.c: missing"),
        ("", "", {"hal_includes": ["gone"]}, "gone: missing"),
        ("", "", {"hal": []}, "need `hal`"),
        ("", "", {"hal_includes": []}, "does not build.*soc.h"),
        ("rs_npu_get_error(", "other(", {}, "no rs_npu_get_error in it"),
        (ACKNOWLEDGEMENT, "void elsewhere(void); elsewhere();", {}, "(?s)does not link.*elsewhere"),
    ],
)
def test_a_driver_that_cannot_be_built_is_refused(tmp_path, old, new, keys, message):
    write_driver(tmp_path, old, new)
    with pytest.raises(InputError, match=message):
        build_runner(load_spec(KEYS | keys, tmp_path))


def test_a_header_with_another_layout_is_refused(tmp_path):
    write_driver(tmp_path)
    header = shutil.copytree(FIRMWARE / "hal" / "retrosoc", tmp_path / "retrosoc") / "hal" / "npu.h"
    header.write_text(
        header.read_text().replace("uint32_t descriptor_count;", "uint16_t more, descriptor_count;")
    )
    with pytest.raises(InputError, match=r"descriptor_count must be at offset 4"):
        own_driver(load_spec(KEYS | {"hal_includes": [".", *KEYS["hal_includes"]]}, tmp_path))
