"""How good a model's answers are by the labels: class by class, or as the AUC of an anomaly detector."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.inputs.encoding import real_range
from harness.inputs.selection import check_share
from harness.inputs.sets import InputSet, Sample
from harness.package.model import EdgeTensor, Package
from harness.results.records import Accuracy, Case, ClassScore, Finding, Verdict
from harness.results.workload import WorkloadResult

MAX_MATRIX_CLASSES = 100
MIN_AUTOENCODER_VALUES = 16  # a smaller model may have as many classes as inputs by chance
_ROUNDING = 1e-9


class Task(Enum):
    """What a model's output is."""

    CLASSES = "a score for each class"
    YES_OR_NO = "the probability of class 1"
    RECONSTRUCTION = "a reconstruction of its input"
    VALUE = "one value that is no probability"
    INDICES = "an index for each of many places"


def task_of(package: Package) -> Task:
    output = package.output
    if output.holds_indices:
        return Task.CLASSES if output.size == 1 else Task.INDICES
    low, high = real_range(output)
    probabilities = low >= -output.scale and 0.9 <= high <= 1 + output.scale
    if output.size == 1:
        return Task.YES_OR_NO if probabilities else Task.VALUE
    if output.size == package.input.size >= MIN_AUTOENCODER_VALUES and not package.softmax:
        return Task.RECONSTRUCTION
    return Task.CLASSES


def _class_count(package: Package) -> int:
    if not package.output.holds_indices:
        return package.output.size
    steps = (step for step in reversed(package.cpu_steps) if step.output_offset == package.output.offset)
    return next((step.shape[-1] for step in steps), 1)


def real_values(edge: EdgeTensor, data: NDArray[np.int8]) -> NDArray[np.float64]:
    return edge.scale * (data[: edge.size].astype(np.float64) - edge.zero_point)


def real_input(package: Package, sample: Sample) -> NDArray[np.floating]:
    """All the model's inputs, end to end."""
    if sample.real is not None and sample.real.size == package.input_bytes:
        return sample.real
    parts = np.split(sample.data, np.cumsum([edge.size for edge in package.inputs]))
    return np.concatenate(list(map(real_values, package.inputs, parts)))


def answer(
    task: Task, source: NDArray[np.floating], output: NDArray[np.floating]
) -> tuple[int | None, float | None]:
    """The class, or the anomaly score, from the real values of an input and its output."""
    if task is Task.RECONSTRUCTION:
        return None, float(np.mean(np.square(source[: output.size] - output)))
    if task in (Task.VALUE, Task.INDICES):
        return None, None
    return int(output[0] > 0.5 if task is Task.YES_OR_NO else output.argmax()), None


def read_answer(case: Case, package: Package, sample: Sample, output: NDArray[np.int8]) -> None:
    if (task := task_of(package)) is Task.CLASSES:
        is_index = package.output.holds_indices
        case.predicted = int(case.output[0] if is_index else output[: package.output.size].argmax())
    else:
        case.predicted, case.score = answer(
            task, real_input(package, sample), real_values(package.output, output)
        )
        case.clip = sample.clip


def area_under_curve(cases: Iterable[Case]) -> tuple[float | None, int]:
    """The chance that an anomaly scores above a normal clip, and the number of clips."""
    clips: defaultdict[object, list[float]] = defaultdict(lambda: [0, 0, 0])
    for position, case in enumerate(cases):
        if case.label is not None and case.score is not None:
            clip = clips[case.clip or position]
            clip[:] = clip[0] + case.score, clip[1] + 1, case.label
    normal, anomalies = (
        np.sort([total / count for total, count, label in clips.values() if label == wanted])
        for wanted in (0, 1)
    )
    if not normal.size or not anomalies.size:
        return None, len(clips)
    below, up_to = (np.searchsorted(normal, anomalies, side).sum() for side in ("left", "right"))
    return float((below + up_to) / 2 / normal.size / anomalies.size), len(clips)


