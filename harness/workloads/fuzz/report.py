"""The fuzzer's coverage table on a terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from harness.report.terminal import new_table
from harness.workloads.fuzz.coverage import GroupCoverage

NAMED_BINS = 2


def print_coverage(console: Console, groups: Sequence[GroupCoverage]) -> None:
    table = new_table("Coverage", "Not reached", "Hit", "Bins", "Share", left=2)
    for group, bins, missed in groups:
        names = ", ".join([*map(str, missed[:NAMED_BINS]), *["..."] * (len(missed) > NAMED_BINS)])
        table.add_row(group, Text(names), *_cells(bins, len(missed)))
    table.add_section()
    table.add_row("all", "", *_cells(sum(one.bins for one in groups), sum(len(one.missed) for one in groups)))
    console.print(table)


def _cells(bins: int, missed: int) -> tuple[str, str, str]:
    # Rounded down, so that 100 % means every bin.
    return f"{bins - missed:,}", f"{bins:,}", f"{1000 * (bins - missed) // bins / 10:.1f} %"
