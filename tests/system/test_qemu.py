"""Boards that we did not write: QEMU's virt machine, and a port from outside the package."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from harness.bench.benchfile import read_bench_file
from harness.errors import BenchError, InputError
from harness.inputs.sets import RandomInputs
from harness.link.reports import TrapError
from harness.results.records import Verdict
from harness.toolchain.firmware import build_module
from harness.workloads.jobs.replay import JobsWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.speedup import SpeedupWorkload
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on, write_bench
from testkit.data import ROOT, measurements_file, public_data
from testkit.processes import open_files
from testkit.qemu import qemu_target

ENDLESS = (
    b"#include <hil/module.h>\nhil_reply_t hil_module_main(const uint32_t a[5]) { (void)a; for (;;) {} }"
)


@pytest.fixture(scope="module", params=[32, 64])
def session(request, tmp_path_factory):
    with session_on(tmp_path_factory.mktemp("qemu"), qemu_target(request.param)) as session:
        session.board.connect()
        yield session


def run(session, target, arena="separate"):
    package = obtain_package(target, arena)
    return ModelWorkload(target.stem, package, RandomInputs(package.input.size, 1, 0, "")).run(session)


def assert_every_layer_is_right(result):
    assert result.verdict is Verdict.PASS, (result.bench_error, result.findings)
    assert [len(case.digests) for case in result.cases] == [len(result.layers)]


def assert_an_endless_module_is_stopped(board):
    board.load(build_module(board.spec, {"endless.c": ENDLESS}))
    with pytest.raises(TrapError, match="time limit reached"):
        board.call([], seconds=0.001, uses_npu=False)


def test_plans_run_bit_exact_on_the_portable_engine(session):
    for result in (run(session, DIGITS, "tight"), run(session, public_data("upstream-package/kws"))):
        assert_every_layer_is_right(result)
        assert (result.board.kind, result.board.npu_hz) == ("emulated", 0)
        assert "NPU counters: the plan ran on the CPU" in result.not_checked


def test_cycle_counts_repeat_across_a_power_cycle(session):
    before = [case.cpu for case in run(session, DIGITS).cases]
    session.board.reset()
    assert [case.cpu for case in run(session, DIGITS).cases] == before
    assert before[0]["npu_wait_cycles"] > 100_000


def test_the_timer_works_and_what_needs_an_npu_is_refused(session):
    assert_an_endless_module_is_stopped(session.board)
    with pytest.raises(InputError, match="has no NPU"):
        JobsWorkload("vectors", measurements_file("vectors.jsonl")).run(session)
    with pytest.raises(InputError, match="has no NPU"):
        SpeedupWorkload("digits", obtain_package(DIGITS), RandomInputs(64, 1, 0, "")).run(session)


def test_qemu_has_no_socket_and_its_core_sleeps_when_idle(session):
    process = Path("/proc", str(session.board.strategy.power.process.process.pid))
    assert not [file for file in open_files(process.name) if "socket" in file]

    def cpu_ticks():
        return sum(map(int, (process / "stat").read_text().split()[13:15]))

    before = cpu_ticks()
    time.sleep(0.3)
    assert cpu_ticks() - before <= 2


def test_qemu_ends_with_a_parent_that_is_killed(tmp_path):
    script = (
        "import sys; from testkit.benches import session_on; from testkit.qemu import qemu_target\n"
        "with session_on(sys.argv[1], qemu_target(32)) as session:\n"
        "    session.board.connect()\n"
        "    print(session.board.strategy.power.process.process.pid, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], cwd=ROOT, **pipes) as parent:
        ended = os.pidfd_open(int(parent.stdout.readline()))
        assert not select.select([ended], [], [], 0)[0]
        parent.send_signal(signal.SIGKILL)
    assert select.select([ended], [], [], 30)[0]
    os.close(ended)


def test_a_qemu_that_cannot_start_says_why(tmp_path):
    with (
        session_on(tmp_path, qemu_target(32, qemu={"machine": "vrit"})) as session,
        pytest.raises(BenchError, match=r"QEMU ended with status 1: .*unsupported machine type"),
    ):
        session.board.connect()
    with pytest.raises(InputError, match="with a QemuBoard, `kind` must be 'emulated'"):
        read_bench_file(write_bench(tmp_path, main=qemu_target(32, board={"kind": "physical"})))


def test_the_example_port_works_from_a_folder_of_its_own(tmp_path):
    shutil.copytree(ROOT / "examples" / "ports", tmp_path, dirs_exist_ok=True)
    target = yaml.safe_load((tmp_path / "boards.yaml").read_text())["targets"]["unleashed"]
    with session_on(tmp_path, target) as session:
        assert_every_layer_is_right(run(session, DIGITS))
        assert_an_endless_module_is_stopped(session.board)
