"""The memory of the bench around RTL, against a master that breaks each rule in turn."""

import subprocess
from pathlib import Path

import pytest

from harness.toolchain.verilator import BENCH

pytestmark = pytest.mark.slow

RAM = f"rw {'00' * 4096}\n"
WRITE = "awvalid=1 awaddr=0x100", "awvalid=0 wvalid=1 wlast=1 wstrb=0x06 wdata=0xccbbaa"
OKAY, SLVERR, DECERR = 0, 2, 3


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    program = tmp_path_factory.mktemp("axi") / "master"
    source = Path(__file__).with_name("scripted_master.cpp")
    subprocess.run(["g++", "-Wall", "-Wextra", "-Werror", f"-I{BENCH}", source, "-o", program], check=True)

    def run(*cycles, page=RAM):
        done = subprocess.run([program, *cycles], input=page * 2, capture_output=True, text=True, timeout=30)
        return done.stdout.splitlines()

    return run


def high(lines, signal):
    """The cycles in which it is high, each with the value of the signal after it."""
    at = 4 + ["rvalid", "rresp", "wready", "bvalid", "bresp"].index(signal)
    rows = [line.split() for line in lines if line.startswith("ok")]
    return {int(row[1]): int(row[at + 1]) for row in rows if row[at] == "1"}


@pytest.mark.parametrize(
    ("cycles", "said"),
    [
        (["starve=9 arvalid=1", "arvalid=0"], "ARVALID fell before ARREADY"),
        (["starve=9 awvalid=1", "awaddr=8"], "the AW channel changed"),
        (["wvalid=1 wstrb=1", "wdata=1"], "the W channel changed"),
        (["arvalid=1 araddr=0xff8 arlen=1"], "a read burst crosses 4 KiB"),
        (["awvalid=1 awsize=4"], "a write burst is wider than the bus"),
        (["arvalid=1 arburst=0 arlen=16"], "is FIXED and over 16 beats"),
        (["arvalid=1 arburst=2 arlen=2"], "is WRAP"),
        (["arvalid=1 arburst=3"], "the reserved type"),
        (["awvalid=1 awlen=1", WRITE[1]], "WLAST is not on the last beat"),
        (["awvalid=1 awaddr=2", WRITE[1]], "WSTRB is set for a byte outside"),
    ],
)
def test_each_broken_rule_is_reported_in_its_cycle(play, cycles, said):
    (broken,) = (line for line in play(*cycles) if line.startswith("broke"))
    assert broken.startswith(f"broke {len(cycles)} AXI: ")
    assert said in broken


def test_what_the_rules_allow_is_not_reported(play):
    lines = play("wvalid=1 wstrb=1", "wdata=0xff00", "arvalid=1 araddr=0xff0 arlen=1", "arvalid=0", "")
    assert not [line for line in lines if line.startswith("broke")]


def test_latencies_and_gaps_are_as_set(play):
    assert list(high(play("slow=1 arvalid=1 arlen=1", "arvalid=0", *[""] * 9), "rvalid")) == [5, 8]
    lines = play("slow=1 awvalid=1 awlen=1", "awvalid=0 wvalid=1", "wlast=1", "", "wvalid=0", *[""] * 4)
    assert (list(high(lines, "wready")), list(high(lines, "bvalid"))) == ([2, 4], [7])


@pytest.mark.parametrize(
    ("page", "response"), [(RAM, OKAY), (RAM.replace("rw", "ro"), DECERR), ("none\n", DECERR)]
)
def test_a_write_is_reported_wherever_it_lands(play, page, response):
    lines = play(*WRITE, "wvalid=0", page=page)
    assert "wrote 2 257 bbcc" in lines
    assert high(lines, "bvalid") == {3: response}


def test_a_chosen_burst_fails(play):
    assert high(play("fail=2 arvalid=1", *[""] * 5), "rvalid") == {2: OKAY, 4: SLVERR, 6: OKAY}
