"""Which run the gate compares with, in real git repositories."""

import contextlib
import json
import os
import sqlite3
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.history.gate import GateOptions
from harness.history.references import Lineage
from harness.history.store import default_path
from harness.run.run import Run, RunOptions
from testkit.history_samples import commit, git, hil, model_result

HERE = Path()
pytestmark = pytest.mark.usefixtures("history")


def run(cycles, against=None):
    """The id of a whole run, and its one result."""
    result = model_result(layers=[cycles])
    with contextlib.closing(Run("hil run", RunOptions(gate=GateOptions(against_branch=against)))) as made:
        made.record(result)
        made.finish(result.verdict)
    return made.id, result


def judged(cycles, against="main"):
    _, result = run(cycles, against)
    return result.verdict, result.compared_with and result.compared_with["run"]


@contextlib.contextmanager
def variables(**values):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setenv(name, value)
        yield


@contextlib.contextmanager
def detached(revision, **values):
    back = git(HERE, "branch", "--show-current")
    git(HERE, "switch", "--detach", revision)
    with variables(**values):
        yield
    git(HERE, "switch", back)


def commit_on(day):
    with variables(GIT_COMMITTER_DATE=f"2090-01-{day:02}T12:00:00Z"):
        return commit(HERE)


def enter_clone(monkeypatch, *options):
    """It shares the history, as the jobs of one bench do."""
    shared = default_path()
    git(HERE, "clone", *options, Path.cwd().as_uri(), "clone")
    monkeypatch.chdir("clone")
    default_path().parent.mkdir()
    default_path().symlink_to(shared)


def pull_request_of_a_fork():
    repos = {"head": {"repo": {"full_name": "guest/npu"}}, "base": {"repo": {"full_name": "team/npu"}}}
    Path("event.json").write_text(json.dumps({"pull_request": repos}))
    return {"GITHUB_HEAD_REF": "main", "GITHUB_BASE_REF": "main", "GITHUB_EVENT_PATH": "event.json"}


def test_a_rerun_of_an_old_commit_hides_nothing():
    run(5000)
    commit(HERE)
    faster, _ = run(4000)
    with detached("HEAD~1", GITHUB_REF_NAME="main"):
        run(5000)
    commit(HERE)
    assert judged(5000) == ("fail", faster)


def test_a_branch_is_judged_where_it_left_main_until_it_merges_main():
    old, _ = run(5000)
    git(HERE, "branch", "topic")
    commit(HERE)
    new, _ = run(4000)
    git(HERE, "switch", "topic")
    git(HERE, "commit", "--allow-empty", "--message=topic")
    assert judged(5000) == ("pass", old)
    git(HERE, "merge", "--no-edit", "main")
    assert judged(5000) == ("fail", new)


def test_a_child_is_nearer_than_its_parent_whatever_their_dates():
    commit_on(20)
    run(5000)
    commit_on(10)
    child, _ = run(4000)
    commit_on(11)
    assert judged(5000) == ("fail", child)


def test_a_red_branch_stays_red_until_the_change_is_accepted():
    good, _ = run(4000)
    for _ in range(2):
        commit(HERE)
        assert judged(5000) == ("fail", good)
    accepted, _ = run(5000)
    commit(HERE)
    assert judged(5000) == ("pass", accepted)


