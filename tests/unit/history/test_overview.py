"""What the dashboard's first page calls red, and when it stops doing so."""

from datetime import timedelta
from pathlib import Path

import pytest

from harness.results.records import Finding
from harness.results.workload import Kind, WorkloadResult
from harness.workloads.models import MODEL
from testkit.history_samples import VIRTUAL, failed_result, hil, model_result
from testkit.team import Team

SITE = Path("site")


@pytest.fixture
def team(history):
    return Team(history)


def wrong(name="kws"):
    return failed_result(Path("job.jsonl"), name)


def unplugged(name="kws"):
    return WorkloadResult(name=name, kind=MODEL, board=VIRTUAL, bench_error="probe: not found")


def with_finding(name, summary, kind=MODEL):
    return WorkloadResult(name=name, kind=kind, board=VIRTUAL, findings=[Finding(summary=summary)])


def listed(team, part="attention"):
    return [(item.get("key", {}).get("workload"), item["cause"]) for item in team.summary(SITE)[part]]


def test_red_since_the_first_failure_after_the_last_pass(team):
    runs = [team.run(result) for result in (wrong(), model_result(), wrong(), wrong())]
    [item] = team.summary(SITE)["attention"]
    assert [item[name]["id"] for name in ("passed", "since", "run")] == runs[1:]


def test_only_a_pass_of_its_own_commit_or_a_later_one_clears_a_failure(team):
    old = team.commit()
    team.run(model_result(), commit=old)
    team.run(wrong())
    team.run(model_result(), commit=old)
    team.run(model_result(), commit=team.heads["main"], dirty=True)
    team.run(model_result(), branch="other")
    assert listed(team) == [("kws", "wrong values")]
    team.run(unplugged())
    assert listed(team) == [("kws", "wrong values")]
    team.run(model_result())
    assert listed(team) == []


def test_wrong_values_come_before_all_else(team):
    team.run(wrong("a"), with_finding("b", "regression against branch main: top1_percent 90 -> 80"))
    slow = with_finding("slow", "regression against branch main: active_cycles 1 -> 2")
    team.run(unplugged("c"), slow, with_finding("d", "over the budget", Kind("test", gated=False)))
    causes = ["wrong values", "wrong values", "failed check", "regression", "error"]
    assert listed(team) == [*zip(["a", "b", "d", "slow", "c"], causes, strict=True)]


def test_a_failed_replay_ages_out_with_a_pass_but_not_with_a_check_of_the_bench(team):
    team.run(wrong("job"), command="hil replay job.jsonl")
    doctor = team.run(model_result("doctor"), command="hil doctor")
    team.history.add_facts(doctor, {"bench_check": True})
    assert listed(team) == [("job", "wrong values")]
    team.run(model_result())
    assert (listed(team), listed(team, "aged")) == ([], [("job", "wrong values")])


def test_a_killed_run_stays_until_its_command_has_run_to_the_end(team):
    team.run(model_result(), command="pytest --hil-label job=1", killed=True)
    team.run(model_result(), command="hil run kws.tflite")
    assert listed(team) == [(None, "did not finish")]
    team.run(model_result(), command="pytest --hil-label job=2")
    assert listed(team) == []


def test_the_default_branch_stays_red_until_it_has_passed_without_the_workload_for_two_weeks(team):
    team.run(wrong())
    team.run(wrong(), branch="left")
    team.now += timedelta(days=15)
    team.run(model_result(), branch="busy")
    assert (listed(team), listed(team, "elsewhere")) == ([("kws", "wrong values")], [])
    team.run(model_result("vww"))
    assert (listed(team), len(listed(team, "aged"))) == ([], 2)


def test_a_red_branch_ages_out_once_it_is_merged_and_passes_there(team):
    team.run(model_result())
    team.run(wrong(), branch="topic")
    team.run(model_result())
    assert listed(team, "elsewhere") == [("kws", "wrong values")]
    team.run(model_result(), commit=team.commit(merge="topic"))
    assert listed(team, "elsewhere") == []


def test_the_default_branch_can_be_chosen(team):
    team.run(model_result())
    team.run(wrong(), branch="develop")
    hil("dashboard", "--out", SITE, "--default-branch", "develop")
    assert '"home": "develop"' in (SITE / "index.html").read_text()
