"""What makes `hil` easy to type and to follow: names for models, defaults, --version, -v and --help."""

import json
import os
import re
import shutil
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from harness.cli.app import app
from harness.errors import InputError
from testkit import benches
from testkit.benches import DIGITS
from testkit.data import public_data, public_model


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hil(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_version():
    assert hil("--version").output == f"npu-hil {version('npu-hil')}\n"


def test_no_switch_seems_to_take_a_value():
    names = [[name] for name in typer.main.get_command(app).commands]
    for command in ([], *names, ["history", "compare"]):
        shown = hil(*command, "--help").output
        assert ("--help" in shown, "bool" in shown.lower()) == (True, False), command


def test_verbose_times_each_step_and_a_quiet_run_says_none(tmp_path):
    loud = benches.hil(tmp_path, "run", "builtin:digits", "--limit", 1, "-v")
    for title in ("run digits on virtual", "  bring up virtual", "    power on", "    load over JTAG"):
        assert re.search(rf"^{title} \.\.\.$.*^{title}: \d+\.\d\d s$", loud.text, re.MULTILINE | re.DOTALL)
    cold = os.environ | {"HIL_CACHE": str(tmp_path / "cache")}
    flash = benches.hil(tmp_path, "-v", "flash", DIGITS, "--export", "image", report=False, env=cold)
    assert re.search(r"compile digits.tflite: \d.*build an image with GCC: \d", flash.text, re.DOTALL)
    assert benches.hil(tmp_path, "compile", DIGITS, "--output-dir", "quiet", report=False).text == ""


@pytest.mark.parametrize(("share", "status"), [(0.5, 0), (0.51, 1)])
def test_min_top1_judges_a_named_model_on_its_own_inputs(share, status):
    done = hil("run", "builtin:digits", "--limit", 2, "--min-top1", share)
    assert (done.exit_code, "top-1 is 1 of 2" in done.output) == (status, status == 1)
    assert ("says nothing about silicon" in done.output) == (status == 0)


@pytest.mark.parametrize("share", ["85", "nan", "-1"])
def test_min_top1_is_a_share(share):
    assert hil("run", "builtin:digits", "--min-top1", share).exit_code == 2


def test_a_pinned_model_comes_with_its_inputs(tmp_path, monkeypatch):
    public_model("kws_ref_model")
    monkeypatch.setenv("HIL_DATA", str(public_data("inputs/kws").parents[1]))
    assert hil("run", "mlperf-tiny:kws", "--limit", 1, "--json", "kws.json").exit_code == 0
    report = json.loads((tmp_path / "kws.json").read_text())
    assert (report["workloads"][0]["name"], report["top1"]["total"]) == ("kws", 1)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("run", "mlperf-tiny:kwz"), "mlperf-tiny:kws"),
        (("run", "mlperf-tiny:kws"), "missing from HIL_DATA"),
        (("run", DIGITS), "--inputs PATH or --random N"),
        (("run", "builtin:digits", "--random", 1, "--min-top1", 0.5), "needs labels"),
        (("run", "builtin:digits", "--min-top1", 0.5, "--speedup"), "cannot go with --min-top1"),
        (("run", "builtin:digits", "--energy", "--window", ""), "a duration is like"),
        (("compile",), "name one model"),
        (("compile", DIGITS, "--model", DIGITS), "name one model"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, monkeypatch, arguments, said):
    monkeypatch.setenv("HIL_DATA", str(tmp_path))
    with pytest.raises(InputError, match=said):
        hil(*arguments)


def test_a_name_that_no_file_can_have_is_refused(tmp_path):
    done = benches.hil(tmp_path, "inspect", "x" * 300, report=False)
    assert (done.status, "File name too long" in done.text) == (2, True)


@pytest.mark.parametrize(
    ("file", "header"),
    [("digits.tflite", "digits-package/digits"), ("2 My.Net.tflite", "2_My.Net-package/model_2_my_net")],
)
def test_compile_names_everything_after_the_model(tmp_path, file, header):
    shutil.copyfile(DIGITS, file)
    assert header.partition("/")[0] in hil("compile", file).output
    assert (tmp_path / f"{header}_npu.h").exists()
