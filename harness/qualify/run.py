"""Sign-off: the conformance suite and the criteria of the NPU's authors, in one archive."""

import hashlib
import json
import tempfile
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from harness.boards.spec import FORMER_KEYS, BoardSpec
from harness.errors import InputError, as_input_error
from harness.folders import replacing
from harness.inputs.sets import InputSet
from harness.package.model import Package
from harness.qualify import criteria
from harness.qualify.criteria import Corpus, Criterion
from harness.report.json_report import write_report
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import Kind, WorkloadResult, overall_verdict
from harness.run.session import BoardSession
from harness.workloads.catalog import Unavailable, WorkloadEntry
from harness.workloads.conformance.run import run_conformance
from harness.workloads.models import MODEL
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.speedup import SpeedupWorkload, is_qualifying
from harness.workloads.models.workload import ModelWorkload

FORMAT = 1

Record = dict[str, Any]


class Prepared(NamedTuple):
    package: Package
    inputs: InputSet
    hashes: list[tuple[str, str]]  # each real input's name, and the SHA-256 of the bytes that the NPU gets


def prepare(model: str, inputs: Path | None, limit: int | None, spec: BoardSpec) -> Prepared | Unavailable:
    """One of the pinned MLPerf Tiny models. Every input is read here, so that a bad one is refused early."""
    given = str(inputs.absolute()) if inputs else None
    workload = WorkloadEntry(name=model, model=f"mlperf-tiny:{model}", inputs=given, limit=limit)
    try:
        path, real_inputs = workload.locate()
    except Unavailable as missing:
        return missing
    package = obtain_package(path, cache=spec.cache)
    samples = workload.open_inputs(package.inputs)
    hashes = [(one.name, hashlib.sha256(one.data.tobytes()).hexdigest()) for one in samples if real_inputs]
    return Prepared(package, samples, hashes)


def check_destination(path: Path) -> None:
    """Before hours of work. An earlier sign-off is never written over."""
    if path.exists():
        raise InputError(f"{path} exists already; name a new file")
    with as_input_error(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


def qualify(
    session: BoardSession, models: Mapping[str, Prepared | Unavailable], path: Path
) -> list[Criterion]:
    """The run's verdict becomes a pass only if every criterion passes."""
    spec, earlier = session.board.spec, len(session.run.results)
    suite = run_conformance(session)
    judged = [criteria.physical_board(spec), criteria.conformance(suite)]
    for name, model in models.items():
        corpus = _run_corpus(session, name, model)
        judged += [criteria.bit_exact(name, corpus), criteria.speed(name, corpus, spec)]
    _record(session, judged)
    results = session.run.results[earlier:]
    summary = _summary(session, judged, results) | {
        "models": {name: _model_record(model) for name, model in models.items()},
        "coverage": {result.name: _coverage(result) for result in suite},
    }
    _write_archive(path, summary, results, session.run.folder)
    return judged


def _run_corpus(session: BoardSession, name: str, model: Prepared | Unavailable) -> Corpus:
    if isinstance(model, Unavailable):
        with session.workload(name, MODEL) as result:
            result.unavailable = model.reason
        return Corpus(result, None, 0)
    exact, speed = ModelWorkload(name, model.package, model.inputs).run(session), None
    if exact.verdict is Verdict.PASS and is_qualifying(session.board.spec):
        speed = SpeedupWorkload(f"{name}-speedup", model.package, model.inputs).run(session)
    return Corpus(exact, speed, len({digest for _, digest in model.hashes}))


def _record(session: BoardSession, judged: Sequence[Criterion]) -> None:
    with session.workload("qualification", Kind("qualification")) as result:
        for name, verdict, evidence in judged:
            problems = [] if verdict is Verdict.PASS else [evidence]
            result.cases.append(Case(name=name, verdict=verdict, problems=problems))
            if verdict is Verdict.FAIL:
                result.findings.append(Finding(summary=f"{name}: {evidence}"))
        if left := [one.name for one in judged if one.verdict is Verdict.NOT_RUN]:
            result.bench_error = f"not qualified, as these criteria were not run: {', '.join(left)}"


def _summary(session: BoardSession, judged: Sequence[Criterion], results: Sequence[WorkloadResult]) -> Record:
    board = session.board
    settings = board.spec.model_dump(mode="json")
    return {
        "format": FORMAT,
        "qualified": overall_verdict(results) is Verdict.PASS,
        "criteria": [one._asdict() for one in judged],
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "run": session.run.id,
        "npu_hil": version("npu-hil"),
        "labels": dict(session.run.options.labels),
        "reset_each": session.run.options.reset_each,
        "board": asdict(board.info),
        "settings": settings | {former: settings[key] for former, key in FORMER_KEYS.items()},
        "waivers": {
            "listed": session.scoreboard.known,
            "cases": sum((result.cases.waived for result in results), Counter()),
            "no_longer_apply": session.scoreboard.withdrawn,
        },
        "not_checked": {result.name: result.not_checked for result in results if result.not_checked},
        "cycles": {result.name: _cycles(result) for result in results if result.kind.inferences},
    }


def _cycles(result: WorkloadResult) -> Record:
    """Estimates are kept apart from what the board counted."""
    return {
        source: {name: {"median": seen.median, "p99": seen.p99} for name, seen in metrics.items()}
        for source, metrics in (("measured", result.cases.measured), ("estimated", result.cases.golden))
    }


def _model_record(model: Prepared | Unavailable) -> Record:
    if isinstance(model, Unavailable):
        return {"unavailable": model.reason}
    inputs = [{"name": name, "sha256": digest} for name, digest in model.hashes]
    return {"sha256": model.package.model_sha256, "inputs": inputs}


def _coverage(result: WorkloadResult) -> Record:
    return {
        verdict: [case.name for case in result.cases if case.verdict is verdict]
        for verdict in result.cases.verdicts
    }


def _write_archive(path: Path, summary: Record, results: Sequence[WorkloadResult], run_folder: Path) -> None:
    with replacing(path) as whole, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        report = Path(scratch, "report.json")
        write_report(report, overall_verdict(results), results)
        with zipfile.ZipFile(whole, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("qualification.json", json.dumps(summary, indent=1) + "\n")
            archive.write(report, report.name)
            for file in sorted(run_folder.rglob("*")):
                archive.write(file, "evidence" / file.relative_to(run_folder))
