"""`hil compare`, and the causes that it shares with the gate."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness.errors import InputError
from harness.history.gate import GateOptions, apply_gate
from harness.inputs.selection import select_inputs
from harness.npu.result import NO_COUNTS
from harness.options import Options
from harness.results.records import LayerMetrics
from harness.workloads.models.golden import simulate
from harness.workloads.models.packages import obtain_package
from testkit.data import ROOT, public_model
from testkit.history_samples import PHYSICAL, VIRTUAL, commit, git, hil, model_result, store
from tests.unit.compiler.builder import Model

pytestmark = pytest.mark.usefixtures("history")


def compared(*arguments):
    """The printed lines and the JSON's pairs."""
    text = hil("compare", *arguments, "--json", "compared.json")
    pairs = json.loads(Path("compared.json").read_text())["pairs"]
    return [" ".join(line.split()) for line in text.splitlines()], pairs


def simulated(path, plan="separate"):
    package = replace(obtain_package(Path(path), plan), reference=None)
    inputs = select_inputs(package.inputs, Path("inputs.npz"), None, 0, Options().for_inputs())
    return simulate("net", package, inputs)


@pytest.fixture
def flipped():
    """Writes old.tflite, new.tflite with other weights in its second layer, and inputs that old gets right.

    Gives the names of the inputs that new gets wrong.
    """
    model = Model((1, 8, 8, 4), seed=3)
    model.dense(model.conv(model.conv(model.input, 8, (3, 3)), 8), 5)
    model.save(Path(), "old.tflite")
    weights = model.root.buffers[model.graph.tensors[model.graph.operators[1].inputs[1]].buffer]
    weights.data = np.concatenate([weights.data[:16][::-1], weights.data[16:]])
    model.save(Path(), "new.tflite")
    inputs = np.random.default_rng(0).integers(-128, 128, (8, 8, 8, 4), np.int8)
    np.savez("inputs.npz", inputs=inputs)
    labels = [case.predicted for case in simulated("old.tflite").cases]
    np.savez("inputs.npz", inputs=inputs, labels=labels)
    names = [case.name for case in simulated("new.tflite").cases if case.predicted != case.label]
    assert 0 < len(names) < len(labels)
    return names


@pytest.fixture(params=["file", "branch"])
def finding(request, history):
    def of(before, now):
        if request.param == "branch":
            store(history, before)
            options = GateOptions(against_branch="main")
        else:
            apply_gate(before, GateOptions(Path("baseline.json"), update_baseline=True), history)
            options = GateOptions(Path("baseline.json"))
        apply_gate(now, options, history)
        [found] = now.findings
        return found

    return of


def test_a_fall_in_top1_names_its_inputs_and_the_layer_that_changed_and_not_a_slower_one(flipped, finding):
    now = simulated("new.tflite")
    slow = now.layers[0].golden._replace(active_cycles=99_000)
    now.layers[0] = replace(now.layers[0], golden=slow)
    now.metrics["active_cycles"] = 200_000
    found = finding(simulated("old.tflite"), now)
    assert f"now wrong: {flipped[0]}" in found.summary
    assert found.summary.endswith("bytes first change in layer conv_2d_1; also active_cycles")
    assert [line.split(": class")[0].strip() for line in found.details if ": class" in line] == flipped


def test_two_models_are_compared_input_by_input(flipped):
    lines, [pair] = compared("old.tflite", "new.tflite", "--inputs", "inputs.npz")
    changed = pair["changed_inputs"]
    assert [each["name"] for each in changed if each["predicted_after"] != each["label"]] == flipped
    assert {each["first_changed_layer"] for each in changed} == {pair["first_changed_layer"]} == {"conv_2d_1"}
    assert "conv_2d_1 is the first layer whose bytes changed" in lines


def test_random_inputs_of_two_sizes_are_not_the_same_inputs(flipped):
    lines, _ = compared("old.tflite", "builtin:digits", "--random", 2)
    assert "inputs were not compared: the two sides share none" in lines


def test_a_slower_plan_names_the_fields_that_changed(finding):
    model = Model((1, 3, 16, 4))
    model.conv(model.input, 8, (3, 3))
    path = model.save(Path())
    np.savez("inputs.npz", inputs=np.zeros((1, 3, 16, 4), np.int8))
    [ours] = obtain_package(path, "tight").descriptors
    found = finding(simulated(path, "tight"), simulated(path, "upstream"))
    edit = f"tile {ours.tile_h}x{ours.tile_w} to 2x4"
    assert found.summary.endswith(f"in layer conv_2d_0 ({edit})")
    assert f"changed {edit} in conv_2d_0" in found.details


