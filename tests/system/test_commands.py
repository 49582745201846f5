"""The command line's contract, through the installed `hil`."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from harness.cli import app
from harness.npu.result import Counters
from testkit.benches import DIGITS, HIL, hil
from testkit.data import measurements, measurements_file, public_data, public_model
from testkit.processes import children_of, open_files


def test_run_and_simulate_report_the_same_outputs_and_counters(tmp_path):
    kws, clips = public_model("kws_ref_model"), public_data("inputs/kws")
    golden = hil(tmp_path, "simulate", kws, "--inputs", clips, "--layers", "layers")
    board = hil(tmp_path, "run", kws, "--inputs", clips)
    assert (golden.status, board.status, board.report["schema"], board.report["verdict"]) == (0, 0, 1, "pass")
    assert board.report["top1"] == golden.report["top1"] == {"correct": 11, "total": 20}
    labelled = [line.split(",")[0] for line in (clips / "y_labels.csv").read_text().split()]
    assert [case["name"] for case in board.report["cases"]] == labelled
    for measured, simulated in zip(board.report["cases"], golden.report["cases"], strict=True):
        assert tuple(measured["counters"]) == Counters._fields
        assert all(measured[key] == simulated[key] for key in ("verdict", "output", "counters", "digests"))
    assert 20 * 490 < board.report["link"]["payload_bytes"] < board.report["link"]["wire_bytes"]
    assert "link" not in golden.report and "says nothing about silicon" in board.text
    assert list(np.load(tmp_path / "layers" / "000019.npz").values())[-1].shape == (1, 1, 12)


def test_vww_fills_97_percent_of_the_wire_with_payload(tmp_path):
    done = hil(tmp_path, "run", public_model("vww_96_int8"), "--inputs", public_data("inputs/photos96"))
    assert done.status == 0
    assert done.report["link"]["payload_bytes"] / done.report["link"]["wire_bytes"] >= 0.97


def test_estimate_gives_the_rtls_counters_for_each_line(tmp_path):
    done = hil(
        tmp_path, "estimate", measurements_file("sequences.jsonl"), "--read-latency", 12, "--write-latency", 6
    )
    expected = [(line["name"], line["counters"]["slow"]) for line in measurements("sequences")]
    assert [(case["name"], case["counters"]) for case in done.report["cases"]] == expected


@pytest.mark.parametrize("where", [["--simulator"], []], ids=["simulator", "board"])
def test_replay_fails_on_a_wrong_byte_or_fault_field(tmp_path, where):
    vectors = measurements("vectors")
    good, byte, field = vectors[0], vectors[1], next(line for line in vectors if line["fault_code"])
    block = byte["expect"][0]
    block["hex"] = block["hex"][:16] + f"{int(block['hex'][16:18], 16) ^ 1:02x}" + block["hex"][18:]
    field["fault_address"] += 4
    (tmp_path / "jobs.jsonl").write_text("".join(json.dumps(line) + "\n" for line in (good, byte, field)))
    done = hil(tmp_path, "replay", "jobs.jsonl", *where)
    assert (done.status, [case["verdict"] for case in done.report["cases"]]) == (1, ["pass", "fail", "fail"])
    assert all((tmp_path / finding["reproducer"]).exists() for finding in done.report["findings"])


def test_a_broken_bench_is_status_3_and_names_its_stage(tmp_path):
    done = hil(tmp_path, "run", DIGITS, "--random", 2, "--defect", "npu-absent")
    assert (done.status, done.report["verdict"]) == (3, "error") and "npu-identity: " in done.text
    assert "pass" not in {case["verdict"] for case in done.report["cases"]}


def test_a_missing_compiler_is_status_3(tmp_path):
    done = hil(tmp_path, "run", DIGITS, "--random", 1, env=os.environ | {"HIL_CC": "no-such-gcc"})
    assert (done.status, done.report["verdict"]) == (3, "error") and "install" in done.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "cut.tflite", "--random", 1], "cut.tflite"),
        (["run", DIGITS, "--inputs", "short.bin"], "short.bin"),
        (["run", DIGITS], "--inputs PATH or --random N"),
        (["run", DIGITS, "--random", 1, "--defect", "stuck-lain"], "stuck-lane"),
        (["run", DIGITS, "--random", 1, "--lg-env", "none.yaml"], "none.yaml"),
        (["replay", "high.jsonl"], "not RAM that the runner leaves free"),
    ],
    ids=["model", "input", "no inputs", "defect", "bench", "address"],
)
def test_a_refusal_is_status_2_and_leaves_no_old_report(tmp_path, arguments, cause):
    (tmp_path / "cut.tflite").write_bytes(DIGITS.read_bytes()[:2000])
    (tmp_path / "short.bin").write_bytes(bytes(63))
    job = measurements("vectors")[0]
    job["memory"][-1]["address"] = 0x3900_0000
    (tmp_path / "high.jsonl").write_text(json.dumps(job))
    (tmp_path / "report.json").write_text('{"verdict": "pass"}')
    done = hil(tmp_path, *arguments)
    assert (done.status, done.report) == (2, None) and cause in done.text


def test_help_loads_nothing_slow():
    code = "import sys, harness.cli.app; print({'numba', 'labgrid', 'pyocd', 'plotly'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).strip() == "set()"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_run_is_no_pass_and_leaves_no_process(tmp_path, stop):
    command = [HIL, "run", DIGITS, "--random", "1000000", "--json", "report.json"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_for(lambda: any("/dev/pts" in file for file in open_files(run.pid)))
            time.sleep(1.5)
            boards = children_of(run.pid)
            run.send_signal(stop)
            _, errors = run.communicate(timeout=60)
        finally:
            run.kill()
    assert boards and run.returncode not in (0, 1) and "Traceback" not in errors
    wait_for(lambda: not any(map(is_running, boards)))
    report = tmp_path / "report.json"
    assert not report.exists() if stop == signal.SIGKILL else '"verdict": "error"' in report.read_text()[:40]
    assert "incomplete" in hil(tmp_path, "history", report=False).text


def test_a_full_disk_is_a_bench_error_and_the_next_run_passes(tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    command = [HIL, "run", DIGITS, "--random", "1"]
    # Under this limit Python would leave truncated bytecode files behind.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    full = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, preexec_fn=fill_disk, timeout=300
    )
    assert full.returncode == 3 and "Traceback" not in full.stderr, full.stderr
    no_room_for_report = hil(tmp_path, *command[1:], "--json", "/dev/full", report=False)
    assert no_room_for_report.status == 3 and "No space left" in no_room_for_report.text
    assert hil(tmp_path, *command[1:]).status == 0


def test_a_fault_of_our_own_is_never_status_1(monkeypatch, capsys):
    monkeypatch.setattr(app, "app", lambda: 1 / 0)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit, match="3"):
        app.main()
    assert "a fault in npu-hil" in capsys.readouterr().err
