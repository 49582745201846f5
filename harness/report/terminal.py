"""Results on a terminal. Names and messages go in as Text, so that nothing in them is taken for markup."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from harness.report.sweep import sweep_report
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult

STYLES = {
    Verdict.PASS: "green",
    Verdict.FAIL: "bold red",
    Verdict.ERROR: "bold magenta",
    Verdict.NOT_RUN: "yellow",
}
SHOWN_DETAILS = 12
SHOWN_RECOVERIES = 10


@contextlib.contextmanager
def show_progress(console: Console, title: str, steps: int) -> Iterator[Callable[[], None]]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    hidden = not console.is_terminal
    with Progress(
        *columns, console=console, transient=True, disable=hidden, redirect_stdout=False
    ) as progress:
        task = progress.add_task(title, total=steps)
        yield lambda: progress.advance(task)


def new_table(*columns: str, left: int = 1, title: str | None = None) -> Table:
    """The first `left` columns hold names, the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, title=title and Text(title), title_justify="left", pad_edge=False)
    for index, column in enumerate(columns):
        table.add_column(column, justify="left" if index < left else "right", overflow="fold")
    return table


def print_summary(console: Console, results: Sequence[WorkloadResult], *, passed: bool) -> None:
    for result in results:
        title = f"{result.name} on {result.board.name}"
        for part in sweep_report(title, result.sweep, console.width) if result.sweep else ():
            console.print(part, soft_wrap=isinstance(part, Text))
    latencies = "NPU ms", "p99", "Whole ms"
    table = new_table("Board", "Workload", "Verdict", "Passed", "Top-1", "NPU cycles", *latencies, left=3)
    for (board, name), pooled in _rows(results).items():
        verdict = next(
            v for v in (Verdict.FAIL, Verdict.ERROR, Verdict.PASS, Verdict.NOT_RUN) if _any(pooled, v)
        )
        passes = sum(result.cases.verdicts[Verdict.PASS] for result in pooled)
        count = f"{passes}/{sum(len(result.cases) for result in pooled)}"
        table.add_row(
            Text(board), Text(name), Text(verdict, STYLES[verdict]), count, *_model_cells(pooled[0])
        )
    console.print(table)
    for remark in (*_rates(results), *_remarks(results)):
        console.print(remark, soft_wrap=True)
    for result in results:
        for line in trouble(result):
            console.print(Text(line, STYLES[result.verdict] if line[0] != " " else ""), soft_wrap=True)
    simulated = sorted({result.board.kind for result in results} & {"virtual", "emulated", "simulated"})
    if passed and simulated:
        console.print(f"A pass on {' or '.join(simulated)} boards says nothing about silicon.", style="dim")


def trouble(result: WorkloadResult) -> list[str]:
    """What went wrong, as lines of plain text."""
    where = f"{result.name} on {result.board.name}"
    lines = []
    for finding in result.findings:
        times = f" ({finding.occurrences} cases)" if finding.occurrences > 1 else ""
        lines.append(f"FAIL {where}: {finding.summary}{times}")
        lines += [f"  {detail}" for detail in _first(finding.details, SHOWN_DETAILS)]
        if finding.reproducer:
            lines.append(f"  reproducer: {finding.reproducer}")
    lines += [f"FAIL {where}: {text}" for text in result.same_causes]
    if not lines:
        for case in result.cases.failures:
            lines.append(f"{case.verdict.upper()} {where}: {case.name}")
            lines += [f"  {problem}" for problem in _first(case.problems, SHOWN_DETAILS)]
    if result.bench_error:
        lines.append(f"BENCH ERROR {where}: {result.bench_error}")
    if lines:
        lines += [
            f"  {what}: {path}" for what, path in (("tensors", result.tensors), ("ELF", result.elf)) if path
        ]
    if result.stopped:
        lines.append(f"STOPPED {where} {result.stopped}")
    if result.unavailable:
        lines.append(f"NOT RUN {where}: {result.unavailable}")
    return lines


def _any(results: Sequence[WorkloadResult], verdict: Verdict) -> bool:
    return any(result.verdict is verdict for result in results)


def _row_name(result: WorkloadResult) -> str:
    return result.kind.name if result.kind.pooled else result.name


def _rows(results: Sequence[WorkloadResult]) -> dict[tuple[str, str], list[WorkloadResult]]:
    rows = defaultdict(list)
    for result in results:
        name, kind = result.board.name, result.board.kind
        rows[name if name == kind else f"{name} ({kind})", _row_name(result)].append(result)
    return rows


def _model_cells(result: WorkloadResult) -> list[str]:
    cases, hertz = result.cases, result.board.npu_hz
    top1 = f"{cases.correct}/{cases.labelled}" if cases.labelled else ""
    cycles = cases.measured.get("active_cycles")
    if not result.kind.inferences or not cycles or not hertz:
        return [top1]
    whole = cases.measured.get("inference_cycles")
    return [
        top1,
        f"{cycles.median:,}",
        *(f"{1000 * value / hertz:.2f}" for value in (cycles.median, cycles.p99)),
        f"{1000 * whole.median / result.board.core_hz:.2f}" if whole else "",
    ]


def _rates(results: Sequence[WorkloadResult]) -> Iterator[Text]:
    for (board, name), pooled in _rows(results).items():
        rates = sorted((r.metrics["macs_per_cycle"], r.name) for r in pooled if "macs_per_cycle" in r.metrics)
        if rates:
            lowest = f"{rates[0][0]:.3g} to " if len(rates) > 1 else ""
            yield Text(
                f"{name} on {board}: {lowest}{rates[-1][0]:.3g} MACs per cycle ({rates[-1][1]})", "dim"
            )


def _remarks(results: Sequence[WorkloadResult]) -> Iterator[Text]:
    """Each remark once, with the workloads that it holds for."""
    remarks: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    several = len({result.board.name for result in results}) > 1
    waived: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for result in results:
        waived[result.board.name, _row_name(result)] += result.cases.waived
    for result in results:
        counts = waived[result.board.name, _row_name(result)]
        retries = (
            [f"{result.link.retries} resends on the UART"] if result.link and result.link.retries else []
        )
        for style, texts in (
            ("dim", result.notes),
            ("yellow", [f"not checked: {text}" for text in result.not_checked]),
            ("yellow", [f"{count} cases waived: {name}" for name, count in counts.items()]),
            ("yellow", [*retries, *_first(result.recoveries, SHOWN_RECOVERIES)]),
        ):
            for text in texts:
                remarks[style, text][_row_name(result) + (f" on {result.board.name}" if several else "")] = (
                    None
                )
    for (style, text), names in remarks.items():
        yield Text(f"{', '.join(names)}: {text}", style)


def _first(lines: Sequence[str], count: int) -> list[str]:
    return [*lines[:count], *([f"and {len(lines) - count} more"] if len(lines) > count else [])]
