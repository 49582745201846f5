"""Stores a board test's own failed assertion, of which no workload's result tells."""

import re
import traceback
from collections.abc import Generator

import pytest

from harness.errors import BenchError, InputError
from harness.plugin.collection import board_name_of, boards_of
from harness.plugin.state import STATE
from harness.results.records import BoardInfo, Case, Finding, Verdict
from harness.results.workload import Kind, WorkloadResult

TEST = Kind("test", gated=False)
_KEPT_LINES, _KEPT_COLUMNS = 40, 500


@pytest.hookimpl(wrapper=True, tryfirst=True)  # so it sees the outcome that the other hooks have settled
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    state, outcome = item.config.stash[STATE], getattr(report, "hil_outcome", None)
    if call.when != "call" or outcome not in ("passed", "failed") or not state.started:
        return report
    name = board_name_of(item) or boards_of(item)[0]
    test = re.sub(r"@board-\d+$", "", item.nodeid)  # xdist adds its group
    result = WorkloadResult(name=test, kind=TEST, board=BoardInfo(name=name, kind=state.boards[name].kind))
    result.seconds = call.duration
    try:
        if outcome == "failed" and call.excinfo and _is_own(call.excinfo.value):
            result.findings.append(_finding(item, call.excinfo))
            state.run.store(result)
        elif outcome == "passed" and state.run.has_stored(result):  # or it would stay red
            result.cases.append(Case(name=item.name, verdict=Verdict.PASS))
            state.run.store(result)
    except (BenchError, InputError) as error:
        state.say(f"warning: the outcome of {test} was not stored: {error}")
    return report


def _is_own(error: BaseException) -> bool:
    """The `board` fixture fails a test too, for a result that is stored already."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    raiser = next((name for name in reversed(modules) if not name.startswith("_pytest.")), "")
    return isinstance(error, AssertionError) or (
        isinstance(error, pytest.fail.Exception) and not raiser.startswith("harness.plugin.")
    )


def _finding(item: pytest.Item, raised: pytest.ExceptionInfo[BaseException]) -> Finding:
    text = re.sub(r"\x1b\[[\d;]*m", "", str(raised.value))  # pytest colours its explanations
    first, *rest = [line[:_KEPT_COLUMNS] for line in text.strip().splitlines()[:_KEPT_LINES]] or [
        raised.typename
    ]
    places = [
        f"at {item.location[0]}:{entry.lineno + 1}" for entry in raised.traceback if entry.path == item.path
    ]
    return Finding(summary=first, details=[*rest, *places[-1:]])
