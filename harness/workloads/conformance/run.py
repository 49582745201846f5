"""The conformance suite on a board, a group at a time."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from harness.diagnosis.diagnose import Failure
from harness.diagnosis.investigation import investigation_of
from harness.diagnosis.known import waiver_lines
from harness.diagnosis.moments import moments_of
from harness.diagnosis.rig import RecentJobs
from harness.diagnosis.symptoms import BYTE_SYMPTOMS, ENDING, HANG, STRAY, Observation, observe
from harness.errors import as_input_error
from harness.jobs.lift import self_contained
from harness.jobs.memory import UnbuildableError
from harness.jobs.raw import Disturbance, DisturbanceKind, RawJob
from harness.npu.descriptor import Opcode
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.counters import unchecked_counters
from harness.run.jobs import BoardJobs
from harness.run.script import script_module
from harness.run.session import BoardSession, then_diagnose
from harness.run.workload import Workload
from harness.sim.known_defects import AbortHangs, ZeroCountRuns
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

_MANY_ABORTS, _ABORT_MOMENTS = "abort-at-many-moments", 32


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
            if group.upper() in Opcode.__members__ and Opcode[group.upper()] not in board.spec.opcodes:
                result.unavailable = f"{group.upper()} is not among the board's npu_opcodes"
                result.not_checked.append(f"the jobs of {group.upper()}, which is not among the npu_opcodes")
                return result
            session.connect(result)
            with as_input_error(
                f"board {board.name} has too little free RAM for {result.name}", UnbuildableError
            ):
                if group == "softmax":
                    ModelStream(session, result, softmax_package(board.spec.cache)).run(
                        edge_logits(), lambda: None
                    )
                elif group == "registers":
                    _RegisterRules(session, result).run()
                else:
                    _run_jobs(session, result, list(_jobs_of(session, result, group)))
        return result


def _jobs_of(session: BoardSession, result: WorkloadResult, group: str) -> Iterable[RawJob]:
    board = session.board

    def read(address: int, size: int) -> bytes:
        return session.recovering(result, lambda: board.read(address, size))

    if group == "faults":
        return fault_jobs(board.spec, result.not_checked)
    if group == "sequences":
        return sequence_jobs(board.spec)
    if group == "memories":
        return memory_jobs(board.spec, read, result.not_checked)
    return edge_jobs(Opcode[group.upper()], board.spec)


def _run_jobs(session: BoardSession, result: WorkloadResult, jobs: list[RawJob]) -> None:
    result.not_checked += unchecked_counters(session.board.spec)
    sequence = JobSequence(session, result, lambda: jobs)

    def diagnose(use_board: bool) -> None:
        """Every failure goes to a cause. One that a cause explains already costs no run."""
        if not result.cases.verdicts[Verdict.FAIL]:
            return
        history = RecentJobs()
        for index, (job, case) in enumerate(zip(self_contained(jobs), result.cases, strict=False)):
            if index in sequence.starts:
                history = RecentJobs()
            if case.verdict is Verdict.FAIL:
                failure = Failure(observe(job, case, session.board.spec), list(history))
                investigation_of(session, result).report(failure, use_board=use_board)
            if case.verdict is not Verdict.NOT_RUN:
                history.append(job)

    with then_diagnose(diagnose):
        sequence.run(len(jobs))


class _RegisterRules:
    def __init__(self, session: BoardSession, result: WorkloadResult) -> None:
        self._session, self._result, self._board = session, result, session.board
        self._module = script_module(self._board.spec)
        self._memory = rule_memory(self._board.spec)
        self._investigation = investigation_of(session, result)
        self._findings: dict[str, Finding] = {}  # by known defect, or else by what went wrong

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
                if rule.needs_reset:
                    self._check_first_job()
        finally:
            reached = {case.name for case in result.cases}
            result.cases.extend(
                Case(name=rule.name, verdict=Verdict.NOT_RUN) for rule in rules if rule.name not in reached
            )

    def _check_first_job(self) -> None:
        """State that has no reset shows in how the first job ends. Its bytes are for the other groups."""
        session, seen = self._session, self._probe()
        if failed := ENDING in seen.symptoms:
            seen.case.name = "first-job"
            self._result.cases.append(seen.case)
            self._investigation.report(Failure(seen, []))
        else:
            self._result.cases.append(Case(name="first-job", verdict=Verdict.PASS))
        if failed or HANG in seen.symptoms:
            session.recovering(self._result, self._start_afresh)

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
        # Twice, as a defect that carries something from job to job needs no rule to show.
        before = [self._probe() for _ in range(2 * rule.stops_the_npu)]
        if rule.name == "abort":
            self._abort_at_many_moments()  # first, as its finding has a reproducer
        seen = session.recovering(result, lambda: self._play(rule), self._start_afresh)
        problems, doubts = rule.script.problems(seen, known), rule.script.doubts(seen)[:1]
        waived = list(rule.script.waived(seen, known).values())
        # The layers that an empty job runs write where no job has outputs.
        allowed = (STRAY,) if ZeroCountRuns.name in waived else ()
        problems += [text for text in board.take_violations() if not text.startswith(allowed)]
        # ABORT hangs only at some moments, so a good one proves nothing.
        for name in known - {AbortHangs.name}:
            if not (problems or waived):
                session.scoreboard.withdraw(name)
        stuck = rule.script.is_stuck(seen)
        if before and not stuck:
            after = self._probe()
            stuck = HANG in after.symptoms
            # What was wrong with the job beforehand is for the other groups to find.
            usual = {symptom for run in before for symptom in run.symptoms} - {HANG, ENDING}
            if not usual.issuperset(after.symptoms):
                problems += [f"the next job: {problem}" for problem in after.case.problems]
        verdict = Verdict.FAIL if problems else Verdict.NOT_RUN if doubts else Verdict.PASS
        result.cases.append(
            Case(name=rule.name, verdict=verdict, problems=problems, waived=[] if problems else waived)
        )
        result.not_checked += [f"{rule.name}: {doubt}" for doubt in doubts]
        if problems:
            matching = rule.script.waived(seen, rule.script.defects - known).values()
            explained = not rule.script.problems(seen, rule.script.defects)
            self._report(rule, problems, next(iter(matching), None) if explained else None)
        if AbortHangs.name in waived:
            session.recovering(result, self._start_afresh)
        elif stuck:
            session.clear_hang(result)
            session.recovering(result, self._load)

    def _abort_at_many_moments(self) -> None:
        """The rule `abort` has one moment, and a drain may fail at only a few. Other groups judge bytes."""
        session, result = self._session, self._result
        job, jobs = replace(probe_job(self._board.spec), name=_MANY_ABORTS), BoardJobs(session.scoreboard)
        for cycle in moments_of(job, _ABORT_MOMENTS):
            job = replace(job, disturbance=Disturbance(DisturbanceKind.ABORT, cycle))
            case = session.recovering(result, partial(jobs.check, job)).case
            seen = observe(job, case, self._board.spec)
            seen.symptoms = [symptom for symptom in seen.symptoms if symptom not in BYTE_SYMPTOMS]
            if seen.symptoms:
                result.cases.append(case)
                if seen.symptoms == [HANG]:
                    session.clear_hang(result)
                self._investigation.report(Failure(seen, []))
                self._findings |= {one.known_defect: one for one in result.findings if one.known_defect}
                break
            if AbortHangs.name in case.waived:
                result.cases.append(case)
                session.recovering(result, self._start_afresh)
                break
        else:
            result.cases.append(Case(name=_MANY_ABORTS, verdict=Verdict.PASS))
        session.recovering(result, self._load)

    def _report(self, rule: Rule, problems: list[str], defect: str | None) -> None:
        if finding := self._findings.get(defect or problems[0]):
            finding.occurrences += 1
            finding.details.append(f"also {rule.name}: {problems[0]}")
            return
        waiver = waiver_lines(defect, self._board.spec.known_defects) if defect else []
        finding = self._findings[defect or problems[0]] = Finding(
            summary=f"{rule.name}: {problems[0]}", details=[*waiver, *problems[1:]], known_defect=defect
        )
        self._session.add_finding(self._result, finding)

    def _play(self, rule: Rule) -> list[int]:
        if not rule.needs_reset:
            self._session.scoreboard.clear_power_on_fault(seen=bool(self._investigation.rig.primer))
        return rule.script.run(self._board, self._module, MAX_CYCLES)

    def _probe(self) -> Observation:
        """An ordinary job, which shares its memory with the rules' own."""
        session, job = self._session, probe_job(self._board.spec)
        outcome = session.recovering(self._result, lambda: BoardJobs(session.scoreboard).check(job))
        session.recovering(self._result, self._load)
        return observe(job, outcome.case, self._board.spec)
