"""Boards as places of a real coordinator, reached through a real exporter and ser2net."""

import contextlib
import json
import os
import signal
import threading
from collections import Counter

import pytest
import yaml
from labgrid.factory import target_factory
from labgrid.remote.config import ResourceConfig

from harness.bench.access import open_board
from harness.bench.benchfile import read_bench_file
from harness.errors import BenchError
from harness.history.store import History
from harness.inputs.sources import random_inputs
from harness.results.records import Verdict
from harness.run.run import Run, RunOptions
from harness.run.session import BoardSession
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS
from testkit.data import ROOT
from testkit.lab import Lab, Started, eventually, processes_with, remote_target

MINI = {"board": "retrosoc-mini"}
PLACES = {
    "mini-1": MINI | {"shelf": "top"},
    "mini-2": MINI,
    "mini-3": MINI,
    "doomed": {},
    "mini-4": MINI | {"shelf": "low"},
    **{f"away-{number}": {"shelf": "low"} for number in range(4)},
}
LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F"}
HOLDING_TEST = """
import os, pathlib, time

def test_holds(board):
    pathlib.Path(f"holding-{board.name}").touch()
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def whole_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), PLACES, [name for name in PLACES if "away" in name]) as lab:
        lab.start()
        yield lab


@pytest.fixture(autouse=True)
def lab(whole_lab, monkeypatch, tmp_path):
    """Every test also shows that it left no lock, reservation or process, and tried no SSH."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("LG_")]:
        monkeypatch.delenv(name)
    for name, value in (whole_lab.variables | {"HIL_TEST_FOLDER": f"{tmp_path}."}).items():
        monkeypatch.setenv(name, value)
    yield whole_lab
    assert whole_lab.is_free
    servers = whole_lab.coordinator.family | whole_lab.exporter.family
    assert processes_with(f"{tmp_path}.").keys() <= servers.keys()
    assert not (whole_lab.folder / "ssh-calls").exists()


def bench_of(folder, wait=300, **targets):
    path = folder / "boards.yaml"
    path.write_text(yaml.safe_dump({"options": {"board_wait": wait}, "targets": targets}, sort_keys=False))
    return read_bench_file(path)


def refusal(bench, name):
    with pytest.raises(BenchError) as caught, open_board(bench, name):
        pass
    return str(caught.value)


def run_digits(board, count, after_each=lambda done: None):
    @contextlib.contextmanager
    def progress(title, steps):
        done = iter(range(1, steps + 1))
        yield lambda: after_each(next(done))

    package = obtain_package(DIGITS)
    with contextlib.closing(Run("test", RunOptions(progress=progress))) as run:
        return ModelWorkload("digits", package, random_inputs(package.input, count, 0)).run(
            BoardSession(board, run)
        )


def test_the_example_runs_on_places_by_name_and_by_tag_through_loopback_alone(lab, tmp_path):
    bench = read_bench_file(ROOT / "examples/boards/remote.yaml")
    with open_board(bench, "mini-2") as named, open_board(bench, "any-mini") as tagged:
        assert named.name == "mini-2"
        assert lab.holders.keys() == {"mini-2", tagged.name}
        assert tagged.name in {"mini-1", "mini-3", "mini-4"}
        addresses = lab.listening_addresses()
        assert len(addresses) == 3
        assert set(addresses) <= LOOPBACK
        assert run_digits(tagged, 3).verdict is Verdict.PASS
        assert tagged.strategy.loads
    with History(tmp_path / ".hil/history.sqlite") as history:
        assert [key.board for key in history.keys()] == [tagged.name]  # noqa: SIM118


def test_a_sweep_reopens_its_board_without_letting_go_of_the_place(lab, tmp_path):
    with open_board(bench_of(tmp_path, a=remote_target(MINI)), "a") as board:
        board.connect()
        holders = lab.holders
        with board.variants.open({"NpuBoard.frame_bytes": 512}) as changed:
            changed.connect()
            assert (changed.name, changed.runner.session.frame_bytes) == (board.name, 512)
            assert lab.holders == holders
        board.connect()
        assert board.runner.hello().image_id == board.runner_image.id


def test_labgrid_reads_the_example_exporter_file():
    groups = ResourceConfig(str(ROOT / "examples/exporter.yaml"), {"hostname": "lab"}).data
    assert list(groups) == ["mini-1", "mini-2"]
    for group in groups.values():
        assert target_factory.resources.keys() >= group.keys()
        probe = target_factory.make_resource(
            None, "NetworkCmsisDapProbe", None, group["NetworkCmsisDapProbe"]
        )
        assert probe.probe_id.startswith("tcp:lab:444")


