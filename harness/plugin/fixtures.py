"""The `board` fixture."""

import contextlib
from collections.abc import Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING

import pytest

from harness.errors import BenchError
from harness.plugin.collection import TOGETHER, boards_of
from harness.plugin.state import STATE
from harness.results.records import BoardInfo
from harness.results.workload import Kind, WorkloadResult

if TYPE_CHECKING:
    from harness.plugin.board import BoardUnderTest
    from harness.plugin.split import BoardsTogether
    from harness.run.session import BoardSession

_BOARD = pytest.StashKey["BoardUnderTest"]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Firmware that still runs is judged within the test's own phase."""
    board = item.stash.get(_BOARD, None)
    try:
        yield
    except AssertionError:
        if board:
            board._halt_if_asked()
        raise
    if board:
        board._conclude()


@pytest.fixture(scope="session")
def hil_board_name(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def hil_session(request: pytest.FixtureRequest, hil_board_name: str) -> "Iterator[BoardSession | None]":
    """One board at a time: pytest gives it back before it takes the next, or splits a model among all."""
    from harness.bench.access import open_board
    from harness.run.halting import hold_for_debugger
    from harness.run.session import BoardSession

    state = request.config.stash[STATE]
    run = state.run
    state.bench.environment.interact = partial(_ask, request.config)
    if hil_board_name == TOGETHER:
        yield None
        return
    with contextlib.ExitStack() as stack:
        try:
            board = stack.enter_context(open_board(state.bench, hil_board_name, state.say))
        except BenchError as error:
            # For the summary and the JSON. It is no workload, so the history keeps only the run's verdict.
            info = BoardInfo(name=hil_board_name, kind=state.boards[hil_board_name].kind)
            run.results.append(
                WorkloadResult(name="access", kind=Kind("access"), board=info, bench_error=str(error))
            )
            raise
        yield (session := BoardSession(board, run))
        if run.evidence.halted_by:
            with _past_capture(request.config):
                hold_for_debugger(session, lambda text: print(f"\n{text}", flush=True))


@pytest.fixture
def board(
    request: pytest.FixtureRequest, hil_session: "BoardSession | None"
) -> "Iterator[BoardUnderTest | BoardsTogether]":
    """A board of the bench file. The test runs once on each."""
    from harness.plugin.board import BoardUnderTest
    from harness.plugin.split import BoardsTogether

    state, test, strict = request.config.stash[STATE], request.node, request.config.option.hil_strict
    before = len(state.run.results)
    if hil_session:
        test.user_properties += _board_properties(hil_session.board.name, hil_session.board.spec.kind)
        test.stash[_BOARD] = under_test = BoardUnderTest(hil_session, test.name, strict=strict)
        yield under_test
        under_test._release()
        if state.run.evidence.halted_by:
            request.session.shouldfail = "--hil-halt-on-failure"
    else:
        yield BoardsTogether(state, boards_of(test), strict=strict)
    for result in state.run.results[before:]:
        test.user_properties += [
            *(() if hil_session else _board_properties(result.board.name, result.board.kind)),
            *_properties(result),
        ]


def _board_properties(name: str, kind: str) -> list[tuple[str, object]]:
    return [("board", name), ("kind", kind)]


def _properties(result: WorkloadResult) -> list[tuple[str, object]]:
    """For JUnit. They stand on each test, as properties of the suite are lost under xdist."""
    properties: list[tuple[str, object]] = [("cases", len(result.cases))]
    if cycles := result.cases.measured.get("active_cycles"):
        properties += [("median_active_cycles", cycles.median), ("p99_active_cycles", cycles.p99)]
    if result.cases.labelled:
        properties.append(("top1", f"{result.cases.correct}/{result.cases.labelled}"))
    return properties + [("not_checked", text) for text in result.not_checked]


def _ask(config: pytest.Config, prompt: str) -> None:
    """For labgrid's manual drivers."""
    with _past_capture(config):
        input(f"\n{prompt} ")


@contextlib.contextmanager
def _past_capture(config: pytest.Config) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if capture := config.pluginmanager.get_plugin("capturemanager"):
            capture.suspend(in_=True)
            stack.callback(capture.resume)
        yield
