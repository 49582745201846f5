"""The diagnosis of a failure that needs a disturbance: the smallest job, and the moments that matter."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from harness.diagnosis.diagnose import Diagnosis, Failure
from harness.diagnosis.isolate import cycles_of
from harness.diagnosis.program import Sketch
from harness.diagnosis.rig import Allowance, Rig, Scenario
from harness.diagnosis.shrink import Attempt, Shrinker
from harness.diagnosis.symptoms import Observation, is_counter
from harness.diagnosis.trigger import describe_layer
from harness.jobs.build import build_job
from harness.jobs.lift import valid_descriptors
from harness.jobs.memory import UnbuildableError
from harness.jobs.raw import Disturbance, RawJob
from harness.jobs.spec import plainest
from harness.npu.descriptor import Opcode
from harness.run.disturbed import calm

_TRIAL_MOMENTS, _SWEPT_MOMENTS = 8, 64
_PAST_THE_END = 30  # cycles in which the result is on its way to the registers
_NAMED_RANGES = 10


def disturbance_of(failure: Failure) -> Disturbance | None:
    """That of the failed job, or else of the one before it."""
    return failure.seen.job.disturbance or (failure.earlier[-1].disturbance if failure.earlier else None)


def without_disturbance(rig: Rig, failure: Failure, symptom: str) -> Failure | None:
    """The same failure in undisturbed jobs, if it needs no disturbance."""
    earlier = [calm(job) for job in failure.earlier[-3:]]
    seen = rig.shows(Scenario((*earlier, calm(failure.seen.job))), symptom)
    return Failure(seen, earlier) if seen else None


class DisturbedDiagnosis(Diagnosis):
    """Its scenario is the disturbed job, and the next one if it is that which fails."""

    def __init__(self, rig: Rig, failure: Failure, symptom: str) -> None:
        super().__init__(rig, failure, symptom)
        job = failure.seen.job
        self.scenario = Scenario((job,) if job.disturbance else (failure.earlier[-1], job))
        self._moments = ""

    @property
    def kind(self) -> tuple[object, ...]:
        """Failures of one kind share a finding. Abort and reset stop a job by the same means."""
        return kind_of(self.failure, self.symptom)

    @property
    def trigger(self) -> None:
        return None

    def pursue(self, allowance: Allowance) -> None:
        rig = _SweepingRig(self._rig)
        if not (seen := rig.shows(self.scenario, self.symptom)):
            self.scenario = Scenario((*self.failure.earlier, self.failure.seen.job))
            self.remark("it could not be brought back, so the reproducer holds the jobs that led to it")
            return
        self.scenario, self.shown, self.reproduced = rig.timed[self.scenario], seen, True
        self.remark("it survives a reset, and the same job passes when it is not disturbed")
        if not self._try_plainest(rig, allowance.share(0.3)):
            self._shrink_over_moments(rig, allowance.share(0.5))
        self._sweep(allowance)

    @property
    def summary(self) -> str:
        job = self.scenario.jobs[0] if self.reproduced else self.failure.seen.job
        disturbance = job.disturbance or disturbance_of(self.failure)
        assert disturbance
        what = f"{self.symptom} is off" if is_counter(self.symptom) else self.symptom
        layers = valid_descriptors(job)
        small = self.shrunk and len(layers) == 1
        subject = describe_layer(layers[0], self._spec) if small else "a job"
        when = "when" if self.failure.seen.job.disturbance else "in the next job, after"
        return f"{self.failure.seen.case.name}: {what} {when} {subject} {disturbance.kind.participle}"

    @property
    def details(self) -> list[str]:
        first = disturbance_of(self.failure)
        lines = [
            f"first seen with {first}",
            *self._described(self.failure.seen, self.symptom),
            *self._remarks,
        ]
        if self.reproduced:
            layers = valid_descriptors(self.scenario.jobs[0])
            if self.shrunk:
                lines.append(
                    f"shrunk to {'; then '.join(describe_layer(one, self._spec) for one in layers[-3:])}"
                )
            lines += [self._moments] * bool(self._moments)
            lines.append(f"the reproducer has {self.scenario.jobs[0].disturbance}")
        return lines

    def _try_plainest(self, rig: "_SweepingRig", allowance: Allowance) -> bool:
        """Most faults of control need no special layer, and this takes far fewer resets than shrinking."""
        jobs = self.scenario.jobs
        for opcode in dict.fromkeys(layer.opcode for layer in valid_descriptors(jobs[0])):
            small = build_job(jobs[0].name, [plainest(Opcode(opcode))], self._spec)
            scenario = Scenario((replace(small, disturbance=jobs[0].disturbance), *[small] * len(jobs[1:])))
            if not allowance.spent and (seen := rig.shows(scenario, self.symptom)):
                self.scenario, self.shown, self.shrunk = rig.timed[scenario], seen, True
                return True
        return False

    def _shrink_over_moments(self, rig: "_SweepingRig", allowance: Allowance) -> None:
        with suppress(UnbuildableError):
            if program := Sketch.of(self.scenario):
                scenario = program.build(self._spec)
                if seen := rig.shows(scenario, self.symptom):
                    shrinker = Shrinker(rig, Attempt(program, scenario, seen), self.symptom, allowance)
                    shrinker.shrink()
                    _, scenario, self.shown = shrinker.confirmed
                    self.scenario, self.shrunk = rig.timed[scenario], not allowance.spent
        if not self.shrunk:
            self.remark("shrinking was cut short, so there may be a smaller reproducer")

    def _sweep(self, allowance: Allowance) -> None:
        job, step = self.scenario.jobs[0], max(self._spec.npu_hz // self._spec.core_hz, 1)
        assert job.disturbance
        fails = {job.disturbance.cycle: True}
        for cycle in moments_of(job, _SWEPT_MOMENTS, step):
            if cycle not in fails and not allowance.spent:
                fails[cycle] = bool(self._rig.shows(_at(self.scenario, cycle), self.symptom))
        runs = [list(run) for failed, run in groupby(sorted(fails), fails.__getitem__) if failed]
        named = [" to ".join(f"{cycle:,}" for cycle in dict.fromkeys((run[0], run[-1]))) for run in runs]
        more = ", ..." if len(named) > _NAMED_RANGES else ""
        self._moments = (
            f"it fails at {sum(fails.values())} of {len(fails)} moments tried, in a job of about "
            f"{_length(job):,} cycles: {', '.join(named[:_NAMED_RANGES])}{more} cycles after START"
        )
        # The middle of the widest range is the likeliest to fail on a board with other timing too.
        widest = max(runs, key=len)
        scenario = _at(self.scenario, widest[len(widest) // 2])
        if seen := self._rig.shows(scenario, self.symptom):
            self.scenario, self.shown = scenario, seen


def kind_of(failure: Failure, symptom: str) -> tuple[object, ...]:
    disturbance = disturbance_of(failure)
    assert disturbance
    own = bool(failure.seen.job.disturbance)
    # What is wrong with an ending, without the numbers that differ from job to job.
    ending = failure.seen.ending_words if own and not failure.seen.damage else ""
    return symptom, disturbance.stops or disturbance.kind, own, ending


class _SweepingRig:
    """For the shrinker: a scenario shows a symptom if it does so at one of a few moments."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self.board, self.avoided = rig, rig.board, rig.avoided
        self.timed: dict[Scenario, Scenario] = {}  # each that failed, with the moment at which it did
        self._share_of_job: float | None = None

    def shows(self, scenario: Scenario, symptom: str, *, from_reset: bool = True) -> Observation | None:
        job = scenario.jobs[0]
        if not job.disturbance:
            return None
        length = _length(job)
        likely = [job.disturbance.cycle] * (self._share_of_job is None or job.disturbance.cycle < length)
        likely += [] if self._share_of_job is None else [round(self._share_of_job * length)]
        for cycle in dict.fromkeys([*likely, *moments_of(job, _TRIAL_MOMENTS)]):
            if seen := self._rig.shows(_at(scenario, cycle), symptom, from_reset=from_reset):
                self.timed[scenario], self._share_of_job = _at(scenario, cycle), cycle / length
                return seen
        return None


def _length(job: RawJob) -> int:
    return max(sum(cycles_of(valid_descriptors(job))), 1)


def moments_of(job: RawJob, count: int, least_step: int = 1) -> Iterator[int]:
    """Evenly spread, coarse before fine, so that a sweep that is cut short still spans the job."""
    end = _length(job) + _PAST_THE_END
    cycles: Sequence[int] = range(0, end, -(-end // (count * least_step)) * least_step)
    return (cycles[index] for index in sorted(range(len(cycles)), key=lambda index: f"{index:08b}"[::-1]))


def _at(scenario: Scenario, cycle: int) -> Scenario:
    job, *following = scenario.jobs
    assert job.disturbance
    return Scenario((replace(job, disturbance=job.disturbance._replace(cycle=cycle)), *following))