def test_a_run_waits_its_turn_and_gives_up_in_time(lab, tmp_path):
    target, said = remote_target({"shelf": "top"}), []
    with contextlib.ExitStack() as first:
        first.enter_context(open_board(bench_of(tmp_path, a=target), "a"))
        [holder] = lab.holders.values()
        message = refusal(bench_of(tmp_path, wait=0.3, a=target), "a")
        assert message == f"place: gave up after 0.3 s: place mini-1 is held by {holder}"
        assert lab.holders == {"mini-1": holder}

        def say(text):
            said.append(text)
            first.close()

        with open_board(bench_of(tmp_path, a=target), "a", say):
            assert said[0] == f"a: waiting up to 300 s for a turn: place mini-1 is held by {holder}"
            assert lab.holders["mini-1"] != holder


def test_a_place_without_its_exporter_does_not_hide_a_live_one(tmp_path):
    bench = bench_of(tmp_path, a=remote_target({"shelf": "low"}))
    with open_board(bench, "a") as board:
        assert board.name == "mini-4"


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ("minni-1", "unknown place 'minni-1'; did you mean 'mini-1'?"),
        ({"board": "maxi"}, "there is no place with board=maxi; the places have board=retrosoc-mini, shelf"),
        ("away-1", "place away-1 lacks its exporter"),
    ],
)
def test_a_place_that_cannot_come_is_named(tmp_path, place, cause):
    assert cause in refusal(bench_of(tmp_path, wait=0, a=remote_target(place)), "a")


def test_the_users_own_place_is_used_by_one_run_at_a_time_and_left_held(lab, tmp_path):
    lab.client("-p", "mini-3", "acquire")
    by_hand = lab.holders
    bench = bench_of(tmp_path, wait=0, tagged=remote_target(MINI), named=remote_target("mini-3"))
    with open_board(bench, "tagged") as board:
        assert board.name == "mini-3"
        assert f"process {os.getpid()}" in refusal(bench, "named")
    assert lab.holders == by_hand
    lab.ask("ReleasePlace", placename="mini-3")


def test_the_users_own_reservation_is_taken_by_its_token(lab, tmp_path):
    token = lab.client("reserve", "--shell", "shelf=top").strip().rpartition("=")[2]
    with open_board(bench_of(tmp_path, wait=0, a=remote_target(f"+{token}")), "a") as board:
        assert [board.name] == list(lab.holders) == ["mini-1"]
    lab.ask("CancelReservation", token=token)


def test_a_run_that_lost_its_place_leaves_the_board_and_the_new_lock_alone(lab, tmp_path):
    def kick(done):
        if done == 2:
            # The keeper learns of it only when the place is the colleague's.
            [keeper] = [pid for pid, line in processes_with(f"{tmp_path}.").items() if "bench.keeper" in line]
            os.kill(keeper, signal.SIGSTOP)
            lab.ask("ReleasePlace", placename="mini-1")
            lab.client("-p", "mini-1", "acquire", LG_USERNAME="colleague")
            os.kill(keeper, signal.SIGCONT)

    with open_board(bench_of(tmp_path, a=remote_target("mini-1", reply_timeout=2)), "a") as board:
        board.connect()
        loads = board.strategy.loads
        result = run_digits(board, 5, kick)
        assert "place: place mini-1 was lost, as someone released it" in result.bench_error
        assert result.cases.verdicts == {Verdict.PASS: 2, Verdict.NOT_RUN: 3}
        with pytest.raises(BenchError, match="was lost"):
            board.strategy.power_on()
        assert board.strategy.loads <= loads + 1  # the plan, and no recovery
    assert lab.holders["mini-1"].endswith("/colleague")
    lab.ask("ReleasePlace", placename="mini-1")


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_board_that_vanishes_behind_the_exporter_is_a_bench_error_without_a_traceback(lab, tmp_path):
    # Held open, the pty's name goes to no other test's board, where ser2net would open it again.
    lab.callback(os.close, os.open(lab.boards["doomed"].endpoints["serial"], os.O_RDONLY | os.O_NOCTTY))
    with open_board(bench_of(tmp_path, a=remote_target("doomed", reply_timeout=2)), "a") as board:
        result = run_digits(board, 50, lambda done: lab.boards["doomed"].close())
    assert result.verdict is Verdict.ERROR
    passed = result.cases.verdicts[Verdict.PASS]
    assert 1 <= passed <= 8  # answers that were already on their way
    assert result.cases.verdicts == {Verdict.PASS: passed, Verdict.NOT_RUN: 50 - passed}