@pytest.mark.slow
def test_a_split_operator_is_one_row_and_the_rows_add_up():
    model = public_model("kws_ref_model")
    lines, [pair] = compared(f"{model}@upstream", f"{model}@tight", "--random", 1)
    assert len(pair["operators"]) == 11
    assert any(len(each["layers_after"]) > len(each["layers_before"]) for each in pair["operators"])
    for side in ("before", "after"):
        rows = [each["figures"]["active_cycles"][side] for each in pair["operators"]]
        assert sum(rows) == pair["figures"]["active_cycles"][side]
    assert "-100" not in " ".join(lines)


def test_a_slower_step_on_the_cpu_is_named(finding):
    def with_step(cycles):
        result = model_result(cpu_step_cycles=cycles)
        result.layers.append(LayerMetrics(name="tanh_3", opcode="TANH", golden=NO_COUNTS, cpu_cycles=cycles))
        return result

    assert "layer tanh_3 900 -> 990 (+10.00 %)" in str(finding(with_step(900), with_step(990)).details)


@pytest.mark.parametrize("sides", [("mini", "fpga"), ("latest@mini", "latest@fpga"), ("main@mini", "fpga")])
def test_two_boards_are_compared_workload_by_workload(history, sides):
    slower = model_result(board=PHYSICAL, layers=(40_000, 30_500, 35_000))
    store(history, model_result("vww"), model_result(), slower)
    lines, pairs = compared(*sides)
    assert {
        "kws on mini (virtual) -> kws on fpga (physical): pass -> pass",
        "active_cycles 100,000 -> 105,500 (+5.50 %) worse",
        "conv1 25,000 -> 30,500 (+22.00 %)",
    } <= set(lines)
    assert [(each["before"]["workload"], bool(each["after"])) for each in pairs] == [
        ("kws", True),
        ("vww", False),
    ]


def test_two_runs_on_two_boards_and_two_workloads_on_each_are_compared(history):
    for board, cycles in ((VIRTUAL, 2000), (PHYSICAL, 3000)):
        store(history, model_result("kws", board, [cycles]), model_result("vww", board, [3 * cycles]))
    for sides, percent in ((("latest~1", "latest"), 50), (("kws", "vww"), 200)):
        assert [each["figures"]["active_cycles"]["percent"] for each in compared(*sides)[1]] == [percent] * 2


def test_a_board_stands_as_it_does_on_the_default_branch(history):
    store(history, model_result(layers=[2000]), model_result(board=PHYSICAL, layers=[2000]))
    git(Path(), "switch", "--create", "next")
    store(history, model_result(board=PHYSICAL, layers=[3000]))
    for option, cycles in (((), 2000), (("--default-branch", "next"), 3000)):
        assert compared("mini", "fpga", *option)[1][0]["figures"]["active_cycles"]["after"] == cycles


def test_the_gate_and_both_commands_give_one_number(history):
    def uneven(*cycles):
        result = model_result(cases=0)
        for each in cycles:
            result.cases.append(next(iter(model_result(layers=[each]).cases)))
        return result

    store(history, uneven(2000, 2000, 2300))
    commit(Path())
    apply_gate(now := uneven(2000, 2000, 2930), GateOptions(against_branch="main"), history)
    store(history, now)
    texts = (now.findings[0].summary, hil("compare", "latest"), hil("compare", "HEAD~1", "HEAD"))
    assert all("2,100 -> 2,310 (+10.00 %)" in text for text in (*texts, hil("history", "compare")))


def test_a_released_history_is_compared_and_left_as_it_was(history):
    released = ROOT / "testkit/released/history.sqlite"
    shutil.copyfile(released, "old.sqlite")
    lines, [pair] = compared("latest", "builtin:digits", "--limit", 3, "--history", "old.sqlite")
    assert "inputs were not compared: one side did not record them" in lines
    assert [each["figures"]["active_cycles"]["status"] for each in pair["operators"]] == ["same"] * 8
    assert Path("old.sqlite").read_bytes() == released.read_bytes()
    assert history.merge(Path("old.sqlite")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mini fpgs", "no file, run, commit, branch, board or workload 'fpgs'"),
        ("latest@kwss latest", "kws"),
        ("latest", "no reference"),
        ("builtin:digits", "name another"),
        ("builtin:digits@tigth latest", "tight"),
        ("gone.tflite latest", r"gone\.tflite"),
        ("latest latest --random 2", "a stored run has its own"),
        ("latest latest --metric cycle", "counter"),
    ],
)
def test_a_mistake_is_named(history, arguments, message):
    store(history, model_result())
    with pytest.raises(InputError, match=message):
        hil("compare", *arguments.split())
