import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.history.gate import GateOptions, apply_gate
from harness.results.records import Case, Verdict
from harness.workloads.fuzz.run import FuzzWorkload
from harness.workloads.jobs import JOBS
from testkit.history_samples import (
    PHYSICAL,
    VIRTUAL,
    commit,
    failed_result,
    git,
    model_result,
    noisy_result,
    store,
)

FILE = Path("baseline.json")
SLOWER = (40_000, 25_001, 35_000)


@pytest.fixture
def gate(history):
    def gated(result, **options):
        apply_gate(result, GateOptions(**options), history)
        return result

    return gated


@pytest.fixture(params=["file", "branch"])
def against(request, history, gate):
    """Gates the second result against the first, by either kind of reference."""

    def gated(before, now, **options):
        if request.param == "branch":
            store(history, before)
            return gate(now, against_branch="main", **options)
        gate(before, baseline=FILE, update_baseline=True)
        return gate(now, baseline=FILE, **options)

    return gated


def classified(predictions, outputs=(0,), softmax=500, prefix="in"):
    result = model_result(cases=0)
    for index, predicted in enumerate(predictions):
        result.cases.append(
            Case(
                name=f"{prefix}{index}",
                verdict=Verdict.PASS,
                output=list(outputs),
                cpu={"softmax_cycles": softmax},
                label=1,
                predicted=predicted,
            )
        )
    return result


def test_the_same_metrics_pass(against):
    result = against(model_result(), model_result(cases=5))
    assert (result.verdict, result.not_checked) == ("pass", [])
    assert result.notes[-1].startswith("no regression in 5 metrics")


def test_one_cycle_more_fails_and_names_the_layer_and_what_changed(against):
    now = model_result(layers=SLOWER)
    now.toolchain = "gcc 13"
    [finding] = against(model_result(), now).findings
    assert now.verdict == "fail"
    assert finding.summary.endswith(
        "active_cycles 100,000 -> 100,001 (+1), also compute_cycles; in layer conv1"
    )
    assert finding.details[-2:] == ["changed toolchain: gcc 12 -> gcc 13", "unchanged: model, commit"]


def test_a_new_bitstream_and_commit_are_named(history, gate, tmp_path):
    old = git(tmp_path, "rev-parse", "HEAD")
    store(history, model_result(board=PHYSICAL))
    new = commit(tmp_path)
    board = replace(PHYSICAL, bitstream_sha256="ef" * 32)
    [finding] = gate(model_result(board=board, layers=SLOWER), against_branch="main").findings
    assert "changed bitstream: ababababab -> efefefefef" in finding.details
    assert f"changed commit: {old[:10]} -> {new[:10]}" in finding.details


@pytest.mark.parametrize(("threshold", "verdict"), [(2.9, "fail"), (3.1, "pass")])
def test_a_threshold_allows_that_much(against, threshold, verdict):
    result = against(model_result(cycles=1000), model_result(cycles=1030), threshold_percent=threshold)
    assert result.verdict == verdict


def test_an_improvement_passes_and_is_told(against):
    result = against(model_result(layers=SLOWER), model_result())
    assert result.verdict == "pass"
    assert "active_cycles 100,001 -> 100,000" in result.notes[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "now",
    [
        {"board": replace(VIRTUAL, name="other")},
        {"board": replace(VIRTUAL, kind="physical")},
        {"name": "vww"},
    ],
)
def test_nothing_is_compared_across_boards_kinds_or_workloads(against, now):
    result = against(model_result(), model_result(layers=SLOWER, **now))
    assert (result.verdict, result.notes, len(result.not_checked)) == ("pass", [], 1)


def test_a_metric_that_vanished_is_not_checked(against):
    result = against(model_result(cycles=10), model_result())
    assert result.not_checked == ["regressions: cycles was not compared: it is no longer measured"]


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [(1000, 1200, "pass"), (100_000, 101_000, "pass"), (100_000, 102_000, "fail")],
)
def test_a_poll_more_is_no_regression(against, before, now, verdict):
    assert against(model_result(npu_wait_cycles=before), model_result(npu_wait_cycles=now)).verdict == verdict


def test_softmax_and_accuracy_are_gated_on_the_same_inputs(against):
    [finding] = against(classified([1, 1]), classified([1, 0], softmax=501)).findings
    assert finding.details[:2] == ["softmax_cycles 500 -> 501 (+0.20 %)", "top1_percent 100 -> 50 (-50.00 %)"]


def test_a_new_model_that_is_less_accurate_fails(against):
    result = against(classified([1, 1]), classified([1, 0], outputs=(9,), softmax=900))
    assert result.findings[0].summary.endswith("top1_percent 100 -> 50 (-50.00 %)")


@pytest.mark.parametrize(("auc", "verdict"), [(0.869, "fail"), (0.9, "pass")])
def test_an_auc_that_falls_fails(against, auc, verdict):
    before, now = classified([1, 1]), classified([1, 1])
    before.metrics["auc"], now.metrics["auc"] = 0.87, auc
    assert against(before, now).verdict == verdict


