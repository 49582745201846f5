"""Golden values for a plan on a board, and the case that each inference makes."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from harness.boards.spec import BoardSpec
from harness.inputs.sets import Sample
from harness.npu.descriptor import Descriptor
from harness.npu.result import IDEAL_MEMORY
from harness.package.edges import model_outputs
from harness.package.model import Package
from harness.results.records import Case, LayerMetrics, Verdict
from harness.run.counters import differences
from harness.run.scoreboard import conclude
from harness.sim.golden import GoldenModel, Inference
from harness.sim.timing import predict, total
from harness.workloads.jobs.golden import layer_metrics
from harness.workloads.models.accuracy import read_answer
from harness.workloads.models.cpu import CpuWindows
from harness.workloads.models.passes import Passes, PlanResult
from harness.workloads.models.plan import PlanModule, Stepped, Timed
from harness.workloads.models.shares import with_cpu_steps


@dataclass(frozen=True)
class Golden:
    inference: Inference
    windows: dict[str, int]
    step_cycles: Sequence[int] = ()  # of each step on the CPU, if the board names its core


def case_with_output(package: Package, sample: Sample, output: np.ndarray) -> Case:
    first, *others = model_outputs(package, output)
    case = Case(
        name=sample.name,
        verdict=Verdict.PASS,
        input_digest=zlib.crc32(sample.data.tobytes()),
        output=first.tolist(),
        outputs=[each.tolist() for each in (first, *others)] if others else [],
        label=sample.label,
    )
    read_answer(case, package, sample, output)
    return case


def _impossible_times(answer: Timed, package: Package) -> list[str]:
    """The CPU's times are reported and gated even where no model predicts them, so they must add up."""
    times = {name: value for name, value in answer.windows.items() if name.endswith("_cycles")}
    whole = times.pop("inference_cycles")
    timed = ["input_copy_cycles", "npu_wait_cycles", *["softmax_cycles"] * bool(package.softmax)]
    if idle := [name for name in timed if not times[name]]:
        return [
            f"{idle[0]}: 0, so the plan does not time this step, or the core's cycle counter stands still"
        ]
    if not sum(times.values()) <= whole <= answer.call_cycles:
        return [
            f"inference_cycles: {whole:,}, though its steps took {sum(times.values()):,} "
            f"and the whole call {answer.call_cycles:,}"
        ]
    return []


def _first_difference(seen: Sequence[int], right: Sequence[int]) -> int | None:
    return next((index for index, digest in enumerate(seen) if digest != right[index]), None)


class PlanGolden:
    """Golden values for one plan on one board."""

    def __init__(self, plan: PlanModule, spec: BoardSpec) -> None:
        self._plan, self._spec = plan, spec
        self._model = GoldenModel(plan.package)
        self._windows = CpuWindows(plan, spec) if spec.cpu_model and plan.on_npu else None
        latency = spec.latency or IDEAL_MEMORY
        self.timings = cache(partial(predict, plan.descriptors, latency, table=plan.bases.descriptors))

    def infer(self, samples: Sequence[Sample]) -> list[Golden]:
        inputs = np.stack([sample.data for sample in samples])
        if self._windows and self._plan.package.is_staged:
            return [
                Golden(replace(one, layers=[]), *self._windows.predict_staged(data, one.layers))
                for data, one in zip(inputs, self._model.run(inputs), strict=True)
            ]
        inferences = self._model.run(inputs, keep_layers=False)
        return [Golden(one, self._cpu_windows(one.logits)) for one in inferences]

    def specified(self, golden: Golden, previous: Descriptor | None, stepped: bool) -> PlanResult:
        timings, inference = self.timings(previous), golden.inference
        counters = [timing.counters for timing in timings] if stepped else [total(timings)]
        results = (each.tobytes() for each in (inference.logits, inference.output, inference.state))
        return PlanResult(inference.digests, counters, *results)

    def case(self, golden: Golden, passes: Passes) -> Case:
        sample, answer = passes.timed.sample, passes.timed.answer
        timed, stepped = passes.timed_comparison, passes.stepped_comparison
        if not passes.timed.completed:
            return Case(name=sample.name, verdict=Verdict.FAIL, label=sample.label, problems=timed.problems)
        case = case_with_output(self._plan.package, sample, answer.output)
        case.cpu, case.golden_cpu, case.problems = answer.windows, golden.windows, timed.problems
        case.digests = answer.digests or (passes.stepped.digests if passes.stepped else [])
        case.first_wrong_layer = _first_difference(answer.digests or [], timed.expected.digests)
        if case.first_wrong_layer is None and passes.stepped and stepped:
            case.first_wrong_layer = _first_difference(passes.stepped.digests, stepped.expected.digests)
        if self._plan.on_npu:
            case.counters, case.golden_counters = answer.job.result.counters, timed.expected.counters[0]
        if timed.waived and self._plan.package.is_staged:  # its steps then have other operands
            case.golden_cpu = {}
        elif timed.waived:
            case.golden_cpu = self._cpu_windows(np.frombuffer(timed.expected.logits, np.int8))
        # Softmax takes another time for other logits, which would only repeat the difference.
        if not case.problems:
            percent = self._spec.tolerance.cpu_cycles
            case.problems += differences(
                (name, case.cpu[name], value, percent) for name, value in case.golden_cpu.items()
            )
        if not case.problems:
            case.problems += _impossible_times(answer, self._plan.package)
        case.problems += passes.strays
        if stepped:
            case.problems += [f"layer by layer: {problem}" for problem in stepped.problems]
        elif answer.digests is None:
            case.problems.append("no layer was compared")
        conclude(case, [*timed.waived, *(stepped.waived if stepped else ())])
        return case

    def layers(
        self, golden: Golden, stepped: Stepped | None, previous: Descriptor | None
    ) -> list[LayerMetrics]:
        plan, whole = self._plan, stepped if stepped and stepped.last_job.result.done else None
        measured = whole.counters if plan.on_npu and whole else ()
        on_npu = layer_metrics(plan.package.layer_names, plan.descriptors, self.timings(previous), measured)
        return with_cpu_steps(plan.package, on_npu, golden.step_cycles, whole.cpu_cycles if whole else ())

    def _cpu_windows(self, logits: np.ndarray) -> dict[str, int]:
        return self._windows.predict(logits) if self._windows else {}
