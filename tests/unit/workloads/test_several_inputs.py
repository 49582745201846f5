"""An .npz file for a model with several inputs."""

import numpy as np
import pytest

from harness.errors import InputError
from harness.inputs.options import InputOptions
from harness.inputs.selection import select_inputs
from tests.unit.workloads.edges import edge

# As Keras names them, so that the first tensor's name is the second's place.
EDGES = edge(2, name="serving_default_input_1:0"), edge(2, name="serving_default_input_2:0")
FIRST, SECOND = np.array([[1, 2], [3, 4]], np.int8), np.array([[2.5, 3], [3.5, 4]])


def opened(path, **arrays):
    np.savez(path / "x.npz", **arrays)
    return select_inputs(EDGES, path / "x.npz", None, 0, InputOptions())


@pytest.mark.parametrize(
    "names", [("input_0", "input_1"), ("input_1", "input_2"), ("Input_0", "INPUT_1"), [e.name for e in EDGES]]
)
def test_arrays_go_by_place_or_by_name_each_with_its_encoding(names, tmp_path):
    inputs = opened(tmp_path, labels=[1, 0], **{names[1]: SECOND, names[0]: FIRST})
    assert [(one.data.tolist(), one.label) for one in inputs] == [([1, 2, 5, 6], 1), ([3, 4, 7, 8], 0)]
    assert inputs.labelled == 2 and f"'{names[1]}'" in inputs.notes[1]


def test_a_folder_may_have_a_file_for_each_case(tmp_path):
    for row in range(2):
        np.savez(tmp_path / f"{row}.npz", input_0=FIRST[row], input_1=SECOND[row])
    inputs = select_inputs(EDGES, tmp_path, None, 0, InputOptions())
    assert [one.data.tolist() for one in inputs] == [[1, 2, 5, 6], [3, 4, 7, 8]]


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"input_0": FIRST}, r"needs the arrays input_0 \(1, 2\), input_1"),
        ({"input_0": FIRST, "input_1": SECOND[:1]}, "input_0 has 2, input_1 has 1"),
        ({"input_0": FIRST, "input_1": np.zeros((2, 3))}, "has shape"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arrays, words, tmp_path):
    with pytest.raises(InputError, match=words):
        opened(tmp_path, **arrays)


def test_other_files_are_told_to_be_an_npz(tmp_path):
    np.save(tmp_path / "x.npy", FIRST)
    with pytest.raises(InputError, match=r"2 inputs, so give an \.npz file"):
        select_inputs(EDGES, tmp_path / "x.npy", None, 0, InputOptions())
