"""The conformance suite on a board, a group at a time."""

from collections.abc import Iterable

from harness.diagnosis.job_findings import diagnose_job
from harness.errors import InputError
from harness.jobs.memory import UnbuildableError
from harness.jobs.raw import RawJob
from harness.npu.descriptor import Opcode
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.counters import unchecked_counters
from harness.run.jobs import BoardJobs, JobOutcome
from harness.run.script import script_module
from harness.run.session import BoardSession, then_diagnose
from harness.run.workload import Workload
from harness.sim.known_defects import AbortHangs, TimeoutResetsToZero
from harness.workloads.conformance.edges import edge_jobs
from harness.workloads.conformance.faults import fault_jobs
from harness.workloads.conformance.groups import GROUPS
from harness.workloads.conformance.memories import memory_jobs
from harness.workloads.conformance.registers import (
    MAX_CYCLES,
    Rule,
    probe_job,
    register_rules,
    rule_memory,
)
from harness.workloads.conformance.sequences import sequence_jobs
from harness.workloads.conformance.softmax import edge_logits, softmax_package
from harness.workloads.jobs.replay import JobSequence
from harness.workloads.models.run import ModelStream

# One defect fails many jobs of a group, and each diagnosis takes time.
DIAGNOSED_PER_GROUP = 2
NAMED_FAILURES = 12


def run_conformance(session: BoardSession) -> list[WorkloadResult]:
    return [ConformanceWorkload(group).run(session) for group in GROUPS]


class ConformanceWorkload(Workload):
    kind = Kind("conformance", varied_cases=True, pooled=True)
    needs = frozenset({"npu"})

    def __init__(self, group: str) -> None:
        self.name, self._group = f"conformance-{group}", group

    def run(self, session: BoardSession) -> WorkloadResult:
        board, group = session.board, self._group
        with session.running(self) as result:
            session.connect(result)
            try:
                if group == "softmax":
                    ModelStream(session, result, softmax_package(board.spec.cache)).run(
                        edge_logits(), lambda: None
                    )
                elif group == "registers":
                    _RegisterRules(session, result).run()
                else:
                    _run_jobs(session, result, list(_jobs_of(session, result, group)))
            except UnbuildableError as error:
                raise InputError(
                    f"board {board.name} has too little free RAM for {result.name}: {error}"
                ) from None
        return result


def _jobs_of(session: BoardSession, result: WorkloadResult, group: str) -> Iterable[RawJob]:
    board = session.board

    def read(address: int, size: int) -> bytes:
        return session.recovering(result, lambda: board.read(address, size))

    if group == "faults":
        return fault_jobs(board.spec)
    if group == "sequences":
        return sequence_jobs(board.spec)
    if group == "memories":
        return memory_jobs(board.spec, read, result.not_checked)
    return edge_jobs(Opcode[group.upper()], board.spec)


def _run_jobs(session: BoardSession, result: WorkloadResult, jobs: list[RawJob]) -> None:
    result.not_checked += unchecked_counters(session.board.spec)
    sequence = JobSequence(session, result, lambda: jobs)

    def diagnose(use_board: bool) -> None:
        cases = list(result.cases)
        failed = [index for index, case in enumerate(cases) if case.verdict is Verdict.FAIL]
        for index in failed[:DIAGNOSED_PER_GROUP]:
            since = max(start for start in sequence.starts if start <= index)
            earlier = [jobs[at] for at in range(since, index) if cases[at].verdict is not Verdict.NOT_RUN]
            diagnose_job(session, result, jobs[index], cases[index], earlier, use_board)
        if others := [cases[index].name for index in failed[DIAGNOSED_PER_GROUP:]]:
            more = ", ..." if len(others) > NAMED_FAILURES else ""
            result.notes.append(f"{len(others)} more failed: {', '.join(others[:NAMED_FAILURES])}{more}")

    with then_diagnose(diagnose):
        sequence.run(len(jobs))


