"""The pytest plug-in as a user meets it."""

import pytest
import yaml

from harness.bench.locks import locked
from harness.folders import SUITE
from testkit.benches import DIGITS, virtual_target, write_bench
from testkit.pytest_runs import run_pytest

SHIPPED = "from harness.suite.models import *\n"
DIGITS_WORKLOAD = {"name": "digits", "model": "builtin:digits", "limit": 3}
ABSENT_WORKLOAD = {"name": "absent", "model": "$HIL_DATA/no-such.tflite", "random": 1}
OWN_TESTS = f"""
import os, pytest

def test_own(board):
    with open(f"worker-of-{{board.name}}", "a") as file:
        print(os.getpid(), file=file)
    result = board.run_model({str(DIGITS)!r}, random=2, name="own")
    assert [len(case.output) for case in result.cases] == [10, 10]

@pytest.mark.parametrize("number", range(4))
def test_where(board, number):
    with open(f"worker-of-{{board.name}}", "a") as file:
        print(os.getpid(), file=file)

@pytest.mark.needs("rv64")
def test_for_another_board(board):
    raise AssertionError
"""
NAMED = ("--lg-env", "boards.yaml")


def project(folder, tests, workloads=(DIGITS_WORKLOAD,), **targets):
    write_bench(folder, **targets)
    (folder / "workloads.yaml").write_text(yaml.safe_dump({"workloads": list(workloads)}))
    (folder / "test_board.py").write_text(tests)
    return folder


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("good"), SHIPPED + OWN_TESTS, [DIGITS_WORKLOAD, ABSENT_WORKLOAD])
    return run_pytest(folder, *NAMED)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Under plain `-n`, in strict mode, with more boards than workers."""
    targets = {
        "good": virtual_target(),
        "wrong@2": virtual_target(virtual={"defects": ["stuck-lane"]}),
        "broken": virtual_target(virtual={"defects": ["npu-absent"]}),
    }
    workloads = [DIGITS_WORKLOAD, ABSENT_WORKLOAD | {"boards": ["good"]}]
    folder = project(tmp_path_factory.mktemp("mixed"), SHIPPED + OWN_TESTS, workloads, **targets)
    return run_pytest(folder, *NAMED, "-n", "2", CI="true")


def test_a_good_board_passes_the_workloads_and_a_users_own_test(good):
    assert good.status == 0, good.text
    assert good.report["verdict"] == "pass"
    assert good.junit["test_workload[virtual-digits]"] == good.junit["test_own[virtual]"] == []
    assert [case["workload"] for case in good.report["cases"]] == ["digits"] * 3 + ["own"] * 2
    assert good.history == ("pass", sorted(good.workloads))


def test_needs_deselects_and_counts(good, mixed):
    assert "6 passed, 1 skipped, 1 deselected" in good.text
    assert "5 deselected for not applying to their boards" in mixed.text
    assert not [name for name in good.junit | mixed.junit if "another_board" in name]


def test_an_unavailable_workload_is_not_run_and_in_ci_an_error(good, mixed):
    assert "NOT RUN absent on virtual" in good.text
    assert ("virtual", "absent", "not run") in good.workloads
    assert mixed.junit["test_workload[good-absent]"] == ["error"]


def test_a_defective_board_is_a_failure_and_a_broken_bench_an_error(mixed):
    assert mixed.status == 1
    assert mixed.junit["test_workload[good-digits]"] == []
    assert mixed.junit["test_workload[wrong@2-digits]"] == mixed.junit["test_own[wrong@2]"] == ["failure"]
    assert mixed.junit["test_workload[broken-digits]"] == mixed.junit["test_own[broken]"] == ["error"]
    assert ["skipped"] not in mixed.junit.values()


def test_under_xdist_each_board_has_one_worker(mixed):
    workers = [set(file.read_text().split()) for file in mixed.folder.glob("worker-of-*")]
    assert [len(each) for each in workers] == [1, 1, 1]
    assert len(set.union(*workers)) == 2


def test_under_xdist_summary_json_and_history_are_whole(mixed):
    assert mixed.workloads == [
        ("good", "digits", "pass"),
        ("good", "absent", "not run"),
        ("good", "own", "pass"),
        ("wrong@2", "digits", "fail"),
        ("wrong@2", "own", "fail"),
        ("broken", "digits", "error"),
        ("broken", "own", "error"),
    ]
    assert len(mixed.report["cases"]) == 15
    assert mixed.history == ("fail", sorted(mixed.workloads))
    summary = mixed.text.partition("= npu-hil =")[2]
    rows = [line.replace("(virtual)", "").split()[:2] for line in summary.splitlines() if "(virtual)" in line]
    assert rows == [[board, name] for board, name, _ in mixed.workloads]


def test_a_dead_worker_is_no_pass_and_its_results_are_kept(tmp_path):
    """It dies after its last test, where pytest alone takes no notice."""
    (tmp_path / "conftest.py").write_text(
        "import os\n"
        "def pytest_sessionfinish(session):\n"
        "    if os.environ.get('PYTEST_XDIST_WORKER') == 'gw0':\n"
        "        os._exit(0)\n"
    )
    outcome = run_pytest(project(tmp_path, SHIPPED), *NAMED, "-n", "1", "--max-worker-restart=0")
    assert outcome.status == 3, outcome.text
    assert "A worker died" in outcome.text
    assert outcome.report["verdict"] == outcome.history[0] == "error"
    assert outcome.workloads == [("virtual", "digits", "pass")]


def test_a_board_that_cannot_be_had_is_an_error_even_under_xfail(tmp_path):
    desk = {
        "resources": {"NpuBoard": {"port": "retrosoc-mini"}, "RawSerialPort": {"port": f"{tmp_path}/tty"}},
        "drivers": {"SerialDriver": {}, "NpuStrategy": {}},
    }
    project(tmp_path, "import pytest\n@pytest.mark.xfail\ndef test_known(board): pass\n", desk=desk)
    with (tmp_path / "boards.yaml").open("a") as file:
        file.write("options: {board_wait: 0.3}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HIL_LOCKS", str(tmp_path / "locks"))
        with locked(f"serial port {tmp_path}/tty", 4711):
            outcome = run_pytest(tmp_path, *NAMED)
    assert outcome.status == 3
    assert outcome.junit == {"test_known[desk]": ["error"]}
    assert "desk: waiting up to 0.3 s" in outcome.text
    assert "Captured stderr" not in outcome.text
    assert "process 4711" in outcome.report["workloads"][0]["bench_error"]


@pytest.mark.parametrize(
    "tests",
    [SHIPPED, "import pytest\n@pytest.mark.needs('rv64')\ndef test_never(board): pass\n"],
    ids=["unavailable", "deselected"],
)
def test_a_run_that_tested_no_board_never_exits_0(tmp_path, tests):
    outcome = run_pytest(project(tmp_path, f"{tests}def test_unrelated(): pass\n", [ABSENT_WORKLOAD]), *NAMED)
    assert outcome.status == 3, outcome.text
    assert outcome.report["verdict"] == "error"


@pytest.mark.parametrize(
    ("file", "right", "wrong", "workers"),
    [
        ("boards.yaml", "cpu_model", "cpu_modle", "0"),
        ("workloads.yaml", "limit", "limt", "0"),
        ("boards.yaml", "cpu_model", "cpu_modle", "1"),
        ("workloads.yaml", "limit", "limt", "2"),
    ],
)
def test_a_mistyped_key_gives_one_message_and_status_2(tmp_path, file, right, wrong, workers):
    path = project(tmp_path, SHIPPED + OWN_TESTS) / file
    path.write_text(path.read_text().replace(right, wrong))
    outcome = run_pytest(tmp_path, *NAMED, "-n", workers)
    assert outcome.status == 2, outcome.text
    [message] = [line for line in outcome.text.splitlines() if wrong in line]
    assert file in message
    assert f"did you mean '{right}'" in message


def test_split_runs_each_model_once_among_its_boards(tmp_path):
    workloads = [{"name": "digits", "model": "builtin:digits", "min_top1": 0.85, "boards": ["a", "b"]}]
    workloads.append(ABSENT_WORKLOAD | {"boards": ["c"]})
    targets = {name: virtual_target() for name in "abc"}
    outcome = run_pytest(project(tmp_path, SHIPPED, workloads, **targets), *NAMED, "--hil-split")
    assert outcome.status == 0, outcome.text
    assert outcome.junit == {"test_workload[split-digits]": [], "test_workload[split-absent]": ["skipped"]}
    assert [each[:2] for each in outcome.workloads] == [("a", "digits"), ("b", "digits"), ("c", "absent")]
    assert [case["position"] for case in outcome.report["cases"]] == list(range(40))
    assert outcome.report["top1"]["total"] == 40


def test_collecting_the_shipped_suite_loads_no_numba_and_writes_nothing(tmp_path):
    project(tmp_path, "from harness.suite.tests import *\n")
    (tmp_path / "workloads.yaml").write_text((SUITE / "workloads.yaml").read_text())
    (tmp_path / "conftest.py").write_text(
        "import sys\ndef pytest_collection_finish(): print('numba loaded:', 'numba' in sys.modules)\n"
    )
    outcome = run_pytest(tmp_path, *NAMED, "--collect-only", "-q")
    assert outcome.status == 0, outcome.text
    assert "test_workload[virtual-digits]" in outcome.text
    assert "numba loaded: False" in outcome.text
    assert not (tmp_path / ".hil").exists()


def test_it_is_inert_in_a_project_that_uses_no_board_of_ours(tmp_path):
    """Even with a labgrid environment and xdist."""
    (tmp_path / "env.yaml").write_text("targets: {main: {resources: {}}}\n")
    (tmp_path / "test_plain.py").write_text(
        "import signal, sys\n"
        "def test_plain():\n"
        "    assert not {'numba', 'harness.run.run'} & sys.modules.keys()\n"
        "    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL\n"
    )
    outcome = run_pytest(tmp_path, "--lg-env", "env.yaml", "-n", "1", "--dist", "loadfile", "-v")
    assert outcome.status == 0, outcome.text
    assert "via LoadFileScheduling" in outcome.text
    assert "= npu-hil =" not in outcome.text
    assert not (tmp_path / ".hil").exists()
