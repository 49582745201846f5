"""The helper for child processes: bounded waits, quoted errors, and nothing left behind."""

import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness.children import Child, run_command


def has_ended(pid):
    for _ in range(1000):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def test_answers_that_come_together_are_read_apart():
    with closing(Child(["cat"], RuntimeError)) as child:
        child.write(b"one\ntwo\nthr", 10)
        assert [child.read_until(b"\n", 10) for _ in "12"] == [b"one", b"two"]
        with pytest.raises(RuntimeError, match=r"did not answer within 0\.05 s"):
            child.read_until(b"\n", 0.05)
    assert child.close() == 0


def test_a_failure_quotes_the_program():
    assert run_command(["echo", "fine"], RuntimeError, 10) == "fine\n"
    with pytest.raises(RuntimeError, match="ended with status 7: out\nerr"):
        run_command(["sh", "-c", "echo out; echo err >&2; exit 7"], RuntimeError, 10)
    with pytest.raises(RuntimeError, match=r"cannot be started: .*no-such-program"):
        run_command(["no-such-program"], RuntimeError, 10)


def test_a_command_that_hangs_is_killed_with_what_it_started(tmp_path):
    with pytest.raises(RuntimeError, match=r"did not end within 0\.5 s"):
        run_command(["sh", "-c", "sleep 60 & echo $! > pid; wait"], RuntimeError, 0.5, cwd=tmp_path)
    assert has_ended(int((tmp_path / "pid").read_text()))


def test_a_child_ends_when_its_parent_is_killed():
    script = (
        "from harness.children import Child; child = Child(['sleep', '60'], OSError); "
        "print(child.process.pid, flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as us:
        pid = int(us.stdout.readline())
        us.kill()
    assert has_ended(pid)