def test_softmax_and_accuracy_are_not_checked_on_other_inputs(against):
    result = against(classified([1, 1]), classified([1, 0], softmax=900, prefix="other"))
    assert result.verdict == "pass"
    assert [line.split()[1] for line in result.not_checked] == ["softmax_cycles", "top1_percent"]


def test_other_jobs_are_not_compared_and_do_not_read_as_compared(against):
    before, now = model_result(), model_result(layers=SLOWER, cases=4)
    for result in (before, now):
        result.kind, result.metrics = JOBS, {}
    assert (against(before, now).verdict, len(now.not_checked)) == ("pass", 4)
    assert not any("no regression" in note for note in now.notes)


@pytest.mark.parametrize(("level", "verdict"), [(1_000_000, "pass"), (1_030_000, "fail")])
def test_cpu_cycles_of_a_physical_board_are_gated_through_noise_and_outliers(against, level, verdict):
    rng = random.Random(0)
    now = noisy_result(rng, level, 19)
    now.cases.append(Case(name="cold", verdict=Verdict.PASS, cpu={"cycles": 9_000_000}))
    assert (against(noisy_result(rng, 1_000_000, 20), now).verdict, now.not_checked) == (verdict, [])


@pytest.mark.parametrize(("level", "verdict"), [(1040, "pass"), (1060, "fail")])
def test_unknown_noise_gives_a_coarse_limit_and_says_so(against, level, verdict):
    rng = random.Random(0)
    result = against(noisy_result(rng, 1000, 1, noise=0), noisy_result(rng, level, 1, noise=0))
    assert result.verdict == verdict
    assert "only held to 5%" in result.not_checked[0]


def test_noise_that_blinds_the_gate_is_told(against):
    rng = random.Random(0)
    result = against(noisy_result(rng, 1000, 5, noise=0.2), noisy_result(rng, 1000, 5, noise=0.2))
    assert "so noisy" in result.not_checked[0]


@pytest.mark.slow
@pytest.mark.parametrize(("level", "verdict"), [(1.0, "fail"), (0.95, "pass")])
def test_a_gain_on_the_branch_becomes_the_level(history, gate, level, verdict):
    rng = random.Random(0)
    for earlier in [1.0] * 10 + [0.95]:
        store(history, noisy_result(rng, earlier * 1e6, 10))
    assert gate(noisy_result(rng, level * 1e6, 10), against_branch="main").verdict == verdict


def test_only_a_finished_clean_passing_run_of_the_branch_is_good(history, gate, tmp_path):
    good = store(history, model_result())
    store(history, gate(model_result(layers=SLOWER), against_branch="main"))
    history.record(history.begin_run("killed", {}), model_result(layers=SLOWER))
    git(tmp_path, "switch", "--create", "other")
    store(history, model_result(layers=SLOWER))
    git(tmp_path, "switch", "main")
    (tmp_path / "plan.c").write_text("")
    git(tmp_path, "add", "plan.c")
    store(history, model_result(layers=SLOWER))
    result = gate(model_result(layers=SLOWER), against_branch="main")
    assert (result.verdict, good in result.notes[0]) == ("fail", True)


def test_a_failed_result_never_becomes_the_baseline(history, gate, tmp_path):
    store(history, model_result())
    wrong = gate(failed_result(tmp_path / "job.jsonl"), baseline=FILE, update_baseline=True)
    slow = gate(model_result(layers=SLOWER), baseline=FILE, update_baseline=True, against_branch="main")
    assert not FILE.exists()
    assert all("not updated" in result.not_checked[0] for result in (wrong, slow))


def test_fuzzing_is_not_gated(gate):
    result = model_result()
    result.kind = FuzzWorkload.kind
    gate(result, baseline=FILE, update_baseline=True)
    assert not FILE.exists()


def test_an_update_changes_only_the_lines_that_moved(gate):
    for name in ("vww", "kws"):
        gate(model_result(name), baseline=FILE, update_baseline=True)
    before = FILE.read_text().splitlines()
    gate(model_result(layers=SLOWER), baseline=FILE, update_baseline=True)
    changed = [new for old, new in zip(before, FILE.read_text().splitlines(), strict=True) if old != new]
    assert [line.split('"')[1] for line in changed] == ["active_cycles", "compute_cycles", "conv1"]


def test_a_new_commit_alone_leaves_the_baseline_alone(gate, tmp_path):
    gate(model_result(), baseline=FILE, update_baseline=True)
    before = FILE.read_bytes()
    commit(tmp_path)
    assert gate(model_result(), baseline=FILE, update_baseline=True).notes[0].endswith("already up to date")
    assert FILE.read_bytes() == before


