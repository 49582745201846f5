"""The first page: what is red and since when, what changed, and a matrix for each branch."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.history.comparison import Change, Comparison
from harness.history.records import INCOMPLETE, Key, Result, RunRecord
from harness.history.references import Lineage
from harness.history.trends import has_sound_metrics
from harness.report.dashboard.findings import first_problem
from harness.report.dashboard.runs import Runs, address_of, brief
from harness.report.dashboard.series import Series, headline
from harness.report.dashboard.standing import CAUSES, Ageing, Standing, cause_of, standing_of
from harness.results.metrics import GATED, metric_named
from harness.results.records import Verdict

RECENT_RESULTS = 10  # a step is news for this many results of its branch
_NAMED_EDITS = 2
Json = dict[str, Any]


class _Entry(NamedTuple):
    """One workload on one board and one branch."""

    key: Key
    run: RunRecord
    home_pass: RunRecord | None
    cell: Json
    red: Json | None
    step: Json | None


class Overview:
    """`home` is the branch that comes first: the default one, or the only one of the site."""

    def __init__(self, lineage: Lineage, runs: Runs) -> None:
        self._lineage, self._runs, self.home = lineage, runs, lineage.default_branch
        self._entries: list[_Entry] = []

    def add(self, series: Series) -> Result:
        """Returns the result that an address without a run means."""
        runs = self._lineage.runs
        standings = {branch: standing_of(own, runs) for branch, own in series.branches.items()}
        home = standings[self.home].result if self.home in standings else None
        home_pass = runs[home.run_id] if home and home.verdict is Verdict.PASS else None
        for branch, standing in standings.items():
            parts = _cell(series, standing.result), self._red(standing), _newest_step(series, branch)
            self._entries.append(_Entry(series.key, runs[standing.result.run_id], home_pass, *parts))
        return home or series.results[-1]

    def finish(self) -> tuple[Json, list[list[Json]]]:
        """The summary, and the cells of each of its branches."""
        ageing = Ageing(self._runs, self._lineage, self.home)
        red, steps = [*self._unfinished(ageing)], []
        cells: defaultdict[str | None, list[Json]] = defaultdict(list)
        for entry in self._entries:
            aged = ageing.reason(entry.run, entry.key.place, entry.home_pass)
            cells[entry.run.branch].append(entry.cell | {"aged": bool(aged and entry.red)})
            red += [entry.red | {"agedBecause": aged}] if entry.red else []
            steps += [entry.step] if entry.step and not aged else []
        red.sort(key=lambda item: item["run"]["id"], reverse=True)
        red.sort(key=lambda item: CAUSES.index(item["cause"]))
        steps.sort(key=lambda step: (self._is_home(step), step["run"]["id"]), reverse=True)
        heads = {run.branch: run for run in self._runs.ordered}
        names = sorted(heads, key=lambda name: (name == self.home, heads[name].id), reverse=True)
        current = [item for item in red if not item["agedBecause"]]
        summary = {
            "home": self.home,
            "homeUnknown": self.home is None and any(names),
            "latest": brief(max(self._runs.ordered, key=lambda run: run.id)),
            "attention": [item for item in current if self._is_home(item)],
            "elsewhere": [item for item in current if not self._is_home(item)],
            "aged": [item for item in red if item["agedBecause"]],
            "changes": steps,
            "branches": [_branch(heads[name], cells[name]) for name in names],
        }
        return summary, [sorted(cells[name], key=_urgency) for name in names]

    def _is_home(self, item: Json) -> bool:
        return self.home in (None, item["run"]["branch"])

    def _red(self, standing: Standing) -> Json | None:
        result, first_red, last_pass, newer = standing
        if first_red is None:
            return None

        def run_of(each: Result) -> Json:
            return brief(self._lineage.runs[each.run_id])

        return {
            "key": address_of(result.key),
            "run": run_of(result),
            "verdict": result.verdict,
            "cause": cause_of(result),
            "problem": first_problem(result),
            "cases": result.details.get("cases"),
            "since": None if first_red is result else run_of(first_red),
            "passed": last_pass and run_of(last_pass),
            "then": newer and {"verdict": newer.verdict, "run": run_of(newer)},
        }

    def _unfinished(self, ageing: Ageing) -> Iterator[Json]:
        for run in ageing.unfinished_runs():
            killed, count = run.verdict == INCOMPLETE, len(self._runs.verdicts(run))
            end = "stopped" if killed else f"ended as {run.verdict}"
            yield {
                "run": brief(run),
                "verdict": run.verdict,
                "cause": "did not finish" if killed else "error",
                "problem": f"{end} after {count:,} result{'s' * (count != 1)}: {run.command}",
                "agedBecause": ageing.reason(run),
            }


def _cell(series: Series, result: Result) -> Json:
    at = series.positions[result.run_id]
    base = series.reference(at)
    moved = (
        []
        if base is None or not has_sound_metrics(result)
        else series.compare(base, at).gated("worse", "better")
    )
    change = min(moved, key=lambda each: each.status != "worse", default=None)
    return {
        "key": address_of(series.key),
        "run": brief(series.run(at)),
        "base": None if base is None else series.run(base).id,
        "verdict": result.verdict,
        "headline": headline(result),
        "change": change and _change(change),
    }


def _newest_step(series: Series, branch: str | None) -> Json | None:
    recent = {series.positions[result.run_id] for result in series.branches[branch][-RECENT_RESULTS:]}
    news = [step for step in series.steps if step.metric in GATED and step.at in recent]
    if not news:
        return None
    step = min(news, key=lambda each: (-each.at, GATED.index(each.metric)))
    comparison = series.compare(step.since, step.at)
    # A step stands out from many runs, so it is no noise even where two runs alone could not tell.
    worse = metric_named(step.metric).is_worse(step.before, step.after)
    return {
        "key": address_of(series.key),
        "run": brief(series.run(step.at)),
        "base": brief(series.run(step.since)),
        "change": _change(comparison.metrics[step.metric]) | {"status": "worse" if worse else "better"},
        "causes": _causes(comparison, step.metric),
    }


def _change(change: Change) -> Json:
    return {"metric": change.name, "before": change.before, "after": change.after, "status": change.status}


def _causes(comparison: Comparison, metric: str) -> list[str]:
    causes = [f"most in {layer.name}" for layer in comparison.operators_behind(metric)[:1]]
    if metric == "top1_percent" and (layer := comparison.first_changed_layer):
        causes.append(f"bytes first change in {layer}")
    if len(edits := comparison.edits) <= _NAMED_EDITS:
        causes += edits
    else:
        causes.append(f"other descriptors in {len(edits):,} layers")
    parts = [line.partition(":")[0] for line in comparison.setup]
    return causes + [f"new {', '.join(parts)}"] * bool(parts)


def _branch(head: RunRecord, cells: list[Json]) -> Json:
    return {
        "name": head.branch,
        "run": brief(head),
        "verdicts": Counter(cell["verdict"] for cell in cells if not cell["aged"]),
        "worse": sum(cell["change"]["status"] == "worse" for cell in cells if cell["change"]),
    }


def _urgency(cell: Json) -> tuple[bool, int, bool]:
    verdicts = (Verdict.FAIL, Verdict.ERROR, Verdict.NOT_RUN, Verdict.PASS)
    return cell["aged"], verdicts.index(cell["verdict"]), not cell["change"]
