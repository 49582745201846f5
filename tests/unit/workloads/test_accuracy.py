"""Scores against scikit-learn's, on outputs of TensorFlow Lite Micro."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score
from tflite_micro.python.tflite_micro import runtime

from harness.errors import InputError
from harness.inputs.sources import random_inputs
from harness.results.records import Case, Verdict
from harness.workloads.models.accuracy import Scoring, area_under_curve
from harness.workloads.models.golden import simulate
from harness.workloads.models.packages import obtain_package
from testkit.benches import DIGITS
from testkit.data import public_data, public_model
from tests.unit.compiler.builder import Model
from tests.unit.workloads.test_inputs import opened

pytestmark = pytest.mark.slow
SHIPPED = DIGITS.with_suffix(".csv")


def package_of(path):
    return replace(obtain_package(path), reference=None)


def labelled(folder, package, labels, **options):
    np.savez(
        folder / "x.npz", x=[s.data for s in random_inputs(package.input, len(labels), 0)], labels=labels
    )
    return opened(folder / "x.npz", package.input, **options)


def test_the_confusion_matrix_and_the_classes(tmp_path):
    (names := tmp_path / "names.txt").write_text("\n".join("abcdefghij"))
    package = package_of(DIGITS)
    result = simulate("digits", package, opened(SHIPPED, package.input, class_names=names))
    matrix = confusion_matrix(
        *zip(*((case.label, np.argmax(case.output)) for case in result.cases), strict=True)
    )
    assert result.accuracy.confusion == matrix.tolist() and matrix.trace() == 36
    scores = [(score.name, score.correct, score.total) for score in result.accuracy.classes]
    assert scores == [(name, right, 4) for name, right in zip("abcdefghij", matrix.diagonal(), strict=True)]


def test_labels_and_names_that_do_not_fit_the_model_are_refused(tmp_path):
    package = package_of(DIGITS)
    with pytest.raises(InputError, match=r"no class 10.*seem to count from 1"):
        Scoring(package, labelled(tmp_path, package, [1, 10]))
    with pytest.raises(InputError, match=r"no class 10: [^,]*$"):
        Scoring(package, labelled(tmp_path, package, [0, 10]))
    with pytest.raises(InputError, match="no AUC to judge"):
        Scoring(package, labelled(tmp_path, package, [0, 1]), min_auc=0.5)
    (names := tmp_path / "names.txt").write_text("background\n" + "\n".join("abcdefghij"))
    with pytest.raises(InputError, match="11 class names for the model's 10"):
        Scoring(package, labelled(tmp_path, package, [0, 1], class_names=names))


def test_labels_from_1_that_lack_the_last_class_get_a_warning(tmp_path):
    package = package_of(DIGITS)
    some = [sample for sample in opened(SHIPPED, package.input) if sample.label < 9]
    np.savez(tmp_path / "x.npz", x=[s.data for s in some], labels=[s.label + 1 for s in some])
    assert "seem to count from 1" in simulate("digits", package, opened(tmp_path, package.input)).notes[-1]


def test_one_probability_tells_two_classes(tmp_path):
    model = Model((1, 4))
    model.unary("LOGISTIC", model.dense(model.input, 1), (1 / 256, -128))
    package = package_of(model.save(tmp_path))
    cases = simulate("yes", package, labelled(tmp_path, package, [0, 1] * 10)).cases
    assert {(case.output[0] > 0, case.predicted) for case in cases} == {(False, 0), (True, 1)}


def test_the_auc_counts_a_tie_as_half():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 2, 60), rng.integers(0, 5, 60)
    cases = [
        Case(name="", verdict=Verdict.PASS, label=y, score=x) for y, x in zip(labels, scores, strict=True)
    ]
    assert area_under_curve(cases) == (pytest.approx(roc_auc_score(labels, scores)), 60)


def test_the_anomaly_model_has_an_auc_and_no_top1(tmp_path):
    path, labels = public_model("ad01_int8"), [0, 1, 1, 0, 1, 0, 0, 1]
    [windows] = map(np.load, public_data("inputs/ad").glob("*.npy"))
    for at, clip in enumerate(clips := windows.reshape(8, 3, 640)):
        clip.tofile(tmp_path / f"{at}.bin")
    (tmp_path / "y_labels.csv").write_text(
        "".join(f"{at}.bin,2,{y},2560,2560\n" for at, y in enumerate(labels))
    )
    package, micro = package_of(path), runtime.Interpreter.from_file(str(path))
    inputs, outputs = opened(tmp_path, package.input), []
    for sample in inputs:
        micro.set_input(sample.data[None], 0)
        micro.invoke()
        outputs.append(package.output.scale * (micro.get_output(0).astype(float) - package.output.zero_point))
    errors = np.square(clips - np.reshape(outputs, clips.shape))
    result, auc = simulate("anomaly", package, inputs), roc_auc_score(labels, errors.mean((1, 2)))
    assert [case.score for case in result.cases] == pytest.approx(errors.mean(2).ravel())
    assert (result.metrics["auc"], result.cases.labelled) == (pytest.approx(auc), 0)
    for bound, verdict in [(auc, "pass"), (auc + 0.01, "fail")]:
        Scoring(package, inputs, min_auc=bound).tell(result)
        assert result.verdict == verdict
    with pytest.raises(InputError, match=r"has no top-1.*--min-auc"):
        Scoring(package, inputs, min_top1=0.5)
