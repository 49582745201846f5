"""A sweep on a terminal: its shmoo grid, and its points as a table."""

from collections.abc import Iterator

from rich import box
from rich.table import Table
from rich.text import Text

from harness.results.metrics import metric_named
from harness.results.sweep import Point, PointVerdict, Sweep, value_text

MARKS = {
    PointVerdict.PASS: ("+", "bold green"),
    PointVerdict.WRONG: ("W", "bold red"),
    PointVerdict.HANG: ("H", "bold magenta"),
    PointVerdict.NO_BOOT: ("B", "bold yellow"),
    PointVerdict.NOT_RUN: ("?", "dim"),
}
PRESUMED = {"pass": (".", "green"), "fail": ("-", "red")}
_COLUMNS = {
    "active_cycles": "NPU cycles",
    "inference_microseconds": "Whole us",
    "arena_bytes": "Arena bytes",
    "energy_microjoules": "Energy uJ",
}
_RATE = "errors_per_inference"


def sweep_report(title: str, sweep: Sweep, width: int) -> Iterator[Table | Text]:
    """The grid says where it fails, and the table what it costs."""
    if all(point.verdict is PointVerdict.NOT_RUN for point in sweep.points):
        return
    has_grid = any(point.fails or point.presumed for point in sweep.points)
    yield Text(f"\n{title}", "bold")
    if has_grid:
        yield from _grid(sweep, width)
    if sweep.ranked_by or not has_grid or len(sweep.axes) == 1:
        yield _table(sweep, _ranked(sweep))
    elif rated := [point for point in sweep.points if _RATE in point.figures]:
        yield _table(sweep, rated)


def _mark(point: Point) -> tuple[str, str]:
    return PRESUMED[point.presumed] if point.presumed else MARKS[point.verdict]


def _grid(sweep: Sweep, width: int) -> Iterator[Text]:
    *others, axis = sweep.axes
    corner = ", ".join(each.title for each in others)
    names = [", ".join(value_text(row[0].settings[each.name]) for each in others) for row in sweep.rows]
    heads, left = list(map(value_text, axis.values)), max(map(len, [corner, *names]))
    cell = max(map(len, heads)) + 1
    if left + 1 + cell * len(heads) > width:  # one character for each point
        cell, head = 1, f"{heads[0]} to {heads[-1]}"
    else:
        head = "".join(text.rjust(cell) for text in heads)
    yield Text(f"{'':{left}}  {axis.title}")
    yield Text(f"{corner:>{left}} {head}")
    for name, row in zip(names, sweep.rows, strict=True):
        marks = [(mark.rjust(cell), style) for mark, style in map(_mark, row)]
        yield Text.assemble(f"{name:>{left}} ", *marks, "  ", (_edge_text(sweep, row), "dim"))
    meanings = {mark: str(verdict) for verdict, mark in MARKS.items()}
    meanings |= {mark: f"presumed to {verdict}" for verdict, mark in PRESUMED.items()}
    used = set(map(_mark, sweep.points))
    yield Text("   ").join(Text.assemble(mark, f" {text}") for mark, text in meanings.items() if mark in used)


def _edge_text(sweep: Sweep, row: list[Point]) -> str:
    found = [edge for edge in sweep.edges if all(row[0].settings[k] == v for k, v in edge.row.items())]
    return ", ".join(
        f"{'from' if edge.fails_at < edge.passes_at else 'up to'} {value_text(edge.passes_at)}"
        for edge in found
    )


def _ranked(sweep: Sweep) -> list[Point]:
    """Best first. A point that did not pass has no rank."""
    visited = [point for point in sweep.points if point.verdict is not PointVerdict.NOT_RUN or point.problem]
    if not (name := sweep.ranked_by):
        return visited
    sign = -1 if metric_named(name).better == "higher" else 1
    return sorted(
        visited, key=lambda p: (0, sign * p.figures[name]) if p.works and name in p.figures else (1, 0)
    )


def _table(sweep: Sweep, points: list[Point]) -> Table:
    wanted = _COLUMNS | {name: _COLUMNS.get(name, name) for name in filter(None, [sweep.ranked_by])}
    columns = {name: head for name, head in wanted.items() if any(name in p.figures for p in points)}
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for head in (*(axis.title for axis in sweep.axes), "Verdict"):
        table.add_column(Text(head), overflow="fold")
    for head in columns.values():
        table.add_column(Text(head), justify="right")
    remarks = [(_errors(point), point.first_wrong_layer or "") for point in points]
    shown = [index for index in range(2) if any(pair[index] for pair in remarks)]
    for index in shown:
        table.add_column(("Errors", "First wrong layer")[index], overflow="fold")
    for point, remark in zip(points, remarks, strict=True):
        table.add_row(
            *(Text(value_text(value)) for value in point.settings.values()),
            Text(point.verdict, MARKS[point.verdict][1]),
            *(_amount(point.figures[name]) if name in point.figures else "" for name in columns),
            *(Text(remark[index]) for index in shown),
        )
    return table


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 1e4 else f"{value:,.5g}"


def _errors(point: Point) -> str:
    if _RATE not in point.figures:
        return ""
    count, bound = point.figures["inferences"], point.figures["error_rate_bound"]
    return f"{round(point.figures[_RATE] * count):,} in {count:,} (at most {bound:.1%})"
