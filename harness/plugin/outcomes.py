"""What each phase of a board test counts as. Only a disagreement is a failure."""

import traceback
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import pytest

from harness.errors import BenchError, InputError
from harness.plugin.collection import board_name_of
from harness.plugin.state import STATE
from harness.results.records import Verdict

_STANDS = "This stands though the test was run again, caught it or is marked xfail."


@dataclass
class _Record:
    """Of one test, over all its phases and reruns."""

    results_seen: int
    failure: str = ""
    error: str = ""
    shown: bool = False  # in a report of the present attempt


_RECORD = pytest.StashKey[_Record]()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if board_name_of(item) is not None:
        state = item.config.stash[STATE]
        item.stash.setdefault(_RECORD, _Record(len(state.run.results) if state.started else 0)).shown = False


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> object:
    """pytest-timeout's `thread` method ends the process with status 1, and with it all results."""
    if settings.method != "thread" or board_name_of(item) is None:
        return None
    return item.ihook.pytest_timeout_set_timer(item=item, settings=settings._replace(method="signal"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if board_name_of(item) is None:
        return report
    outcome: str | None = report.outcome if call.when == "call" or not report.passed else None
    if call.excinfo and _tells_nothing(item, call.excinfo.value, report):
        error = call.excinfo.value
        outcome = "refused" if isinstance(error, InputError) else "error"
        ours = isinstance(error, BenchError | InputError)
        _fail(report, str(error) if ours else None)
    elif report.failed and call.when != "call":
        outcome = "error"
    if record := item.stash.get(_RECORD, None):
        outcome = _keep_trouble_shown(item, record, report, outcome)
    if outcome in ("error", "refused") and report.when == "call":
        # pytest and JUnit call it an error, not a failure, only outside the test's own phase.
        report.when = "setup"
    report.hil_outcome = outcome  # type: ignore[attr-defined]
    return report


def _tells_nothing(item: pytest.Item, error: BaseException, report: pytest.TestReport) -> bool:
    """xfail expects the board to be wrong, so it covers none of these unless it names them."""
    if isinstance(error, BenchError | InputError):
        return True
    if isinstance(error, pytest.fail.Exception):
        frames = traceback.walk_tb(error.__traceback__)
        return any(frame.f_globals.get("__name__") == "pytest_timeout" for frame, _ in frames)
    if isinstance(error, AssertionError | pytest.skip.Exception):
        return False
    return report.failed or not any("raises" in marker.kwargs for marker in item.iter_markers("xfail"))


def _keep_trouble_shown(
    item: pytest.Item, record: _Record, report: pytest.TestReport, outcome: str | None
) -> str | None:
    """What decides the exit status must be in the test's last report, which is the one that JUnit keeps."""
    state = item.config.stash[STATE]
    results = state.run.results[record.results_seen :] if state.started else []
    record.results_seen += len(results)
    for result in results:
        if result.verdict in (Verdict.FAIL, Verdict.ERROR):
            from harness.report.terminal import trouble

            said = "\n".join(trouble(result))
            if result.verdict is Verdict.FAIL:
                record.failure = record.failure or said
            else:
                record.error = record.error or said
    if report.failed:
        record.shown, said = True, report.longreprtext
        if outcome == "failed":
            record.failure = record.failure or said
        elif record.failure and report.when == "call":
            _fail(report, f"{record.failure}\nAfter that:\n{said}")
            return "failed"
        else:
            record.error = record.error or said
    elif (record.failure or record.error) and not record.shown and (outcome or report.when == "teardown"):
        record.shown = True
        _fail(report, f"{record.failure or record.error}\n{_STANDS}")
        return "failed" if record.failure else "error"
    return outcome


def _fail(report: pytest.TestReport, text: str | None) -> None:
    vars(report).pop("wasxfail", None)
    report.outcome, report.longrepr = "failed", text or report.longrepr
