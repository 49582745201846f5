"""Tables of single cases and layers."""

from collections.abc import Iterable, Sequence
from itertools import islice

from rich.table import Table
from rich.text import Text

from harness.errors import without_controls
from harness.report.terminal import new_table
from harness.results.cases import CaseLog
from harness.results.records import LayerMetrics

SHOWN_CASES = 20
SHOWN_VALUES = 12

_COUNTERS = {
    "Active": "active_cycles",
    "Stall": "dma_stall_cycles",
    "Pack": "pack_cycles",
    "MACs": "useful_macs",
    "Bytes read": "dma_read_bytes",
    "Bytes written": "dma_write_bytes",
}


def output_table(cases: CaseLog) -> Table:
    scored = any(case.score is not None for case in islice(cases, 1))
    table = new_table("Input", "Output", "Squared error" if scored else "Top-1", "Label", left=2)
    for case in islice(cases, SHOWN_CASES):
        values = "\n".join(map(_first_values, case.outputs or [case.output]))
        answer = f"{case.score:.4g}" if scored else case.predicted
        table.add_row(Text(case.name), values, *("" if x is None else str(x) for x in (answer, case.label)))
    return _captioned(table, cases)


def _first_values(output: Sequence[float]) -> str:
    values = " ".join(f"{value:.4g}" for value in output[:SHOWN_VALUES])
    return f"{values} ..." if len(output) > SHOWN_VALUES else values


def counter_table(cases: CaseLog) -> Table:
    table = new_table("Job", *_COUNTERS)
    for case in islice(cases, SHOWN_CASES):
        table.add_row(Text(case.name), *(f"{getattr(case.counters, name):,}" for name in _COUNTERS.values()))
    return _captioned(table, cases)


def layer_table(layers: Sequence[LayerMetrics]) -> Table:
    phases = list(dict.fromkeys(phase for layer in layers for phase in layer.phases))
    table = new_table(
        "Layer",
        "Name",
        "Cycles",
        "Share",
        *phases,
        left=2,
        title="Golden cycles, and the percentage in each phase",
    )
    whole = sum(layer.golden.active_cycles for layer in layers)
    for index, layer in enumerate(layers):
        if not (cycles := layer.golden.active_cycles):
            on_cpu = layer.golden_cpu_cycles
            table.add_row(
                f"{index} {layer.opcode}", Text(layer.name), f"{on_cpu:,}" if on_cpu else "", "on the CPU"
            )
            continue
        shares = (f"{100 * layer.phases.get(phase, 0) / cycles:.0f}" for phase in phases)
        table.add_row(
            f"{index} {layer.opcode}", Text(layer.name), f"{cycles:,}", f"{cycles / whole:.1%}", *shares
        )
    table.columns[0].no_wrap = table.columns[2].no_wrap = True
    table.collapse_padding = True
    return table


def rewrite_table(rewrites: Iterable[tuple[str, Sequence[str], float]]) -> Table:
    table = new_table("Rewrite", "Operators", "Their share", left=2, title="What the compiler rewrote")
    for text, operators, share in rewrites:
        names = without_controls(", ".join(operators))
        table.add_row(Text(without_controls(text)), Text(names), f"{share:.1%}")
    return table


def _captioned(table: Table, cases: CaseLog) -> Table:
    if len(cases) > SHOWN_CASES:
        table.caption = f"The first {SHOWN_CASES} of {len(cases):,}; --json writes them all."
    return table
