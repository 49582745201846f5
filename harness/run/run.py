"""One run of `hil` or pytest: its results, its folder and its entry in the history."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import InputError
from harness.folders import state_folder
from harness.history.gate import GateOptions, apply_gate
from harness.history.records import Result
from harness.history.store import History, default_path
from harness.history.summary import key_of
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult
from harness.run.evidence import Evidence

# Given a title and a count, it shows progress while open, and yields what to call after each step.
Progress = Callable[[str, int], contextlib.AbstractContextManager[Callable[[], None]]]


@contextlib.contextmanager
def no_progress(title: str, steps: int) -> Iterator[Callable[[], None]]:
    yield lambda: None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    labels: Mapping[str, str] = field(default_factory=dict)
    gate: GateOptions = field(default_factory=GateOptions)
    reset_each: bool = False  # reset the board before each input
    repeat: int = 1  # passes over a model's inputs
    duration: float | None = None  # or as many as fit in these seconds
    halt_on_failure: bool = False  # leave the board as it is, and end the run
    progress: Progress = no_progress
    announce: Callable[[str], None] = lambda text: None  # shows text at once, ahead of the report

    def __post_init__(self) -> None:
        if self.repeat < 1:
            raise InputError(f"the inputs must run at least once, not {self.repeat} times")
        if self.repeat > 1 and self.duration:
            raise InputError("give a number of repeats or a duration, not both")


def parse_duration(text: str | None) -> float | None:
    """Seconds, from 90, 90s, 20m or 8h."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h)?", text.strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"a duration is like 90s, 20m or 8h, not '{text}'")
    return float(match[1]) * {"m": 60, "min": 60, "h": 3600}.get(match[2], 1)


def parse_labels(pairs: Iterable[str]) -> dict[str, str]:
    labels = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise InputError(f"a label is KEY=VALUE, not '{pair}'")
        labels[key] = value
    return labels


class Run:
    """A run, incomplete in the history until `finish`. With `run_id` it joins one that is under way."""

    def __init__(self, command: str, options: RunOptions, run_id: str | None = None) -> None:
        self.options = options
        self.results: list[WorkloadResult] = []
        self.evidence = Evidence(halts=options.halt_on_failure)
        self._state = state_folder()
        self._history = History(default_path())
        self.id = run_id or self._history.begin_run(command, options.labels)
        if options.gate.against_branch and not run_id:
            self.add_facts(against_branch=options.gate.against_branch)

    @property
    def folder(self) -> Path:
        """The folder for reproducers and wire logs. Whoever writes there makes it."""
        return self._state / "runs" / self.id

    def record(self, result: WorkloadResult) -> None:
        self.results.append(result)
        try:
            apply_gate(result, self.options.gate, self._history)
        except BaseException as error:
            result.stop(error)
            raise
        finally:
            self.store(result)

    def store(self, result: WorkloadResult) -> None:
        """In the history alone: neither the gate nor the reports see it."""
        self._history.record(self.id, result)

    def has_stored(self, result: WorkloadResult) -> bool:
        """Whether any run has a result of this name on this board."""
        return bool(self._history.verdicts(key_of(result)))

    def add_facts(self, **facts: object) -> None:
        self._history.add_facts(self.id, facts)

    def failures_stored(self) -> list[Result]:
        """Also those of processes that joined the run."""
        return [result for result in self._history.results(self.id) if result.verdict is Verdict.FAIL]

    def finish(self, verdict: Verdict) -> None:
        self._history.finish_run(self.id, verdict)

    def close(self) -> None:
        self._history.close()
