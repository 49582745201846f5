"""Latency and energy by MLPerf Tiny's method: the median of five windows, in which one input is repeated."""

import contextlib
import itertools
import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from harness.bench.board import Board
from harness.errors import BenchError, InputError
from harness.inputs.sets import InputSet, Sample
from harness.package.model import Package
from harness.results.records import Case, Finding
from harness.results.workload import WorkloadResult
from harness.run.counters import rough_hang_limit
from harness.run.session import BoardSession
from harness.steps import step
from harness.sweep.meters import MeterReader
from harness.workloads.models.plan import PlanModule, Repeated
from harness.workloads.models.state import with_state

WINDOWS, LEAST_INFERENCES, LEAST_SECONDS = 5, 10, 10
LONGEST_WINDOW = 600
READINGS_PER_WINDOW = 100  # at most
NOTABLE_SHARE = 0.02
SPARE = 1.02  # of inferences, so that a window is not just too short
_METRICS = {  # with the factor from the SI unit
    "power": ("meter_milliwatts", 1000),
    "energy": ("meter_milliwatts", 1000),
    "current": ("meter_milliamperes", 1000),
    "voltage": ("meter_volts", 1),
    "temperature": ("meter_celsius", 1),
}


class _Window(NamedTuple):
    answer: Repeated
    seconds: float  # by the board's cycle counter
    readings: dict[str, float]  # each meter's mean; of an energy counter, its mean power


class _Sampler:
    """Reads the meters while the link waits. A reading counts once the board is seen to be still at work."""

    def __init__(self, meters: list[MeterReader], seconds: float) -> None:
        self._meters = itertools.cycle(meters)
        self._pause = seconds / READINGS_PER_WINDOW / (len(meters) or 1)
        self.readings: dict[str, list[float]] = {meter.name: [] for meter in meters}
        self._latest: tuple[str, float] | None = None

    def __call__(self) -> None:
        if self._latest:
            self.readings[self._latest[0]].append(self._latest[1])
        time.sleep(self._pause)
        if meter := next(self._meters, None):
            self._latest = meter.name, meter.read()


@dataclass(frozen=True)
class EnergyMethod:
    seconds: float = LEAST_SECONDS  # of each window

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= LONGEST_WINDOW:
            raise InputError(
                f"a window lasts over 0 and up to {LONGEST_WINDOW} seconds, not {self.seconds:g}"
            )

    def meters_of(self, board: Board) -> list[MeterReader]:
        """Refuses a bench that cannot measure, without touching it."""
        if not board.spec.meters:
            raise InputError(f"board {board.name} has no meter; name one under `NpuBoard: meters`")
        return [MeterReader(board, name) for name in board.spec.meters]

    def on(self, board: Board) -> Callable[[BoardSession, WorkloadResult, Package, InputSet], None]:
        """For a ModelWorkload's `measure`."""
        self.meters_of(board)
        return self.measure

    def measure(
        self,
        session: BoardSession,
        result: WorkloadResult,
        package: Package,
        inputs: InputSet,
        controls: Mapping[str, float] | None = None,
    ) -> None:
        """After the inputs have passed: their cases in `result` say what each window must give.

        `controls` has the values of those that are not nominal.
        """
        board, plan = session.board, PlanModule(package, session.board.spec, repeats=True)
        checked = list(
            itertools.islice(zip(with_state(package, inputs), result.cases, strict=False), WINDOWS)
        )
        seen: list[dict[str, float]] = []
        checks: list[float] = []  # the share of each window that is not inference
        with contextlib.ExitStack() as stack:
            meters = [stack.enter_context(contextlib.closing(each)) for each in self.meters_of(board)]
            result.notes += dict.fromkeys(text for each in meters for text in each.connection.caveats)
            advance = stack.enter_context(session.run.options.progress("timed windows", WINDOWS))
            for sample, case in itertools.islice(itertools.cycle(checked), WINDOWS):
                with step(f"repeat {case.name} for {self.seconds:g} s"):
                    window = session.recovering(
                        result, partial(self._window, board, plan, sample, case, meters)
                    )
                if problem := _problem(window.answer, case, package, sample):
                    summary = f"{case.name}, repeated in a timed window: {problem}"
                    result.findings.append(Finding(summary=summary))
                    if window.answer.hung:
                        session.clear_hang(result)
                    return
                seen.append(_metrics(window, board, controls or {}))
                checks.append(
                    1 - case.cpu["inference_cycles"] * window.answer.inferences / window.answer.cycles
                )
                advance()
        result.metrics |= {name: float(f"{statistics.median(m[name] for m in seen):.6g}") for name in seen[0]}
        self._tell(result, statistics.median(checks))

    def _window(
        self, board: Board, plan: PlanModule, sample: Sample, case: Case, meters: list[MeterReader]
    ) -> _Window:
        each = case.cpu["inference_cycles"] / board.spec.core_hz
        plan.load(board)
        board.write(plan.input_address, sample.data.tobytes())
        for _ in range(3):  # an inference may be quicker when it is repeated, as caches are warm
            count = max(LEAST_INFERENCES, math.ceil(SPARE * self.seconds / each))
            window = _metered(board, plan, count, count * each, meters)
            if window.answer.problem or window.seconds >= self.seconds:
                return window
            each = window.seconds / count
        raise BenchError("window", f"{count:,} inferences took {window.seconds:g} s, which is too short")

    def _tell(self, result: WorkloadResult, checks: float) -> None:
        metrics, cases = result.metrics, result.cases
        rate = metrics["inferences_per_second"]
        said = [f"{rate:,.5g} inferences per second ({1000 / rate:.4g} ms each)"]
        if "energy_microjoules" in metrics:
            said.append(
                f"{metrics['energy_microjoules']:,.5g} uJ each at {metrics['power_milliwatts']:.4g} mW"
            )
        else:
            result.not_checked.append("energy: no meter measures power, current or energy")
        if cases.labelled:
            said.append(f"top-1 {cases.correct / cases.labelled:.1%} of {cases.labelled:,} inputs")
        elif "auc" in metrics:
            said.append(f"AUC {metrics['auc']:.4f}")
        else:
            result.not_checked.append("accuracy: the inputs have no labels that give a top-1 or an AUC")
        result.notes.append(f"by MLPerf Tiny's method, but no official result: {', '.join(said)}")
        if checks > NOTABLE_SHARE:
            result.notes.append(f"checking each result took {checks:.0%} of the windows, and is included")
        if self.seconds < LEAST_SECONDS:
            result.notes.append(
                f"the windows were of {self.seconds:g} s, where that method takes {LEAST_SECONDS}"
            )


