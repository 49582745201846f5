import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from harness.errors import BenchError, InputError
from harness.history import checkout, database
from harness.history import store as store_module
from harness.history.records import Key
from harness.history.store import History
from harness.results.records import BoardInfo, Case, Verdict
from harness.results.workload import WorkloadResult
from harness.workloads.conformance.run import ConformanceWorkload
from harness.workloads.fuzz.run import FuzzWorkload
from harness.workloads.jobs import JOBS
from harness.workloads.models import MODEL
from testkit.data import ROOT
from testkit.history_samples import PHYSICAL, REPRODUCER, failed_result, git, hil, model_result, store

VERSION_1 = Path(__file__).with_name("version1.sqlite")
WORKER = """
import os, sys
from pathlib import Path
from harness.history.store import History
from harness.results.records import BoardInfo
from harness.results.workload import Kind, WorkloadResult
history = History(Path(sys.argv[1]))
run = history.begin_run("worker", {})
for number in range(20):
    board = BoardInfo(name=str(os.getpid()), kind="virtual")
    history.record(sys.argv[2] or run, WorkloadResult(name=str(number), kind=Kind("kernel"), board=board))
"""
DIE_WHILE_WRITING = """
history._connection.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM results; DELETE FROM blobs;"
                                  "INSERT INTO blobs VALUES ('', zeroblob(1000000))")
os.kill(os.getpid(), 9)
"""


def change(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_a_run_keeps_its_commit_setup_metrics_and_layers(history, tmp_path):
    result = model_result(board=PHYSICAL, cases=0)
    for cycles in range(1, 201):
        cpu, golden = {"cycles": np.int64(cycles)}, {"cycles": 90}
        result.cases.append(
            Case(
                name="x",
                verdict=Verdict.PASS,
                cpu=cpu,
                golden_cpu=golden,
                label=1,
                predicted=int(cycles > 50),
            )
        )
    run_id = history.begin_run("hil run kws", {"lab": "north"})
    history.record(run_id, result)
    history.finish_run(run_id, Verdict.PASS)

    [run], [stored] = history.runs(), history.results(run_id)
    assert run[2:8] == (
        "hil run kws",
        git(tmp_path, "rev-parse", "HEAD"),
        "main",
        False,
        {"lab": "north"},
        "pass",
    )
    assert stored.key == Key("fpga", "physical", "kws")
    assert (stored.setup["bitstream"], stored.setup["rtl"], stored.setup["model"]) == (
        "ab" * 32,
        "r7",
        "cd" * 32,
    )
    assert stored.metrics["cycles"][:4] == (100, 100.5, 198, 90)
    assert stored.metrics["top1_percent"].value == 75
    assert [layer.measured["compute_cycles"] for layer in stored.layers] == [39_000, 24_000, 34_000]


def test_only_tracked_changes_make_a_run_dirty(history, tmp_path):
    (tmp_path / "plan.c").write_text("")
    assert not checkout.current_checkout().dirty
    git(tmp_path, "add", "plan.c")
    assert checkout.current_checkout().dirty


def test_a_detached_pull_request_is_on_its_own_branch(history, tmp_path, monkeypatch):
    git(tmp_path, "checkout", "--detach")
    monkeypatch.setenv("GITHUB_REF_NAME", "main")
    monkeypatch.setenv("GITHUB_HEAD_REF", "")
    assert checkout.current_checkout().branch == "main"
    monkeypatch.setenv("GITHUB_HEAD_REF", "faster")
    assert checkout.current_checkout().branch == "faster"


def test_a_run_needs_no_git(history, monkeypatch):
    monkeypatch.setenv("PATH", "")
    store(history, model_result())
    assert history.runs()[0].revision == "no commit"


def test_a_name_that_is_not_unicode_is_stored(history):
    [stored] = history.results(store(history, model_result("caf\udce9")))
    assert stored.key.workload == "caf\\udce9"


@pytest.mark.slow
def test_workers_share_a_new_file_and_a_run(tmp_path):
    path = tmp_path / "new.sqlite"
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, path, "shared"], cwd=ROOT) for _ in range(3)]
    assert [worker.wait(60) for worker in workers] == [0, 0, 0]
    with History(path) as history:
        assert len({result.key for result in history.results("shared")}) == 60
        assert len(history.runs()) == 3


