"""One inference on a board against the golden one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.boards.spec import BoardSpec
from harness.inputs.sets import Sample
from harness.npu.descriptor import Descriptor, Opcode
from harness.npu.result import IDEAL_MEMORY, Counters, Latency
from harness.package.edges import model_output
from harness.package.model import Package
from harness.results.records import Case, LayerFigures, Verdict
from harness.run.counters import (
    compare_counters,
    compare_layer_counters,
    differences,
    nearest_golden,
    problems_of_ending,
)
from harness.run.waivers import conclude
from harness.sim.golden import GoldenModel, Inference
from harness.sim.timing import LayerTiming, predict, total
from harness.workloads.models.cpu import CpuWindows
from harness.workloads.models.plan import PlanModule, Stepped, Timed
from harness.workloads.models.waived_plan import PlanForecast, PlanRuling


@dataclass(frozen=True)
class Golden:
    inference: Inference
    windows: dict[str, int]


def case_with_output(package: Package, sample: Sample, output: np.ndarray) -> Case:
    return Case(
        name=sample.name,
        verdict=Verdict.PASS,
        output=model_output(package.output, output).tolist(),
        label=sample.label,
        predicted=int(np.argmax(output)),
    )


def layer_figures(
    names: Sequence[str],
    descriptors: Sequence[Descriptor],
    timings: Sequence[LayerTiming],
    measured: Sequence[Counters] = (),
) -> list[LayerFigures]:
    return [
        LayerFigures(
            name=name,
            opcode=Opcode(layer.opcode).name,
            golden=timing.counters,
            measured=measured[index] if index < len(measured) else None,
            phases=dict(timing.phases),
        )
        for index, (name, layer, timing) in enumerate(zip(names, descriptors, timings, strict=True))
    ]


class ModelJudge:
    """Golden values for one plan on one board, and the verdicts that follow from them."""

    def __init__(self, plan: PlanModule, spec: BoardSpec, *, steps_after_reset: bool = False) -> None:
        """The stepped pass follows the timed job, unless `steps_after_reset`."""
        self._before_steps = None if steps_after_reset else plan.descriptors[-1]
        self._plan, self._spec = plan, spec
        self._model = GoldenModel(plan.package)
        self._windows = CpuWindows(plan, spec) if spec.cpu_model and plan.on_npu else None
        self._timings: dict[Descriptor | None, list[LayerTiming]] = {}
        self.timings(None)

    def timings(self, previous: Descriptor | None) -> list[LayerTiming]:
        if previous not in self._timings:
            latency: Latency = self._spec.latency or IDEAL_MEMORY
            self._timings[previous] = predict(self._plan.descriptors, latency, previous)
        return self._timings[previous]

    def golden(self, samples: Sequence[Sample]) -> list[Golden]:
        inferences = self._model.run(np.stack([sample.data for sample in samples]), keep_layers=False)
        return [self._with_windows(one) for one in inferences]

    def judge(
        self,
        sample: Sample,
        golden: Golden,
        pasts: Sequence[Descriptor | None],
        timed: Timed,
        stepped: Stepped | None,
        rulings: tuple[PlanRuling | None, PlanRuling | None] = (None, None),
    ) -> Case:
        """Where defects are known, `rulings` on the timed and the stepped pass replace the golden values."""
        problems = problems_of_ending(timed.job, len(self._plan.descriptors))
        if not timed.job.result.done or timed.job.irregularity:
            return Case(name=sample.name, verdict=Verdict.FAIL, label=sample.label, problems=problems)
        case = case_with_output(self._plan.package, sample, timed.output)
        case.cpu, case.problems = timed.windows, problems
        case.digests = timed.digests or (stepped.digests if stepped else [])
        whole, steps = rulings
        if whole:
            self._judge_timed(case, timed, self._golden_from(whole.expected), whole.expected.counters)
        else:
            self._judge_timed(case, timed, golden, [total(self.timings(previous)) for previous in pasts])
        if stepped:
            digests = steps.expected.digests if steps else golden.inference.digests
            counters = steps.expected.counters if steps else [one.counters for one in self._stepped_timings]
            case.problems += [f"layer by layer: {p}" for p in self._judge_steps(stepped, digests, counters)]
        elif timed.digests is None:
            case.problems.append("no layer was compared")
        conclude(case, [name for ruling in rulings if ruling for name in ruling.defects])
        return case

    def layers(self, stepped: Stepped | None) -> list[LayerFigures]:
        plan = self._plan
        measured = stepped.counters if plan.on_npu and stepped and stepped.last_job.result.done else ()
        return layer_figures(plan.package.layer_names, plan.descriptors, self._stepped_timings, measured)

    @property
    def _stepped_timings(self) -> list[LayerTiming]:
        return self.timings(self._before_steps)

    def _golden_from(self, forecast: PlanForecast) -> Golden:
        logits, output = (np.frombuffer(data, np.int8) for data in (forecast.logits, forecast.output))
        return self._with_windows(Inference([], forecast.digests, logits, output))

    def _with_windows(self, inference: Inference) -> Golden:
        return Golden(inference, self._windows.predict(inference.logits) if self._windows else {})

    def _judge_timed(self, case: Case, timed: Timed, golden: Golden, candidates: Sequence[Counters]) -> None:
        case.golden_cpu = golden.windows
        if timed.digests is not None:
            case.problems += self._wrong_layers(timed.digests, golden.inference.digests)
        case.problems += _wrong_output(timed.output, golden.inference.output)
        if self._plan.on_npu:
            case.counters = timed.job.result.counters
            case.golden_counters = nearest_golden(case.counters, candidates, self._spec)
            case.problems += compare_counters(case.counters, case.golden_counters, self._spec)
        # Softmax takes another time for other logits, which would only repeat the difference.
        if not case.problems:
            percent = self._spec.tolerance.cpu_cycles
            case.problems += differences(
                (name, case.cpu[name], value, percent) for name, value in golden.windows.items()
            )

    def _judge_steps(
        self, stepped: Stepped, digests: Sequence[int], counters: Sequence[Counters]
    ) -> list[str]:
        if ending := problems_of_ending(stepped.last_job, 1):
            return [f"{self._name(len(stepped.digests) - 1)}: {problem}" for problem in ending]
        problems = self._wrong_layers(stepped.digests, digests)
        if self._plan.on_npu:
            for index, pair in enumerate(zip(stepped.counters, counters, strict=True)):
                problems += [f"{self._name(index)}: {p}" for p in compare_layer_counters(*pair, self._spec)]
        return problems

    def _wrong_layers(self, digests: Sequence[int], golden: Sequence[int]) -> list[str]:
        wrong = [index for index, pair in enumerate(zip(digests, golden, strict=True)) if pair[0] != pair[1]]
        if not wrong:
            return []
        return [f"{self._name(wrong[0])} is the first of {len(wrong)} whose bytes differ"]

    def _name(self, index: int) -> str:
        opcode = Opcode(self._plan.descriptors[index].opcode).name
        return f"layer {index} ({opcode}, {self._plan.package.layer_names[index][-60:]})"


def _wrong_output(output: np.ndarray, golden: np.ndarray) -> list[str]:
    wrong = np.flatnonzero(output != golden)
    if not wrong.size:
        return []
    first = wrong[0]
    return [
        f"output: {wrong.size} of {golden.size} values differ; at index {first}, "
        f"expected {golden[first]}, got {output[first]}"
    ]