@pytest.mark.slow
def test_parallel_updates_lose_no_entry(gate):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: gate(model_result(f"m{n}"), baseline=FILE, update_baseline=True), range(24)))
    assert len(json.loads(FILE.read_text())["entries"]) == 24


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_saved_on_windows_is_the_same(gate, encoding):
    gate(model_result(), baseline=FILE, update_baseline=True)
    FILE.write_text(FILE.read_text(), encoding=encoding, newline="\r\n")
    assert gate(model_result(layers=SLOWER), baseline=FILE).verdict == "fail"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2 is newer"),
        ('"figures"', '<<<<<<< HEAD\n"figures"', "not a baseline.*line"),
        ('"arena_bytes"', '"arena_byte"', "did you mean 'arena_bytes'"),
        ("16000", "NaN", "arena_bytes.mean"),
        ('"vww"', '"kws"', "two entries for kws"),
        ("{", "[" * 100_000, "not a baseline"),
    ],
    ids=["newer", "conflict", "typo", "nan", "twice", "deep"],
)
def test_a_bad_baseline_is_refused_untouched(gate, old, new, message):
    for name in ("kws", "vww"):
        gate(model_result(name), baseline=FILE, update_baseline=True)
    text = FILE.read_text().replace(old, new, 1)
    FILE.write_text(text)
    with pytest.raises(InputError, match=f"baseline.json: .*{message}"):
        gate(model_result(), baseline=FILE, update_baseline=True)
    assert FILE.read_text() == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": Path("mistyped.json")}, "no such baseline"),
        ({"update_baseline": True}, "needs a baseline file"),
        ({"threshold_percent": 2}, "needs a baseline file or a branch"),
        ({"against_branch": ""}, "is empty"),
        ({"against_branch": "main", "threshold_percent": float("nan")}, "0 or more"),
        ({"against_branch": "main", "threshold_percent": -1}, "0 or more"),
    ],
)
def test_options_that_would_gate_nothing_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        GateOptions(**options)


def from_file(path, cycles, content=None):
    """A result of the model in this file, which is made."""
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).touch()
    result = model_result("model", layers=[cycles])
    result.source, result.model_sha256 = path, content or path
    return result


def test_models_with_one_file_name_each_have_their_reference(against):
    against(from_file("a/model.tflite", 10_000), model_result())
    slower = against(from_file("b/model.tflite", 90_000), from_file("a/model.tflite", 30_000))
    assert "active_cycles 10,000 -> 30,000" in slower.findings[0].summary


def test_a_namesake_is_no_reference(against):
    result = against(from_file("b/model.tflite", 90_000), from_file("a/model.tflite", 30_000))
    assert result.notes == []
    assert " a/model.tflite on mini" in result.not_checked[0]


@pytest.mark.parametrize(
    ("path", "content"), [("a/model.tflite", "retrained"), ("copy/model.tflite", "a/model.tflite")]
)
def test_a_model_that_changed_or_was_copied_keeps_its_reference(against, path, content):
    assert against(from_file("a/model.tflite", 10_000), from_file(path, 10_001, content)).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "cycles", "verdict", "gaps"),
    [
        ("old", 10_000, "pass", 0),
        ("old", 10_001, "fail", 0),
        ("new", 10_001, "fail", 0),
        ("new", 5000, "pass", 1),
    ],
)
def test_a_reference_that_names_no_file_still_gates(against, content, cycles, verdict, gaps):
    released = from_file("a/model.tflite", 10_000, "old")
    released.source = None
    result = against(released, from_file("a/model.tflite", cycles, content))
    assert (result.verdict, len(result.not_checked)) == (verdict, gaps)
    assert not any("better" in note for note in result.notes)


def test_namesakes_are_told_apart_from_their_own_folders(gate, tmp_path, monkeypatch):
    def run(folder, cycles, **options):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        return gate(from_file("model.tflite", cycles, folder), baseline=tmp_path / FILE, **options)

    run("a", 10_000, update_baseline=True)
    run("b", 90_000, update_baseline=True)
    assert run("a", 30_000).verdict == "fail"


@pytest.mark.parametrize("name", ["mian", "origin/main", "Main"])
def test_a_branch_that_nobody_knows_is_refused(history, tmp_path, name):
    git(tmp_path, "update-ref", "refs/remotes/origin/main", "HEAD")
    with pytest.raises(InputError, match=f"unknown branch '{name}'.*main"):
        GateOptions(against_branch=name)


@pytest.mark.parametrize("name", ["main", "release/1", "target", "deleted"])
def test_a_first_run_against_a_real_branch_passes(history, gate, tmp_path, monkeypatch, name):
    git(tmp_path, "update-ref", "refs/remotes/origin/release/1", "HEAD")
    monkeypatch.setenv("GITHUB_BASE_REF", "target")
    git(tmp_path, "switch", "--create", "deleted")
    store(history, model_result("vww"))
    git(tmp_path, "branch", "--move", "work")
    result = gate(model_result(), against_branch=name)
    assert (result.verdict, len(result.not_checked)) == ("pass", 1)
