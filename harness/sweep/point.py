"""One point of a sweep: bring the bench there, start the board cold, and run the model."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

from harness.bench.board import Board
from harness.boards.spec import BoardSpec
from harness.errors import BenchError, BoardGoneError
from harness.history.summary import metrics_of
from harness.inputs.sets import InputSet
from harness.package.model import Package
from harness.results.records import Finding, Verdict
from harness.results.sweep import Point, PointVerdict
from harness.results.workload import WorkloadResult
from harness.run.npu_clock import check_npu_clock
from harness.run.session import BoardSession
from harness.sweep.controls import Controls
from harness.sweep.energy import EnergyMethod
from harness.sweep.meters import MeterError
from harness.sweep.settings import Conditions
from harness.toolchain.gcc import BuildError
from harness.workloads.models import MODEL, soak
from harness.workloads.models.run import ModelStream

Answer = TypeVar("Answer")
_NOT_THE_BOARDS_DOING = (BoardGoneError, BuildError, MeterError)


class _NpuHungError(Exception):
    pass


class _PointSession(BoardSession):
    """It recovers from nothing: a fault is the point's result, and the next point starts cold."""

    def recovering(
        self,
        result: WorkloadResult,
        action: Callable[[], Answer],
        restore: Callable[[], object] = lambda: None,
    ) -> Answer:
        return action()

    def clear_hang(self, result: WorkloadResult) -> None:
        raise _NpuHungError


class Station:
    """The board and its controls. It stays open, with changed keys too, while the next point allows it."""

    def __init__(
        self, session: BoardSession, controls: list[str], inputs: InputSet, energy: EnergyMethod | None
    ) -> None:
        self._energy = energy
        if energy:
            energy.meters_of(session.board)
        self._session, self._control_names, self._inputs = session, controls, inputs
        self._opened = contextlib.ExitStack()
        self._keys: dict[str, object] | None = None
        self.caveats = Controls(session.board, controls).caveats

    def close(self) -> None:
        self._keys = None
        self._opened.close()

    def spec_at(self, conditions: Conditions) -> BoardSpec:
        board = self._session.board
        assert board.variants
        if not conditions.keys:
            return board.spec
        return board.variants.changed(conditions.keys).boards[board.variants.target]

    def visit(
        self, point: Point, conditions: Conditions, package: Package, repeat: int, metered: bool
    ) -> WorkloadResult:
        """Fills in `point`. What raises BenchError here is a fault of the bench and not of the board."""
        board = self._open(conditions)
        self._controls.set(conditions.controls)
        with _stating(board, conditions) as clocked:
            session = _PointSession(board, self._session.run)
            result = WorkloadResult(name="point", kind=MODEL, board=board.info)
            stream = ModelStream(session, result, package, diagnose=False)
            problem = _boot(board)
            self._controls.read_back()
            if problem:
                point.verdict, point.problem, result.bench_error = PointVerdict.NO_BOOT, problem, problem
                return result
            options = replace(session.run.options, repeat=repeat)
            hung = _run(session, result, lambda: stream.run(soak.passes(self._inputs, options), lambda: None))
            soak.report_error_rate(result, options)
            # Beside a control's edge, a pace job could fail where the model does not.
            if not hung and not conditions.controls:
                hung = _run(session, result, partial(session.check_pace, result))
            if "NpuBoard.npu_hz" in conditions.keys and result.verdict is Verdict.PASS and not clocked:
                result.findings += filter(None, [check_npu_clock(result.cases, board.spec)])
            if self._energy and metered and not hung and result.verdict is Verdict.PASS:
                arguments = session, result, package, self._inputs, conditions.controls
                hung = _run(session, result, partial(self._energy.measure, *arguments))
            result.board = board.info
        if clocked and result.verdict is Verdict.PASS and (wrong := check_npu_clock(result.cases, clocked)):
            raise BenchError("control", f"the clock did not follow its control: {wrong.summary}")
        _judge(point, result, hung)
        return result

    def _open(self, conditions: Conditions) -> Board:
        if conditions.keys != self._keys:
            self.close()
            self._board = board = self._session.board
            if conditions.keys:
                assert board.variants
                self._board = self._opened.enter_context(board.variants.open(conditions.keys))
            self._opened.callback(board.forget_state)
            self._controls = Controls(self._board, self._control_names)
            self._opened.callback(self._controls.close)
            self._keys = conditions.keys
        return self._board


def loses_stated_timing(conditions: Conditions) -> bool:
    """What the bench file says of the memory's and the core's timing was found at the nominal point."""
    return bool(conditions.controls) or any(not key.startswith("NpuBoard.") for key in conditions.keys)


@contextlib.contextmanager
def _stating(board: Board, conditions: Conditions) -> Iterator[BoardSpec | None]:
    """Gives the board the facts that hold at this point. Yields its spec if a control has set its clock."""
    spec, swept = board.spec, {key.split(".")[1] for key in conditions.keys if key.startswith("NpuBoard.")}
    moved = [(spec.controls[name], value) for name, value in conditions.controls.items()]
    clocks = [control.hertz(value) for control, value in moved if control.clock == "npu_hz"]
    unknown = {"memory_latency", "cpu_model"} - swept if loses_stated_timing(conditions) else ()
    clock = {"npu_hz": clocks[-1]} if clocks else {}
    with board.assuming(**clock, **dict.fromkeys(unknown)):
        yield spec.model_copy(update=clock) if clocks else None


def _boot(board: Board) -> str | None:
    """Why the board did not come up, if it did not."""
    board.forget_state()
    board.switch_off()
    try:
        if not board.power_driver_name:
            list(board.ladder().values())[-1]()
            board.check_npu()
        board.connect()
    except BenchError as error:
        problem = _as_data(board, error)
        board.assume_powered()
        return problem
    return None


def _run(session: BoardSession, result: WorkloadResult, action: Callable[[], None]) -> bool:
    """Whether the NPU or the core hung."""
    try:
        action()
        result.findings += [Finding(summary=text) for text in session.board.take_violations()]
    except _NpuHungError:
        return True
    except BenchError as error:
        result.bench_error = _as_data(session.board, error)
        return True
    return False


def _as_data(board: Board, error: BenchError) -> str:
    if isinstance(error := board.explain(error), _NOT_THE_BOARDS_DOING):
        raise error from None
    board.forget_state()
    return str(error)


def _judge(point: Point, result: WorkloadResult, hung: bool) -> None:
    failures = result.cases.failures
    wrong = [(case.first_wrong_layer, case) for case in failures if case.first_wrong_layer is not None]
    if wrong:
        layer, earliest = min(wrong, key=lambda pair: pair[0])
        point.first_wrong_layer, failures = result.layers[layer].name, [earliest, *failures]
    problems = [finding.summary for finding in result.findings]
    problems += [f"{case.name}: {case.problems[0]}" for case in failures]
    if hung:
        point.verdict, point.problem = PointVerdict.HANG, result.bench_error or problems[-1]
    elif result.verdict is Verdict.FAIL:
        point.verdict, point.problem = PointVerdict.WRONG, problems[0]
    elif result.verdict is Verdict.PASS:
        point.verdict = PointVerdict.PASS
    else:
        point.verdict, point.problem = PointVerdict.NOT_RUN, result.unavailable
    point.figures = {name: seen.value for name, seen in metrics_of(result).items()}
    if cycles := point.figures.get("inference_cycles"):
        point.figures["inference_microseconds"] = round(1e6 * cycles / result.board.core_hz, 3)
