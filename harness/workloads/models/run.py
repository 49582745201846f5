"""A model's inputs, streamed through a board and judged."""

import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from harness import timeline
from harness.inputs.sets import Sample
from harness.npu.descriptor import Descriptor
from harness.package.model import Package
from harness.package.origin import compiler_of
from harness.results.cases import KEPT_FAILURES
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.run.counters import hang_limit, rough_hang_limit, unchecked_counters
from harness.run.scoreboard import JobComparison
from harness.run.session import BoardSession, then_diagnose
from harness.workloads.models.drawing import stepped_work, timed_work
from harness.workloads.models.memory_watch import MemoryWatch
from harness.workloads.models.passes import Passes, PlanResult, SteppedPass, TimedPass
from harness.workloads.models.plan import PlanModule
from harness.workloads.models.shares import report_cpu_share
from harness.workloads.models.state import with_state
from harness.workloads.models.traffic import COMPARED_PAIRS, report_cost

if TYPE_CHECKING:
    from harness.workloads.models.check import Golden, PlanGolden

# Inputs whose golden values are computed together, while the board runs them.
BATCH = 8
BATCH_BYTES = 1 << 25


class ModelStream:
    def __init__(
        self,
        session: BoardSession,
        result: WorkloadResult,
        package: Package,
        *,
        use_npu: bool = True,
        diagnose: bool = True,
    ) -> None:
        self._session, self._board, self._result = session, session.board, result
        self._diagnoses = diagnose
        spec = self._board.spec
        result.model_sha256, result.compiler = package.model_sha256, compiler_of(package)
        self._plan = plan = PlanModule(package, spec, use_npu=use_npu)
        self._max_cycles = rough_hang_limit(plan.descriptors)
        # The stepped pass is another inference, so it needs a reset as much as the timed one.
        self._steps_after_reset = session.run.options.reset_each and self._board.can_reset
        self._memory = MemoryWatch(session, result, plan)
        self._inputs_sent = 0
        self._sample_before: Sample | None = None
        self._golden_before: Golden | None = None
        self._failures: list[tuple[Sample, Case, Sample | None]] = []
        result.image_id, result.toolchain = plan.image.id, plan.image.toolchain
        result.metrics |= plan.metrics
        result.notes += plan.whereabouts
        result.not_checked += (
            unchecked_counters(spec) if plan.on_npu else ["NPU counters: the plan ran on the CPU"]
        )
        if not spec.cpu_model:
            result.not_checked.append("CPU windows: the board names no cpu_model")
        if session.run.options.reset_each and not self._board.can_reset:
            result.notes.append(f"a debug reset leaves the NPU as it was: {self._board.missing_wires}")

    def run(self, samples: Iterable[Sample], advance: Callable[[], None]) -> None:
        """Each sample that is taken becomes one case, unless the bench fails first."""
        session, result = self._session, self._result
        if self._plan.on_npu and (obstacle := session.scoreboard.obstacle(self._plan.descriptors)):
            result.unavailable = obstacle
            result.not_checked.append(f"the plan was {obstacle}")
            # No sample is taken, so that another board can have them.
            return
        size = max(1, min(BATCH, BATCH_BYTES // self._plan.package.arena_bytes))
        if session.run.evidence.halts:
            size = 1  # each input is judged before the next one runs
        remaining = with_state(self._plan.package, samples)
        with ThreadPoolExecutor(1) as worker, then_diagnose(self._diagnose):
            self._golden = worker.submit(self._make_golden)
            session.connect(result)
            session.recovering(result, self._memory.load)
            with session.counting_traffic(result):
                while batch := list(islice(remaining, size)):
                    self._run_batch(batch, worker, advance)
            report_cpu_share(result)
            if self._plan.traffic and result.verdict is Verdict.PASS:
                self._measure_traffic_cost()
            session.recovering(result, self._memory.check)
            session.recovering(result, lambda: self._memory.trace(self._run_again))

    def _make_golden(self) -> "PlanGolden":
        # Imported here, so that numba loads while the board is already at work.
        from harness.sim.timing import total
        from harness.workloads.models.check import PlanGolden

        golden = PlanGolden(self._plan, self._board.spec)
        spec = self._board.spec
        if self._plan.traffic:  # which makes the memory's pace unknown
            spec = spec.model_copy(update={"memory_latency": None})
        self._max_cycles = hang_limit(total(golden.timings(None)), spec)
        return golden

    def _diagnose(self, use_board: bool) -> None:
        if self._failures and self._diagnoses:
            from harness.workloads.models.findings import ModelFailure, diagnose_failures  # loads numba

            failures = list(map(ModelFailure._make, self._failures))
            diagnose_failures(self._session, self._result, self._plan, failures, use_board)

    def _measure_traffic_cost(self) -> None:
        """The last input again, with and without traffic. Without it, the stalls are checked as usual."""
        session, result, plan, traffic = self._session, self._result, self._plan, self._plan.traffic
        sample, golden = self._sample_before, self._golden_before
        if not (traffic and sample and golden):
            return
        specified = partial(self._golden.result().specified, golden, stepped=False)

        def infer(paused: bool, poison: int) -> Passes:
            traffic.pause(self._board, paused)
            self._memory.before_running(sample)
            timed = TimedPass(self._board, plan, sample, poison, self._max_cycles, specified)
            return Passes(timed, session.scoreboard.check(timed))

        cycles: list[int] = []
        for turn, paused in enumerate([True, False] * COMPARED_PAIRS):
            action = partial(infer, paused, zlib.crc32(bytes([turn])))
            passes = session.recovering(result, action, self._memory.load)
            if problems := [*passes.timed_comparison.problems, *passes.strays]:
                summary = f"{sample.name}, run again {'without' if paused else 'with'} traffic: {problems[0]}"
                result.findings.append(Finding(summary=summary, details=problems[1:]))
                if passes.hung:
                    session.clear_hang(result)
                return
            cycles.append(passes.timed.answer.job.result.counters.active_cycles)
        report_cost(result, str(plan.package.placement.traffic), cycles[::2], cycles[1::2])

    def _run_again(self, sample: Sample) -> bool:
        hung = self._plan.infer(self._board, sample.data, 0, self._max_cycles).job.result.hung
        if hung:
            self._session.clear_hang(self._result)
        return not hung

    def _run_batch(
        self, batch: list[Sample], worker: ThreadPoolExecutor, advance: Callable[[], None]
    ) -> None:
        session, result = self._session, self._result
        goldens = worker.submit(lambda: self._golden.result().infer(batch))
        answered: list[Passes] = []
        cases_before = len(result.cases)
        try:
            for index, sample in enumerate(batch):
                answered.append(passes := self._ask(sample, goldens, index))
                assert result.link
                result.link.payload_bytes += (
                    self._plan.package.input_bytes + passes.timed.answer.payload_bytes
                )
                result.link.payload_bytes += passes.stepped.payload_bytes if passes.stepped else 0
                self._inputs_sent += 1
                advance()
                if passes.hung or self._memory.due:
                    session.recovering(result, self._memory.check, self._memory.load)
                if passes.hung:
                    session.clear_hang(result)
                    session.recovering(result, self._memory.load)
        finally:
            # What the board has answered is judged, even if the bench then failed.
            for golden, passes in zip(goldens.result(), answered, strict=False):
                self._record(golden, passes)
        if (judged := len(result.cases) - cases_before) != len(batch):
            raise RuntimeError(f"{len(batch)} inputs were run, but {judged} were judged")

    def _record(self, golden: "Golden", passes: Passes) -> None:
        result, sample = self._result, passes.timed.sample
        result.cases.append(case := self._golden.result().case(golden, passes))
        if not result.layers:
            previous = None if self._steps_after_reset else self._plan.descriptors[-1]
            result.layers = self._golden.result().layers(golden, passes.stepped, previous)
        if case.verdict is Verdict.FAIL and len(self._failures) < KEPT_FAILURES:
            self._failures.append((sample, case, self._sample_before))
        self._sample_before, self._golden_before = sample, golden

    def _ask(self, sample: Sample, goldens: "Future[list[Golden]]", index: int) -> Passes:
        session, result, board, plan = self._session, self._result, self._board, self._plan
        # Another pattern for each input, so that no byte that the NPU leaves unwritten is right twice.
        poison = zlib.crc32(self._inputs_sent.to_bytes(8, "little"))
        if session.run.options.reset_each:
            session.recovering(result, self._reset)

        def specified(previous: Descriptor | None, stepped: bool = False) -> PlanResult:
            return self._golden.result().specified(goldens.result()[index], previous, stepped)

        def infer() -> Passes:
            self._memory.before_running(sample)
            timed = TimedPass(board, plan, sample, poison, self._max_cycles, specified)
            with timeline.on_host(f"input {sample.name}"):
                comparison = session.scoreboard.check(timed)
                if timeline.is_recording() and timed.completed:
                    shares = [each.counters.active_cycles for each in self._golden.result().timings(None)]
                    steps = goldens.result()[index].step_cycles
                    timeline.on_board(timed_work(timed.answer, plan.package, board.spec, shares, steps))
            return Passes(timed, comparison)

        def put_input_back() -> None:
            if self._steps_after_reset:
                self._reset()
                board.write(plan.input_address, sample.data.tobytes())
                self._memory.before_running(sample)
            else:
                self._memory.load()
                infer()  # the first answer stands

        passes = session.recovering(result, infer, self._memory.load)
        self._keep_evidence(passes.timed, passes.timed_comparison)
        if session.run.evidence.is_halted:
            return passes
        # The first input is stepped in any case, which gives each layer's measured counters.
        if not passes.timed.answer.job.result.done or (plan.keeps_layers and self._inputs_sent):
            return passes
        if self._steps_after_reset:
            session.recovering(result, put_input_back)
        by_layer = partial(specified, stepped=True)
        stepped = SteppedPass(board, plan, sample, poison ^ 0xFFFF_FFFF, self._max_cycles, by_layer)
        with timeline.on_host(f"input {sample.name}, layer by layer"):
            comparison = session.recovering(result, lambda: session.scoreboard.check(stepped), put_input_back)
            if timeline.is_recording():
                timeline.on_board(stepped_work(stepped.answer, plan.package, board.spec))
        self._keep_evidence(stepped, comparison)
        return passes._replace(stepped=stepped.answer, stepped_comparison=comparison)

    def _keep_evidence(self, sent: TimedPass | SteppedPass, comparison: JobComparison[PlanResult]) -> None:
        """At once, as the next pass writes over the tensors."""
        evidence = self._session.run.evidence
        if self._diagnoses and not evidence.has_tensors and (problems := comparison.problems):
            from harness.workloads.models.tensors import read_back  # loads numba

            evidence.mismatch(sent.sample.name, problems[0], lambda: read_back(sent, comparison.expected))

    def _reset(self) -> None:
        self._memory.check()
        self._board.reset()
        self._memory.load()
