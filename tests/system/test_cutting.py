"""--cut, and the estimate of a model that is refused."""

import shlex

import pytest

from harness.compiler.cutting import cut
from harness.compiler.reader import read_graph
from harness.errors import InputError
from harness.workloads.catalog import WorkloadEntry
from harness.workloads.models.packages import apply_cut, obtain_package
from testkit.benches import hil
from testkit.data import public_model
from tests.unit.compiler.builder import Model
from tests.unit.compiler.test_staged import exact


def detector():
    """Two heads and a decoder that no runtime has, then one more layer."""
    model = Model((1, 6, 6, 4))
    model.unary("RELU", model.another_input((1, 3)))
    trunk = model.conv(model.input, 8, (3, 3))
    boxes, scores = model.conv(trunk, 4), model.conv(trunk, 2)
    for tensor, name in ((boxes, "head/boxes;BiasAdd"), (scores, "head/scores")):
        model.graph.tensors[tensor].name = name
    decoded = model.operator("CUSTOM", [boxes, scores, model.graph.operators[0].outputs[0]], (1, 9))
    model.root.operatorCodes[-1].customCode = "Decode"
    model.dense(decoded, 3)
    return model


def test_the_option_that_a_refusal_gives_runs_the_model_up_to_there(tmp_path):
    path = detector().save(tmp_path)
    with pytest.raises(InputError) as refusal:
        obtain_package(path)
    flags = shlex.split(str(refusal.value).split("4 of its 6 operators, add ")[1].splitlines()[0])
    assert flags[1::2] == ["t2", "head/boxes;BiasAdd", "head/scores"]
    assert hil(tmp_path, "compile", path, *flags, "--output-dir", "out", report=False).status == 0
    done = hil(tmp_path, "run", "out", "--reference", path, *flags, "--random", 2)
    assert (done.status, done.report["workloads"][0]["not_checked"]) == (0, []), done.text
    assert [len(output) for output in done.report["cases"][0]["outputs"]] == [3, 144, 72]


def test_a_model_whose_first_operator_is_refused_starts_after_it(tmp_path):
    model = Model((1, 8), dtype="float32")
    model.dense(model.unary("CUSTOM", model.input, (0.1, 0)), 3)
    with pytest.raises(InputError, match="add --cut from:t1 --cut t4"):
        obtain_package(path := model.save(tmp_path))
    assert exact(apply_cut(path, None, ["from:t1"])[0]).input.dtype == "int8"


def test_an_estimate_covers_the_operators_on_both_sides_of_a_refused_one(tmp_path):
    done = hil(tmp_path, "estimate", detector().save(tmp_path))
    (workload,) = done.report["workloads"]
    assert done.status == 0 and "only a part of the model" in done.text
    assert workload["layers"][-1]["name"] == "fully_connected_5" and len(workload["layers"]) >= 5
    assert [gap.partition(" '")[0] for gap in workload["not_checked"]] == ["operator 4, CUSTOM Decode"]


def test_one_cut_drops_the_inputs_that_it_does_not_need_and_gives_a_simple_plan(tmp_path):
    entry = WorkloadEntry(name="a", model=str(detector().save(tmp_path)), cut="scores", random=1)
    package = obtain_package(entry.locate_models()[0])
    assert not package.is_staged and package.output.shape == (1, 6, 6, 2)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("head", "names 2 tensors"),
        ("head/scorse", "did you mean 'head/scores'"),
        ("0", "an operator's result"),
        ("from:15", "cannot start at"),
    ],
)
def test_a_name_that_does_not_fit_is_refused(name, words):
    with pytest.raises(InputError, match=words):
        cut(detector().to_bytes(), [name])


def test_a_variable_keeps_the_operators_that_update_it():
    data = public_model("microwakeword_vad").read_bytes()
    first = next(each for each in read_graph(data).operators if each.kind == "CONV_2D")
    kinds = [each.kind for each in read_graph(cut(data, [str(first.output.index)])).operators]
    assert [kinds.count(kind) for kind in ("CALL_ONCE", "ASSIGN_VARIABLE", "CONV_2D")] == [1, 1, 1]