def test_a_restarted_coordinator_is_ridden_out(lab, tmp_path):
    """It has forgotten the lock and the queue. The holder comes first again, and the other run after it."""
    restart, said, turns = threading.Thread(target=lab.start_servers), [], []

    def wait_for_a_turn():
        with open_board(read_bench_file(tmp_path / "boards.yaml"), "a", turns.append):
            turns.append("taken")

    waiter = threading.Thread(target=wait_for_a_turn, daemon=True)

    def cut(done):
        if done == 3:
            lab.stop_servers()
            restart.start()

    with open_board(bench_of(tmp_path, a=remote_target("mini-2")), "a", said.append) as board:
        holders = lab.holders
        waiter.start()
        eventually(lambda: turns, "the other run's waiting")
        result = run_digits(board, 6, cut)
        restart.join()
        assert lab.holders == holders
        assert "taken" not in turns
    waiter.join(120)
    assert turns[-1] == "taken"
    assert result.verdict is Verdict.PASS
    assert [case.name for case in result.cases] == [f"random-{number}" for number in range(6)]
    assert result.recoveries
    assert "does not answer" in said[0]


def test_a_coordinator_that_stays_down_is_a_bench_error(lab, tmp_path):
    bench, said = bench_of(tmp_path, wait=0.5, a=remote_target("mini-2", reply_timeout=2)), []
    silent = f"the coordinator at {lab.address} does not answer"
    with contextlib.ExitStack() as stack:
        stack.callback(lab.start_servers)
        with open_board(bench, "a", said.append) as board:
            result = run_digits(board, 4, lambda done: lab.stop_servers())
        assert f"gave up after 0.5 s: {silent}" in result.bench_error
        assert "labgrid-client -p mini-2 release-from" in said[-1]
        assert silent in refusal(bench, "a")


def start_hil(folder, *arguments):
    return Started(folder, "hil", "run", DIGITS, *arguments)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_hil_releases_before_it_ends_on_a_signal(lab, tmp_path, number):
    bench_of(tmp_path, a=remote_target(MINI))
    with start_hil(tmp_path, "--random", 100_000) as run:
        eventually(lambda: lab.holders, "the acquisition")
        os.killpg(run.process.pid, number)
        assert run.process.wait(120) != 0
        assert lab.is_free
        assert not run.family
        assert "Traceback" not in run.text


def test_a_cancelled_job_leaves_no_place_locked(lab, tmp_path):
    """After https://github.com/labgrid-project/labgrid/issues/1739"""
    bench_of(tmp_path, a=remote_target("mini-1"), b=remote_target("mini-1"))
    with start_hil(tmp_path, "--random", 100_000, "--split") as run:
        run.says("for a turn")  # one of its boards has the place, and the other a reservation
        eventually(lambda: lab.holders, "the acquisition")
        os.killpg(run.process.pid, signal.SIGKILL)
        assert run.finish() == -signal.SIGKILL
        assert lab.is_free


@pytest.mark.parametrize(
    ("workers", "send", "number"),
    [(0, os.kill, signal.SIGTERM), (1, os.kill, signal.SIGTERM), (1, os.killpg, signal.SIGINT)],
    ids=["sigterm", "xdist-sigterm", "xdist-ctrl-c"],
)
def test_pytest_releases_on_a_signal(lab, tmp_path, workers, send, number):
    bench_of(tmp_path, a=remote_target("mini-1"))
    (tmp_path / "test_holds.py").write_text(HOLDING_TEST)
    with Started(tmp_path, "pytest", "--lg-env", "boards.yaml", "-n", workers) as run:
        eventually((tmp_path / "holding-mini-1").exists, "the test's start")
        send(run.process.pid, number)
        assert run.process.wait(120) == pytest.ExitCode.INTERRUPTED
        assert workers or lab.is_free
        run.finish()
        assert lab.is_free


def test_two_runs_compete_for_four_boards_and_never_share_one(lab, tmp_path):
    """Between them they want five. A board that both used would answer one with the other's frames."""
    folders = [tmp_path / "first", tmp_path / "second"]
    for folder, count in zip(folders, (4, 1), strict=True):
        folder.mkdir()
        bench_of(folder, **{f"t{number}": remote_target(MINI, reply_timeout=30) for number in range(count)})
    with start_hil(folders[0], "--random", 96, "--split", "--json", "report.json") as first:
        eventually(lambda: lab.holders, "an acquisition")
        first.process.send_signal(signal.SIGSTOP)  # it deals no inputs until the second run is waiting
        eventually(lambda: len(lab.holders) == 4, "four acquisitions")
        said = []

        def say(text):
            said.append(text)
            first.process.send_signal(signal.SIGCONT)

        with open_board(read_bench_file(folders[1] / "boards.yaml"), "t0", say) as board:
            second = run_digits(board, 4)
        assert first.finish() == 0, first.text
    assert "for a turn" in said[0]
    assert (second.verdict, second.recoveries) == (Verdict.PASS, [])
    report = json.loads((folders[0] / "report.json").read_text())
    assert [case["name"] for case in report["cases"]] == [f"random-{number}" for number in range(96)]
    assert sorted(each["board"]["name"] for each in report["workloads"]) == [
        f"mini-{n}" for n in (1, 2, 3, 4)
    ]
    assert len(Counter(case["board"] for case in report["cases"])) > 1
    assert not any(each["recoveries"] for each in report["workloads"])
