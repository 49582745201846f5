"""The `board` fixture."""

import contextlib
from collections.abc import Iterator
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


@pytest.fixture(scope="session")
def hil_board_name(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def hil_session(request: pytest.FixtureRequest, hil_board_name: str) -> "Iterator[BoardSession | None]":
    """One board at a time: pytest gives it back before it takes the next, or splits a model among all."""
    from harness.bench.access import open_board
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
        yield BoardSession(board, run)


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
        yield BoardUnderTest(hil_session, test.name, strict=strict)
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
    """For labgrid's manual drivers, past pytest's capture of the terminal."""
    with contextlib.ExitStack() as stack:
        if capture := config.pluginmanager.get_plugin("capturemanager"):
            capture.suspend(in_=True)
            stack.callback(capture.resume)
        input(f"\n{prompt} ")
