"""What --set and the bench file's controls and meters take, and what they refuse."""

import re

import pytest

from harness.bench.access import open_board
from harness.bench.benchfile import read_bench_file
from harness.errors import InputError
from harness.sweep.settings import Conditions, Grid, SweptModel, parse_settings
from testkit.benches import DIGITS, virtual_target, write_bench

CONTROL = {"command": "psu {value}", "min": 0.8, "max": 1.2, "nominal": 1}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,12", [1, 12]),
        (" 1 , 2.50, ", [1, 2.5]),
        ("72e6,010,-40,.5", [72_000_000, 10, -40, 0.5]),
        ("0.7:1:0.1", [0.7, 0.8, 0.9, 1]),
        ("5:-5:4,9", [5, 1, -3, 9]),
        ("tight,true", ["tight", True]),
        ("[],[stuck-lane,slow-opcode]", [[], ["stuck-lane", "slow-opcode"]]),
        ("{read: 1, write: 2},null", [{"read": 1, "write": 2}, None]),
    ],
)
def test_values_as_they_are_typed(text, values):
    assert repr(parse_settings([f"a={text}"])["a"]) == repr(values)


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    core = CONTROL | {"clock": "core_hz", "unit": "MHz", "min": 8, "max": 48, "nominal": 24}
    target = virtual_target(board={"controls": {"supply": CONTROL, "core": core}})
    bench = read_bench_file(write_bench(tmp_path_factory.mktemp("bench"), virtual=target))
    with open_board(bench, "virtual") as board:
        yield board


def grid_of(board, *texts):
    return Grid(parse_settings(texts), board, SweptModel(DIGITS))


def test_points_are_in_order_and_only_what_differs_from_nominal_is_changed(board):
    grid = grid_of(board, "VirtualBoard.read_latency=4,1", "Arena=tight,separate", "control.supply=0.9,1")
    assert [list(point.values()) for point in grid.points[:3]] == [
        [4, "tight", 0.9],
        [4, "tight", 1],
        [4, "separate", 0.9],
    ]
    first = Conditions({"VirtualBoard.read_latency": 4}, {"arena": "tight"}, {"supply": 0.9})
    assert [grid.conditions(grid.points[at]) for at in (0, -1)] == [first, Conditions()]


def test_the_runner_is_built_for_a_core_clock_that_a_control_sets(board):
    keys = grid_of(board, "core=12").conditions({"core": 12}).keys
    assert board.variants.changed(keys).boards["virtual"].core_hz == 12_000_000


def test_a_nested_key_leaves_its_neighbours_and_the_original_alone(board):
    latency = board.variants.changed({"NpuBoard.memory_latency.read": 7}).boards["virtual"].memory_latency
    assert (latency.read, latency.write) == (7, 1)
    assert board.variants.stated("NpuBoard.memory_latency.read") == 1


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["supply"], "NAME=V1,V2"),
        (["supply=1,,2"], "not a list of values"),
        (["supply=[&a [1], *a]"], "not a list of values"),
        (["supply=1", "supply=0.9"], "set twice"),
        (["supply=1", "control.supply=0.9"], "the same setting"),
        (["supply=0,9,0,8"], "not a comma in a decimal"),
        (["supply=1,1.21"], "from 0.8 to 1.2, not 1.21"),
        (["supply=900mV"], "from 0.8 to 1.2, not 900mV"),
        (["supply=.nan"], "finite number"),
        (["supply=0.8:1.2:0"], "limit of 10,000"),
        (["supply=0.8:1.2:0.001", "core=8:48:1"], "16,441 points"),
        (["suply=1"], "did you mean 'supply'"),
        (["arena=small"], "'separate', 'tight' or 'upstream'"),
        (["VirtualBord.seed=1"], "did you mean 'VirtualBoard'"),
        (["VirtualBoard.read_latncy=1"], "did you mean 'read_latency'"),
        (["VirtualBoard.read_latency=1,0"], "read_latency=0: "),
        (["NpuBoard.port.x=1"], "port has no keys"),
        (["NpuBoard.controls.supply.max=9"], "does not change what the controls"),
    ],
)
def test_a_bad_setting_is_refused(board, texts, message):
    with pytest.raises(InputError, match=re.escape(message)):
        grid_of(board, *texts)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"controls": {"v": CONTROL | {"safe": 0}}}, "safe is 0, outside the limits"),
        ({"controls": {"v": CONTROL | {"command": "psu"}}}, "must have {value}"),
        ({"controls": {"v": CONTROL | {"driver": "X", "method": "y"}}}, "give a `command`, or"),
        ({"controls": {"v": CONTROL | {"clock": "npu_hz"}}}, "a clock has the unit"),
        ({"controls": {"v": CONTROL | {"read_back": "dmm", "tolerance": 1}}}, "unknown meter 'dmm'"),
        ({"meters": {"m": {"command": "x", "measures": "current"}}}, "needs `volts`"),
        ({"meters": {"m": {"command": "x", "measures": "current", "volts": "v"}}}, "no meter of voltage"),
        ({"meters": {"m": {"visa": "ASRL1::INSTR", "measures": "power"}}}, "needs a `query`"),
    ],
)
def test_a_bad_instrument_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_bench_file(write_bench(tmp_path, virtual=virtual_target(board=keys)))
