"""The summary table, the JSON report and the exit status."""

import contextlib
import io
from collections import Counter

import pytest

from harness.errors import BenchError, ExitStatus, InputError
from harness.plugin.assertions import TEST
from harness.plugin.state import STATE
from harness.results.records import Verdict

NARROWEST_TABLE = 100


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Reporter(config))


class _Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._outcomes: Counter[str] = Counter()
        self._others_failed = False  # tests that use no board, whose status is pytest's own
        self._ran_workloads = False
        self._stranded: list[str] = []
        self._no_pass = ""  # why, where pytest alone would have passed it

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._ran_workloads |= "test_workload" in report.nodeid
        if outcome := getattr(report, "hil_outcome", None):
            self._outcomes[outcome] += 1
        elif report.failed:
            # xdist reports a worker's crash in a phase of its own.
            self._others_failed |= report.when in ("setup", "call", "teardown")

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
        verdict = Verdict.FAIL if self._find_stranded() else self._verdict(exitstatus)
        if exitstatus == pytest.ExitCode.OK and verdict is not Verdict.PASS:
            self._no_pass = self._why_no_pass(verdict)
        try:
            if path := self._config.option.hil_json:
                from harness.report.json_report import write_report

                write_report(path, verdict, state.results)
            if state.started and (exitstatus != pytest.ExitCode.INTERRUPTED or verdict is Verdict.FAIL):
                state.run.finish(verdict)
        except (BenchError, InputError, OSError) as error:
            self._no_pass = f"The results could not be stored ({error})"
            verdict = Verdict.FAIL if verdict is Verdict.FAIL else Verdict.ERROR
        session.exitstatus = self._status(verdict, exitstatus)

    def _find_stranded(self) -> bool:
        """Failures that a worker stored and could not hand over, as it was interrupted or died."""
        state = self._config.stash[STATE]
        if state.started and self._config.pluginmanager.has_plugin("dsession"):
            from harness.history.records import problems

            known = {(each.board.name, each.name) for each in state.results if each.verdict is Verdict.FAIL}
            with contextlib.suppress(BenchError, InputError):  # finishing the run reports these
                for result in state.run.failures_stored():
                    if result.kind != TEST and (result.key.board, result.key.workload) not in known:
                        self._stranded += [f"FAIL {result.key}: {line}" for line in problems(result)]
        return bool(self._stranded)

    def _unused_options(self) -> list[str]:
        state = self._config.stash[STATE]
        chosen, kinds = state.chosen, [result.kind for result in state.results]
        models = any(kind.inferences for kind in kinds)
        gated = any(kind.gated for kind in kinds)
        asked_and_used = {
            "workloads": (chosen.workloads, self._ran_workloads),
            "repeat": (chosen.repeat > 1, models),
            "duration": (chosen.duration, models),
            "baseline": (chosen.baseline, gated),
            "against-branch": (chosen.against_branch, gated),
        }
        return [f"--hil-{name}" for name, (asked, used) in asked_and_used.items() if asked and not used]

    def _status(self, verdict: Verdict, exitstatus: int) -> int:
        if verdict is Verdict.FAIL:
            return ExitStatus.DISAGREED
        if self._outcomes["refused"]:
            return ExitStatus.REFUSED
        undecided = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        bench_only = self._outcomes["error"] or not self._others_failed
        return (
            ExitStatus.BENCH_FAILED if verdict is Verdict.ERROR and undecided and bench_only else exitstatus
        )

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
        for line in self._stranded:
            terminalreporter.write_line(line, red=True)
        if not (exitstatus or self._config.option.collectonly) and (unused := self._unused_options()):
            terminalreporter.write_line(f"not checked: no test made use of {', '.join(unused)}", yellow=True)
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
