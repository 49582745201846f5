import subprocess
import sys

import pytest

from harness.compiler import pipeline
from harness.workloads.models.packages import obtain_package
from testkit.benches import DIGITS


def test_a_model_is_compiled_once_and_again_if_its_entry_is_corrupt(tmp_path, monkeypatch):
    compiled = []
    real = pipeline.compile_model
    monkeypatch.setattr(pipeline, "compile_model", lambda *arguments: compiled.append(1) or real(*arguments))
    monkeypatch.setenv("HIL_CACHE", str(tmp_path))
    first = obtain_package(DIGITS)
    assert obtain_package(DIGITS).descriptors == first.descriptors and len(compiled) == 1
    (weights,) = tmp_path.rglob("weights.bin")
    weights.write_bytes(bytes(len(first.weights)))
    assert obtain_package(DIGITS).weights == first.weights and len(compiled) == 2
    assert not obtain_package(DIGITS, "tight").keeps_every_layer and len(compiled) == 3


@pytest.mark.slow
def test_a_corrupt_compiled_loop_is_compiled_anew(tmp_path, monkeypatch):
    (tmp_path / "loop.py").write_text("from harness.sim.jit import jit\nprint(jit(lambda x: x + 1)(41))")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    command = [sys.executable, tmp_path / "loop.py"]
    subprocess.check_call(command, timeout=120)
    entries = list((tmp_path / "numba").rglob("*.nb?"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:60])
    assert entries and subprocess.check_output(command, text=True, timeout=120) == "42\n"