def _metered(
    board: Board, plan: PlanModule, count: int, expected: float, meters: list[MeterReader]
) -> _Window:
    counters = [meter for meter in meters if meter.settings.measures == "energy"]
    sampled = [meter for meter in meters if meter not in counters]
    before = {meter.name: meter.read() for meter in meters}  # which also opens the others in good time
    sampler = _Sampler(sampled, expected)
    with board.runner.session.while_working(sampler if sampled else None):
        answer = plan.repeat(board, count, expected, rough_hang_limit(plan.descriptors))
    seconds = answer.cycles / board.spec.core_hz
    if answer.problem:
        return _Window(answer, seconds, {})
    readings = {meter.name: (meter.read() - before[meter.name]) / seconds for meter in counters}
    for meter in sampled:
        if not sampler.readings[meter.name]:
            raise meter.error(f"it gave no reading within the window of {seconds:.3g} s; make that longer")
        readings[meter.name] = statistics.fmean(sampler.readings[meter.name])
    for meter in meters:
        if meter.settings.measures in ("power", "current", "energy") and readings[meter.name] <= 0:
            raise meter.error("by its readings the board draws no power; check its leads and their polarity")
    return _Window(answer, seconds, readings)


def _problem(answer: Repeated, case: Case, package: Package, sample: Sample) -> str | None:
    from harness.workloads.models.check import case_with_output  # loads numba

    if answer.problem:
        return answer.problem
    first = case_with_output(package, sample, answer.output)
    if (first.output, first.outputs) != (case.output, case.outputs):
        return "the output differs from the golden one"
    if answer.digests not in (None, case.digests):
        return "a layer of the last inference differs from the golden one"
    return None


def _metrics(window: _Window, board: Board, controls: Mapping[str, float]) -> dict[str, float]:
    """The rails' powers add up."""
    levels = {name: control.nominal for name, control in board.spec.controls.items()}
    levels |= controls
    levels |= {n: v for n, v in window.readings.items() if board.spec.meters[n].measures == "voltage"}
    metrics, watts = {"inferences_per_second": window.answer.inferences / window.seconds}, []
    for name, reading in window.readings.items():
        meter = board.spec.meters[name]
        metric, factor = _METRICS[meter.measures]
        metrics[f"{metric}:{name}"] = factor * reading
        if meter.volts is not None:
            watts.append(reading * (levels[meter.volts] if isinstance(meter.volts, str) else meter.volts))
        elif meter.measures in ("power", "energy"):
            watts.append(reading)
    if watts:
        metrics["power_milliwatts"] = 1e3 * sum(watts)
        metrics["energy_microjoules"] = 1e6 * sum(watts) / metrics["inferences_per_second"]
    return metrics