class Scoring:
    """Refuses, before anything runs, labels that the model cannot give and bounds that cannot be judged."""

    def __init__(
        self, package: Package, inputs: InputSet, min_top1: float | None = None, min_auc: float | None = None
    ) -> None:
        self._task, self._count, self._labels = task_of(package), len(inputs), inputs.labels
        self._min_top1, self._min_auc = min_top1, min_auc
        self._classes = _class_count(package) if self._task is Task.CLASSES else 2
        self._names = inputs.class_names
        if len(self._names) != self._classes and not inputs.needs_class_names:
            self._names = ()  # they were only found, and are another model's
        self._has_top1 = self._task in (Task.CLASSES, Task.YES_OR_NO)
        self._has_auc = self._task is Task.RECONSTRUCTION and set(self._labels) == {0, 1}
        if self._has_top1:
            self._check_classes()
        elif min_top1 is not None:
            instead = "; an anomaly detector takes --min-auc (min_auc)" * (self._task is Task.RECONSTRUCTION)
            raise InputError(f"this model has no top-1, as its output is {self._task.value}{instead}")
        check_share(min_auc, inputs, "--min-auc (min_auc)", "the input set")
        if min_auc is not None and not self._has_auc:
            raise InputError(f"there is no AUC to judge, as {self._why_no_auc()}")

    def _check_classes(self) -> None:
        if (highest := max(self._labels, default=0)) >= self._classes:
            from_one = highest == self._classes and 0 not in self._labels
            raise InputError(
                f"there is no class {highest}: the model's classes are 0 to {self._classes - 1}"
                + from_one * ", and the labels seem to count from 1"
            )
        if self._names and len(self._names) != self._classes:
            raise InputError(
                f"there are {len(self._names)} class names for the model's {self._classes} classes"
            )

    def _why_no_auc(self) -> str:
        if self._task is not Task.RECONSTRUCTION:
            return f"the model's output is {self._task.value}"
        return "that takes inputs of both labels, 0 for normal and 1 for an anomaly, and of no other"

    def tell(self, *results: WorkloadResult) -> None:
        """For the boards that shared the inputs. The first that ran some gets the scores of the whole set."""
        first = next((result for result in results if any(case.output for case in result.cases)), None)
        if not (first and self._labels):
            return
        if (labelled := self._labels.total()) < self._count:
            first.notes.append(f"warning: only {labelled:,} of {self._count:,} inputs have a label")
        whole = not any(result.cases.verdicts[Verdict.NOT_RUN] for result in results)
        cases = chain.from_iterable(result.cases for result in results)
        if self._has_top1:
            self._tell_classes(first, cases, whole)
        elif self._has_auc:
            self._tell_auc(first, cases, whole)
        else:
            first.not_checked.append(f"the labels: there is no top-1, and no AUC as {self._why_no_auc()}")

    def _tell_auc(self, result: WorkloadResult, cases: Iterable[Case], whole: bool) -> None:
        auc, clips = area_under_curve(cases)
        if auc is None or not whole:
            result.not_checked.append("the AUC: not every clip has a score")
            return
        result.metrics["auc"] = auc
        result.notes.append(f"AUC {auc:.4f} over {clips:,} clips, each scored by its mean squared error")
        if self._min_auc is not None and auc < self._min_auc - _ROUNDING:
            result.findings.append(
                Finding(summary=f"the AUC is {auc:.4f}, below the {self._min_auc:g} asked for")
            )

    def _tell_classes(self, result: WorkloadResult, cases: Iterable[Case], whole: bool) -> None:
        answers: defaultdict[int, Counter[int | None]] = defaultdict(Counter)
        for case in cases:
            if case.label is not None:
                answers[case.label][case.predicted] += 1
        total = sum(given.total() for given in answers.values())
        correct, shifted = (sum(given[label - by] for label, given in answers.items()) for by in (0, 1))
        if 0 not in answers and len(answers) > 1 and shifted > total / 2:
            result.notes.append(
                f"warning: the labels seem to count from 1; then {shifted} of {total} are right"
            )
        if whole and self._min_top1 is not None and correct < self._min_top1 * total - _ROUNDING:
            summary = f"top-1 is {correct} of {total}, below the {self._min_top1:.0%} asked for"
            result.findings.append(Finding(summary=summary))
        small = self._classes <= MAX_MATRIX_CLASSES
        shown = range(self._classes) if small else sorted(answers)
        matrix = [[answers[row][column] for column in shown] for row in shown] if small else None
        result.accuracy = Accuracy(list(self._class_scores(shown, answers)), matrix)

    def _class_scores(
        self, labels: Sequence[int], answers: defaultdict[int, Counter[int | None]]
    ) -> Iterator[ClassScore]:
        for label in labels:
            given = answers[label]
            other = next((each for each, _ in given.most_common() if each not in (label, None)), None)
            name = self._names[label] if self._names else None
            yield ClassScore(label, name, given[label], given.total(), other)
