"""The findings of one board in one run: each failure is put down to a known cause, or diagnosed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from harness.diagnosis.causes import RootCause
from harness.diagnosis.diagnose import Diagnosis, Failure
from harness.diagnosis.files import save_reproducer
from harness.diagnosis.known import matching_defect, waiver_lines
from harness.diagnosis.moments import DisturbedDiagnosis, disturbance_of, without_disturbance
from harness.diagnosis.rig import Allowance, Rig, Scenario
from harness.diagnosis.trigger import Trigger
from harness.errors import BenchError, InputError
from harness.jobs.build import refused_job
from harness.results.records import Finding
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from harness.sim.known_defects import avoided_defects

Answer = TypeVar("Answer")

# Effort is in small jobs. The seconds bound a slow board, such as an RTL simulation.
EFFORT_PER_DIAGNOSIS, SECONDS_PER_DIAGNOSIS = 4000, 120
EFFORT_PER_RUN, SECONDS_PER_RUN = 40_000, 600
# Once those are spent, a new kind of failure is still tried alone from a reset.
LEAST_EFFORT, LEAST_SECONDS = 300, 10
# Second looks at failures that seem explained take at most this, and a share of what other jobs take.
SECOND_LOOK_EFFORT, SECOND_LOOK_SHARE = 500, 0.2

_ALSO = "also seen in "


def investigation_of(session: BoardSession, result: WorkloadResult) -> "Investigation":
    """The session's investigation. From now on its findings and recoveries go to `result`."""
    investigation = session.shared(Investigation)
    investigation.result = result
    return investigation


