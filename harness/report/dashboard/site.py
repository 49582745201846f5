"""Writes the site: index.html, and one folder with everything else.

index.html holds the page's code and the summary. The other data is split by workload and by stretch of
time, and loaded when it is looked at. A page opened from a file may load scripts but not JSON, so that
data is wrapped in scripts.
"""

import base64
import json
import secrets
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2

from harness.errors import InputError, as_input_error
from harness.history.records import OPERATOR_METRICS
from harness.history.references import Lineage
from harness.history.store import History
from harness.report.dashboard import results
from harness.report.dashboard.findings import Findings
from harness.report.dashboard.overview import Overview
from harness.report.dashboard.runs import PAGE_RUNS, Runs
from harness.report.dashboard.series import Series

FOLDER = "hil-dashboard"
_STATIC = Path(__file__).with_name("static")
_MARK = '<meta name="generator" content="npu-hil">'


def write_site(
    history: History, out: Path, branch: str | None = None, default_branch: str | None = None
) -> Path:
    """Replaces an earlier site only once the new one is whole, and leaves other files alone."""
    if branch and branch not in history.branches():
        raise InputError(f"{history.path}: no runs of branch {branch}")
    lineage = Lineage(history, branch or default_branch)
    runs = Runs(lineage, branch)
    if not runs.ordered:
        raise InputError(f"{history.path}: no runs yet")
    index, folder, build = out / "index.html", out / FOLDER, secrets.token_hex(4)
    with as_input_error(f"{out}: cannot write the site"):
        _refuse_foreign_files(index, folder)
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=out, prefix=".hil-") as scratch:
            draft = Path(scratch)
            (draft / FOLDER).mkdir()
            summary = _write_data(history, lineage, runs, partial(_write_script, draft / FOLDER, build))
            _write_page(draft, build, summary)
            if folder.exists():
                folder.rename(draft / "replaced")
            (draft / FOLDER).rename(folder)
            (draft / index.name).replace(index)
    return index


def _refuse_foreign_files(index: Path, folder: Path) -> None:
    if index.exists() and _MARK.encode() not in index.read_bytes():
        raise InputError(f"{index}: not written by `hil dashboard`; choose another folder")
    if folder.exists() and not any(folder.glob("*.data.js")):
        raise InputError(f"{folder}: not written by `hil dashboard`; choose another folder")


def _write_page(draft: Path, build: str, summary: dict[str, Any]) -> None:
    plotly = files("plotly") / "package_data/plotly.min.js"
    (draft / FOLDER / plotly.name).write_bytes(plotly.read_bytes())
    sources = sorted(_STATIC.glob("*/*.js"))  # scripts/, then views/ in the order of their tabs
    page = jinja2.Template((_STATIC / "index.html").read_text(), autoescape=True).render(
        folder=FOLDER,
        build=build,
        summary=summary,
        style=(_STATIC / "style.css").read_text(),
        code="\n".join(source.read_text() for source in sources),
    )
    (draft / "index.html").write_text(page)


def _write_data(
    history: History, lineage: Lineage, runs: Runs, write: Callable[[str, object], None]
) -> dict[str, Any]:
    """One series is in memory at a time. Returns the summary."""
    overview, findings = Overview(lineage, runs), Findings(history)
    for key in history.keys():  # noqa: SIM118 - not a mapping
        stored = [result for result in history.series(key) if result.run_id in runs.places]
        if not stored:
            continue
        place, series = runs.add(key, stored), Series(history, lineage, key, stored)
        head = series.positions[overview.add(series).run_id]
        sweeps = {
            at: each.details["sweep"] for at, each in enumerate(series.results) if "sweep" in each.details
        }
        write(
            f"series-{place}",
            series.trend(runs.places) | {"sweeps": [*sweeps], "head": head, "pageSize": results.PAGE_RESULTS},
        )
        for number, page in enumerate(results.pages(series, findings)):
            write(f"results-{place}-{number}", page)
        for at, sweep in sweeps.items():
            write(f"sweep-{place}-{at}", sweep)
    for digest in findings.reproducers:
        write(f"reproducer-{digest}", base64.b64encode(history.blob(digest)).decode())
    write("index", runs.index())
    write("runs", runs.listing())
    for number, wholes in enumerate(runs.pages()):
        write(f"run-{number}", wholes)
    summary, matrices = overview.finish()
    for number, cells in enumerate(matrices):
        write(f"matrix-{number}", cells)
    return summary | {"layerMetrics": OPERATOR_METRICS, "runsPerPage": PAGE_RUNS}


def _write_script(folder: Path, build: str, name: str, content: object) -> None:
    text = json.dumps(content, separators=(",", ":"))
    # As a string to parse: that is quicker than a literal, and leaves a key named __proto__ a key.
    (folder / f"{name}.data.js").write_text(f'received("{build}", JSON.parse({json.dumps(text)}));\n')