@pytest.mark.slow
@pytest.mark.parametrize(
    "ci",
    [
        pull_request_of_a_fork,
        lambda: {"GITHUB_HEAD_REF": "main"},
        lambda: {"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "main", "CI_COMMIT_REF_NAME": "main"},
        lambda: {"BUILDKITE_BRANCH": "main", "BUILDKITE_PULL_REQUEST_BASE_BRANCH": "main"},
        lambda: {"CHANGE_BRANCH": "main", "CHANGE_TARGET": "main", "CHANGE_FORK": "guest"},
    ],
    ids=["github", "github-without-event", "gitlab", "buildkite", "jenkins"],
)
def test_a_pull_request_from_a_forks_main_is_no_reference_even_once_merged(ci, history):
    ours, _ = run(4000)
    with detached("HEAD", **ci()):
        theirs = commit(HERE)
        assert judged(3000) == ("pass", ours)
        run(5000)
    assert history.runs()[0].branch.endswith(":main")
    git(HERE, "merge", "--ff-only", theirs)
    commit(HERE)
    assert judged(5000) == ("fail", ours)


def test_a_commit_that_ran_under_another_name_counts_only_if_it_passed_the_gate():
    git(HERE, "branch", "topic")
    run(5000)
    git(HERE, "switch", "topic")
    commit(HERE)
    gated, _ = run(4000, "main")
    commit(HERE)
    run(5000)
    git(HERE, "switch", "main")
    git(HERE, "merge", "--ff-only", "topic")
    commit(HERE)
    assert judged(5000) == ("fail", gated)


def test_a_branch_without_runs_of_its_own_takes_those_of_its_commits_and_says_so():
    with detached("HEAD"):
        nameless, _ = run(4000)
    commit(HERE)
    _, result = run(5000, "main")
    assert (result.verdict, result.compared_with["run"]) == ("fail", nameless)
    assert "it was not made on main" in result.notes[0]


def test_a_run_that_is_no_ancestor_is_never_taken_in_a_whole_clone():
    git(HERE, "branch", "topic")
    commit(HERE)
    run(4000)
    git(HERE, "switch", "topic")
    _, result = run(4000, "main")
    assert result.compared_with is None
    assert "main has no good run of kws" in result.not_checked[0]


@pytest.fixture
def refused(monkeypatch):
    """Git's own switch for a repository of another owner. A machine's settings may call every one safe."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return variables(GIT_TEST_ASSUME_DIFFERENT_OWNER="1", BRANCH_NAME="main")


def test_a_checkout_that_git_refuses_is_gated_but_is_no_reference(refused):
    known, _ = run(4000)
    with refused:
        _, result = run(5000, "main")
        run(5000)
    assert result.verdict == "fail"
    assert "by its stored date, as git ended with status 128" in result.notes[0]
    assert "git_error: git ended with status 128" in hil("history", "show")
    assert judged(5000) == ("fail", known)


def as_the_first_release_stored_it(*statements):
    with contextlib.closing(sqlite3.connect(default_path())) as database, database:
        for statement in ("DELETE FROM commits", "DELETE FROM run_facts", *statements):
            database.execute(statement)


def test_the_first_releases_runs_count_if_their_commits_are_ancestors():
    known, _ = run(4000)
    with detached("HEAD", BRANCH_NAME="main"):
        commit(HERE)
        run(5000)  # a fork's, which it stored under main
    nameless, _ = run(5000)
    as_the_first_release_stored_it(f"UPDATE runs SET git_commit = NULL WHERE id = '{nameless}'")
    commit_on(1)
    assert judged(5000) == ("fail", known)


def test_a_shallow_clone_takes_the_newest_commit_by_its_stored_date_and_says_so(monkeypatch):
    commit_on(1)
    commit_on(2)
    newest, _ = run(4000)
    with detached("HEAD~1", GITHUB_REF_NAME="main"):
        run(5000)
    with detached("HEAD", **pull_request_of_a_fork()):
        commit_on(9)
        run(5000)
    commit_on(3)
    commit_on(4)
    enter_clone(monkeypatch, "--depth=1")
    _, result = run(5000, "main")
    assert (result.verdict, result.compared_with["run"]) == ("fail", newest)
    said = "the newest commit of main by its stored date, as this shallow clone hides the ancestry"
    assert said in result.notes[0]
    assert said in hil("compare", "latest")


def test_a_shallow_clone_passes_over_a_main_that_went_another_way(monkeypatch):
    """As that of a fork, which no CI names as one, or what a forced push dropped."""
    base = commit_on(1)
    good, _ = run(4000)
    commit_on(8)
    commit_on(9)
    run(5000)
    git(HERE, "reset", "--hard", base)
    commit_on(2)
    enter_clone(monkeypatch, "--depth=1")
    assert judged(4500) == ("fail", good)


def test_a_shallow_clone_takes_an_ancestor_that_it_shows_without_doubt(monkeypatch):
    commit(HERE)
    parent, _ = run(4000)
    commit(HERE)
    enter_clone(monkeypatch, "--depth=2")
    assert run(5000, "main")[1].compared_with == {"run": parent, "doubt": ""}


def test_without_a_gate_a_run_is_shown_against_the_same_ancestor(history, tmp_path, monkeypatch):
    base, _ = run(4000)
    git(HERE, "switch", "--create", "topic")
    commit_on(1)
    slower, _ = run(4220)
    git(HERE, "switch", "main")
    commit_on(2)
    again, _ = run(4000)
    monkeypatch.chdir(tmp_path.parent)  # where there is no clone
    references = Lineage(history).references(history.series(*history.keys()))
    assert {run_id: each.run.id for run_id, each in references.items()} == {slower: base, again: base}
    assert "4,000 -> 4,220 (+5.50 %)" in hil("compare", "topic", "--history", history.path)


def test_the_default_branch_is_not_the_busiest(history, tmp_path, monkeypatch):
    for branch in ("main", "stable", "next", "busy", "busy"):
        git(HERE, "checkout", "-B", branch)
        run(4000)
    assert Lineage(history).default_branch == "main"
    assert Lineage(history, "next").default_branch == "next"
    with pytest.raises(InputError, match="stable"):
        Lineage(history, "stabel")
    with variables(CI_DEFAULT_BRANCH="next"):
        assert Lineage(history).default_branch == "next"
    Path("event.json").write_text('{"repository": {"default_branch": "next"}}')
    with variables(GITHUB_EVENT_PATH="event.json"):
        assert Lineage(history).default_branch == "next"

    git(HERE, "switch", "stable")
    enter_clone(monkeypatch)
    assert Lineage(history).default_branch == "stable"
    run(4000)
    monkeypatch.chdir(tmp_path.parent)
    assert Lineage(history).default_branch == "stable"