class Investigation:
    """The causes found on one board in one run, and the effort left for finding more."""

    result: WorkloadResult

    def __init__(self, session: BoardSession) -> None:
        self._session = session
        self.rig = Rig(session.scoreboard, self)
        self.folder = session.run.folder
        self.findings: dict[RootCause, Finding] = {}
        self._owners: dict[RootCause, WorkloadResult] = {}  # the result that holds each finding
        self._effort = self._seconds = self._second_looks = 0.0

    def recovering(self, action: Callable[[], Answer]) -> Answer:
        return self._session.recovering(self.result, action)

    def clear_hang(self) -> None:
        self._session.clear_hang(self.result)

    def report(self, failure: Failure, *, use_board: bool = True, occurrences: int = 1) -> None:
        self.report_all([failure], use_board=use_board, occurrences=occurrences)

    def report_all(
        self, failures: Sequence[Failure], *, use_board: bool = True, occurrences: int = 1
    ) -> None:
        """Put every symptom of one case's runs into a finding, even if the bench fails on the way."""
        causes: list[RootCause] = []
        effort = self.rig.effort
        pending = [(one, symptom) for one in failures for symptom in one.seen.symptoms]
        try:
            while pending and use_board:
                self._follow(*pending[0], causes, use_board=True)
                del pending[0]
        finally:
            for failure, symptom in pending:
                self._follow(failure, symptom, causes, use_board=False)
            for cause in dict.fromkeys(causes):
                self._count(cause, failures[0], occurrences)
        if self.rig.effort > effort:
            self.rig.clear_hang()

    def _follow(self, failure: Failure, symptom: str, causes: list[RootCause], use_board: bool) -> None:
        seen, spec = failure.seen, self.rig.board.spec
        # What one diagnosis has just shown to come together is not taken apart again.
        if any(cause.first.failure is failure and symptom in cause.first.shown.symptoms for cause in causes):
            return
        known = next((cause for cause in self.findings if cause.explains(failure, symptom, spec)), None)
        if known and not (use_board and self._may_look_again and known.wants_second_look(seen, symptom)):
            causes.append(known)
        elif use_board and not known and (likely := self._likely_cause(failure, symptom)):
            causes.append(likely)
        else:
            diagnosis = (DisturbedDiagnosis if disturbance_of(failure) else Diagnosis)(
                self.rig, failure, symptom
            )
            try:
                if use_board and not known:
                    self._session.announce(self.result, f"diagnosing {seen.case.name}: {symptom}")
                if (
                    use_board
                    and disturbance_of(failure)
                    and (calm := without_disturbance(self.rig, failure, symptom))
                ):
                    diagnosis = Diagnosis(self.rig, calm, symptom)
                if use_board:
                    self._pursue(diagnosis, second_look=bool(known))
            finally:
                causes.append(known if known and not diagnosis.shrunk else self._cause_of(diagnosis))

    @property
    def _may_look_again(self) -> bool:
        allowed = SECOND_LOOK_EFFORT + SECOND_LOOK_SHARE * (self.rig.effort - self._effort)
        return (
            self._second_looks < allowed
            and self._effort < EFFORT_PER_RUN / 2
            and self._seconds < SECONDS_PER_RUN / 2
        )

    def _likely_cause(self, failure: Failure, symptom: str) -> RootCause | None:
        """A known cause that a few runs tie the failure to, which spares a whole diagnosis."""
        if failure.seen.job.disturbance:
            return None
        for cause in self.findings:
            if cause.first.symptom == symptom and (trigger := cause.in_another_opcode(failure, self.rig)):
                self._add_trigger(cause, trigger)
                return cause
        return self._elusive_cause(failure, symptom)

    def _elusive_cause(self, failure: Failure, symptom: str) -> RootCause | None:
        """The known intermittent cause, unless this failure repeats whenever its job is run."""
        cause = next((c for c in self.findings if c.first.elusive and c.first.symptom == symptom), None)
        again = Scenario((*failure.earlier[-2:], failure.seen.job))
        runs = (self.rig.shows(again, symptom, from_reset=False) for _ in range(2))
        if cause and not all(run and failure.seen.recurs_in(run, symptom) for run in runs):
            return cause
        return None

    def _pursue(self, diagnosis: Diagnosis, second_look: bool) -> None:
        effort = max(LEAST_EFFORT, min(EFFORT_PER_DIAGNOSIS, EFFORT_PER_RUN - self._effort))
        seconds = max(LEAST_SECONDS, min(SECONDS_PER_DIAGNOSIS, SECONDS_PER_RUN - self._seconds))
        before, started = self.rig.effort, time.monotonic()
        try:
            diagnosis.pursue(Allowance(self.rig, effort / (4 if second_look else 1), seconds))
            # What runs next must not depend on what the trials have left in the NPU.
            self.rig.reset()
        except BenchError as error:
            diagnosis.remark(f"the bench failed during diagnosis: {error}")
            raise
        finally:
            self._effort += self.rig.effort - before
            self._second_looks += (self.rig.effort - before) * second_look
            self._seconds += time.monotonic() - started

    def _cause_of(self, diagnosis: Diagnosis) -> RootCause:
        defect = matching_defect(diagnosis)
        if defect in self._session.scoreboard.known:
            defect = None  # it is waived, so this is something else
        cause = next((cause for cause in self.findings if cause.covers(diagnosis, defect)), None)
        if not cause:
            cause = RootCause(diagnosis, defect)
            self.findings[cause], self._owners[cause] = self._finding(diagnosis, defect), self.result
            self._session.add_finding(self.result, self.findings[cause])
            self.rig.avoided += avoided_defects([defect] if defect else [])
        if diagnosis.first_job_only and not diagnosis.scenario.jobs[0].power_cycle:
            self.rig.primer = refused_job(self.rig.board.spec)
        if trigger := diagnosis.trigger:
            self._add_trigger(cause, trigger)
        return cause

    def _add_trigger(self, cause: RootCause, trigger: Trigger) -> None:
        cause.triggers.append(trigger)
        _, *others = dict.fromkeys(one.opcode.name for one in cause.triggers)
        finding = self.findings[cause]
        finding.details = [line for line in finding.details if not line.startswith(_ALSO)]
        finding.details += [_ALSO + ", ".join(others)] * bool(others)

    def _finding(self, diagnosis: Diagnosis, defect: str | None) -> Finding:
        waiver = waiver_lines(defect, self.rig.board.spec.known_defects) if defect else []
        finding = Finding(
            summary=diagnosis.summary,
            details=[*waiver, *diagnosis.details],
            known_defect=defect,
            wrong_bytes=diagnosis.wrong_bytes,
            occurrences=0,
        )
        scenario = diagnosis.scenario
        if not self.rig.board.can_reset and len(scenario.jobs) == scenario.repeats == 1:
            scenario = scenario._replace(repeats=2)  # it may have needed its own last run
        if self.rig.primer:
            scenario = Scenario((self.rig.primer, *scenario.jobs * scenario.repeats))
        seed = self._session.board.seed if self.rig.seed is None else self.rig.seed
        if seed is not None:
            finding.details.append(f"the simulation's seed is {seed}, which the reproducer sets")
        try:
            finding.reproducer = str(save_reproducer(self.folder, diagnosis.symptom, scenario, seed))
        except (InputError, OSError) as error:
            finding.details.append(f"the reproducer could not be written: {error}")
        return finding

    def _count(self, cause: RootCause, failure: Failure, occurrences: int) -> None:
        finding = self.findings[cause]
        owner, case = self._owners[cause], failure.seen.case
        if owner is not self.result and owner.kind == self.result.kind and owner.kind.pooled:
            # The groups of one suite share a finding.
            if (line := f"as in {owner.name}: {finding.summary}") not in self.result.same_causes:
                self.result.same_causes.append(line)
        elif owner is not self.result:
            # The workload that had it first is on record already.
            self._owners[cause] = self.result
            details = [f"{case.name} has the same cause: {case.problems[0]}"]
            finding = self.findings[cause] = replace(
                finding, details=details, wrong_bytes=None, occurrences=0
            )
            self.result.findings.append(finding)
        finding.occurrences += occurrences