def test_a_killed_run_loses_nothing_and_is_incomplete(history):
    first = store(history, model_result())
    killed = subprocess.run([sys.executable, "-c", WORKER + DIE_WHILE_WRITING, history.path, ""], timeout=60)
    assert killed.returncode == -9
    assert [(run.verdict, len(history.results(run.id))) for run in history.runs()] == [
        ("incomplete", 20),
        ("pass", 1),
    ]
    assert history.results(first)[0].metrics["active_cycles"].value == 100_000


def test_merging_repeats_nothing_and_brings_reproducers_and_late_verdicts(history, tmp_path):
    store(history, model_result())
    with History(tmp_path / "other.sqlite") as other:
        run_id = other.begin_run("pytest", {})
        other.record(run_id, failed_result(tmp_path / "job.jsonl"))
        early = Path(shutil.copy(other.path, tmp_path / "early.sqlite"))
        other.record(run_id, model_result("vww"))
        other.finish_run(run_id, Verdict.FAIL)
    (tmp_path / "job.jsonl").unlink()

    assert [history.merge(path) for path in (early, other.path, early, history.path)] == [1, 0, 0, 0]
    assert [run.verdict for run in history.runs()] == ["fail", "pass"]
    failed, _ = history.results(run_id)
    assert history.blob(failed.details["findings"][0]["reproducer"]["digest"]) == REPRODUCER


def test_a_reproducer_past_the_limit_is_said_to_be_missing(history, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_REPRODUCER_BYTES", 4)
    [stored] = history.results(store(history, failed_result(tmp_path / "job.jsonl")))
    [finding] = stored.details["findings"]
    assert finding["reproducer"] is None
    assert "larger than the limit of 4 bytes" in finding["details"][-1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: change(path, "PRAGMA user_version = 2"), "version 2 is newer"),
        (lambda path: change(path, "PRAGMA application_id = 0"), "not a history"),
        (lambda path: path.write_text("commit,cycles\n" * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
    ],
)
def test_a_newer_foreign_or_damaged_file_is_refused_untouched(history, tmp_path, spoil, message):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    spoil(path)
    before = path.read_bytes()
    for attempt in (History, history.merge):
        with pytest.raises(InputError, match=f"version1.sqlite: .*{message}"):
            attempt(path)
    assert path.read_bytes() == before
    assert history.runs() == []


def test_an_altered_record_is_noticed(history):
    run_id = store(history, model_result())
    change(history.path, "UPDATE blobs SET zlib = (SELECT zlib FROM blobs LIMIT 1)")
    with pytest.raises(InputError, match="missing or altered"):
        history.results(run_id)


def test_a_locked_file_is_named(history, monkeypatch):
    monkeypatch.setattr(database, "LOCK_SECONDS", 0.01)
    locked = pytest.raises(BenchError, match=r"history\.sqlite: another process kept it locked")
    with History(history.path) as second, database.transaction(history._connection), locked:
        second.begin_run("hil run", {})


def test_a_full_disk_is_named_and_leaves_no_half_result(history, tmp_path):
    run_id = store(history, model_result())
    history._connection.execute("PRAGMA max_page_count = 1")
    result = failed_result(tmp_path / "job.jsonl")
    (tmp_path / "job.jsonl").write_bytes(np.random.default_rng(0).bytes(50_000))
    with pytest.raises(BenchError, match="disk is full"):
        history.record(run_id, result)
    assert len(history.results(run_id)) == 1


def test_the_version_1_file_still_opens(history, tmp_path):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    assert history.merge(path) == 3
    with History(path) as old:
        unfinished, failed, passed = old.runs()
        assert [unfinished.verdict, failed.verdict, passed.verdict] == ["incomplete", "fail", "pass"]
        virtual, physical = old.results(passed.id)
        assert virtual.metrics["active_cycles"] == (100_000, 100_000, 100_000, 100_000, 0, 3)
        assert physical.layers[1].measured["active_cycles"] == 25_000
        [finding] = old.results(failed.id)[0].details["findings"]
        assert old.blob(finding["reproducer"]["digest"]) == REPRODUCER
    assert hil("dashboard", "--out", "site", "--history", path) == "site/index.html\n"


@pytest.mark.parametrize("kind", [MODEL, JOBS, FuzzWorkload.kind, ConformanceWorkload.kind])
def test_a_kind_that_the_first_release_stored_by_name_alone_has_its_traits(history, monkeypatch, kind):
    monkeypatch.setattr("harness.history.store._details_of", lambda *_: {})
    run_id = store(history, WorkloadResult(name="old", kind=kind, board=BoardInfo(name="b", kind="virtual")))
    assert [result.kind for result in history.results(run_id)] == [kind]
