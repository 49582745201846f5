"""`hil compile`, as a process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.benches import DIGITS
from testkit.data import public_model


def hil_compile(model, folder, *more, hash_seed="0"):
    command = [Path(sys.executable).with_name("hil"), "compile", "--model", model, "--workload", "w"]
    command += ["--symbol-prefix", "p", "--output-dir", folder, *more]
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment, check=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
def test_success_is_silent_and_gives_the_same_bytes_every_time(tmp_path):
    for seed in "12":
        result = hil_compile(DIGITS, tmp_path / seed / "out", hash_seed=seed)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    first = contents(tmp_path / "1" / "out")
    assert first == contents(tmp_path / "2" / "out")
    assert set(first) == {"npu.json", "descriptors.bin", "weights.bin", "params.bin", "p_npu.c", "p_npu.h"}


@pytest.mark.slow
def test_flags_reach_the_package_and_warnings_the_user(tmp_path):
    flags = "--upstream", "--cache", "thead", "--arena", "separate", "--preprocessing", "mfcc"
    result = hil_compile(public_model("kws_ref_model"), tmp_path, *flags)
    assert result.returncode == 0 and result.stderr.startswith("warning: AVERAGE_POOL_2D")
    manifest = json.loads((tmp_path / "npu.json").read_text())
    assert manifest["options"] == {"arena": "separate", "cache": "thead", "upstream": True}
    assert manifest["preprocessing"]["kind"] == "mfcc"


def test_a_refusal_has_status_2_and_writes_nothing(tmp_path):
    result = hil_compile(Path(__file__), tmp_path / "out")
    assert result.returncode == 2 and result.stderr.startswith("NPU compiler error:")
    assert contents(tmp_path) == {}
