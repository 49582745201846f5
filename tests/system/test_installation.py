"""As a user has it: installed outside the checkout, with only its own dependencies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.data import ROOT

UV = Path(sys.executable).with_name("uv")


def call(*command, **keywords):
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "venv"
    call(UV, "venv", "--python", sys.executable, folder)
    return folder


def install(environment, source):
    constraints = ("--constraint", ROOT / "requirements.lock")
    call(
        UV, "pip", "install", "--python", environment, *constraints, "--reinstall-package", "npu-hil", source
    )


def test_from_a_wheel_init_and_pytest_pass(environment, tmp_path):
    call(UV, "build", "--out-dir", tmp_path, ROOT)
    install(environment, *tmp_path.glob("*.whl"))
    project = tmp_path / "my bench"
    call(environment / "bin" / "hil", "init", project)
    own = {key: value for key, value in os.environ.items() if not key.startswith(("PYTEST", "PYTHONPATH"))}
    # One of each kind that needs files from the wheel; `./run` runs them all.
    chosen = ("-k", "digits or speedup or kws or softmax or fwht or spmm or conv_")
    output = call(environment / "bin" / "pytest", "--lg-env", "boards.yaml", *chosen, cwd=project, env=own)
    assert all(name in output for name in ("digits-speedup", "kws", "conformance", "kernel"))
    assert "skipped" not in output


def test_from_a_git_url_the_firmware_and_data_come_along(environment, tmp_path):
    install(environment, f"git+{ROOT.as_uri()}")
    code = (
        "from harness.boards.ports import load_spec; from harness.folders import FIRMWARE, SUITE;"
        "from harness.toolchain.firmware import build_runner;"
        "print(FIRMWARE, build_runner(load_spec({})).size, (SUITE / 'data' / 'digits.tflite').stat().st_size)"
    )
    assert call(environment / "bin" / "python", "-c", code, cwd=tmp_path).startswith(str(environment))


def test_init_keeps_what_is_there(tmp_path):
    (tmp_path / "boards.yaml").write_text("mine")
    call(Path(sys.executable).with_name("hil"), "init", tmp_path)
    assert (tmp_path / "boards.yaml").read_text() == "mine" and (tmp_path / "workloads.yaml").exists()
