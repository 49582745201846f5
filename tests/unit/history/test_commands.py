from pathlib import Path

import pytest

from harness.errors import InputError
from harness.history.lookup import find_run
from harness.history.store import History
from testkit.history_samples import PHYSICAL, commit, failed_result, git, hil, model_result, store


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_runs_are_listed_newest_first(history, tmp_path):
    first = store(history, model_result())
    second = history.begin_run("pytest", {"lab": "[bold]\x1b[2Jnorth"})
    revision = git(tmp_path, "rev-parse", "HEAD")[:10]
    assert words(hil("history"))[1:] == [
        f"{second} incomplete 0/0 {revision} main lab=[bold] [2Jnorth",
        f"{first} pass 1/1 {revision} main mini (virtual)",
    ]
    assert first not in hil("history", "--limit", 1) + hil("history", "--branch", "other")


def test_a_run_is_shown_with_its_findings_and_gaps(history, tmp_path):
    result = failed_result(tmp_path / "job.jsonl")
    result.not_checked.append("CPU cycles")
    store(history, result)
    assert {
        "kws on mini (virtual): fail",
        "conv1 is wrong",
        "not checked: CPU cycles",
        "active_cycles 100,000 100,000 100,000",
    } <= set(words(hil("history", "show")))


def test_two_runs_are_compared_layer_by_layer_and_what_only_one_has_is_named(history):
    store(history, model_result())
    new = store(history, model_result(layers=(40_000, 30_000)), model_result(board=PHYSICAL))
    assert {
        "active_cycles 100,000 -> 70,000 (-30.00 %) better",
        "conv0 40,000, the same",
        "conv1 25,000 -> 30,000 (+20.00 %)",
        "conv2 35,000 -> none removed",
        f"kws on fpga (physical): only in run {new}, so not compared",
    } <= set(words(hil("history", "compare")))
    assert "conv1 512, the same" in words(hil("history", "compare", "--metric", "dma_read_bytes"))


def test_a_run_is_found_by_id_commit_or_branch(history, tmp_path):
    revision = git(tmp_path, "rev-parse", "HEAD")
    first = store(history)
    git(tmp_path, "switch", "--create", "next")
    commit(tmp_path)
    store(history)
    for name in (first, first[-8:], revision[:8].upper(), "main", "latest~1"):
        assert find_run(history, name).id == first
    for name, message in [("main~1", "only 1"), ("mian", "no run"), (first[:4], "several")]:
        with pytest.raises(InputError, match=message):
            find_run(history, name)


def test_merge_makes_the_history_unless_a_source_is_missing(history):
    store(history, model_result())
    with pytest.raises(InputError, match=r"gone\.sqlite: no history"):
        hil("history", "merge", history.path, "gone.sqlite", "--history", "all.sqlite")
    assert not Path("all.sqlite").exists()
    assert hil("history", "--history", "all.sqlite", "merge", history.path).endswith(": 1 new runs\n")
    with History(Path("all.sqlite")) as merged:
        assert merged.runs() == history.runs()


@pytest.mark.parametrize("command", ["history", "export --format csv", "dashboard --out site"])
def test_reading_makes_no_history(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="no history here"):
        hil(*command.split())
    assert not any(tmp_path.iterdir())
