"""What a failure leaves behind, and the timeline."""

import json
import os
import pty
import shlex
import subprocess
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from harness import timeline
from harness.children import Child
from harness.inputs.options import InputOptions
from harness.inputs.selection import select_inputs
from harness.run.evidence import HaltedError
from harness.workloads.fuzz.run import FuzzWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, HIL, session_on, virtual_target


def digits(count, arena="separate"):
    package = obtain_package(DIGITS, arena)
    return ModelWorkload("digits", package, select_inputs(package.inputs, None, count, 0, InputOptions()))


def test_gdb_finds_the_wrong_tensor_on_the_halted_board_as_it_was_saved(tmp_path):
    keyboard, terminal = pty.openpty()
    command = [HIL, "run", "builtin:digits", "--defect", "rare-bit-flip", "--halt-on-failure"]
    run = Child(command, AssertionError, cwd=tmp_path, stdin=terminal, stderr=subprocess.STDOUT)
    try:
        said = [line.strip() for line in run.read_until(b"Press Enter", 600).decode().splitlines()]
        gdb = shlex.split(next(line for line in said if line.startswith("gdb-multiarch")))
        asked = ["backtrace", "list hil_module_main", "dump binary value plan.bin hil_plan"]
        log = subprocess.run(
            [*gdb, "-nx", "-batch", *(f"-ex={line}" for line in asked)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        os.write(keyboard, b"\n")
        assert run.has_ended(120)
    finally:
        status = run.close(grace=0)
        os.close(keyboard)
        os.close(terminal)
    assert status == 1
    assert " at runner/" in log.stdout and "hil_reply_t hil_module_main(" in log.stdout, log
    tensors = np.load(next(line for line in said if line.startswith("tensors:")).split()[1])
    first = next(name for name in tensors if name.startswith("layer"))
    assert np.unpackbits((tensors[first] ^ tensors[f"{first}_golden"]).view(np.uint8)).sum() == 1
    memory = (tmp_path / "plan.bin").read_bytes()
    assert tensors[first].tobytes() in memory
    assert tensors[f"{first}_golden"].tobytes() not in memory


@pytest.mark.parametrize(
    "workload, wrong",
    [(lambda: digits(2, "tight"), "output"), (lambda: FuzzWorkload(seed=0, jobs=100), "memory_")],
)
def test_a_tight_plan_and_a_raw_job_halt_with_their_tensors(workload, wrong, tmp_path):
    target = virtual_target(virtual={"defects": ["stuck-lane"]})
    with session_on(tmp_path, target, halt_on_failure=True) as session:
        workload().run(session)
        [result] = session.run.results
        assert (result.verdict, result.bench_error, result.cases.verdicts["fail"]) == ("fail", None, 1)
        with pytest.raises(HaltedError):
            session.board.reset()
    tensors = np.load(result.tensors)
    assert tensors["case"] == result.cases.failures[0].name
    name = next(name for name in tensors if name.startswith(wrong))
    assert (tensors[name] != tensors[f"{name}_golden"]).any()


def test_the_timeline_has_the_boards_cycles_between_each_request_and_its_reply(tmp_path):
    with timeline.recording(tmp_path / "timeline.json"), session_on(tmp_path) as session:
        result = digits(2).run(session)
    assert (result.tensors, result.elf) == (None, None)
    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    tracks = defaultdict(list)
    for each in sorted((each for each in events if each["ph"] == "X"), key=lambda each: each["ts"]):
        tracks[names[each["tid"]]].append(each | {"end": each["ts"] + each["dur"]})
    for row in (tracks["wire"] + tracks["core"], tracks["layers"]):
        row.sort(key=lambda each: (each["ts"], each["end"]))
        assert all(one["end"] <= following["ts"] for one, following in pairwise(row))
    assert not any(a["ts"] < b["ts"] < a["end"] < b["end"] for a in tracks["host"] for b in tracks["host"])
    case = list(result.cases)[1]
    [asked] = [each for each in tracks["host"] if each["name"] == f"input {case.name}"]
    core, layers = (
        [e for e in tracks[name] if asked["ts"] <= e["ts"] < asked["end"]] for name in ("core", "layers")
    )
    assert [each["name"] for each in layers] == [layer.name for layer in result.layers]
    microseconds = 1e6 * case.counters["active_cycles"] / result.board.npu_hz
    assert layers[-1]["end"] - layers[0]["ts"] == pytest.approx(microseconds, abs=2)
    assert core[1]["name"] == "wait for the NPU"
    assert core[1]["ts"] <= layers[0]["ts"] < layers[-1]["end"] <= core[1]["end"]
