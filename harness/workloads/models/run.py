"""A model's inputs, streamed through a board and judged."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from harness.errors import BenchError
from harness.inputs.sets import InputSet, Sample
from harness.npu.descriptor import Descriptor
from harness.package.model import Package
from harness.results.cases import KEPT_FAILURES
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.run.counters import hang_limit, rough_hang_limit, unchecked_counters
from harness.run.past import NpuPast
from harness.run.session import BoardSession
from harness.run.waivers import waivers_of
from harness.workloads.findings import ModelFailure, report_model_failures
from harness.workloads.models import soak
from harness.workloads.models.plan import PlanModule, Stepped, Timed
from harness.workloads.models.waived_plan import PlanRuling, WaivedPlan

if TYPE_CHECKING:
    from harness.workloads.models.check import ModelJudge

# Inputs whose golden values are computed together, while the board runs them.
BATCH = 8
BATCH_BYTES = 1 << 25


@dataclass(frozen=True)
class _Answer:
    pasts: list[Descriptor | None]
    timed: Timed
    stepped: Stepped | None
    rulings: tuple[PlanRuling | None, PlanRuling | None]

    @property
    def hung(self) -> bool:
        return (self.stepped.last_job if self.stepped else self.timed.job).result.hung


def run_model(
    session: BoardSession, name: str, package: Package, inputs: InputSet, min_top1: float | None = None
) -> WorkloadResult:
    options = session.run.options
    with session.workload(name, "model") as result:
        try:
            with soak.progress(name, inputs, options) as advance:
                ModelStream(session, result, package).run(soak.passes(inputs, options), advance)
        except BenchError:
            _list_the_rest(result, inputs)
            raise
        finally:
            result.notes += [*inputs.notes, *package.warnings]
            soak.report_error_rate(result, options)
        if result.unavailable:
            _list_the_rest(result, inputs)
        if min_top1 is not None and result.cases.correct < min_top1 * result.cases.labelled - 1e-9:
            score = f"{result.cases.correct} of {result.cases.labelled}"
            result.findings.append(Finding(summary=f"top-1 is {score}, below the {min_top1:.0%} asked for"))
    return result


def _list_the_rest(result: WorkloadResult, inputs: InputSet) -> None:
    for position in range(len(result.cases), len(inputs)):
        result.cases.append(Case(name=inputs[position].name, verdict=Verdict.NOT_RUN))


class ModelStream:
    def __init__(
        self, session: BoardSession, result: WorkloadResult, package: Package, *, use_npu: bool = True
    ) -> None:
        self._session, self._board, self._result = session, session.board, result
        spec = self._board.spec
        result.model_sha256 = package.model_sha256
        self._plan = plan = PlanModule(package, spec, use_npu=use_npu)
        self._past = NpuPast(self._board)
        self._waived = WaivedPlan(self._board, plan)
        self._max_cycles = rough_hang_limit(plan.descriptors)
        # The stepped pass is another inference, so it needs a reset as much as the timed one.
        self._steps_after_reset = session.run.options.reset_each and self._board.can_reset
        self._inputs_sent = 0
        self._sample_before: Sample | None = None
        self._failures: list[ModelFailure] = []
        result.image_id, result.toolchain = plan.image.id, plan.image.toolchain
        result.figures |= {"arena_bytes": package.arena_bytes, "image_bytes": plan.image.size}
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
        if self._plan.on_npu and (obstacle := waivers_of(self._board).obstacle(self._plan.descriptors)):
            result.unavailable = obstacle
            result.not_checked.append(f"the plan was {obstacle}")
            # No sample is taken, so that another board can have them.
            return
        size = max(1, min(BATCH, BATCH_BYTES // self._plan.package.arena_bytes))
        remaining = iter(samples)
        with ThreadPoolExecutor(1) as worker:
            judge = worker.submit(self._make_judge)
            try:
                session.connect(result)
                session.recovering(result, self._load)
                with session.counting_traffic(result):
                    while batch := list(islice(remaining, size)):
                        self._run_batch(batch, judge, worker, advance)
                session.recovering(result, self._check_constants, self._load)
            finally:
                report_model_failures(session, result, self._plan, self._failures)

    def _make_judge(self) -> "ModelJudge":
        # Imported here, so that numba loads while the board is already at work.
        from harness.sim.timing import total
        from harness.workloads.models.check import ModelJudge

        judge = ModelJudge(self._plan, self._board.spec, steps_after_reset=self._steps_after_reset)
        self._max_cycles = hang_limit(total(judge.timings(None)), self._board.spec)
        return judge

    def _load(self) -> None:
        self._board.load(self._plan.image)

    def _run_batch(
        self,
        batch: list[Sample],
        judge: "Future[ModelJudge]",
        worker: ThreadPoolExecutor,
        advance: Callable[[], None],
    ) -> None:
        goldens = worker.submit(lambda: judge.result().golden(batch))
        answers: list[_Answer] = []
        try:
            for answer in self._answers(batch):
                answers.append(answer)
                advance()
        finally:
            # What the board has answered is judged, even if the bench then failed.
            for sample, golden, answer in zip(batch, goldens.result(), answers, strict=False):
                case = judge.result().judge(
                    sample, golden, answer.pasts, answer.timed, answer.stepped, answer.rulings
                )
                self._result.cases.append(case)
                self._result.layers = self._result.layers or judge.result().layers(answer.stepped)
                if case.verdict is Verdict.FAIL and len(self._failures) < KEPT_FAILURES:
                    self._failures.append(ModelFailure(sample, case, self._sample_before))
                self._sample_before = sample

    def _answers(self, batch: list[Sample]) -> Iterator[_Answer]:
        session, result = self._session, self._result
        for sample in batch:
            answer = self._ask(sample)
            assert result.link
            result.link.payload_bytes += sample.data.size + answer.timed.payload_bytes
            result.link.payload_bytes += answer.stepped.payload_bytes if answer.stepped else 0
            self._inputs_sent += 1
            yield answer
            if answer.hung:
                session.clear_hang(result)
                session.recovering(result, self._load)

    def _ask(self, sample: Sample) -> _Answer:
        board, plan = self._board, self._plan
        # Another pattern for each input, so that no byte that the NPU leaves unwritten is right twice.
        poison = zlib.crc32(self._inputs_sent.to_bytes(8, "little"))
        if self._session.run.options.reset_each:
            self._session.recovering(self._result, self._reset)

        def infer() -> tuple[list[Descriptor | None], Timed, PlanRuling | None]:
            pasts = self._past.before(plan.descriptors[0] if plan.on_npu else None)
            timed = plan.infer(board, sample.data, poison, self._max_cycles)
            self._past.after(plan.descriptors, timed.job.result)
            return pasts, timed, self._waived.timed(sample.data, timed)

        def step() -> tuple[Stepped, PlanRuling | None]:
            if plan.on_npu and (waivers := waivers_of(board)):
                waivers.catch_up()
            stepped = plan.step(board, poison ^ 0xFFFF_FFFF, self._max_cycles)
            self._past.after(plan.descriptors[len(stepped.digests) - 1 :], stepped.last_job.result)
            return stepped, self._waived.stepped(sample.data, stepped)

        def put_input_back() -> None:
            if self._steps_after_reset:
                self._reset()
                board.write(plan.input_address, sample.data.tobytes())
            else:
                self._load()
                infer()  # the first answer stands

        pasts, timed, whole = self._session.recovering(self._result, infer, self._load)
        # The first input is stepped in any case, which gives each layer's measured counters.
        if not timed.job.result.done or (plan.keeps_layers and self._inputs_sent):
            return _Answer(pasts, timed, None, (whole, None))
        if self._steps_after_reset:
            self._session.recovering(self._result, put_input_back)
        stepped, steps = self._session.recovering(self._result, step, put_input_back)
        return _Answer(pasts, timed, stepped, (whole, steps))

    def _reset(self) -> None:
        self._board.reset()
        self._load()

    def _check_constants(self) -> None:
        """A changed weight need not show in the outputs of these inputs."""
        span = self._plan.constants
        if self._board.digests([span]) != [zlib.crc32(self._plan.image.read(span))]:
            summary = "the plan's code, weights or parameters changed in the board's memory during the run"
            self._result.findings.append(Finding(summary=summary))
