"""Placements as users write them."""

import pytest

from harness.boards.placement import Placement
from harness.boards.ports import load_spec
from harness.errors import InputError
from harness.workloads.catalog import load_workloads

WANTED = Placement(arena="sram", params="flash")


@pytest.mark.parametrize(
    "written",
    ["{arena: sram, params: flash}", "{Arena: SRAM, parameters: Flash}", "arena=sram, params=flash"],
)
def test_a_workload_file_takes_each_spelling(tmp_path, written):
    entry = f"workloads:\n- name: a\n  model: builtin:digits\n  traffic: None\n  place: {written}\n"
    (path := tmp_path / "workloads.yaml").write_text(entry)
    assert load_workloads(path)[0].placement == WANTED


@pytest.mark.parametrize(
    ("places", "traffic", "cause"),
    [
        ([""], None, "write PART=MEMORY"),
        (None, " ", "traffic: String should have at least 1 character"),
        (["sram"], None, "write PART=MEMORY"),
        (["weigths=sram"], None, "did you mean 'weights'"),
        (["arena=sram", "arena=sdram"], None, "placed twice"),
        (["arena=sran"], None, "did you mean 'sram'"),
        (["arena=flash"], None, "it needs a RAM"),
        (None, "flash", "it needs a RAM"),
        (["code=a b;"], None, "unknown memory"),
    ],
)
def test_a_mistake_is_named(places, traffic, cause):
    with pytest.raises(InputError, match=cause):
        Placement.of(places, traffic, "--place").check(load_spec({}))


def test_a_latency_for_a_memory_that_the_board_lacks_is_refused():
    with pytest.raises(InputError, match="unknown memory 'psram'"):
        load_spec({"memory_latency": {"read": 1, "write": 1, "memories": {"psram": {"read": 9}}}})
