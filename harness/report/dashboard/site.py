"""Writes the site: index.html, and one folder with everything else.

A page opened from a file may load scripts but not JSON, so the data is wrapped in scripts. It is
split by workload and by stretch of time, and loaded when it is looked at.
"""

import base64
import json
import secrets
import shutil
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import jinja2

from harness.errors import InputError
from harness.history.records import Result, RunRecord
from harness.history.references import Lineage
from harness.history.store import History
from harness.history.trends import steps_of
from harness.report.dashboard import data
from harness.results.metrics import LAYER_METRICS

FOLDER = "hil-dashboard"
PAGE_RESULTS = 250
_STATIC = Path(__file__).with_name("static")
_MARK = '<meta name="generator" content="npu-hil">'


def write_site(history: History, out: Path, branch: str | None = None) -> Path:
    """Replaces an earlier site only once the new one is whole, and leaves other files alone."""
    runs = {run.id: run for run in reversed(history.runs(branch=branch))}
    if not runs:
        raise InputError(f"{history.path}: no runs {f'of branch {branch}' if branch else 'yet'}")
    index, folder = out / "index.html", out / FOLDER
    try:
        _refuse_foreign_files(index, folder)
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=out, prefix=".hil-") as scratch:
            draft = Path(scratch)
            _write_page(draft)
            _write_data(history, runs, draft / FOLDER)
            if folder.exists():
                folder.rename(draft / "replaced")
            (draft / FOLDER).rename(folder)
            (draft / index.name).replace(index)
    except OSError as error:
        raise InputError(f"{out}: cannot write the site: {error.strerror}") from None
    return index


def _refuse_foreign_files(index: Path, folder: Path) -> None:
    if index.exists() and _MARK.encode() not in index.read_bytes():
        raise InputError(f"{index}: not written by `hil dashboard`; choose another folder")
    if folder.exists() and not (folder / "overview.data.js").exists():
        raise InputError(f"{folder}: not written by `hil dashboard`; choose another folder")


def _write_page(draft: Path) -> None:
    folder = draft / FOLDER
    folder.mkdir()
    for asset in (*_STATIC.glob("*.js"), *_STATIC.glob("*.css")):
        shutil.copyfile(asset, folder / asset.name)
    (folder / "plotly.min.js").write_bytes((files("plotly") / "package_data/plotly.min.js").read_bytes())
    # The build's name is in every address, so that a browser never mixes two builds from its cache.
    template = jinja2.Template((_STATIC / "index.html").read_text(), autoescape=True)
    (draft / "index.html").write_text(template.render(folder=FOLDER, build=secrets.token_hex(4)))


def _write_data(history: History, runs: Mapping[str, RunRecord], folder: Path) -> None:
    places = {run_id: place for place, run_id in enumerate(runs)}
    cells: list[object] = []
    lineage = Lineage(history)
    for key in history.keys():  # noqa: SIM118 - not a mapping
        series = data.one_for_each_run([result for result in history.series(key) if result.run_id in runs])
        if not series:
            continue
        steps = steps_of(series, lineage)
        _write_script(folder, f"trends-{len(cells)}", data.trends(series, steps, places))
        for number, start in enumerate(range(0, len(series), PAGE_RESULTS)):
            _write_script(
                folder, f"page-{len(cells)}-{number}", data.page(series[start : start + PAGE_RESULTS])
            )
        _write_reproducers(history, series, folder)
        cells.append(data.cell(series, steps, places) | {"masked": data.masked_failure(series, runs)})
    overview = {
        "runs": [data.run_row(run) for run in runs.values()],
        "cells": cells,
        "pageResults": PAGE_RESULTS,
        "layerMetrics": LAYER_METRICS,
    }
    _write_script(folder, "overview", overview)


def _write_script(folder: Path, name: str, content: object) -> None:
    text = json.dumps(content, separators=(",", ":"))
    # As a string to parse: that is quicker than a literal, and leaves a key named __proto__ a key.
    (folder / f"{name}.data.js").write_text(f'received("{name}", JSON.parse({json.dumps(text)}));\n')


def _write_reproducers(history: History, series: Sequence[Result], folder: Path) -> None:
    findings = (finding for result in series for finding in result.details.get("findings", ()))
    for digest in {finding["reproducer"]["digest"] for finding in findings if finding["reproducer"]}:
        _write_script(folder, f"reproducer-{digest}", base64.b64encode(history.blob(digest)).decode())
