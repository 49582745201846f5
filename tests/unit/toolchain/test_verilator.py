"""When a user's RTL is built anew. Verilator is real, and a stand-in for make spares the compiler's time."""

import os
import shutil

import pytest

from harness.boards.rtl import RtlSettings
from harness.errors import InputError
from harness.toolchain.verilator import build_simulator
from testkit.data import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Tells whether it had to build."""
    folder = tmp_path / "my npu"
    shutil.copytree(ROOT / "examples/tiny_npu/rtl", folder / "rtl")
    (tmp_path / "make").write_text("#!/bin/sh\n: > bench\n")
    (tmp_path / "make").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("HIL_CACHE", str(tmp_path / "cache"))

    def build(**settings):
        said = []
        build_simulator(
            RtlSettings(**{"sources": "rtl", "top": "tiny_npu"} | settings), folder, 3, said.append
        )
        return bool(said)

    build.folder = folder
    return build


def test_only_a_change_to_what_verilator_reads_builds_anew(builds):
    (builds.folder / "include").mkdir()
    header, top = builds.folder / "include/widths.svh", builds.folder / "rtl/tiny_npu.sv"
    header.write_text("`define WIDTH 1\n")
    top.write_text(f'`include "widths.svh"\n{top.read_text()}')
    assert builds(includes="include")
    header.touch()
    assert not builds(includes="include", plusargs=["verbose"])
    header.write_text("`define WIDTH 2\n")
    assert builds(includes="include")
    assert builds(includes="include", defines=["FAST=1"])


def test_a_mistake_in_the_rtl_is_named_with_its_line(builds):
    (builds.folder / "rtl/tiny_dma.sv").write_text("module tiny_dma;\n  wire wire;\nendmodule\n")
    with pytest.raises(InputError, match=r"tiny_dma\.sv:2"):
        builds()
    with pytest.raises(InputError, match=r"no Verilog file at .*source"):
        builds(sources="source/*.sv")
