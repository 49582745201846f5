"""What a user may choose about a compilation."""

from dataclasses import dataclass
from typing import Literal

from harness.boards.spec import CacheKind

ArenaKind = Literal["tight", "separate"]


@dataclass(frozen=True, kw_only=True)
class CompileOptions:
    workload: str = "model"
    prefix: str = "model"
    preprocessing: str = "application-defined"
    expected_sha256: str | None = None
    cache: CacheKind = "none"
    arena: ArenaKind = "tight"  # "separate" keeps every layer's output until the job ends
    # For a separate arena that the harness poisons: it gets guard gaps, and `prepare` does not clear it.
    for_testing: bool = False
    upstream: bool = False  # the shapes, tiles and tight arena of retroSoC's own compiler
