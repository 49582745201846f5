"""The file that `--json` writes. Cases are streamed, so their number does not matter."""

import contextlib
import heapq
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from harness.errors import InputError, as_input_error
from harness.npu.result import NO_COUNTS
from harness.results.records import Case, Verdict
from harness.results.workload import WorkloadResult

SCHEMA = 1
_OPENING = re.compile(rb'\{\s*"schema": \d+,\s*"verdict": ')

Record = dict[str, Any]


def claim_report(path: Path) -> None:
    """Remove an earlier run's report, which must not pass for this one's, and see that one can be written."""
    with as_input_error(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("w").close()
        if path.is_file() and not path.is_symlink():
            path.unlink()


def discard_named_report(arguments: Sequence[str], flag: str) -> None:
    """For a command line that may not parse. What `flag` names may be a mistake, so only a report goes."""
    named = [value for word, value in pairwise(arguments) if word == flag]
    named += [word.removeprefix(f"{flag}=") for word in arguments if word.startswith(f"{flag}=")]
    for path in map(Path, named):
        with contextlib.suppress(OSError, ValueError, InputError):
            if path.is_file():
                with path.open("rb") as file:
                    is_report = _OPENING.match(file.read(64))
                if is_report:
                    claim_report(path)


def write_report(path: Path, verdict: Verdict, results: Sequence[WorkloadResult]) -> None:
    head = json.dumps(_head(verdict, results), indent=1, default=lambda value: value.item())
    with path.open("w", encoding="utf-8") as file:
        file.write(head.removesuffix("\n}") + ',\n "cases": [')
        for index, case in enumerate(_cases(results)):
            file.write(("," if index else "") + "\n  " + json.dumps(case, default=lambda value: value.item()))
        file.write("\n ]\n}\n")


def _head(verdict: Verdict, results: Sequence[WorkloadResult]) -> Record:
    head: Record = {"schema": SCHEMA, "verdict": verdict, **_totals(results)}
    if findings := [_origin(result) | asdict(finding) for result in results for finding in result.findings]:
        head["findings"] = findings
    if sweeps := [(result, result.sweep) for result in results if result.sweep]:
        head["points"] = [
            asdict(point) | _origin(result) for result, sweep in sweeps for point in sweep.points
        ]
    return head | {"workloads": [_workload(result) for result in results]}


def _totals(results: Sequence[WorkloadResult]) -> Record:
    totals: Record = {}
    if labelled := sum(result.cases.labelled for result in results):
        totals["top1"] = {"correct": sum(result.cases.correct for result in results), "total": labelled}
    if links := [asdict(result.link) for result in results if result.link]:
        totals["link"] = {key: sum(link[key] for link in links) for key in links[0]}
    return totals


def _origin(result: WorkloadResult) -> Record:
    return {"workload": result.name, "board": result.board.name}


def _workload(result: WorkloadResult) -> Record:
    own = {key: value for key, value in vars(result).items() if key not in ("cases", "findings", "link")}
    own["figures"] = own.pop("metrics")
    if sweep := own.pop("sweep"):
        own["sweep"] = {key: value for key, value in asdict(sweep).items() if key != "points"}
    layers = [
        vars(layer)
        | {"golden": layer.golden._asdict(), "measured": layer.measured and layer.measured._asdict()}
        for layer in result.layers
    ]
    spread = {name: {"median": seen.median, "p99": seen.p99} for name, seen in result.cases.measured.items()}
    return own | _totals([result]) | {
        "kind": result.kind.name,
        "board": asdict(result.board),
        "verdict": result.verdict,
        "layers": layers,
        "accuracy": result.accuracy and asdict(result.accuracy),
        "float_model": result.float_model and asdict(result.float_model),
        "measured": spread,
    }  # fmt: skip


def _cases(results: Sequence[WorkloadResult]) -> Iterator[Record]:
    """The cases of boards that shared an input set are put back into its order. Others keep theirs."""
    for _, boards in groupby(results, key=lambda result: result.name):
        yield from heapq.merge(*map(_cases_of, boards), key=lambda case: case.get("position", -1))


def _cases_of(result: WorkloadResult) -> Iterator[Record]:
    return (_case(case) | _origin(result) for case in result.cases)


def _case(case: Case) -> Record:
    record = {key: value for key, value in vars(case).items() if value not in (None, [], {})}
    record |= {"output": case.output, "counters": (case.counters or NO_COUNTS)._asdict()}
    if case.golden_counters:
        record["golden_counters"] = case.golden_counters._asdict()
    return record
