"""A summary for a pull request or a job's page: what is wrong first, then the metrics."""

import re
from collections import Counter
from collections.abc import Iterator

from harness.history.amounts import number
from harness.history.records import Result, RunRecord, problems

# With these, a run of hundreds of workloads fits the 65,536 characters of a comment on GitHub.
_MAX_ROWS = 60
_MAX_PROBLEMS = 10
_MAX_LINES = 10
_MAX_CHARACTERS = 200


def markdown(run: RunRecord, results: list[Result]) -> str:
    tally = Counter(result.verdict for result in results)
    about = [f"Run {run.id}, {_code(run.revision)}"]
    about += [f"branch {_code(run.branch)}"] if run.branch else []
    about += [_code(f"{name}={value}") for name, value in run.labels.items()]
    counts = ", ".join(f"{count} {verdict}" for verdict, count in tally.items()) or "none"
    lines = [f"## npu-hil: {run.verdict}", "", f"{', '.join(about)}. Workloads: {counts}.", ""]
    if run.verdict == "pass" and any(result.key.board_kind != "physical" for result in results):
        lines += ["A board that is not physical says nothing about silicon.", ""]
    ordered = sorted(results, key=lambda result: (result.verdict == "pass", not result.kind.inferences))
    for result in [result for result in ordered if result.verdict != "pass"][:_MAX_PROBLEMS]:
        lines += _diagnosis(result)
    return "\n".join([*lines, *_table(ordered), *_not_checked(results)])


def _diagnosis(result: Result) -> list[str]:
    details = [line for finding in result.details.get("findings", ()) for line in finding["details"]]
    lines = list(dict.fromkeys(problems(result) + details))
    if len(lines) > _MAX_LINES:  # indented lines are the finest detail, so they go first
        lines = [line for line in lines if not line.startswith(" ")]
    items = [f"- {_code(line)}" for line in lines[:_MAX_LINES]]
    return [f"### {result.verdict}: {_code(str(result.key))}", "", *items, ""]


def _table(results: list[Result]) -> Iterator[str]:
    yield "| Board | Workload | Verdict | Cases | Cycles | p99 | Golden | Top-1 |"
    yield "|---|---|---|--:|--:|--:|--:|--:|"
    for result in results[:_MAX_ROWS]:
        cycles = result.metrics.get("active_cycles") or result.metrics.get("cycles")
        top1 = result.metrics.get("top1_percent")
        amounts = (cycles.value, cycles.p99, cycles.golden) if cycles else (None,) * 3
        cells = [
            *(_code(name).replace("|", r"\|") for name in (result.key.place, result.key.workload)),
            result.verdict if result.verdict == "pass" else f"**{result.verdict}**",
            str(sum(result.details.get("cases", {}).values())),
            *("" if amount is None else number(amount) for amount in amounts),
            f"{top1.value:.1f} %" if top1 else "",
        ]
        yield f"| {' | '.join(cells)} |"
    yield ""
    if len(results) > _MAX_ROWS:
        yield f"{len(results) - _MAX_ROWS} more workloads are not shown.\n"


def _not_checked(results: list[Result]) -> list[str]:
    gaps = list(dict.fromkeys(line for result in results for line in result.details.get("not_checked", ())))
    items = [f"- {_code(line)}" for line in gaps[:_MAX_LINES]]
    if len(gaps) > _MAX_LINES:
        items.append(f"- and {len(gaps) - _MAX_LINES} more")
    return ["### Not checked", "", *items, ""] if gaps else []


def _code(text: str) -> str:
    """A code span: the one place where GitHub makes no link, mention, emoji or markup of text."""
    text = " ".join(text.split())
    text = text if len(text) <= _MAX_CHARACTERS else text[:_MAX_CHARACTERS] + "..."
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " * ("`" in text or not text)
    return f"{fence}{pad}{text}{pad}{fence}"
