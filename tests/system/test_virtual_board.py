"""The virtual board as a process, running a monitor that boots from its flash."""

import os
import random
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from testkit.virtual_monitor import BANNER, Monitor, board_command, monitor

SRAM, UART_ERRORS, MTIME, NPU = 0x3000_0000, 0x1000_1030, 0x1002_BFF8, 0x1001_B000


@pytest.fixture(scope="module")
def running(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Monitor]:
    with monitor(tmp_path_factory.mktemp("board")) as board:
        yield board


@pytest.fixture
def board(running: Monitor) -> Monitor:
    running.serial.baudrate = 921_600
    assert running.boot() == BANNER
    return running


def control(port: int, *words: str) -> tuple[int, str]:
    command = [sys.executable, "-m", "harness.virtual.control", str(port), *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.returncode, (done.stdout + done.stderr).strip()


def test_bursts_larger_than_any_buffer_cross_both_ways(board: Monitor) -> None:
    data = random.Random(0).randbytes(200_000)
    assert board.ask("s", len(data), data) == sum(data)
    board.send("g", 102_400)
    assert board.serial.read(102_400) == bytes(range(255, -1, -1)) * 400
    assert (board.result(), board.ask("r", UART_ERRORS)) == (0, 0)


def test_the_rate_set_on_the_terminal_matters(board: Monitor) -> None:
    for baud, readable in ((115_200, False), (930_000, True)):
        board.serial.baudrate = baud
        board.command("reset")
        assert (board.serial.read(len(BANNER)) == BANNER) == readable


def test_the_control_port_reaches_the_same_board(board: Monitor) -> None:
    port = board.ports["control_port"]
    board.ask("w", SRAM, bytes(4))
    assert control(port, "flip", hex(SRAM), "9") == (0, "flip")
    assert board.ask("r", SRAM) == 512
    assert control(port, "power", "off") == (0, "off")
    assert board.command("power get") == "ok off"
    assert control(port, "hang-core") == (2, "the core is not running")


def test_a_hung_core_answers_nothing_until_reset(board: Monitor) -> None:
    board.command("hang-core")
    board.send("r", NPU)
    assert not select.select([board.serial], [], [], 0.1)[0]
    board.command("reset")
    assert board.serial.read(len(BANNER)) == BANNER


def test_an_idle_board_sleeps_until_it_is_spoken_to(board: Monitor) -> None:
    for _ in range(50):
        before = board.cpu_seconds()
        time.sleep(0.1)
        if board.cpu_seconds() == before:
            break
    else:
        pytest.fail("the board never slept")
    assert board.ask("r", NPU) == 0x4E50_5531


def test_a_paced_board_is_never_ahead_of_the_wall_and_boot_noise_precedes_its_banner(tmp_path: Path) -> None:
    with monitor(tmp_path, paced=True, defects=["boot-noise"]) as board:
        start = time.monotonic()
        noise, banner, _ = board.boot().partition(BANNER)
        assert len(noise) > 100 and banner
        assert board.ask("s", 20_000, b"\1" * 20_000) == 20_000
        modelled = board.ask("r", MTIME) / 1e6
        assert 20_000 * 10 / 921_600 < modelled < time.monotonic() - start


def test_a_cosimulated_npu_that_dies_ends_the_board_with_status_3(
    tmp_path: Path, capfd: pytest.CaptureFixture[str]
) -> None:
    with monitor(tmp_path, npu_command="sed -n /^run/q") as board:
        board.command("power on")
        board.serial.read_until(BANNER)
        board.ask("w", NPU + 0x24, b"\1\0\0\0")
        board.send("w", NPU + 0x10, b"\1\0\0\0")
        assert board.process.wait(30) == 3
    message = capfd.readouterr().err
    assert "sed" in message and "Traceback" not in message


def test_the_board_ends_when_its_parent_is_killed() -> None:
    parent_code = (
        "import subprocess, sys; board = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE); board.wait()"
    )
    command = [sys.executable, "-c", parent_code, *board_command(powered=True)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        assert parent.stdout and b"control_port" in parent.stdout.readline()
        parent.kill()
        assert select.select([parent.stdout], [], [], 30)[0]
        assert os.read(parent.stdout.fileno(), 1) == b"", "the board still holds its stdout"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"defects": ["ram-dataline"]}, "ram-data-line"),
        ({"pace": True}, "did you mean 'paced'"),
        ({"flash_image": "absent.bin"}, "absent.bin: No such file"),
    ],
)
def test_bad_settings_are_refused(settings: dict[str, object], message: str) -> None:
    done = subprocess.run(board_command(**settings), input="", capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr
