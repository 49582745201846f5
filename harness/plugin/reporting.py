"""Outcomes, the summary table, the JSON report and the exit status."""

import io
from collections import Counter
from collections.abc import Generator

import pytest

from harness.errors import BenchError, ExitStatus, InputError
from harness.plugin.collection import board_name_of
from harness.plugin.state import STATE
from harness.results.records import Verdict

NARROWEST_TABLE = 100


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if board_name_of(item) is None:
        return report
    outcome: str | None = report.outcome if call.when == "call" or not report.passed else None
    if call.excinfo and isinstance(call.excinfo.value, BenchError | InputError):
        outcome = "refused" if isinstance(call.excinfo.value, InputError) else "error"
        # xfail expects the board to be wrong. It does not cover a bench that tells nothing.
        vars(report).pop("wasxfail", None)
        report.outcome, report.longrepr = "failed", str(call.excinfo.value)
        # pytest and JUnit call it an error, not a failure, only outside the test's own phase.
        report.when = "setup" if report.when == "call" else report.when
    elif report.failed and call.when != "call":
        outcome = "error"
    report.hil_outcome = outcome  # type: ignore[attr-defined]
    return report


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Reporter(config))


class _Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._outcomes: Counter[str] = Counter()
        self._no_pass = ""  # why, where pytest alone would have passed it

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if outcome := getattr(report, "hil_outcome", None):
            self._outcomes[outcome] += 1

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error and self._config.stash[STATE].started:
            self._outcomes["error"] += 1

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        """After the last fixture has gone."""
        state = self._config.stash[STATE]
        if state.is_worker or self._config.option.collectonly:
            return
        if not (self._outcomes or state.inapplicable or state.results or (state.started and exitstatus)):
            return
        verdict = self._verdict(exitstatus)
        if exitstatus == pytest.ExitCode.OK and verdict is not Verdict.PASS:
            self._no_pass = self._why_no_pass(verdict)
            session.exitstatus = ExitStatus.DISAGREED if verdict is Verdict.FAIL else ExitStatus.BENCH_FAILED
        if self._outcomes["refused"] and verdict is not Verdict.FAIL:
            session.exitstatus = ExitStatus.REFUSED
        if state.started and exitstatus != pytest.ExitCode.INTERRUPTED:
            state.run.finish(verdict)
        if path := self._config.option.hil_json:
            from harness.report.json_report import write_report

            write_report(path, verdict, state.results)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter, exitstatus: int) -> None:
        if results := self._config.stash[STATE].results:
            from rich.console import Console

            from harness.report.terminal import print_summary

            writer = self._config.get_terminal_writer()
            width = writer.fullwidth if terminalreporter.isatty() else max(writer.fullwidth, NARROWEST_TABLE)
            text = io.StringIO()
            console = Console(file=text, width=width, force_terminal=writer.hasmarkup, highlight=False)
            print_summary(console, results, passed=not (exitstatus or self._no_pass))
            terminalreporter.section("npu-hil")
            terminalreporter.write(text.getvalue())
        if count := self._config.stash[STATE].inapplicable:
            terminalreporter.write_line(f"{count} deselected for not applying to their boards")
        if self._no_pass:
            terminalreporter.write_line(f"{self._no_pass}, so the run failed.", red=True)

    def _verdict(self, exitstatus: int) -> Verdict:
        """A result that failed counts even if its test caught the failure or expected it."""
        verdicts = {result.verdict for result in self._config.stash[STATE].results}
        if self._outcomes["failed"] or Verdict.FAIL in verdicts:
            return Verdict.FAIL
        clean = (
            exitstatus == pytest.ExitCode.OK and Verdict.ERROR not in verdicts and not self._outcomes["error"]
        )
        return (
            Verdict.PASS if clean and self._outcomes["passed"] and Verdict.PASS in verdicts else Verdict.ERROR
        )

    def _why_no_pass(self, verdict: Verdict) -> str:
        if verdict is Verdict.FAIL:
            return "A board disagreed"
        if self._outcomes["error"]:
            return "A worker died"
        failed = any(result.bench_error for result in self._config.stash[STATE].results)
        return "The bench failed" if failed else "No board test ran to a pass"
