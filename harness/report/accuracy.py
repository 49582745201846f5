"""Tables of a model's accuracy."""

from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from harness.report.terminal import new_table
from harness.results.records import Accuracy, ClassScore, FloatComparison
from harness.results.workload import WorkloadResult

SHOWN_CLASSES = 16


def accuracy_tables(result: WorkloadResult) -> Iterator[Table]:
    if result.accuracy:
        yield _class_table(result.accuracy)
    if result.float_model:
        yield _distance_table(result.float_model)


def _distance_table(found: FloatComparison) -> Table:
    table = new_table("Tensor", "SNR, dB", "RMS error, steps", "Largest error")
    table.title = Text(f"Distance from {found.file}")
    for what, distances in (("operator", found.layers), ("output", found.outputs)):
        for each in distances:
            snr = "" if each.snr_db is None else f"{each.snr_db:.1f}"
            name = Text(f"{what} {each.index} {each.name:.50}")
            table.add_row(name, snr, f"{each.rms_steps:.2f}", f"{each.largest:.3g}")
    if found.layers and found.layer_inputs < found.inputs:
        table.caption = f"Operators: the first {found.layer_inputs:,} of {found.inputs:,} inputs."
    return table


def _class_table(accuracy: Accuracy) -> Table:
    scores = [score for score in accuracy.classes if score.total]
    if accuracy.confusion and len(accuracy.classes) <= SHOWN_CLASSES:
        numbers = (str(score.label) for score in accuracy.classes)
        table = new_table("Label", "Right", "Accuracy", *numbers, title="Answers by label")
        for score in scores:
            table.add_row(
                *_class_cells(score), *(str(count or ".") for count in accuracy.confusion[score.label])
            )
        table.collapse_padding = True
        return table
    names = {score.label: _name(score) for score in accuracy.classes}
    table = new_table(
        "Label", "Right", "Accuracy", "Most often taken for", title="The least accurate classes"
    )
    for score in sorted(scores, key=lambda score: score.correct / score.total)[:SHOWN_CLASSES]:
        other = "" if score.mistaken_for is None else names.get(score.mistaken_for, str(score.mistaken_for))
        table.add_row(*_class_cells(score), Text(other))
    if len(scores) > SHOWN_CLASSES:
        table.caption = f"{SHOWN_CLASSES} of {len(scores):,}; --json writes them all."
    return table


def _name(score: ClassScore) -> str:
    return f"{score.label} {score.name or '':.30}".rstrip()


def _class_cells(score: ClassScore) -> tuple[Text, str, str]:
    return Text(_name(score)), f"{score.correct}/{score.total}", f"{score.correct / score.total:.1%}"
