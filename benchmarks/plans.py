"""Cycles and arena of the default plans, against the choices of retroSoC's own compiler."""

import time

from benchmarks.row import Row
from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.compiler.tuning import nominal_cycles
from testkit.data import public_model

_MODELS = {
    "KWS": "kws_ref_model",
    "VWW": "vww_96_int8",
    "ResNet": "pretrainedResnet_quant",
    "anomaly detection": "ad01_int8",
}
_CYCLE_SAVINGS = {"KWS": 0.06}
_ARENA_LIMITS = {"VWW": 65_000}


def measure() -> list[Row]:
    rows = []
    for name, stem in _MODELS.items():
        path = public_model(stem)
        start = time.process_time()
        ours = compile_model(path, CompileOptions())
        middle = time.process_time()
        theirs = compile_model(path, CompileOptions(upstream=True))
        tuned, plain = middle - start, time.process_time() - middle
        rows += [
            _cycles_row(name, nominal_cycles(ours.descriptors), nominal_cycles(theirs.descriptors)),
            _arena_row(name, ours.arena_bytes, theirs.arena_bytes),
            Row(
                f"Compiling {name}",
                f"{tuned:.2f} s of CPU",
                f"{plain:.2f} s untuned",
                f"{tuned / plain:.1f}x",
            ),
        ]
    return rows


def _cycles_row(name: str, ours: int, theirs: int) -> Row:
    saving, wanted = 1 - ours / theirs, _CYCLE_SAVINGS.get(name, 0)
    target = f"{wanted:.0%} fewer" if wanted else "no more"
    return Row(
        f"Plan cycles, {name}",
        f"{ours:,}",
        f"upstream {theirs:,}",
        f"{saving:.1%} fewer",
        target,
        saving >= wanted,
    )


def _arena_row(name: str, ours: int, theirs: int) -> Row:
    row = Row(f"Arena bytes, {name}", f"{ours:,}", f"upstream {theirs:,}", f"{1 - ours / theirs:.0%} fewer")
    limit = _ARENA_LIMITS.get(name)
    return row._replace(target=f"under {limit:,}", met=ours < limit) if limit else row