class _RegisterRules:
    def __init__(self, session: BoardSession, result: WorkloadResult) -> None:
        self._session, self._result, self._board = session, result, session.board
        self._module = script_module(self._board.spec)
        self._memory = rule_memory(self._board.spec)

    def run(self) -> None:
        session, result, board = self._session, self._result, self._board
        rules = list(register_rules(board.spec, after_reset=board.can_reset))
        if "registers" in board.spec.npu_stand_ins:
            result.cases.extend(Case(name=rule.name, verdict=Verdict.NOT_RUN) for rule in rules)
            result.unavailable = "this board's NPU registers are a model's, so no rule would reach the NPU"
            result.not_checked.append(
                f"register rules {', '.join(rule.name for rule in rules)}: {result.unavailable}"
            )
            return
        if not board.can_reset:
            result.not_checked.append(f"reset values: {board.missing_wires}")
        if board.spec.npu_reset_register is None:
            result.not_checked.append("a reset during a job: the board names no npu_reset_register")
        try:
            session.recovering(result, self._start_afresh)
            for rule in rules:
                self._check(rule)
        finally:
            result.cases.extend(
                Case(name=rule.name, verdict=Verdict.NOT_RUN) for rule in rules[len(result.cases) :]
            )

    def _start_afresh(self) -> None:
        if self._board.can_reset and not self._board.npu_age.fresh:
            self._board.reset()
        self._load()

    def _load(self) -> None:
        self._board.load(self._module)
        for block in self._memory:
            self._board.write(*block)

    def _check(self, rule: Rule) -> None:
        session, result, board = self._session, self._result, self._board
        known = rule.script.defects.intersection(session.scoreboard.known)
        if AbortHangs.name in known and not board.can_reset:
            result.cases.append(Case(name=rule.name, verdict=Verdict.NOT_RUN))
            result.not_checked.append(
                f"{rule.name}: known defect {AbortHangs.name}, and {board.missing_wires}"
            )
            return
        before = self._probe() if rule.stops_the_npu else None
        seen = session.recovering(result, lambda: self._play(rule), self._start_afresh)
        problems, doubts = rule.script.problems(seen, known), rule.script.doubts(seen)[:1]
        waived = list(rule.script.waived(seen, known).values())
        # ABORT hangs only at some moments, so a good one proves nothing.
        if TimeoutResetsToZero.name in known and not (problems or waived):
            session.scoreboard.withdraw(TimeoutResetsToZero.name)
        stuck = rule.script.is_stuck(seen)
        if before and not stuck:
            after = self._probe()
            stuck = after.result.hung
            # What was wrong with the job beforehand is for the other groups to find.
            if not after.result.done or not before.case.problems:
                problems += [f"the next job: {problem}" for problem in after.case.problems]
        verdict = Verdict.FAIL if problems else Verdict.NOT_RUN if doubts else Verdict.PASS
        result.cases.append(
            Case(name=rule.name, verdict=verdict, problems=problems, waived=[] if problems else waived)
        )
        result.not_checked += [f"{rule.name}: {doubt}" for doubt in doubts]
        if problems:
            result.findings.append(Finding(summary=f"{rule.name}: {problems[0]}", details=problems[1:]))
        if AbortHangs.name in waived:
            session.recovering(result, self._start_afresh)
        elif stuck:
            session.clear_hang(result)
            session.recovering(result, self._load)

    def _play(self, rule: Rule) -> list[int]:
        if not rule.needs_reset:
            self._session.scoreboard.clear_power_on_fault()
        return rule.script.run(self._board, self._module, MAX_CYCLES)

    def _probe(self) -> JobOutcome:
        """An ordinary job, which shares its memory with the rules' own."""
        session, job = self._session, probe_job(self._board.spec)
        outcome = session.recovering(self._result, lambda: BoardJobs(session.scoreboard).check(job))
        session.recovering(self._result, self._load)
        return outcome
