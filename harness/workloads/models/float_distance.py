"""How far a quantized model's layers, outputs and answers are from those of its float model."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.compiler.program import describe
from harness.inputs.sets import InputSet, Sample
from harness.package.model import Package
from harness.reference.float_model import FloatModel
from harness.results.cases import CaseLog
from harness.results.records import Distance, FloatComparison
from harness.results.workload import WorkloadResult
from harness.sim.golden import GoldenModel, Inference
from harness.steps import step
from harness.workloads.models.accuracy import Task, answer, area_under_curve, real_input, real_values, task_of
from harness.workloads.models.check import case_with_output

MAX_LAYER_INPUTS, MAX_LAYER_VALUES = 100, 1 << 26
KEPT_NAMES = 20
UNRELATED_DB = 3  # the error has half the power of the signal


@dataclass
class _Errors:
    count: int = 0
    signal: float = 0
    noise: float = 0
    squared_steps: float = 0
    largest: float = 0

    def add(self, ours: NDArray[Any], theirs: NDArray[Any], scale: float) -> None:
        error = ours - (theirs := theirs.astype(np.float64))
        noise = float(np.square(error).sum())
        self.count += error.size
        self.signal += float(np.square(theirs).sum())
        self.noise += noise
        self.squared_steps += noise / scale**2
        self.largest = max(self.largest, float(np.abs(error).max()))

    def distance(self, index: int, name: str) -> Distance:
        snr = 10 * math.log10(self.signal / self.noise) if self.signal and self.noise else None
        return Distance(index, name, snr, math.sqrt(self.squared_steps / self.count), self.largest)


class FloatDistance:
    """Measured on the simulator, whose bytes a board that passes gives too."""

    def __init__(self, path: Path, package: Package, inputs: InputSet) -> None:
        self._name, self._package, self._float = path.name, package, FloatModel(path, package)
        self._task = task_of(package)
        self._layers, self._outputs = defaultdict[int, _Errors](_Errors), defaultdict[int, _Errors](_Errors)
        self._answers, self._changed, self._same = CaseLog(), list[str](), 0
        values = sum(twin.size for twin in {twin for _, twin in self._float.layers})
        self._layer_inputs = min(len(inputs), MAX_LAYER_INPUTS, max(1, MAX_LAYER_VALUES // max(1, values)))
        with step(f"compare with {path.name}"):
            model = GoldenModel(package)
            floats = self._float.run((real_input(package, sample) for sample in inputs), self._layer_inputs)
            for number, (sample, theirs) in enumerate(zip(inputs, floats, strict=True)):
                [ours] = model.run(sample.data[None], keep_layers=number < self._layer_inputs)
                if ours.layers:
                    self._add_layers(ours, theirs)
                self._add_outputs(ours, theirs)
                self._add_answer(sample, ours, theirs[self._float.outputs[0].index])

    def _add_layers(self, ours: Inference, theirs: dict[int, NDArray[Any]]) -> None:
        for each, twin in self._float.layers:
            scale, zero_point = each.tensor.quantization
            real = scale * (ours.layers[each.layer].astype(np.float64) - zero_point)
            part = theirs[twin.index][each.offset : each.offset + each.size]
            self._layers[each.operator.index].add(real, part, scale)

    def _add_outputs(self, ours: Inference, theirs: dict[int, NDArray[Any]]) -> None:
        start = 0
        for index, (edge, twin) in enumerate(zip(self._package.outputs, self._float.outputs, strict=True)):
            if not edge.holds_indices:
                real = real_values(edge, ours.output[start:])
                self._outputs[index].add(real, theirs[twin.index], edge.scale)
            start += edge.span.size

    def _add_answer(self, sample: Sample, ours: Inference, output: NDArray[Any]) -> None:
        case = case_with_output(self._package, sample, ours.output)
        predicted, score = answer(self._task, real_input(self._package, sample), output)
        if self._package.output.holds_indices and predicted is not None:
            predicted = int(output[0])
        self._answers.append(replace(case, predicted=predicted, score=score))
        if predicted == case.predicted:
            self._same += 1
        elif len(self._changed) < KEPT_NAMES:
            self._changed.append(sample.name)

    def tell(self, result: WorkloadResult) -> None:
        names = {each.operator.index: describe(each.operator) for each, _ in self._float.layers}
        answers, has_top1 = self._answers, self._task in (Task.CLASSES, Task.YES_OR_NO)
        found = result.float_model = FloatComparison(
            file=self._name,
            inputs=len(answers),
            layer_inputs=self._layer_inputs,
            layers=[errors.distance(at, names[at]) for at, errors in self._layers.items()],
            outputs=[e.distance(at, self._float.outputs[at].name) for at, e in self._outputs.items()],
            same_answers=self._same if has_top1 else None,
            changed_answers=self._changed,
            correct=answers.correct if answers.labelled else None,
            auc=area_under_curve(answers)[0],
        )
        if has_top1:
            others = f"; another for {', '.join(self._changed[:3])}" if self._changed else ""
            others += " and others" * (len(self._changed) > 3)
            result.notes.append(
                f"{self._name} gives the same answer for {self._same:,} of {found.inputs:,} inputs{others}"
            )
        if found.correct is not None:
            result.notes.append(f"the top-1 of {self._name} is {found.correct:,} of {answers.labelled:,}")
        if found.auc is not None:
            result.notes.append(f"the AUC of {self._name} is {found.auc:.4f}")
        if found.layers and (snr := found.layers[0].snr_db) is not None and snr < UNRELATED_DB:
            result.notes.append(
                f"warning: the first layer is already far from that of {self._name}, "
                "which may have other weights or take its inputs on another scale"
            )
        if gap := self._gap():
            result.not_checked.append(f"layers against {self._name}: {gap}")

    def _gap(self) -> str:
        if not self._package.reference:
            return "give the package's .tflite file as the reference"
        if missing := self._float.unmatched:
            return f"it has no counterpart of operator {', '.join(str(o.index) for o in missing):.200}"
        return "" if self._float.layers else "no layer of the plan holds a tensor of the model"
