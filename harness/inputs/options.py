"""How to read inputs. Each field is a key of workloads.yaml, and a flag that harness/options.py describes."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from harness.userfiles import UserModel

Encoding = Literal["int8", "uint8", "real", "unit", "symmetric"]
Features = Literal["mlperf-kws", "mlperf-anomaly"]


class InputOptions(UserModel):
    encoding: Encoding | None = None
    resize: bool = False
    array: str | None = None
    labels: Path | None = None
    class_names: Path | None = None
    features: Features | None = None
    limit: int | None = Field(default=None, ge=1)


def option(name: str, value: str = "") -> str:
    """An option as a message names it, for the command line and for workloads.yaml alike."""
    return (
        f"--{name.replace('_', '-')} {value}".rstrip() + f" (in workloads.yaml, '{name}: {value or 'true'}')"
    )
