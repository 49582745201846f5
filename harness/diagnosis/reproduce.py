"""Making a failure repeat: alone, after earlier jobs, after a count of jobs, or by chance."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from harness.diagnosis.rig import Allowance, Rig, Scenario
from harness.diagnosis.symptoms import ENDING, HANG, Observation, is_counter
from harness.jobs.build import build_job
from harness.jobs.raw import RawJob
from harness.jobs.spec import plainest
from harness.npu.descriptor import LANES, Opcode

Item = TypeVar("Item")

_RERUNS = 6
_LEAST_ROUNDS = 600
_SAMPLES = 4
# A reproducer of a random fault has this many times the rounds that one failure takes on average.
_MARGIN = 12
_MOST_ROUNDS = 20_000
_NAMED_JOBS = 4
_POWER_CYCLES = 4


class Reproduction(NamedTuple):
    scenario: Scenario
    remark: str
    smallest: bool = False  # the job is a stand-in that needs no shrinking


def fewest(items: Sequence[Item], enough: Callable[[list[Item]], bool], allowance: Allowance) -> list[Item]:
    """Drop all that can be dropped, in ever smaller runs. The last item is the likeliest to be needed."""
    kept = list(items)
    for guess in ([], kept[-1:]):
        if len(guess) < len(kept) and not allowance.spent and enough(guess):
            return guess
    size = len(kept)
    while size > 1:
        size, start = -(-min(size, len(kept)) // 2), 0
        while start < len(kept) > 1 and not allowance.spent:
            if enough(rest := kept[:start] + kept[start + size :]):
                kept = rest
            else:
                start += size
    return kept


class Reproducer:
    """The search for a scenario that shows a failure again."""

    def __init__(self, rig: Rig, seen: Observation, symptom: str, allowance: Allowance) -> None:
        self._rig, self._seen, self._symptom, self._allowance = rig, seen, symptom, allowance
        self._job = seen.job

    def rerun(self) -> tuple[int, int]:
        """How often the job fails when it is run again at once, and out of how many runs."""
        failures = runs = 0
        allowance = self._allowance.share(0.05)
        while runs < (1 if self._symptom == HANG else _RERUNS) and not (runs and allowance.spent):
            failures += self._seen.recurs_in(self._rig.run(self._job), self._symptom)
            runs += 1
        return failures, runs

    def find(self, earlier: Sequence[RawJob], always_repeats: bool) -> Reproduction | None:
        job = self._job
        if self._fails([], 1 if always_repeats else 4):
            if self._rig.board.can_reset:
                return Reproduction(Scenario((job,)), "it survives a reset: the job fails alone")
            return Reproduction(
                Scenario((job,)), "whether it survives a reset is unknown, as no wire resets the NPU"
            )
        rounds = max(_LEAST_ROUNDS, sum(one.job_count for one in (*earlier, job)))
        steps: list[Callable[[], Reproduction | None]] = [
            lambda: self._after([job]) if always_repeats else None,
            lambda: self._after(earlier[-1:]),
            lambda: self._after(earlier[-8:]) if len(earlier) > 1 else None,
            lambda: self._stand_in_repeated(rounds),
            lambda: self._after(earlier[-64:]) if len(earlier) > 8 else None,
            lambda: self._after(earlier) if len(earlier) > 64 else None,
            lambda: self._repeated(job, rounds),
        ]
        return next((found for step in steps if not self._allowance.spent and (found := step())), None)

    def as_first_job(self) -> Reproduction | None:
        """A job that ends wrongly only as the first after a reset or power-on, whatever it holds."""
        rig, spec = self._rig, self._rig.board.spec
        plain = build_job(self._job.name, [plainest(spec.opcodes[-1])], spec)
        tries = [plain] * rig.board.can_reset
        tries += [replace(plain, power_cycle=True)] * _POWER_CYCLES * bool(rig.board.power_switch)
        for job in tries:
            if rig.shows(Scenario((job,)), ENDING) and ENDING not in rig.run(plain).symptoms:
                start = "power-on" if job.power_cycle else "a reset"
                remark = f"the plainest job fails too as the first after {start}, and passes as the second"
                return Reproduction(Scenario((job,)), remark, smallest=True)
        return None

    def is_steady(self, scenario: Scenario, symptom: str) -> bool:
        """Whether a scenario that has failed from a reset does so every time."""
        shows = partial(self._rig.shows, scenario, symptom)
        quick = 2 if symptom == HANG else _RERUNS
        return all(shows(from_reset=False) for _ in range(quick)) or all(shows() for _ in range(3))

    def by_repetition(self, small: RawJob) -> Reproduction | None:
        found = self._stand_in_repeated(_LEAST_ROUNDS) or self._repeated(small, _LEAST_ROUNDS)
        return found and found._replace(smallest=True)

    def _fails(self, before: Sequence[RawJob], times: int = 1) -> bool:
        runs = (self._rig.shows(Scenario((*before, self._job)), self._symptom) for _ in range(times))
        return all(run and self._seen.recurs_in(run, self._symptom) for run in runs)

    def _after(self, before: Sequence[RawJob]) -> Reproduction | None:
        if not before or not self._fails(before, 2):
            return None
        if len(before) > 1:
            before = fewest(before, lambda some: bool(some) and self._fails(some), self._allowance.share(0.6))
        if is_counter(self._symptom):
            when = "the counter is right in the job alone, and wrong once another has run"
        elif len(before) == 1 and before[0] is self._job:
            when = "the job passes once, and fails when it is run again"
        else:
            more = f" and {len(before) - _NAMED_JOBS} more jobs" if len(before) > _NAMED_JOBS else ""
            when = f"the job fails only after {', '.join(one.name for one in before[:_NAMED_JOBS])}{more}"
        lead = "it does not survive a reset" if self._rig.board.can_reset else "it depends on earlier jobs"
        return Reproduction(Scenario((*before, self._job)), f"{lead}: {when}")

    def _stand_in_repeated(self, rounds: int) -> Reproduction | None:
        """Repeat a small job instead, which is quick: an intermittent fault often strikes any job."""
        suspects = self._seen.suspects(self._symptom)
        opcode = Opcode(suspects[0].opcode) if suspects else self._rig.board.spec.opcodes[-1]
        layer = plainest(opcode).changed(cin=LANES, cout=LANES)
        found = self._repeated(build_job(self._job.name, [layer], self._rig.board.spec), rounds)
        return found and found._replace(smallest=True)

    def _repeated(self, job: RawJob, rounds: int) -> Reproduction | None:
        if not (first := self._rounds_until_failure(job, rounds, self._allowance.share(0.5))):
            return None
        counts = [first]
        while len(counts) < _SAMPLES and not self._allowance.spent:
            counts.append(self._rounds_until_failure(job, _MOST_ROUNDS, self._allowance.share(0.5)) or rounds)
            if counts == [first] * len(counts) and (first > 8 or len(counts) == _SAMPLES):
                remark = f"it goes by count: run again and again from a reset, a job fails in run {first}"
                return Reproduction(Scenario((job,), first), remark) if first > 2 else None
        mean = -(-sum(counts) // len(counts))
        remark = f"it strikes at random, in about one of {mean} runs, so the reproducer repeats its job"
        return Reproduction(Scenario((job,), min(_MARGIN * mean, _MOST_ROUNDS)), remark)

    def _rounds_until_failure(self, job: RawJob, most: int, allowance: Allowance) -> int | None:
        self._rig.reset()
        for count in range(1, most + 1):
            if self._symptom in self._rig.run(job).symptoms:
                return count
            if allowance.spent:
                break
        return None
