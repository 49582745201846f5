"""What the history keeps of a run and of each of its results."""

from collections import Counter
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from harness.npu.result import Counters
from harness.results.metrics import LAYER_METRICS
from harness.results.records import Verdict
from harness.results.workload import Kind

INCOMPLETE = "incomplete"
CPU_STEP_CYCLES = "cpu_step_cycles"  # which only the layers that run on the CPU have
OPERATOR_METRICS = (*LAYER_METRICS, CPU_STEP_CYCLES)
_SEVERITY = (Verdict.NOT_RUN, Verdict.PASS, Verdict.ERROR, Verdict.FAIL)


class RunRecord(NamedTuple):
    id: str
    started: str  # ISO 8601, UTC
    command: str
    commit: str | None
    branch: str | None
    dirty: bool
    labels: dict[str, str]
    verdict: str  # a Verdict, or INCOMPLETE
    # Any JSON, such as default_branch, pull_request, git_error, against_branch and bench_check.
    facts: Mapping[str, Any] = MappingProxyType({})

    @property
    def revision(self) -> str:
        return self.commit[:10] + "+" * self.dirty if self.commit else "no commit"

    @property
    def is_from_fork(self) -> bool:
        """Its branch is then stored as OWNER:BRANCH, a name that git allows no branch."""
        return ":" in (self.branch or "")

    @property
    def heading(self) -> str:
        return "  ".join(filter(None, (self.id, self.verdict, self.revision, self.branch, self.label_text)))

    @property
    def label_text(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.labels.items())


class Key(NamedTuple):
    """Metrics are only ever compared under one key."""

    board: str
    board_kind: str
    workload: str

    @property
    def place(self) -> str:
        return f"{self.board} ({self.board_kind})"

    def __str__(self) -> str:
        return f"{self.workload} on {self.place}"


class Measurement(NamedTuple):
    """One metric over the cases of a workload."""

    value: float  # the median
    mean: float  # what is compared; trimmed where the metric is noisy
    p99: float
    golden: float | None = None
    error: float = 0  # the standard error of the mean
    cases: int = 1


class LayerRecord(NamedTuple):
    name: str  # unique within a result
    opcode: str
    golden: dict[str, int]
    measured: dict[str, int] | None
    phases: dict[str, int]

    @property
    def counts(self) -> dict[str, int]:
        return self.measured or self.golden


class Result(NamedTuple):
    run_id: str
    key: Key
    kind: Kind
    verdict: Verdict
    seconds: float
    setup: dict[str, str]  # what the metrics depend on: bitstream, model, toolchain and so on
    metrics: dict[str, Measurement]
    layers: list[LayerRecord]
    details: dict[str, Any]  # findings, failed cases, notes, facts and what was not checked


def named_counts(counters: Counters) -> dict[str, int]:
    return {**counters._asdict(), "compute_cycles": counters.compute_cycles}


def unique_names(names: Iterable[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return unique


def by_key(results: Iterable[Result]) -> dict[Key, Result]:
    """One result for each board and workload of a run. A repeat never hides a failure."""
    chosen: dict[Key, Result] = {}
    for result in results:
        earlier = chosen.get(result.key, result)
        chosen[result.key] = max(result, earlier, key=lambda each: _SEVERITY.index(each.verdict))
    return chosen


def problems(result: Result) -> list[str]:
    """Why a result did not pass, a line for each cause."""
    details = result.details
    found = [finding["summary"] for finding in details.get("findings", ())]
    cases = [f"{case['name']}: {'; '.join(case['problems'])}" for case in details.get("failures", ())]
    causes = found + details.get("same_causes", []) or cases[:1]
    endings = [details[name] for name in ("bench_error", "stopped", "unavailable") if name in details]
    return [*causes, *(line for line in endings if line not in causes)]


def is_regression(finding: Mapping[str, Any]) -> bool:
    """Whether a stored finding is the gate's. The first release too began its summary so."""
    return bool(finding["summary"].startswith("regression against "))


def remarks(result: Result) -> list[str]:
    """The problems, then whatever else a reader must know to trust the verdict."""
    details = result.details
    return [
        *problems(result),
        *(f"not checked: {line}" for line in details.get("not_checked", ())),
        *(f"waived {count} times: {name}" for name, count in details.get("waived", {}).items()),
        *(f"recovered: {line}" for line in details.get("recoveries", ())),
        *details.get("notes", ()),
    ]


def setup_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Each part of the set-up that differs, as `name: old -> new`."""
    return [
        f"{name}: {_short(before.get(name))} -> {_short(after.get(name))}"
        for name in dict.fromkeys([*after, *before])
        if before.get(name) != after.get(name)
    ]


def _short(value: str | None) -> str:
    if value is None:
        return "unknown"
    digest = value.removesuffix("+")
    is_digest = len(digest) >= 16 and not digest.strip("0123456789abcdef")
    return digest[:10] + value[len(digest) :] if is_digest else value
