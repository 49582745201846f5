"""An NPU's RTL, as the key `rtl` of a virtual board describes it, and what its simulation reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from harness.userfiles import UserModel

NANOSECONDS_PER_CYCLE = 10  # in a waveform

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_$]*$")]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _by_name(value: Any) -> Any:
    """Macros may also be listed as on a command line: NAME, or NAME=VALUE."""
    value = _listed(value)
    if not isinstance(value, list):
        return value
    return {name: text if equals else None for name, equals, text in (str(v).partition("=") for v in value)}


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Words = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Paths = Annotated[tuple[Path, ...], BeforeValidator(_listed)]
Macros = Annotated[dict[Identifier, int | str | None], BeforeValidator(_by_name)]


class RtlSettings(UserModel):
    """Paths are relative to the bench file."""

    sources: Annotated[Words, Field(min_length=1)]  # files, folders, patterns, or lists that end in .f
    top: Identifier
    includes: Words = ()
    defines: Macros = Field(default_factory=dict)
    parameters: dict[Identifier, int | str] = Field(default_factory=dict)
    verilator_flags: Words = ()
    plusargs: Words = ()

    apb_prefix: str | None = None
    axi_prefix: str | None = None
    apb_base: int = Field(default=0, ge=0, lt=1 << 32)  # what PADDR has added to a register's offset
    ports: dict[str, Identifier] = Field(default_factory=dict)  # by role, where the name does not tell
    resets: dict[Identifier, Annotated[Literal["low", "high"], BeforeValidator(_lower)]] = Field(
        default_factory=dict
    )
    tie: dict[Identifier, Annotated[int, Field(ge=0, lt=1 << 64)]] = Field(default_factory=dict)


class BusWrite(NamedTuple):
    cycle: int
    address: int
    data: bytes


@dataclass
class BusLog:
    """What the monitor has seen since a job was started."""

    started: int
    writes: list[BusWrite] = field(default_factory=list)
    violations: list[tuple[int, str]] = field(default_factory=list)  # each with its cycle
