"""The compiler's rewrites of a model's operators, and what they cost."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from harness.package.model import Package
from harness.results.records import LayerMetrics

NPU_CYCLES_PER_CORE_CYCLE = 3  # on the built-in board, whose core the estimate takes
# Parts of the notes for rewrites that add no work to speak of, or that save some.
FREE_REWRITES = (
    "the missing bias is zero",
    "its input is read as flat rows",
    "is run within the one job",
    "is run as one dilated convolution",
    "is expressed by laying the sequence out in rows",
    "the bound is a clamp",
    "rows and columns are exchanged in the weights",
    "covers its whole input is a fully connected layer",
    "is folded into the weights",
    "idle output channels keep stores aligned",
    "rows are multiplied as a",
    "is read as a",
    "which is quicker to fetch",
    "a layer is cut into",
    "outputs are laid out as",
)


class Rewrite(NamedTuple):
    text: str
    operators: list[str]  # as their layers are named
    share: float  # that those layers have of the time of all


def rewrites_of(package: Package, layers: Sequence[LayerMetrics]) -> list[Rewrite]:
    """The dearest first. A package from another compiler may list none."""
    cycles: defaultdict[str, float] = defaultdict(float)
    for layer in layers:
        own = layer.golden.active_cycles + (layer.golden_cpu_cycles or 0) * NPU_CYCLES_PER_CORE_CYCLE
        cycles[re.sub(r"\.\d+$", "", layer.name)] += own
    operators: defaultdict[str, list[str]] = defaultdict(list)
    report = package.manifest.get("report")
    listed = report.get("rewrites") if isinstance(report, dict) else None
    for entry in listed if isinstance(listed, list) else ():
        if isinstance(entry, dict) and {"rewrite", "operator", "index"} <= entry.keys():
            operators[str(entry["rewrite"])].append(f"{entry['operator']}_{entry['index']}".lower())
    whole = sum(cycles.values()) or 1
    found = (Rewrite(text, names, sum(cycles[n] for n in names) / whole) for text, names in operators.items())
    return sorted(found, key=lambda rewrite: -rewrite.share)


def cost_warnings(rewrites: Sequence[Rewrite]) -> list[str]:
    costly = [each for each in rewrites if not any(part in each.text for part in FREE_REWRITES)]
    if not costly or costly[0].share <= 0.5:
        return []
    text, operators, share = costly[0]
    named = ", ".join(operators[:4]) + (f" and {len(operators) - 4} more" if len(operators) > 4 else "")
    return [
        f"warning: {share:.0%} of the cycles go to a rewrite of {named}: {text}. "
        "An operator that the NPU runs as it is may be much quicker"
    ]
