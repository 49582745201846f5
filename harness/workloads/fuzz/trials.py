"""Running the fuzzer's jobs on one board. Diagnosis is left to the caller."""

from dataclasses import dataclass, field
from typing import NamedTuple

from harness.boards.spec import BoardSpec
from harness.diagnosis.causes import RootCause
from harness.diagnosis.diagnose import Failure
from harness.diagnosis.investigation import investigation_of
from harness.diagnosis.sweep import sweep
from harness.diagnosis.symptoms import Observation, is_bus_rule, is_counter
from harness.jobs.raw import RawJob
from harness.results.records import Case, Verdict
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from harness.workloads.fuzz.stream import FuzzJob


class Steering(NamedTuple):
    """All that the findings so far change in how jobs are run."""

    hangs: dict[RootCause, int]  # whose jobs are left out, each with its number of triggers
    primer: RawJob | None


@dataclass
class Trial:
    fuzzed: FuzzJob
    previous: list[RawJob]  # the job before it, unless it follows a reset
    # Its own run, the disturbed copy's, and its own again. None of them if it was left out.
    runs: list[Failure] = field(default_factory=list)

    def meets(self, cause: RootCause, spec: BoardSpec) -> bool:
        job = self.fuzzed.job
        unseen = Observation(job, Case(name=job.name, verdict=Verdict.NOT_RUN))
        return cause.is_met_by(Failure(unseen, self.previous), spec)


class TrialRunner:
    def __init__(self, session: BoardSession, result: WorkloadResult) -> None:
        self.session, self.result = session, result
        self.rig = investigation_of(session, result).rig
        self.trials: list[Trial] = []  # also one that a bench error has cut short

    def run(self, fuzzed: FuzzJob, steering: Steering) -> None:
        job, rig = fuzzed.job, self.rig
        trial = Trial(fuzzed, rig.history.latest)
        if any(trial.meets(cause, rig.board.spec) for cause in steering.hangs):
            self.trials.append(trial)
            return
        rig.primer = steering.primer
        if fuzzed.from_reset or rig.jobs.sweep_due:
            sweep(self.session, self.result, rig.jobs)
        if fuzzed.from_reset:
            rig.reset()
        seen = self._run(job, trial)
        self.trials.append(trial)
        # A counter or a bus rule may be wrong in every job, and must not hide what a disturbance does.
        computes = all(is_counter(symptom) or is_bus_rule(symptom) for symptom in seen.symptoms)
        if fuzzed.disturbed and computes and seen.case.verdict is not Verdict.NOT_RUN:
            ending = self._run(fuzzed.disturbed.job, trial).result
            if ending and not ending.hung:
                self._run(job, trial)

    def finish(self) -> None:
        self.rig.clear_hang()
        sweep(self.session, self.result, self.rig.jobs)

    def _run(self, job: RawJob, trial: Trial) -> Observation:
        """The jobs before it are listed only if it fails."""
        rig = self.rig
        with self.session.counting_traffic(self.result) as link:
            before = rig.payload_bytes
            seen = rig.run(job)
            link.payload_bytes += rig.payload_bytes - before
        trial.runs.append(Failure(seen, list(rig.history)[:-1] if seen.symptoms else []))
        return seen
