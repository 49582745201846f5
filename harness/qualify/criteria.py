"""What a qualification asks for, each judged as pass, fail or not run."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.boards.spec import BoardSpec
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult
from harness.sim.known_defects import BankStallsAccumulate, MacsAccumulate
from harness.workloads.models.speedup import REQUIRED_SPEEDUP, is_qualifying

REQUIRED_INPUTS = 1000


class Criterion(NamedTuple):
    name: str
    verdict: Verdict
    evidence: str


class Corpus(NamedTuple):
    """A model's runs. Inputs count once each, and random ones not at all."""

    exact: WorkloadResult
    speed: WorkloadResult | None
    distinct_inputs: int


def physical_board(spec: BoardSpec) -> Criterion:
    verdict = Verdict.PASS if spec.kind == "physical" else Verdict.NOT_RUN
    return Criterion("physical-board", verdict, f"the board is {spec.kind}")


def conformance(results: Sequence[WorkloadResult]) -> Criterion:
    name = "conformance"
    if failed := [result.name for result in results if result.verdict is Verdict.FAIL]:
        return Criterion(name, Verdict.FAIL, f"{', '.join(failed)} failed")
    if unfinished := [result for result in results if result.verdict is not Verdict.PASS]:
        return Criterion(name, Verdict.NOT_RUN, _why_not_run(unfinished[0]))
    passed = sum(result.cases.verdicts[Verdict.PASS] for result in results)
    cases = sum(len(result.cases) for result in results)
    waived = sorted({defect for result in results for defect in result.cases.waived})
    evidence = f"{passed} of {cases} cases ran and passed"
    evidence += f", with waivers for {', '.join(waived)}" if waived else ""
    return Criterion(name, Verdict.PASS if 0 < passed == cases else Verdict.NOT_RUN, evidence)


def bit_exact(model: str, corpus: Corpus) -> Criterion:
    name, result = f"{model}-bit-exact", corpus.exact
    if result.verdict is Verdict.FAIL:
        return Criterion(name, Verdict.FAIL, _first_failure(result))
    # A waiver explains wrong bytes; it does not make them right.
    if defects := sorted(set(result.cases.waived) - {MacsAccumulate.name, BankStallsAccumulate.name}):
        return Criterion(name, Verdict.FAIL, f"tensors differ, by the waived {', '.join(defects)}")
    if result.verdict is not Verdict.PASS:
        return Criterion(name, Verdict.NOT_RUN, _why_not_run(result))
    return _if_enough_inputs(name, corpus, f"every tensor of {len(result.cases):,} inferences is exact")


def speed(model: str, corpus: Corpus, spec: BoardSpec) -> Criterion:
    name, result = f"{model}-speedup", corpus.speed
    if not is_qualifying(spec):
        clocks = f"{spec.core_hz / 1e6:g} and {spec.npu_hz / 1e6:g} MHz"
        return Criterion(name, Verdict.NOT_RUN, f"core and NPU must share a clock, and run at {clocks}")
    if result is None:
        return Criterion(name, Verdict.NOT_RUN, "the model has not passed on the NPU")
    if result.verdict is Verdict.FAIL:
        return Criterion(name, Verdict.FAIL, _first_failure(result))
    if result.verdict is not Verdict.PASS:
        return Criterion(name, Verdict.NOT_RUN, _why_not_run(result))
    ratio = result.metrics["npu_speedup"]
    return _if_enough_inputs(
        name, corpus, f"{ratio:.2f}x portable C, where {REQUIRED_SPEEDUP:g}x is required"
    )


def _if_enough_inputs(name: str, corpus: Corpus, evidence: str) -> Criterion:
    if corpus.distinct_inputs >= REQUIRED_INPUTS:
        return Criterion(name, Verdict.PASS, evidence)
    shortfall = f"{corpus.distinct_inputs:,} distinct real inputs of the {REQUIRED_INPUTS:,} required"
    return Criterion(name, Verdict.NOT_RUN, f"only {shortfall} ({evidence})")


def _first_failure(result: WorkloadResult) -> str:
    return result.findings[0].summary if result.findings else f"{result.cases.failures[0].name} failed"


def _why_not_run(result: WorkloadResult) -> str:
    return result.bench_error or result.unavailable or f"nothing of {result.name} was run"
