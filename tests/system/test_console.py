"""`hil console` as a user has it."""

import signal
import socket
import subprocess

from harness.link.frames import FrameDecoder
from harness.link.protocol import REPLY_BIT
from testkit.benches import HIL, hil, write_bench


def test_booting_shows_the_banner_and_a_decoded_frame(tmp_path):
    command = [HIL, "console", "--boot", "--seconds", "120", "--defect", "boot-noise"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as console:
        seen = ""
        while "frame" not in seen and (line := console.stdout.readline()):
            seen += line
        console.send_signal(signal.SIGINT)
    assert console.returncode == 0
    assert "text   npu-hil runner " in seen
    assert "#1 HELLO reply OK, 36 bytes" in seen


def test_without_boot_it_only_listens_and_ends_in_time(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as board:
        port = {"host": "127.0.0.1", "port": board.getsockname()[1], "protocol": "raw"}
        resources = {"NpuBoard": {}, "NetworkSerialPort": port}
        drivers = {"SerialDriver": {}, "NpuStrategy": {}}
        write_bench(tmp_path, desk={"resources": resources, "drivers": drivers})
        done = hil(tmp_path, "console", "--seconds", "0.1", "--baud", "115200", report=False)
        assert done.status == 0, done.text
        with board.accept()[0] as line:
            assert line.recv(100) == b""
    assert "at 115,200 baud" in done.text
    assert "Nothing came" in done.text


def test_booting_greets_until_the_runner_answers(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as board:
        port = {"host": "127.0.0.1", "port": board.getsockname()[1], "protocol": "raw"}
        resources = {"NpuBoard": {"reply_timeout": 600}, "NetworkSerialPort": port}
        write_bench(
            tmp_path, desk={"resources": resources, "drivers": {"SerialDriver": {}, "NpuStrategy": {}}}
        )
        board.settimeout(60)
        command = [HIL, "console", "--boot", "--seconds", "60"]
        console = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        with console, board.accept()[0] as line:
            decoder, greetings = FrameDecoder(), []
            while len(greetings) < 2 and (data := line.recv(100)):
                greetings += decoder.feed(data)
            line.sendall(greetings[1]._replace(kind=greetings[1].kind | REPLY_BIT, detail=0).encode())
            assert "HELLO reply OK" in console.stdout.readline()
            console.send_signal(signal.SIGINT)
            console.wait(60)
