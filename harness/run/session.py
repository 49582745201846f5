"""A board within a run: what every activity on it starts from."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from harness.bench.board import Board
from harness.errors import BenchError, InputError, UnrecoverableError
from harness.results.records import Finding, LinkTraffic, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.driver_check import DriverCheck, check_driver
from harness.run.evidence import HaltedError
from harness.run.npu_clock import check_npu_clock
from harness.run.recovery import recovering
from harness.run.run import Run
from harness.run.scoreboard import Scoreboard
from harness.run.workload import Workload
from harness.steps import step
from harness.toolchain.firmware import port_warnings

Answer = TypeVar("Answer")


@contextlib.contextmanager
def then_diagnose(diagnose: Callable[[bool], None]) -> Iterator[None]:
    """Call `diagnose` however the block ends, with whether it may use the board: not after an exception."""
    completed = False
    try:
        yield
        completed = True
    finally:
        with step("diagnose failures, if any"):
            diagnose(completed)


class BoardSession:
    def __init__(self, board: Board, run: Run) -> None:
        self.board = board
        self.run = run
        self._unreachable: BenchError | None = None
        self._pace: dict[int, Finding | None] = {}  # by opcode
        self._driver: DriverCheck | None = None
        self._shared: dict[object, Any] = {}

    @cached_property
    def scoreboard(self) -> Scoreboard:
        return Scoreboard(self.board, self.run.evidence)

    def shared(self, make: "Callable[[BoardSession], Answer]") -> Answer:
        """The session's one instance of a class from a higher layer, made at first use."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return self._shared[make]  # type: ignore[no-any-return]

    def running(self, workload: Workload) -> contextlib.AbstractContextManager[WorkloadResult]:
        """The workload's result, to fill in. A board that lacks what it needs is refused untouched."""
        if missing := sorted(workload.needs - self.board.spec.features):
            lacks = " and no ".join(missing).replace("npu", "NPU")
            raise InputError(
                f"{workload.name} cannot run on board {self.board.name}, which has no {lacks}; "
                f"under pytest, mark the test with needs({', '.join(map(repr, missing))})"
            )
        return self.workload(workload.name, workload.kind, workload.source)

    @contextlib.contextmanager
    def workload(self, name: str, kind: Kind, source: Path | None = None) -> Iterator[WorkloadResult]:
        """A result to fill in, recorded however the block ends. A bench error goes into it and no further."""
        result = WorkloadResult(name=name, kind=kind, board=self.board.info)
        result.source = os.path.relpath(source) if source else None
        started, evidence = time.monotonic(), self.run.evidence
        evidence.begin(result)
        if evidence.halts:
            self.board.guard_with(evidence.guard)
        try:
            with step(f"run {name} on {self.board.name}"):
                yield result
                for violation in self.board.take_violations():
                    self.add_finding(result, Finding(summary=violation))
                self.check_pace(result)
                if result.verdict is Verdict.PASS and (
                    wrong := check_npu_clock(result.cases, self.board.spec)
                ):
                    result.findings.append(wrong)
        except HaltedError as error:
            if evidence.first_mismatch and result.verdict is not Verdict.FAIL:
                result.findings.append(Finding(summary=evidence.first_mismatch))
            result.stopped = f"after {len(result.cases):,} cases: {error.message}"
        except BenchError as error:
            self.board.forget_state()
            result.bench_error = f"{self.board.explain(error)}{self._save_wire_log()}"
        except BaseException as error:
            if len(result.cases) or result.findings or not isinstance(error, InputError):
                self.board.forget_state()
                result.stop(error)
                self._record(result, started)
            raise
        else:
            if result.recoveries:
                result.recoveries[-1] += self._save_wire_log()
        self._record(result, started)

    def _record(self, result: WorkloadResult, started: float) -> None:
        result.board, result.seconds = self.board.info, time.monotonic() - started
        result.notes += port_warnings(self.board.spec)
        self.scoreboard.report(result)
        self._keep_evidence(result)
        self.run.record(result)

    def _keep_evidence(self, result: WorkloadResult) -> None:
        evidence = self.run.evidence
        if result.verdict is Verdict.FAIL and evidence.halts:
            evidence.halted_by = evidence.halted_by or result
        evidence.end(result, self.path_for(f"{len(self.run.results) + 1}-{result.name}.npz"))
        if result.verdict in (Verdict.FAIL, Verdict.ERROR) and len(result.cases) and not result.elf:
            result.elf = self.board.elf_of(result.image_id)

    def announce(self, result: WorkloadResult, text: str) -> None:
        self.run.options.announce(f"{result.name} on {self.board.name}: {text}")

    def add_finding(self, result: WorkloadResult, finding: Finding) -> None:
        """Show it at once too, as the report may be long in coming."""
        result.findings.append(finding)
        known = f" (known defect {finding.known_defect})" if finding.known_defect else ""
        file = f"\n  reproducer: {finding.reproducer}" if finding.reproducer else ""
        self.announce(result, f"found {finding.summary}{known}{file}")

    def connect(self, result: WorkloadResult, *, uses_npu: bool = True) -> None:
        """A board that could not be brought up is not tried again in this run."""
        if self._unreachable:
            raise self._unreachable
        try:
            self.recovering(result, self.board.connect)
        except BenchError as error:
            self._unreachable = error
            raise
        if uses_npu and self.board.spec.hal:
            self._check_driver(result)

    def recovering(
        self,
        result: WorkloadResult,
        action: Callable[[], Answer],
        restore: Callable[[], object] = lambda: None,
    ) -> Answer:
        return recovering(self.board, result.recoveries, action, restore)

    def clear_hang(self, result: WorkloadResult) -> None:
        """After a hung job has been reported. If the NPU stays hung, the workload ends here."""
        means = self.recovering(result, self.board.recover_npu)
        if means is None:
            self._unreachable = BenchError("recovery", f"the NPU stays hung: {self.board.missing_wires}")
            raise self._unreachable
        result.recoveries.append(f"the NPU hung; recovered by {means}")

    @contextlib.contextmanager
    def counting_traffic(self, result: WorkloadResult) -> Iterator[LinkTraffic]:
        """Counts the wire's bytes and retries. The workload adds its payload."""
        wire = self.board.wire.traffic
        before, result.link = replace(wire), result.link or LinkTraffic()
        try:
            yield result.link
        finally:
            result.link.wire_bytes += wire.wire_bytes - before.wire_bytes
            result.link.retries += wire.retries - before.retries

    def path_for(self, name: str) -> Path:
        """A file in the run's folder, for this board."""
        return self.run.folder / re.sub(r"[^\w.-]", "_", f"{self.board.name[:60]}-{name[-120:]}")

    def _check_driver(self, result: WorkloadResult) -> None:
        """Once in a session. What it finds goes into every result that rests on the driver."""
        if not (check := self._driver):
            with step("check the driver"):
                self.recovering(result, self.scoreboard.clear_power_on_fault)
                check = self._driver = self.recovering(result, lambda: check_driver(self.board))
        result.not_checked += [gap for gap in check.not_checked if gap not in result.not_checked]
        files = f"the driver is {', '.join(os.path.relpath(path) for path in self.board.spec.hal)}"
        findings = (Finding(summary=f"driver: {problem}", details=[files]) for problem in check.problems)
        result.findings += [finding for finding in findings if finding not in result.findings]
        if check.hung:
            check.hung = False
            self.clear_hang(result)
        if check.blocks_jobs:
            raise UnrecoverableError("driver", "no workload can run through it, so none was tried")

    def check_pace(self, result: WorkloadResult) -> None:
        """A pass within a wide band stands only if the same opcodes keep time where the band is narrow."""
        opcodes, self.scoreboard.loosely_timed = self.scoreboard.loosely_timed, set()
        if opcodes and result.verdict is Verdict.PASS and not self.board.spec.has_known_stalls:
            from harness.run.pace import check_pace  # loads numba

            for opcode in sorted(opcodes - self._pace.keys()):
                self._pace[opcode] = check_pace(self, result, opcode)
            result.findings += [finding for opcode in sorted(opcodes) if (finding := self._pace[opcode])][:1]

    def _save_wire_log(self) -> str:
        path = self.path_for("wire.log")
        try:
            self.board.wire.save_log(path)
        except OSError as error:
            return f" (the wire log could not be written: {error.strerror})"
        return f" (wire log: {path})"
